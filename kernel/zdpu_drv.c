// SPDX-License-Identifier: GPL-2.0-only
/*
 * The platform driver: one block for each device tree node, with its clocks and power.
 *
 * A node of the shared layout is a device by itself. All nodes of the per-core layout make up one
 * device. Either way the node with the lowest address leads: it is the master of the component
 * framework, the parent of the DRM device and the device for DMA.
 */

#include <linux/clk.h>
#include <linux/component.h>
#include <linux/module.h>
#include <linux/of.h>
#include <linux/of_address.h>
#include <linux/platform_device.h>
#include <linux/pm_runtime.h>
#include <linux/sort.h>
#include <linux/workqueue.h>

#include "zdpu_compat.h"
#include "zdpu_device.h"
#include "zdpu_dispatch.h"
#include "zdpu_drv.h"

#define ZDPU_PER_CORE_COMPATIBLE "xlnx,dpuczdx8g-vitis"

/* Longer than the gap between the frames of any video. */
#define ZDPU_AUTOSUSPEND_MS 200

unsigned int zdpu_timeout_ms = 10000;
module_param_named(timeout_ms, zdpu_timeout_ms, uint, 0644);
MODULE_PARM_DESC(timeout_ms, "Fail a job that runs for longer than this (default: 10000)");

unsigned int zdpu_stall_ms = 2000;
module_param_named(stall_ms, zdpu_stall_ms, uint, 0644);
MODULE_PARM_DESC(stall_ms, "Fail a job that makes no progress for this long (default: 2000)");

bool zdpu_poll;
module_param_named(poll, zdpu_poll, bool, 0444);
MODULE_PARM_DESC(poll, "Poll for the end of jobs, and request no interrupts (default: false)");

bool zdpu_wipe = true;
module_param_named(wipe, zdpu_wipe, bool, 0644);
MODULE_PARM_DESC(wipe, "Clear a core between clients, as isolation requires (default: true)");

struct workqueue_struct *zdpu_signal_wq;
struct workqueue_struct *zdpu_cleanup_wq;

static bool zdpu_block_leads(struct zdpu_block *block)
{
	return block->zdev && block->zdev->drm.dev == block->dev;
}

static int zdpu_runtime_suspend(struct device *dev)
{
	struct zdpu_block *block = dev_get_drvdata(dev);

	clk_bulk_disable_unprepare(block->clock_count, block->clocks);
	return 0;
}

static int zdpu_runtime_resume(struct device *dev)
{
	struct zdpu_block *block = dev_get_drvdata(dev);
	int ret;

	ret = clk_bulk_prepare_enable(block->clock_count, block->clocks);
	if (ret)
		return ret;

	block->layout->enable(block);
	return 0;
}

/* Device links make the leader sleep first and wake last. */
static int zdpu_suspend(struct device *dev)
{
	struct zdpu_block *block = dev_get_drvdata(dev);

	if (zdpu_block_leads(block))
		zdpu_dispatch_pause(block->zdev);
	return pm_runtime_force_suspend(dev);
}

static int zdpu_resume(struct device *dev)
{
	struct zdpu_block *block = dev_get_drvdata(dev);
	int ret;

	ret = pm_runtime_force_resume(dev);
	if (ret)
		return ret;

	if (zdpu_block_leads(block))
		zdpu_dispatch_resume(block->zdev);
	return 0;
}

static const struct dev_pm_ops zdpu_pm_ops = {
	/* clang-format off */
	RUNTIME_PM_OPS(zdpu_runtime_suspend, zdpu_runtime_resume, NULL)
	SYSTEM_SLEEP_PM_OPS(zdpu_suspend, zdpu_resume)
	/* clang-format on */
};

static int zdpu_block_identify(struct zdpu_block *block)
{
	struct zdpu_target target;
	const char *fault;

	block->layout->identify(block);
	block->fingerprint = zdpu_read_pair(block->regs + ZDPU_REG_FINGERPRINT);

	fault = zdpu_target_decode(&target, block->fingerprint);
	if (fault)
		return dev_err_probe(block->dev, -EINVAL, "unsupported fingerprint %#018llx: %s\n",
				     block->fingerprint, fault);
	if (!block->core_count || block->core_count > ZDPU_MAX_CORES)
		return dev_err_probe(block->dev, -EINVAL, "reports %u cores, not 1 to %u\n",
				     block->core_count, ZDPU_MAX_CORES);
	return 0;
}

