# SPDX-License-Identifier: MIT
# The compiler runs on the build host, for which meta-oe does not always offer this library.
# This adds variants, and leaves the package for the board as it is.
# nooelint: oelint.vars.noncoreoverride
BBCLASSEXTEND = "native nativesdk"
