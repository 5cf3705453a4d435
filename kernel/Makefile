# SPDX-License-Identifier: GPL-2.0-only

include $(src)/compat.mk

subdir-ccflags-y += -I$(src) -I$(src)/../uapi -I$(srctree)/include/uapi/drm

obj-$(CONFIG_DRM_ACCEL_ZDPU) += zdpu.o
obj-$(CONFIG_DRM_ACCEL_ZDPU_KUNIT_TEST) += tests/zdpu_validate_test.o

zdpu-y := \
	zdpu_client.o \
	zdpu_core.o \
	zdpu_coredump.o \
	zdpu_debugfs.o \
	zdpu_device.o \
	zdpu_dispatch.o \
	zdpu_drv.o \
	zdpu_fence.o \
	zdpu_gem.o \
	zdpu_job.o \
	zdpu_layout_per_core.o \
	zdpu_layout_shared.o \
	zdpu_memory.o \
	zdpu_node.o \
	zdpu_prime.o \
	zdpu_program.o \
	zdpu_sched.o \
	zdpu_submit.o \
	zdpu_validate.o \
	zdpu_wipe.o
