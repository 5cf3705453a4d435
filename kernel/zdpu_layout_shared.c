// SPDX-License-Identifier: GPL-2.0-only
/* The Vivado flow's registers: one window, with one reset and one interrupt block for all cores. */

#include <linux/bitfield.h>
#include <linux/bitops.h>
#include <linux/delay.h>
#include <linux/string.h>

#include "zdpu_layout.h"

#define REG_RESET 0x004 /* a bit for each core, active low */
#define REG_INFO 0x1e0
#define INFO_CORES GENMASK(3, 0)
#define REG_FREQUENCY 0x1e4
#define REG_IRQ_RAW 0x608
#define REG_IRQ_CLEAR 0x60c /* holds a core's flag down until it is written back to 0 */
#define ALL_CORES GENMASK(ZDPU_MAX_CORES - 1, 0)

#define REG_CORE(slot) (0x200 + 0x100 * (slot))
#define CORE_BUS_CONTROL 0x00
#define CORE_CODE 0x0c
#define CORE_CODE_SHIFT 12
#define CORE_PROFILE_ENABLE 0x1c
#define CORE_START 0x20 /* a level, which software lowers after the run */
#define CORE_BASE(region) (0x24 + 8 * (region))
#define CORE_FINISHED(counter) (0x64 + 4 * (counter))
#define CORE_STARTED(counter) (0x74 + 4 * (counter))
#define CORE_BUS_STATUS 0x84
#define CORE_CYCLES 0x90

/* The least width of a pulse is not documented. DNNDK allows this much. */
#define PULSE_US 1

static void zdpu_shared_identify(struct zdpu_block *block)
{
	u32 info = readl(block->regs + REG_INFO);

	block->core_count = FIELD_GET(INFO_CORES, info);
	block->ip_version = FIELD_GET(ZDPU_VERSION, info);
	block->clock_mhz = FIELD_GET(ZDPU_FREQUENCY_CORE, readl(block->regs + REG_FREQUENCY));
}

static void zdpu_shared_read_counters(struct zdpu_block *block, unsigned int slot,
				      struct zdpu_counters *counters)
{
	static const enum zdpu_engine order[ZDPU_ENGINES] = {
		ZDPU_ENGINE_MISC,
		ZDPU_ENGINE_CONV,
		ZDPU_ENGINE_SAVE,
		ZDPU_ENGINE_LOAD,
	};
	void __iomem *core = block->regs + REG_CORE(slot);

	for (int i = 0; i < ZDPU_ENGINES; i++) {
		counters->finished[order[i]] = readl(core + CORE_FINISHED(i));
		counters->started[order[i]] = readl(core + CORE_STARTED(i));
	}
	counters->cycles = zdpu_read_pair(core + CORE_CYCLES);
	counters->bus_status = readl(core + CORE_BUS_STATUS);
}

/*
 * No register says whether a core is idle. A raised start says that it was never seen to finish,
 * by us or by an earlier owner, and counters that survive the reset say that it still has not.
 */
static bool zdpu_shared_ignores_reset(struct zdpu_block *block, unsigned int slot)
{
	struct zdpu_counters counters;

	if (!readl(block->regs + REG_CORE(slot) + CORE_START))
		return false;

	zdpu_shared_read_counters(block, slot, &counters);
	return memchr_inv(counters.started, 0, sizeof(counters.started));
}

/* Whether one core can be reset while the others run is not known, so all are. */
static unsigned long zdpu_shared_reset(struct zdpu_block *block)
{
	u32 finished = readl(block->regs + REG_IRQ_RAW);
	unsigned long stuck = 0;

	writel(0, block->regs + REG_RESET);
	writel(ALL_CORES, block->regs + REG_IRQ_CLEAR);
	/* The read pushes the writes out, so that the pulse is timed from their arrival. */
	readl(block->regs + REG_IRQ_CLEAR);
	udelay(PULSE_US);

	for (unsigned int slot = 0; slot < block->core_count; slot++) {
		void __iomem *core = block->regs + REG_CORE(slot);

		if (!(finished & BIT(slot)) && zdpu_shared_ignores_reset(block, slot)) {
			__set_bit(slot, &stuck);
			continue;
		}
		writel(0, core + CORE_START);
		writel(0, core + CORE_PROFILE_ENABLE);
	}

	writel(0, block->regs + REG_IRQ_CLEAR);
	writel(ALL_CORES, block->regs + REG_RESET);
	return stuck;
}

static void zdpu_shared_enable(struct zdpu_block *block)
{
	writel(ALL_CORES, block->regs + REG_RESET);
}

static void __iomem *zdpu_shared_first_base(struct zdpu_block *block, unsigned int slot)
{
	return block->regs + REG_CORE(slot) + CORE_BASE(0);
}

static void zdpu_shared_start(struct zdpu_block *block, unsigned int slot,
			      const struct zdpu_launch *launch, bool interrupt)
{
	void __iomem *core = block->regs + REG_CORE(slot);

	writel(ZDPU_BUS_CONTROL, core + CORE_BUS_CONTROL);
	writel(launch->code >> CORE_CODE_SHIFT, core + CORE_CODE);
	for (int region = 0; region < ZDPU_REGIONS; region++)
		zdpu_write_pair(launch->bases[region], core + CORE_BASE(region));
	writel(1, core + CORE_START);
}

static bool zdpu_shared_acknowledge(struct zdpu_block *block, unsigned int slot)
{
	if (!(readl(block->regs + REG_IRQ_RAW) & BIT(slot)))
		return false;

	/* A start that is still high when the clear is released might run the job again. */
	writel(BIT(slot), block->regs + REG_IRQ_CLEAR);
	writel(0, block->regs + REG_CORE(slot) + CORE_START);
	writel(0, block->regs + REG_IRQ_CLEAR);
	return true;
}

const struct zdpu_layout zdpu_layout_shared = {
	.id = DRM_ZDPU_LAYOUT_SHARED,
	.size = REG_IRQ_CLEAR + 4,
	.identify = zdpu_shared_identify,
	.init = zdpu_shared_reset,
	.reset = zdpu_shared_reset,
	.enable = zdpu_shared_enable,
	.first_base = zdpu_shared_first_base,
	.start = zdpu_shared_start,
	.acknowledge = zdpu_shared_acknowledge,
	.read_counters = zdpu_shared_read_counters,
};
