# SPDX-License-Identifier: MIT
# The compiler runs on the build host, for which meta-oe does not always offer this library.
BBCLASSEXTEND = "native nativesdk"
