# SPDX-License-Identifier: MIT
# Configures a kernel for the zdpu driver. It suits any recipe that merges .cfg fragments.
# The appends include it only for a machine with the feature zdpu.
# nooelint: oelint.vars.noncoreoverride
FILESEXTRAPATHS:prepend := "${THISDIR}/files:"

# nooelint: oelint.vars.noncoreoverride
SRC_URI:append = " \
    file://zdpu.cfg \
    ${@'file://zdpu-accel.cfg' if bb.utils.vercmp_string(d.getVar('LINUX_VERSION') or '0', '6.2') >= 0 else ''} \
"
