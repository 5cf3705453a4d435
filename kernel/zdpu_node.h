/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ZDPU_NODE_H
#define ZDPU_NODE_H

#include <drm/drm_drv.h>

extern struct drm_driver zdpu_drm_driver;

#endif
