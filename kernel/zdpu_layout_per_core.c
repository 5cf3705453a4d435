// SPDX-License-Identifier: GPL-2.0-only
/* The Vitis flow's registers: a window for each core, with the ap_ctrl_hs handshake. */

#include <linux/bitfield.h>
#include <linux/device.h>
#include <linux/iopoll.h>

#include "zdpu_layout.h"

#define REG_CONTROL 0x00
#define CONTROL_START BIT(0)
#define CONTROL_DONE BIT(1) /* cleared by any read of the register */
#define CONTROL_IDLE BIT(2)
#define CONTROL_RESET BIT(5)
#define CONTROL_RESET_DONE BIT(6)
#define REG_GLOBAL_IRQ_ENABLE 0x04
#define REG_IRQ_ENABLE 0x08
#define REG_IRQ_STATUS 0x0c /* writing 1 toggles a bit */
#define IRQ_DONE BIT(0)
#define REG_SYSTEM 0x20
#define REG_FREQUENCY 0x28
#define REG_DONE_CLEAR 0x40
#define REG_PROFILE_ENABLE 0x44
#define REG_BUS_CONTROL 0x48
#define REG_CODE 0x50
#define REG_PROFILE 0x58
#define REG_BASE(region) (0x60 + 8 * (region))
#define REG_STARTED(counter) (0x180 + 8 * (counter))
#define REG_FINISHED(counter) (0x184 + 8 * (counter))
#define REG_CYCLES 0x1a0
#define REG_BUS_STATUS 0x1ac

/* What DNNDK allows. */
#define RESET_TIMEOUT_US 10000
#define RESET_POLL_US 100

static void zdpu_per_core_identify(struct zdpu_block *block)
{
	block->core_count = 1;
	block->ip_version = FIELD_GET(ZDPU_VERSION, readl(block->regs + REG_SYSTEM));
	block->clock_mhz = FIELD_GET(ZDPU_FREQUENCY_CORE, readl(block->regs + REG_FREQUENCY));
}

/* Consumes the done flag, so it is not for a core whose run is still awaited. */
static bool zdpu_per_core_is_idle(struct zdpu_block *block)
{
	return (readl(block->regs + REG_CONTROL) & (CONTROL_START | CONTROL_IDLE)) == CONTROL_IDLE;
}

static bool zdpu_per_core_clear_irq(struct zdpu_block *block)
{
	u32 status = readl(block->regs + REG_IRQ_STATUS);

	if (status)
		writel(status, block->regs + REG_IRQ_STATUS);
	return status;
}

static void zdpu_per_core_enable(struct zdpu_block *block)
{
	/* Writing the global enable while start is set has been seen to wedge the core. */
	if (!zdpu_per_core_is_idle(block))
		return;

	zdpu_per_core_clear_irq(block);
	writel(1, block->regs + REG_GLOBAL_IRQ_ENABLE);
}

/* IP 4.x may not have the soft reset at all, so what counts is whether the core ends up idle. */
static unsigned long zdpu_per_core_reset(struct zdpu_block *block)
{
	u32 control;

	writel(CONTROL_RESET, block->regs + REG_CONTROL);
	if (readl_poll_timeout(block->regs + REG_CONTROL, control, control & CONTROL_RESET_DONE,
			       RESET_POLL_US, RESET_TIMEOUT_US))
		dev_warn(block->dev, "soft reset was not acknowledged, control is %#x\n", control);
	writel(0, block->regs + REG_CONTROL);

	if (!zdpu_per_core_is_idle(block))
		return BIT(0);

	zdpu_per_core_enable(block);
	return 0;
}

/* Stock software never uses the soft reset, so a healthy core is spared it. */
static unsigned long zdpu_per_core_init(struct zdpu_block *block)
{
	if (!zdpu_per_core_is_idle(block))
		return zdpu_per_core_reset(block);

	zdpu_per_core_enable(block);
	return 0;
}

static void __iomem *zdpu_per_core_first_base(struct zdpu_block *block, unsigned int slot)
{
	return block->regs + REG_BASE(0);
}

static void zdpu_per_core_start(struct zdpu_block *block, unsigned int slot,
				const struct zdpu_launch *launch, bool interrupt)
{
	/* If the line is zocl's, its handler would read the control register and take the flag. */
	writel(interrupt ? IRQ_DONE : 0, block->regs + REG_IRQ_ENABLE);
	writel(1, block->regs + REG_DONE_CLEAR);

	/*
	 * As AMD's runtime has it: profiling on, which the counters may need, and no address.
	 * Nothing would bound what a core wrote to one.
	 */
	zdpu_write_pair(0, block->regs + REG_PROFILE);
	writel(1, block->regs + REG_PROFILE_ENABLE);

	writel(ZDPU_BUS_CONTROL, block->regs + REG_BUS_CONTROL);
	zdpu_write_pair(launch->code, block->regs + REG_CODE);
	for (int region = 0; region < ZDPU_REGIONS; region++)
		zdpu_write_pair(launch->bases[region], block->regs + REG_BASE(region));
	writel(CONTROL_START, block->regs + REG_CONTROL);
}

static bool zdpu_per_core_acknowledge(struct zdpu_block *block, unsigned int slot)
{
	bool cleared = zdpu_per_core_clear_irq(block);

	if (!(readl(block->regs + REG_CONTROL) & CONTROL_DONE))
		return false;

	/* A run that ended between the two reads has only now raised its interrupt. */
	if (!cleared)
		zdpu_per_core_clear_irq(block);
	return true;
}

static void zdpu_per_core_read_counters(struct zdpu_block *block, unsigned int slot,
					struct zdpu_counters *counters)
{
	static const enum zdpu_engine order[ZDPU_ENGINES] = {
		ZDPU_ENGINE_LOAD,
		ZDPU_ENGINE_CONV,
		ZDPU_ENGINE_SAVE,
		ZDPU_ENGINE_MISC,
	};

	for (int i = 0; i < ZDPU_ENGINES; i++) {
		counters->finished[order[i]] = readl(block->regs + REG_FINISHED(i));
		counters->started[order[i]] = readl(block->regs + REG_STARTED(i));
	}
	counters->cycles = zdpu_read_pair(block->regs + REG_CYCLES);
	counters->bus_status = readl(block->regs + REG_BUS_STATUS);
}

const struct zdpu_layout zdpu_layout_per_core = {
	.id = DRM_ZDPU_LAYOUT_PER_CORE,
	.size = ZDPU_REG_FINGERPRINT + 8,
	.identify = zdpu_per_core_identify,
	.init = zdpu_per_core_init,
	.reset = zdpu_per_core_reset,
	.enable = zdpu_per_core_enable,
	.first_base = zdpu_per_core_first_base,
	.start = zdpu_per_core_start,
	.acknowledge = zdpu_per_core_acknowledge,
	.read_counters = zdpu_per_core_read_counters,
};
