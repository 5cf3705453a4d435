/* SPDX-License-Identifier: GPL-2.0-only */
/* The two register layouts. Documentation/hardware/registers.md gives the evidence for both. */
#ifndef ZDPU_LAYOUT_H
#define ZDPU_LAYOUT_H

#include <drm/zdpu_accel.h>
#include <linux/io.h>
#include <linux/types.h>
#include <zdpu_isa.h>

#define ZDPU_MAX_CORES 4

/* Bursts of 16 beats, and 8 of them outstanding each way: what all of AMD's software sets. */
#define ZDPU_BUS_CONTROL 0x07070f0f

/* The same in both layouts. */
#define ZDPU_REG_FINGERPRINT 0x1f0
#define ZDPU_FREQUENCY_CORE GENMASK(11, 0)
#define ZDPU_VERSION GENMASK(31, 24)

struct clk_bulk_data;
struct device_link;
struct zdpu_device;

/**
 * struct zdpu_launch - the addresses that make up a run
 * @code: the first instruction, on a 4 KiB boundary
 * @bases: of all regions, so that none keeps the value of an earlier run
 */
struct zdpu_launch {
	dma_addr_t code;
	dma_addr_t bases[ZDPU_REGIONS];
};

/**
 * struct zdpu_counters - how far a run has come
 * @cycles: since it began. They go on in a hung core, so they say nothing of progress.
 * @started: instructions begun, by &enum zdpu_engine
 * @finished: instructions completed
 * @bus_status: the AXI status register, whose bits are not documented
 */
struct zdpu_counters {
	u64 cycles;
	u32 started[ZDPU_ENGINES];
	u32 finished[ZDPU_ENGINES];
	u32 bus_status;
};

/**
 * struct zdpu_block - one device tree node: a register window and the cores behind it
 * @dev: the platform device
 * @layout: how to use @regs
 * @regs: the window, to be touched only while @clocks run
 * @clocks: all that the node names
 * @clock_count: their number
 * @irqs: of each core, or 0 where the node has none
 * @address_bits: how much of the bus the cores reach
 * @fingerprint: of all its cores
 * @core_count: their number
 * @ip_version: in BCD
 * @clock_mhz: the core clock that the bitstream was built for
 * @zdev: the device that the block is part of, while it is
 * @link: makes the device's first block keep this one powered
 * @reset_wanted: no run may start until the block has been reset. Under &zdpu_device.lock.
 *
 * A reset stops every core of a block.
 */
struct zdpu_block {
	struct device *dev;
	const struct zdpu_layout *layout;
	void __iomem *regs;
	struct clk_bulk_data *clocks;
	int clock_count;
	int irqs[ZDPU_MAX_CORES];
	u32 address_bits;

	u64 fingerprint;
	unsigned int core_count;
	unsigned int ip_version;
	unsigned int clock_mhz;

	struct zdpu_device *zdev;
	struct device_link *link;
	bool reset_wanted;
};

/**
 * struct zdpu_layout - what differs between the register layouts
 * @id: for userspace
 * @size: of the part of the window that is used
 * @identify: fills in the block's core count, version and clock
 * @init: stops and tidies what an earlier owner left. Returns as @reset does.
 * @reset: returns a mask of the cores that cannot be shown to have stopped
 * @enable: restores what may have been lost while the clocks were off
 * @first_base: the register with the low word of base 0 of the core in @slot
 * @start: starts a run on an idle core. Unless @interrupt is set, its end need not raise one.
 * @acknowledge: lowers the core's interrupt. Returns true, once, when a run has ended.
 * @read_counters: works while the core runs, and after
 *
 * Calls for one block never overlap, which the registers that its cores share rely on.
 */
struct zdpu_layout {
	enum drm_zdpu_layout id;
	resource_size_t size;

	void (*identify)(struct zdpu_block *block);
	unsigned long (*init)(struct zdpu_block *block);
	unsigned long (*reset)(struct zdpu_block *block);
	void (*enable)(struct zdpu_block *block);

	void __iomem *(*first_base)(struct zdpu_block *block, unsigned int slot);
	void (*start)(struct zdpu_block *block, unsigned int slot, const struct zdpu_launch *launch,
		      bool interrupt);
	bool (*acknowledge)(struct zdpu_block *block, unsigned int slot);
	void (*read_counters)(struct zdpu_block *block, unsigned int slot,
			      struct zdpu_counters *counters);
};

extern const struct zdpu_layout zdpu_layout_shared;
extern const struct zdpu_layout zdpu_layout_per_core;

/* The register bus takes aligned 32-bit accesses only. */
static inline void zdpu_write_pair(u64 value, void __iomem *reg)
{
	writel(lower_32_bits(value), reg);
	writel(upper_32_bits(value), reg + 4);
}

/* Nothing latches the two words together, so a carry may come between the reads. */
static inline u64 zdpu_read_pair(void __iomem *reg)
{
	u32 high = readl(reg + 4);
	u32 low = readl(reg);

	if (readl(reg + 4) != high)
		return (u64)(high + 1) << 32;
	return (u64)high << 32 | low;
}

#endif