/* Interrupts come in the order of the cores. A core without one is polled. */
static int zdpu_block_get_irqs(struct zdpu_block *block)
{
	for (unsigned int slot = 0; slot < block->core_count; slot++) {
		int irq = platform_get_irq_optional(to_platform_device(block->dev), slot);

		if (irq < 0 && irq != -ENXIO)
			return dev_err_probe(block->dev, irq, "cannot get interrupt %u\n", slot);
		block->irqs[slot] = max(irq, 0);
	}
	return 0;
}

static int zdpu_block_get_resources(struct zdpu_block *block)
{
	struct device *dev = block->dev;
	struct resource *window;

	block->regs = devm_platform_get_and_ioremap_resource(to_platform_device(dev), 0, &window);
	if (IS_ERR(block->regs))
		return PTR_ERR(block->regs);
	if (resource_size(window) < block->layout->size)
		return dev_err_probe(dev, -EINVAL, "%pR is too small\n", window);

	/* The cores have 40 bits, but the known bitstreams connect them to low memory only. */
	block->address_bits = 32;
	of_property_read_u32(dev->of_node, "xlnx,addrwidth", &block->address_bits);
	if (block->address_bits < 32 || block->address_bits > 40)
		return dev_err_probe(dev, -EINVAL, "xlnx,addrwidth is not from 32 to 40\n");

	block->clock_count = devm_clk_bulk_get_all(dev, &block->clocks);
	if (block->clock_count < 0)
		return dev_err_probe(dev, block->clock_count, "cannot get the clocks\n");
	return 0;
}

static void zdpu_block_power_off(void *dev)
{
	if (!pm_runtime_status_suspended(dev))
		zdpu_runtime_suspend(dev);
	pm_runtime_set_suspended(dev);
}

/* Touching the registers of unclocked logic hangs the CPU, so this comes before the first read. */
static int zdpu_block_power_on(struct zdpu_block *block)
{
	int ret;

	ret = clk_bulk_prepare_enable(block->clock_count, block->clocks);
	if (ret)
		return dev_err_probe(block->dev, ret, "cannot enable the clocks\n");

	pm_runtime_set_active(block->dev);
	return devm_add_action_or_reset(block->dev, zdpu_block_power_off, block->dev);
}

static u64 zdpu_node_address(struct device_node *node)
{
	struct resource window;

	return of_address_to_resource(node, 0, &window) ? U64_MAX : window.start;
}

static int zdpu_compare_nodes(const void *a, const void *b)
{
	u64 first = zdpu_node_address(*(struct device_node *const *)a);
	u64 second = zdpu_node_address(*(struct device_node *const *)b);

	return (first > second) - (first < second);
}

/* Gives the number of nodes in the block's device, and references to as many as fit. */
static unsigned int zdpu_block_find_peers(struct zdpu_block *block,
					  struct device_node *peers[ZDPU_MAX_CORES])
{
	struct device_node *node;
	unsigned int count = 0;

	if (block->layout == &zdpu_layout_shared) {
		peers[0] = of_node_get(block->dev->of_node);
		return 1;
	}

	for_each_compatible_node(node, NULL, ZDPU_PER_CORE_COMPATIBLE) {
		if (of_device_is_available(node) && count++ < ZDPU_MAX_CORES)
			peers[count - 1] = of_node_get(node);
	}
	return count;
}

/* Leaves @match NULL unless @block is the leader. */
static int zdpu_block_match_peers(struct zdpu_block *block, struct component_match **match)
{
	struct device_node *peers[ZDPU_MAX_CORES] = {};
	unsigned int count = zdpu_block_find_peers(block, peers);
	struct device *dev = block->dev;
	int ret;

	if (count > ZDPU_MAX_CORES) {
		ret = dev_err_probe(dev, -EINVAL, "there are %u cores, and %u at most can be\n",
				    count, ZDPU_MAX_CORES);
		goto put_peers;
	}

	/* The order of the tree means nothing: an overlay's nodes come out reversed. */
	sort(peers, count, sizeof(*peers), zdpu_compare_nodes, NULL);
	for (unsigned int i = 0; i < count && peers[0] == dev->of_node; i++)
		component_match_add_release(dev, match, component_release_of, component_compare_of,
					    of_node_get(peers[i]));
	ret = PTR_ERR_OR_ZERO(*match);

put_peers:
	for (unsigned int i = 0; i < ZDPU_MAX_CORES; i++)
		of_node_put(peers[i]);
	return ret;
}

