# SPDX-License-Identifier: MIT
"""From ONNX to the DPU: each promised operator lands there, and gives what ONNX Runtime gives."""

import numpy as np
import pytest
from support import Net, assert_same, run_onnxruntime

F32 = np.float32
C = 12


def ints(*values):
    return np.array(values, np.int64)


def resize(n, x, factor, **attributes):
    return n.node("Resize", x, "", F32([1, 1, factor, factor]), **attributes)


def shuffle(n, x):
    x = n.node("Reshape", x, ints(1, 2, C // 2, 20, 20))
    return n.node("Reshape", n.node("Transpose", x, perm=[0, 2, 1, 3, 4]), ints(1, C, 20, 20))


def one_dimensional(n, x):
    x = n.node("Reshape", n.node("ReduceMax", x, axes=[2]), ints(1, C, 20))
    x = n.node("Conv", x, n.weights(C, C, 3), dilations=[4], pads=[8, 0])
    return n.node("Reshape", x, ints(1, C, 1, 20))


def squeeze_excite(n, x):
    gate = n.conv(n.node("GlobalAveragePool", x), C, C, 1)
    return n.node("Mul", x, n.node("HardSigmoid", gate, alpha=1 / 6))


def batch_norm(n, x):
    vectors = [F32(n.rng.uniform(0.5, 1.5, C)) for _ in range(4)]
    return n.node("BatchNormalization", n.node("MaxPool", x, kernel_shape=[2, 2]), *vectors)


def after_pool(op, *operands, **attributes):
    """Where no convolution can absorb it."""
    return lambda n, x: n.node(
        op, n.node("MaxPool", x, kernel_shape=[1, 2]), *operands, **attributes
    )


def after_concat(n, x):
    return n.node("LeakyRelu", n.node("Concat", x, n.conv(x, C, C), axis=2), alpha=0.3)


def split(n, x):
    n.node("Split", x, axis=1, output="left")
    n.nodes[-1].output.append("right")
    return n.node("Concat", n.node("Relu", "right"), "left", axis=1)


def average(**attributes):
    return lambda n, x: n.node(
        "AveragePool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, **attributes
    )


PER_CHANNEL = F32(np.linspace(-1, 1.5, C)).reshape(C, 1, 1)

# Each takes and gives C channels, unless a number says otherwise.
OPERATORS = {
    "grouped": lambda n, x: n.conv(x, C, C, group=3),
    "multiplier": (lambda n, x: n.conv(x, C, 2 * C, group=C), 2 * C),
    "dilated": lambda n, x: n.conv(x, C, C, dilations=[3, 2], pads=[3, 2, 3, 2]),
    "padded beyond the kernel": lambda n, x: n.conv(x, C, C, pads=[4, 5, 6, 20]),
    "strided beyond 8": lambda n, x: n.conv(x, C, C, 10, strides=[10, 9], pads=[0] * 4),
    "kernel beyond 16": lambda n, x: n.conv(x, C, C, 19),
    "transposed": lambda n, x: n.node(
        "ConvTranspose",
        x,
        n.weights(C, C, 3, 3),
        strides=[2, 2],
        pads=[1] * 4,
        output_padding=[1, 1],
    ),
    "causal": one_dimensional,
    "leaky": after_pool("LeakyRelu", alpha=0.01),
    "prelu": after_pool("PRelu", PER_CHANNEL / 2),
    "hard sigmoid": after_pool("HardSigmoid"),
    "hard swish": after_pool("HardSwish"),
    "clip": after_pool("Clip", F32(-0.7), F32(1.3)),
    "relu6": after_pool("Clip", F32(0), F32(6)),
    "activation after concat": after_concat,
    "add scalar": after_pool("Add", F32(0.75)),
    "subtract per channel": after_pool("Sub", PER_CHANNEL),
    "multiply per channel": after_pool("Mul", PER_CHANNEL),
    "subtract": lambda n, x: n.node("Sub", x, n.conv(x, C, C)),
    "squeeze-excite": squeeze_excite,
    "batch norm": batch_norm,
    "strided slice": (
        lambda n, x: n.node(
            "Slice", x, ints(1, 1, 2), ints(C, 19, 20), ints(1, 2, 3), ints(2, 3, 2)
        ),
        C // 2,
    ),
    "split": split,
    "pad": lambda n, x: n.node("Pad", x, ints(0, 0, 1, 2, 0, 0, 3, 0), F32(0.5)),
    "reflect": lambda n, x: n.node("Pad", x, ints(0, 0, 2, 2, 0, 0, 2, 2), mode="reflect"),
    "crop": lambda n, x: n.node("Pad", x, ints(0, 0, -1, -2, 0, 0, -3, 0)),
    "shuffle": lambda n, x: shuffle(n, n.node("Add", x, n.node("Relu", x))),
    "space to depth": (lambda n, x: n.node("SpaceToDepth", x, blocksize=2), 4 * C),
    "depth to space": (after_pool("DepthToSpace", blocksize=2), C // 4),
    "pixel shuffle": (after_pool("DepthToSpace", blocksize=2, mode="CRD"), C // 4),
    "nearest": lambda n, x: resize(n, x, 3),
    "nearest by a fraction": lambda n, x: resize(n, x, 1.5),
    "bilinear": lambda n, x: resize(n, x, 4, mode="linear"),
    "average": average(),
    "average with padding": average(count_include_pad=1),
    "average rounded up": average(ceil_mode=1),
    "average with padding, rounded up": average(count_include_pad=1, ceil_mode=1),
    "mean of rows": lambda n, x: n.node("ReduceMean", x, axes=[2]),
    "maximum of channels": (lambda n, x: n.node("ReduceMax", x, axes=[1]), 1),
}


def decibels(actual, expected):
    return 10 * np.log10(np.sum(expected**2.0) / np.sum((actual - expected) ** 2.0))


def compile_and_run(zdpu, net, outputs, *options, samples=4):
    """Gives the report, and the emulator's and ONNX Runtime's outputs for a calibration sample."""
    model = net.save(zdpu.folder / "net.onnx", *outputs)
    shape = [dim.dim_value for dim in net.inputs[0].type.tensor_type.shape.dim]
    data = F32(net.rng.normal(size=(samples * shape[0], *shape[1:])))
    zdpu("compile", model, "--calib", zdpu.save("calib.npy", data), *options, "-o", "net.zdpu")
    x = data[: shape[0]]
    emulated = zdpu.run("net.zdpu", "-i", zdpu.save("x.npy", x), "--device", "emu")
    assert_same(emulated, zdpu.run("net.zdpu", "-i", "x.npy", "--device", "ref"))
    return zdpu.json("inspect", "net.zdpu"), emulated, run_onnxruntime(model, {"x": x})


def devices(report):
    return [part["device"] for part in report["parts"]]


@pytest.mark.parametrize("options", [["--target", "B4096"], ["--target", "B800", "--conservative"]])
@pytest.mark.parametrize("name", OPERATORS)
def test_between_two_convolutions(zdpu, name, options):
    build, channels = (
        OPERATORS[name] if isinstance(OPERATORS[name], tuple) else (OPERATORS[name], C)
    )
    net = Net()
    y = net.conv(build(net, net.conv(net.input("x", [1, 3, 20, 20]), 3, C)), channels, 5, 1)
    report, emulated, expected = compile_and_run(zdpu, net, [y], *options)
    assert devices(report) == ["dpu"]
    assert decibels(emulated[y], expected[y]) > 25
    if "--conservative" in options:
        assert all("a size, stride" in use["form"] for use in report["unproven"])


@pytest.mark.parametrize(("target", "parts"), [("B4096", ["dpu"]), ("B4096-2.5", ["dpu", "cpu"])])
def test_argmax_where_the_target_has_it(zdpu, target, parts):
    net = Net()
    y = net.node("ArgMax", net.conv(net.input("x", [1, 3, 20, 20]), 3, C), axis=1, keepdims=0)
    report, emulated, expected = compile_and_run(zdpu, net, [y], "--target", target)
    assert devices(report) == parts
    assert emulated[y].dtype == np.int64
    assert (emulated[y] == expected[y]).mean() > 0.95


def test_a_batch(zdpu):
    net = Net()
    x = net.node("MaxPool", net.conv(net.input("x", [3, 3, 9, 9]), 3, C), kernel_shape=[3, 3])
    y = net.node("Gemm", net.node("Flatten", x), net.weights(10, C * 49), transB=1)
    report, emulated, expected = compile_and_run(zdpu, net, [y])
    assert devices(report) == ["dpu"]
    assert decibels(emulated[y], expected[y]) > 25


@pytest.mark.parametrize("kind", ["convolution", "dense", "pool"])
def test_too_large_for_the_banks(zdpu, kind):
    net = Net()
    if kind == "convolution":
        y = net.node("Relu", net.conv(net.input("x", [1, 700, 6, 6]), 700, 16, 5))
    elif kind == "dense":
        y = net.node("Gemm", net.input("x", [1, 40000]), net.weights(50, 40000), transB=1)
    else:
        x = net.node("Relu", net.conv(net.input("x", [1, 3, 150, 150]), 3, C))
        y = net.conv(net.node("GlobalAveragePool", x), C, 20, 1)
    report, emulated, expected = compile_and_run(zdpu, net, [y], "--target", "B512")
    assert devices(report) == ["dpu"]
    assert sum("does not fit the banks of B512" in note for note in report["notes"]) == 1
    assert decibels(emulated[y], expected[y]) > 25


@pytest.mark.parametrize(
    ("slope", "nearest"), [(0.01, "41/4096"), (0.1, "51/512"), (0.2, "51/256")]
)
def test_a_slope_is_never_changed_silently(zdpu, slope, nearest):
    net = Net()
    y = net.node("LeakyRelu", net.conv(net.input("x", [1, 3, 20, 20]), 3, C), alpha=slope)
    report, emulated, expected = compile_and_run(zdpu, net, [y])
    assert devices(report) == ["dpu"]
    assert any(nearest in note for note in report["notes"])
    negative = expected[y] < -slope
    assert emulated[y][negative].sum() / expected[y][negative].sum() == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_a_shared_head_is_stored_once(zdpu, op):
    net = Net()
    x, weights, outputs = (
        net.conv(net.input("x", [1, 3, 32, 32]), 3, 64),
        net.weights(64, 64, 4, 4),
        [],
    )
    for _ in range(4):
        outputs.append(net.node(op, x, weights, strides=[2, 2], pads=[1] * 4))
        x = net.node("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    report, emulated, expected = compile_and_run(zdpu, net, outputs)
    assert devices(report) == ["dpu"]
    assert report["parts"][0]["constant_bytes"] < 1.2 * 64 * 64 * 16
    assert min(decibels(emulated[y], expected[y]) for y in outputs) > 25


class Yolo(Net):
    """The layers of YOLOv8n, up to the raw outputs of its heads."""

    def block(self, x, inputs, outputs, kernel=1, stride=1):
        weights = self.weights(outputs, inputs, kernel, kernel, scale=1.55 / kernel / inputs**0.5)
        window = {"pads": [kernel // 2] * 4, "strides": [stride] * 2}
        x = self.node("Conv", x, weights, self.weights(outputs, scale=0.3), **window)
        return self.node("Mul", x, self.node("Sigmoid", x))

    def c2f(self, x, inputs, outputs, depth=1, shortcut=False):
        half = outputs // 2
        pieces = [self.node("Split", self.block(x, inputs, outputs), axis=1)]
        pieces.append(pieces[0] + "_2")
        self.nodes[-1].output.append(pieces[1])
        for _ in range(depth):
            y = self.block(self.block(pieces[-1], half, half, 3), half, half, 3)
            pieces.append(self.node("Add", pieces[-1], y) if shortcut else y)
        return self.block(self.join(*pieces), half * len(pieces), outputs)

    def join(self, *pieces):
        return self.node("Concat", *pieces, axis=1)

    def backbone(self, x):
        x, levels = self.block(x, 3, 16, 3, 2), []
        for width, depth in (32, 1), (64, 2), (128, 2), (256, 1):
            x = self.c2f(self.block(x, width // 2, width, 3, 2), width, width, depth, True)
            levels.append(x)
        pools = [self.block(x, 256, 128)]
        for _ in range(3):
            pools.append(self.node("MaxPool", pools[-1], kernel_shape=[5, 5], pads=[2] * 4))
        return levels[1], levels[2], self.block(self.join(*pools), 512, 256)

    def outputs(self, size):
        p3, p4, p5 = self.backbone(self.input("x", [1, 3, size, size]))
        p4 = self.c2f(self.join(resize(self, p5, 2), p4), 384, 128)
        p3 = self.c2f(self.join(resize(self, p4, 2), p3), 192, 64)
        p4 = self.c2f(self.join(self.block(p3, 64, 64, 3, 2), p4), 192, 128)
        p5 = self.c2f(self.join(self.block(p4, 128, 128, 3, 2), p5), 384, 256)
        return [
            self.join(
                *(
                    self.conv(self.block(self.block(x, width, n, 3), n, n, 3), n, n, 1)
                    for n in (64, 80)
                )
            )
            for x, width in ((p3, 64), (p4, 128), (p5, 256))
        ]


def test_yolov8n_is_one_part(zdpu):
    net = Yolo()
    outputs = net.outputs(160)
    report, emulated, expected = compile_and_run(zdpu, net, outputs, samples=2)
    assert devices(report) == ["dpu"]
    assert min(decibels(emulated[y], expected[y]) for y in outputs) > 15


@pytest.mark.parametrize("op", ["Sigmoid", "Tanh", "HardSwish", "Silu", "Gelu"])
def test_curves_run_on_the_dpu(zdpu, op):
    net = Net()
    x = net.conv(net.input("x", [1, 3, 20, 20]), 3, C)
    if op == "Gelu":
        gate = net.node(
            "Add", net.node("Erf", net.node("Div", x, np.float32(2**0.5))), np.float32(1)
        )
        x = net.node("Mul", net.node("Mul", x, gate), np.float32(0.5))
    else:
        x = net.node("Mul", x, net.node("Sigmoid", x)) if op == "Silu" else net.node(op, x)
    y = net.conv(x, C, 5)
    cheap, emulated, expected = compile_and_run(zdpu, net, [y], "--approximate")
    assert devices(cheap) == ["dpu"] and decibels(emulated[y], expected[y]) > 22
    report, emulated, expected = compile_and_run(zdpu, net, [y])
    assert devices(report) == ["dpu"] and decibels(emulated[y], expected[y]) > 28
    assert op == "HardSwish" or cheap["verdict"]["cycles"] < report["verdict"]["cycles"]
    assert_same(zdpu.run("net.zdpu", "-i", "x.npy", "--target", "B512"), emulated)
