// SPDX-License-Identifier: GPL-2.0-only
/*
 * What XRT's zocl does to a DPU once an xclbin is loaded: it holds the interrupt of the first core,
 * and its handler reads the control register, which takes the done flag.
 */
#include <linux/interrupt.h>
#include <linux/io.h>
#include <linux/mod_devicetable.h>
#include <linux/module.h>
#include <linux/platform_device.h>

#define CORE_WINDOW 0x0c000000
#define CORE_INTERRUPT 1
#define REG_CONTROL 0x00
#define REG_IRQ_STATUS 0x0c

static unsigned int interrupts;
module_param(interrupts, uint, 0444);

static irqreturn_t rig_zocl_interrupt(int irq, void *data)
{
	void __iomem *regs = (void __force __iomem *)data;

	interrupts++;
	readl(regs + REG_CONTROL);
	writel(readl(regs + REG_IRQ_STATUS), regs + REG_IRQ_STATUS);
	return IRQ_HANDLED;
}

static int rig_zocl_probe(struct platform_device *pdev)
{
	void __iomem *regs = devm_ioremap(&pdev->dev, CORE_WINDOW, PAGE_SIZE);
	int irq = platform_get_irq(pdev, CORE_INTERRUPT);

	if (!regs || irq < 0)
		return -ENODEV;
	return devm_request_irq(&pdev->dev, irq, rig_zocl_interrupt, 0, "zocl",
				(void __force *)regs);
}

static const struct of_device_id rig_zocl_match[] = { { .compatible = "xlnx,zocl" }, {} };

static struct platform_driver rig_zocl_driver = {
	.probe = rig_zocl_probe,
	.driver.name = "zocl-drm",
	.driver.of_match_table = rig_zocl_match,
};
module_platform_driver(rig_zocl_driver);

MODULE_DESCRIPTION("A stand-in for XRT's zocl");
MODULE_LICENSE("GPL");
