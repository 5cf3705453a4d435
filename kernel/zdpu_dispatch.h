/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ZDPU_DISPATCH_H
#define ZDPU_DISPATCH_H

struct zdpu_client;
struct zdpu_device;
struct zdpu_job;

int zdpu_dispatch_start(struct zdpu_device *zdev);
void zdpu_dispatch_stop(struct zdpu_device *zdev);
void zdpu_dispatch_pause(struct zdpu_device *zdev);
void zdpu_dispatch_resume(struct zdpu_device *zdev);
int zdpu_dispatch_reset(struct zdpu_device *zdev);
void zdpu_dispatch_job(struct zdpu_job *job);
void zdpu_dispatch_close(struct zdpu_client *client);

#endif
