/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ZDPU_DRV_H
#define ZDPU_DRV_H

#include <linux/types.h>

struct platform_device;

struct workqueue_struct;

/* Module parameters. All but zdpu_poll may change at any time. */
extern unsigned int zdpu_timeout_ms;
extern unsigned int zdpu_stall_ms;
extern bool zdpu_poll;
extern bool zdpu_wipe;

/* For work that fences depend on: it must not allocate or take a reservation lock. */
extern struct workqueue_struct *zdpu_signal_wq;
/* For the rest, which may do both. */
extern struct workqueue_struct *zdpu_cleanup_wq;

void zdpu_remove(struct platform_device *pdev);

#endif
