# SPDX-License-Identifier: MIT
"""The time and memory that compiling takes, and how they grow with the model."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from frame import ROOT, Cost, Figure, shared, zdpu
from onnx import TensorProto, helper, numpy_helper
from resnet import export

CHANNELS = 32


def write_blocks(path: Path, blocks: int, height: int, width: int) -> Path:
    """Residual blocks of a 3x3, a depthwise and a 1x1 convolution, each with its own weights."""
    random = np.random.default_rng(1)
    nodes, weights = [], []

    def conv(x: str, y: str, kernel: int, groups: int) -> None:
        values = random.normal(0, 0.1, (CHANNELS, CHANNELS // groups, kernel, kernel))
        weights.append(numpy_helper.from_array(values.astype(np.float32), f"{y}.w"))
        pads = [kernel // 2] * 4
        nodes.append(helper.make_node("Conv", [x, f"{y}.w"], [y], pads=pads, group=groups))

    for i in range(blocks):
        conv(f"x{i}", f"a{i}", 3, 1)
        conv(f"a{i}", f"b{i}", 3, CHANNELS)
        conv(f"b{i}", f"c{i}", 1, 1)
        nodes.append(helper.make_node("Add", [f"x{i}", f"c{i}"], [f"x{i + 1}"]))
    shape = [1, CHANNELS, height, width]
    x, y = (helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, shape) for i in (0, blocks))
    onnx.save(helper.make_model(helper.make_graph(nodes, "blocks", [x], [y], weights)), path)
    return path


def compiling(model: Path, *options: str) -> Cost:
    """Inspecting is compiling without calibration."""
    return min(
        (zdpu("inspect", model, *options) for _ in range(3)), key=lambda cost: cost.cpu_seconds
    )


def measure(scratch: Path) -> Iterator[Figure]:
    resnet = compiling(export("resnet50"))
    yield Figure("ResNet-50, search included", resnet.cpu_seconds, "s", at_most=10)
    yield Figure("ResNet-50, peak memory", resnet.peak_bytes / 1e6, "MB", at_most=500)

    base = compiling(write_blocks(scratch / "base.onnx", 40, 96, 96))
    for name, sizes in (("layers", (400, 96, 96)), ("pixels", (40, 288, 320))):
        larger = compiling(write_blocks(scratch / f"{name}.onnx", *sizes))
        time, memory = larger.cpu_seconds / base.cpu_seconds, larger.peak_bytes / base.peak_bytes
        yield Figure(f"ten times the {name}: time", time, "x", at_most=12)
        yield Figure(f"ten times the {name}: memory", memory, "x", at_most=12)

    for model in sorted((ROOT / "tests/faults/speed").glob("*.onnx")):
        yield Figure(model.stem.replace("_", " "), compiling(model).cpu_seconds, "s", at_most=1)
    model = shared("onnx/resnet8_float.onnx")
    seconds = [compiling(model, f"--shape={n}x32x32x3").cpu_seconds for n in (10, 100, 1000)]
    yield Figure("ResNet-8 at a batch of 100", seconds[1], "s", at_most=1)
    for batch, smaller, bigger in zip((100, 1000), seconds, seconds[1:], strict=False):
        yield Figure(f"ten times the batch, to {batch}: time", bigger / smaller, "x", at_most=12)
