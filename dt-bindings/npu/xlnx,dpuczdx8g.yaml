# SPDX-License-Identifier: (GPL-2.0-only OR BSD-2-Clause)
%YAML 1.2
---
$id: http://devicetree.org/schemas/npu/xlnx,dpuczdx8g.yaml#
$schema: http://devicetree.org/meta-schemas/core.yaml#

title: AMD DPUCZDX8G neural network accelerator

maintainers:
  - dri-devel <dri-devel@lists.freedesktop.org>

description: |
  The DPUCZDX8G is soft logic for the FPGA fabric of Zynq UltraScale+ devices.
  It is not cache-coherent and has no address translation. The tool flow that
  built the bitstream decides which of two register layouts it has, and the two
  cannot be told apart safely at run time.

  In the shared layout, of the Vivado flow, one node holds one to four cores.
  In the per-core layout, of the Vitis flow, each core has a node. Up to four
  such nodes make up one accelerator, and must have the same configuration.

properties:
  compatible:
    oneOf:
      - description: The shared layout, by IP version
        enum:
          - xlnx,dpuczdx8g-3.4
          - xlnx,dpuczdx8g-4.0
          - xlnx,dpuczdx8g-4.1
      - description: The per-core layout, whose IP version is in a register
        const: xlnx,dpuczdx8g-vitis

  reg:
    maxItems: 1

  interrupts:
    description:
      Level-high. One for each core, in order, and then one for the softmax
      core if there is one. May be left out if they are not connected.
    minItems: 1
    maxItems: 5

  interrupt-names:
    minItems: 1
    maxItems: 5
    items:
      pattern: "^(dpu[0-3]|sfm)_interrupt$"

  clocks:
    description:
      May be left out if whatever loads the bitstream keeps them running.
    minItems: 1
    maxItems: 3

  clock-names:
    minItems: 1
    maxItems: 3

  memory-region:
    description:
      A shared-dma-pool for the accelerator's buffers. In the per-core layout
      it serves all cores, and that of the node with the lowest address counts.
    maxItems: 1

  xlnx,addrwidth:
    description:
      The width of the bus addresses that reach memory from the cores' ports.
      The cores have 40 bits, but most designs map only the low DDR range.
    $ref: /schemas/types.yaml#/definitions/uint32
    minimum: 32
    maximum: 40
    default: 32

required:
  - compatible
  - reg

dependencies:
  clocks: [clock-names]

allOf:
  - if:
      properties:
        compatible:
          contains:
            const: xlnx,dpuczdx8g-vitis
    then:
      properties:
        interrupts:
          maxItems: 1
        interrupt-names: false
        clock-names:
          items:
            - const: aclk
            - const: ap_clk_2
    else:
      properties:
        clock-names:
          description: In any order, as AMD's tools generate several.
          items:
            enum: [s_axi_aclk, dpu_2x_clk, m_axi_dpu_aclk]
      dependencies:
        interrupts: [interrupt-names]

additionalProperties: false

examples:
  - |
    #include <dt-bindings/interrupt-controller/arm-gic.h>

    npu@8f000000 {
        compatible = "xlnx,dpuczdx8g-4.1";
        reg = <0x8f000000 0x1000000>;
        interrupts = <GIC_SPI 106 IRQ_TYPE_LEVEL_HIGH>,
                     <GIC_SPI 107 IRQ_TYPE_LEVEL_HIGH>;
        interrupt-names = "dpu0_interrupt", "dpu1_interrupt";
        clocks = <&clk_100m>, <&clk_600m>, <&clk_300m>;
        clock-names = "s_axi_aclk", "dpu_2x_clk", "m_axi_dpu_aclk";
        xlnx,addrwidth = <40>;
    };

  - |
    #include <dt-bindings/interrupt-controller/arm-gic.h>

    npu@a0010000 {
        compatible = "xlnx,dpuczdx8g-vitis";
        reg = <0xa0010000 0x1000>;
        interrupts = <GIC_SPI 90 IRQ_TYPE_LEVEL_HIGH>;
        clocks = <&clk_300m>, <&clk_600m>;
        clock-names = "aclk", "ap_clk_2";
        memory-region = <&dpu_pool>;
    };