static int zdpu_block_join(struct zdpu_block *block)
{
	struct component_match *match = NULL;
	int ret;

	ret = zdpu_block_match_peers(block, &match);
	if (ret)
		return ret;

	ret = component_add(block->dev, &zdpu_block_component_ops);
	if (ret || !match)
		return ret;

	ret = component_master_add_with_match(block->dev, &zdpu_device_master_ops, match);
	if (ret)
		component_del(block->dev, &zdpu_block_component_ops);
	return ret;
}

static int zdpu_probe(struct platform_device *pdev)
{
	struct device *dev = &pdev->dev;
	struct zdpu_block *block;
	int ret;

	block = devm_kzalloc(dev, sizeof(*block), GFP_KERNEL);
	if (!block)
		return -ENOMEM;
	block->dev = dev;
	block->layout = of_device_get_match_data(dev);
	platform_set_drvdata(pdev, block);

	ret = zdpu_block_get_resources(block);
	if (ret)
		return ret;

	ret = zdpu_block_power_on(block);
	if (ret)
		return ret;

	ret = zdpu_block_identify(block);
	if (ret)
		return ret;

	ret = zdpu_block_get_irqs(block);
	if (ret)
		return ret;

	pm_runtime_set_autosuspend_delay(dev, ZDPU_AUTOSUSPEND_MS);
	pm_runtime_use_autosuspend(dev);
	ret = devm_pm_runtime_enable(dev);
	if (ret)
		return ret;

	return zdpu_block_join(block);
}

void zdpu_remove(struct platform_device *pdev)
{
	/* The first call does nothing unless the block leads. */
	component_master_del(&pdev->dev, &zdpu_device_master_ops);
	component_del(&pdev->dev, &zdpu_block_component_ops);
}

/* The next kernel must not find a core writing to memory. */
static void zdpu_shutdown(struct platform_device *pdev)
{
	struct zdpu_block *block = platform_get_drvdata(pdev);

	if (zdpu_block_leads(block))
		zdpu_dispatch_pause(block->zdev);
}

static const struct of_device_id zdpu_of_match[] = {
	{ .compatible = "xlnx,dpuczdx8g-3.4", .data = &zdpu_layout_shared },
	{ .compatible = "xlnx,dpuczdx8g-4.0", .data = &zdpu_layout_shared },
	{ .compatible = "xlnx,dpuczdx8g-4.1", .data = &zdpu_layout_shared },
	{ .compatible = ZDPU_PER_CORE_COMPATIBLE, .data = &zdpu_layout_per_core },
	{}
};
MODULE_DEVICE_TABLE(of, zdpu_of_match);

static struct platform_driver zdpu_platform_driver = {
	.probe = zdpu_probe,
	.remove = zdpu_compat_remove,
	.shutdown = zdpu_shutdown,
	.driver.name = "zdpu",
	.driver.of_match_table = zdpu_of_match,
	.driver.pm = pm_ptr(&zdpu_pm_ops),
};

static int __init zdpu_init(void)
{
	int ret = -ENOMEM;

	zdpu_signal_wq =
		alloc_workqueue("zdpu-signal", WQ_UNBOUND | WQ_MEM_RECLAIM | WQ_HIGHPRI, 0);
	if (!zdpu_signal_wq)
		return ret;

	zdpu_cleanup_wq = alloc_workqueue("zdpu-cleanup", WQ_UNBOUND, 0);
	if (!zdpu_cleanup_wq)
		goto destroy_signal_wq;

	ret = platform_driver_register(&zdpu_platform_driver);
	if (ret)
		goto destroy_cleanup_wq;
	return 0;

destroy_cleanup_wq:
	destroy_workqueue(zdpu_cleanup_wq);
destroy_signal_wq:
	destroy_workqueue(zdpu_signal_wq);
	return ret;
}
module_init(zdpu_init);

static void __exit zdpu_exit(void)
{
	platform_driver_unregister(&zdpu_platform_driver);
	destroy_workqueue(zdpu_cleanup_wq);
	destroy_workqueue(zdpu_signal_wq);
}
module_exit(zdpu_exit);

MODULE_DESCRIPTION("DRM accel driver for the AMD DPUCZDX8G");
MODULE_LICENSE("GPL");
ZDPU_IMPORT_NS("DMA_BUF");
