# SPDX-License-Identifier: GPL-2.0-only
# The kernel's rules for selftests, with this project's headers. Only libdrm's drm.h is used.

ifeq ($(KSRC),)
$(error Set KSRC to a kernel source tree, such as the one that tools/rig/kernel-source prints)
endif

ZDPU_TOP := $(realpath $(dir $(lastword $(MAKEFILE_LIST)))/../..)
DRM_CFLAGS ?= $(shell pkg-config --cflags libdrm)

CFLAGS += -O2 -Wall -D_FILE_OFFSET_BITS=64 $(DRM_CFLAGS) -isystem $(KSRC)/tools/testing/selftests
CFLAGS += -I$(ZDPU_TOP)/uapi -I$(ZDPU_TOP)/kernel/tests -I$(ZDPU_TOP)/tests/kselftest
# The harness names files in its messages, and a package must not hold the paths of its build.
CFLAGS += -ffile-prefix-map=$(ZDPU_TOP)=zdpu -ffile-prefix-map=$(KSRC)=linux

LOCAL_HDRS += $(wildcard *.h $(ZDPU_TOP)/tests/kselftest/*.h $(ZDPU_TOP)/uapi/drm/*.h)
LOCAL_HDRS += $(ZDPU_TOP)/kernel/tests/zdpu_stream.h

include $(KSRC)/tools/testing/selftests/lib.mk
