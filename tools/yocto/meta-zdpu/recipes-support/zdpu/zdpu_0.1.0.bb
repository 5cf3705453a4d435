# SPDX-License-Identifier: MIT
SUMMARY = "Runtime, compiler and tools for the DPUCZDX8G"
DESCRIPTION = "Libraries and a command that quantize, compile and run neural networks on AMD's DPUCZDX8G."
SECTION = "libs"
LICENSE = "MIT"
LIC_FILES_CHKSUM = "${ZDPU_LICENSE_MIT}"

DEPENDS = "dtc json-c kmod libdrm libjpeg-turbo libpng libzip protobuf-c protobuf-c-native zlib"

ZDPU_SOURCES = "\
    Documentation/zdpu.1 \
    examples \
    meson.build \
    meson_options.txt \
    tests/conformance \
    tools/udev \
    tools/zdpu \
    uapi \
    userspace \
"

inherit bash-completion meson pkgconfig python3-dir useradd zdpu_checkout

# The Python package needs 3.10, which honister lacks.
# OpenEmbedded has no libudev for the build host, which only compiles.
PACKAGECONFIG ??= "compiler udev ${@'' if d.getVar('PYTHON_BASEVERSION') == '3.9' else 'python'}"
PACKAGECONFIG:class-native ??= "compiler"
PACKAGECONFIG:class-nativesdk ??= "compiler"
PACKAGECONFIG[compiler] = "-Dcompiler=true,-Dcompiler=false"
PACKAGECONFIG[gstreamer] = "-Dgstreamer=enabled,-Dgstreamer=disabled,gstreamer1.0-plugins-base"
PACKAGECONFIG[python] = "-Dpython=system -Dpythondir=${PYTHON_SITEPACKAGES_DIR},-Dpython=none"
PACKAGECONFIG[udev] = "-Dudev=true,-Dudev=false,udev"

EXTRA_OEMESON = "-Dtests=false -Dwerror=false -Dudevrulesdir=${nonarch_base_libdir}/udev/rules.d"

# These are off by default, as other layers have the recipes that they need.
PACKAGECONFIG[keras] = "-Dkeras=enabled,-Dkeras=disabled,hdf5"
PACKAGECONFIG[onnxruntime] = "-Donnxruntime_headers=${ZDPU_ONNXRUNTIME_HEADERS},,onnxruntime"
PACKAGECONFIG[vart] = "-Dvart=enabled,-Dvart=disabled,glog unilog vart xir"
ZDPU_ONNXRUNTIME_HEADERS ?= "${STAGING_INCDIR}/onnxruntime"

USERADD_PACKAGES = "${PN}-udev"
GROUPADD_PARAM:${PN}-udev = "--system render"

PACKAGES =+ "\
    ${@bb.utils.contains('PACKAGECONFIG', 'python', 'python3-zdpu', '', d)} \
    ${PN}-conformance \
    ${PN}-keras \
    ${PN}-onnxruntime \
    ${PN}-udev \
    ${PN}-vart \
    gstreamer1.0-zdpu \
    libzdpu \
    libzdpu-compiler \
"

FILES:${PN}-conformance += "${datadir}/zdpu/conformance"
FILES:${PN}-keras += "${libdir}/zdpu/read-hdf5"
FILES:${PN}-onnxruntime += "${libdir}/zdpu/libonnxruntime_providers_zdpu.so"
FILES:${PN}-udev += "${nonarch_base_libdir}/udev"
FILES:${PN}-vart += "${libdir}/zdpu/vart"
FILES:gstreamer1.0-zdpu += "${libdir}/gstreamer-1.0"
FILES:libzdpu += "${libdir}/libzdpu${SOLIBS}"
FILES:libzdpu-compiler += "${libdir}/libzdpu-compiler${SOLIBS}"
FILES:python3-zdpu += "${PYTHON_SITEPACKAGES_DIR}"

# Python loads the libraries by name, which the scan for dependencies does not see.
RDEPENDS:python3-zdpu += "libzdpu python3-modules python3-numpy"

# It has the name of one of AMD's libraries, and must not be taken for that.
PRIVATE_LIBS:${PN}-vart = "libvart-dpu-runner.so"

BBCLASSEXTEND = "native nativesdk"
