# SPDX-License-Identifier: MIT
#
# Quantizes and compiles a network on the build host, and installs it as
# ${ZDPU_MODEL_DIR}/${ZDPU_MODEL_NAME}.zdpu. Relative paths start from ${S}.
#
# ZDPU_MODEL        the ONNX, TFLite or xmodel file
# ZDPU_MODEL_CALIB  what --calib takes, a word for each input; a quantized model needs none
# ZDPU_MODEL_FLAGS  other options of "zdpu compile"
# ZDPU_TARGET       the DPU in the bitstream: a size, a fingerprint or an arch.json

ZDPU_MODEL ?= ""
ZDPU_MODEL_CALIB ?= ""
ZDPU_MODEL_FLAGS ?= ""
ZDPU_MODEL_NAME ?= "${BPN}"
ZDPU_MODEL_DIR ?= "${datadir}/zdpu/models"
ZDPU_TARGET ?= ""

DEPENDS:append = " zdpu-native"
INHIBIT_DEFAULT_DEPS = "1"
B = "${WORKDIR}/build"

# The code fits one bitstream, whatever the CPU.
PACKAGE_ARCH = "${MACHINE_ARCH}"

zdpu_model_do_compile[doc] = "Compiles ZDPU_MODEL for ZDPU_TARGET"
zdpu_model_do_compile() {
    if [ -z "${ZDPU_MODEL}" ]; then
        bbfatal "Set ZDPU_MODEL to the network's file"
    fi
    if [ -z "${ZDPU_TARGET}" ]; then
        bbfatal "Set ZDPU_TARGET to the machine's DPU, such as B4096 or the path of an arch.json"
    fi
    cd ${S}
    zdpu compile "${ZDPU_MODEL}" --target "${ZDPU_TARGET}" ${ZDPU_MODEL_FLAGS} \
        ${@' '.join('--calib ' + data for data in d.getVar('ZDPU_MODEL_CALIB').split())} \
        -o "${B}/${ZDPU_MODEL_NAME}.zdpu"
}

# An arch.json outside the recipe changes when the bitstream does.
do_compile[file-checksums] += "${@'${ZDPU_TARGET}:True' if os.path.isabs(d.getVar('ZDPU_TARGET')) else ''}"

zdpu_model_do_install[doc] = "Installs the compiled model in ZDPU_MODEL_DIR"
zdpu_model_do_install() {
    install -D -m 0644 -t "${D}${ZDPU_MODEL_DIR}" "${B}/${ZDPU_MODEL_NAME}.zdpu"
}

EXPORT_FUNCTIONS do_compile do_install

FILES:${PN} += "${ZDPU_MODEL_DIR}"
