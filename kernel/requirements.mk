# SPDX-License-Identifier: GPL-2.0-only
#
# Outside the kernel's tree nothing enforces the driver's dependencies, and a missing option would
# only show as undefined symbols. dkms.conf reads this file too, after the kernel's .config.

zdpu-required := CONFIG_DRM CONFIG_OF
zdpu-missing := $(strip $(foreach option,$(zdpu-required),$(if $($(option)),,$(option))))

# "make clean" reads no configuration.
ifdef CONFIG_MODULES
ifneq ($(zdpu-missing),)
$(error zdpu needs a kernel with $(zdpu-missing))
endif
endif
