# SPDX-License-Identifier: MIT
#
# Takes the files and folders of ZDPU_SOURCES from the zdpu checkout. BitBake checksums them, so a
# change rebuilds the recipes that use it, and no others. They are unpacked into ${BP}, which is the
# default of S both before and after the introduction of UNPACKDIR.

ZDPU_SOURCES ?= ""
ZDPU_LICENSE_GPL = "file://LICENSES/GPL-2.0-only;md5=b234ee4d69f5fce4486a80fdaf4a4263"
ZDPU_LICENSE_MIT = "file://LICENSES/MIT;md5=e4b0f1033191b546c248be579823764e"

# nooelint: oelint.vars.fileextrapaths,oelint.vars.outofcontext
FILESEXTRAPATHS:prepend := "${ZDPU_CHECKOUT}:"
SRC_URI:append = " ${@' '.join('file://%s;subdir=${BP}' % p for p in ['LICENSES'] + d.getVar('ZDPU_SOURCES').split())}"
