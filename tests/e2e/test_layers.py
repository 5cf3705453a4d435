# SPDX-License-Identifier: MIT
"""Layers that are rewritten to reach the DPU, or split between it and the CPU, against ONNX
Runtime: recurrent and 3-D ones, resizes, stacked sums, and other quantizers' operators."""

import itertools

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support import ROOT, Net, assert_same, run_onnxruntime, run_unfused
from test_operators import compile_and_run, decibels, devices, ints

F32 = np.float32
FAULTS = ROOT / "tests/faults/operators"


def fault(name):
    return FAULTS / f"{name}.onnx", FAULTS / f"{name}.npy"


def each_sample(model, samples):
    """ONNX Runtime's only output, for the samples joined."""
    return np.concatenate(
        [next(iter(run_unfused(model, {"x": x[None]}).values())) for x in samples]
    )


def only(outputs):
    (y,) = outputs.values()
    return y


def assert_near(actual, expected):
    np.testing.assert_allclose(actual, expected, 1e-4, 2e-5 * np.abs(expected).max(), strict=True)


def compile_fault(zdpu, name, *options):
    """Gives the report and the result, which the emulator and the reference agree on."""
    model, samples = fault(name)
    zdpu("compile", model, *options, "-o", "net.zdpu")
    emulated = zdpu.run("net.zdpu", "-i", samples, "--device", "emu")
    assert_same(emulated, zdpu.run("net.zdpu", "-i", samples, "--device", "ref"))
    return zdpu.json("inspect", "net.zdpu"), only(emulated)


@pytest.mark.parametrize(
    "name", ["align_corners_x2", "bilinear_x8", "weighted_sum_fusion", "mish_between_convs"]
)
def test_one_part(zdpu, name):
    model, samples = fault(name)
    report, y = compile_fault(zdpu, name, "--calib", samples)
    assert devices(report) == devices(zdpu.json("inspect", model)) == ["dpu"]
    assert decibels(y, each_sample(model, np.load(samples))) > 25


@pytest.mark.parametrize("calibrated", [False, True])
@pytest.mark.parametrize("name", ["vitis_export_average", "vitis_export_batch_norm"])
def test_amds_exports_are_one_part(zdpu, name, calibrated):
    """ONNX rounds ties to even and the DPU upwards, and there is no other difference."""
    model, samples = fault(name)
    report, y = compile_fault(zdpu, name, *(["--calib", samples] if calibrated else []))
    assert devices(report) == ["dpu"]
    steps = np.abs(y - each_sample(model, np.load(samples))) * 32
    assert steps.max() <= 2
    assert steps.mean() < 0.1


@pytest.mark.parametrize(
    ("name", "floor"),
    [
        ("cnn_lstm", 25),
        ("conv3d", 25),
        ("roi_align", 25),
        ("deform_conv", 20),
        ("arctangent", 25),
        # A value that rounding makes the largest of its window moves to another pixel.
        ("max_unpool", 12),
    ],
)
def test_convolutions_stay_on_the_dpu(zdpu, name, floor):
    model, samples = fault(name)
    expected = each_sample(model, np.load(samples))
    assert_near(only(zdpu.run(model, "-i", samples, "--device", "float")), expected)
    report, y = compile_fault(zdpu, name, "--calib", samples)
    assert {node["device"] for node in report["nodes"] if node["op"] == "Conv"} == {"dpu"}
    assert decibels(y, expected) > floor

    zdpu("quantize", model, "--calib", samples, "-o", "written.onnx")
    assert_same(zdpu.run("written.onnx", "-i", samples), zdpu.run("net.zdpu", "-i", samples))
    assert decibels(each_sample(zdpu.folder / "written.onnx", np.load(samples)), expected) > floor


@pytest.mark.parametrize(
    ("name", "step", "bits"), [("quark_extended_qdq", 2**-12, 16), ("brevitas_quant", 2**-6, 8)]
)
def test_other_quantizers_files(zdpu, name, step, bits):
    model, samples = fault(name)
    plain = onnx.load(model)
    del plain.graph.node[:-1], plain.opset_import[1:]
    plain.graph.node[0].input[0] = "x"
    onnx.save(plain, zdpu.folder / "plain.onnx")
    limit = 2 ** (bits - 1)
    rounded = F32(np.clip(np.rint(np.load(samples) / step), -limit, limit - 1) * step)
    expected = each_sample(zdpu.folder / "plain.onnx", rounded)
    assert_near(only(zdpu.run(model, "-i", samples, "--device", "float")), expected)
    report, y = compile_fault(zdpu, name, "--calib", samples)
    assert devices(report) == ["dpu"]
    assert decibels(y, expected) > 25


QONNX = "qonnx.custom_op.general"
ROWS = F32([[0.5], [0.25]])

# The domain, the type, the other operands, the attributes, and the definition.
FAKE_QUANTIZERS = {
    "4 bits, narrow": (
        (QONNX, "Quant", [F32(0.25), F32(0), F32(4)], {"signed": 1, "narrow": 1}),
        lambda x: np.clip(np.rint(x * 4), -7, 7) / 4,
    ),
    "unsigned, by rows": (
        (QONNX, "Quant", [ROWS, F32(2), F32(3)], {"signed": 0, "narrow": 0}),
        lambda x: (np.clip(np.rint(x / ROWS + 2), 0, 7) - 2) * ROWS,
    ),
    "floor": (
        ("onnx.brevitas", "Quant", [F32(0.5), F32(0), F32(8)], {"rounding_mode": "FLOOR"}),
        lambda x: np.floor(x * 2) / 2,
    ),
    "bipolar": ((QONNX, "BipolarQuant", [F32(0.5)], {}), lambda x: np.where(x < 0, -0.5, 0.5)),
    "position": (
        ("ai.onnx.contrib", "FixNeuron", [], {"pos": "6", "bit_width": "8"}),
        lambda x: np.clip(np.rint(x * 64), -128, 127) / 64,
    ),
    "scale": (
        ("com.vai.quantize", "FixNeuron", [F32(1 / 64), np.int8(0)], {"bit_width": 8}),
        lambda x: np.clip(np.rint(x * 64), -128, 127) / 64,
    ),
}


@pytest.mark.parametrize("name", FAKE_QUANTIZERS)
def test_fake_quantizers(zdpu, name):
    (domain, op, operands, attributes), definition = FAKE_QUANTIZERS[name]
    names = [f"c{i}" for i in range(len(operands))]
    graph = helper.make_graph(
        [helper.make_node(op, ["x", *names], ["y"], domain=domain, **attributes)],
        "net",
        [helper.make_tensor_value_info("x", 1, [2, 50])],
        [helper.make_tensor_value_info("y", 1, [2, 50])],
        list(map(numpy_helper.from_array, map(np.asarray, operands), names)),
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid(domain, 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets), zdpu.folder / "net.onnx")
    x = F32(np.random.default_rng(0).normal(0, 2, (2, 50)))
    y = zdpu.run("net.onnx", "-i", zdpu.save("x.npy", x), "--device", "float")
    assert_same(y, {"y": F32(definition(x))})


@pytest.mark.parametrize("calibrated", [False, True])
def test_activations_of_two_bits_keep_their_rounding(zdpu, calibrated):
    net = Net()

    def quant(x, step, bits, signed=1):
        y = net.node("Quant", x, F32(step), F32(0), F32(bits), signed=signed, narrow=0)
        net.nodes[-1].domain = QONNX
        return y

    x = F32(net.rng.normal(size=(64, 16)))
    first, second = (F32(net.rng.integers(-1, 2, shape) * 0.3) for shape in ((16, 32), (32, 8)))
    y = net.node("MatMul", quant(net.input("x", [1, 16]), 0.03, 8), quant(first, 0.3, 2))
    y = net.node("MatMul", quant(net.node("Relu", y), 0.7, 2, signed=0), quant(second, 0.3, 2))
    graph = helper.make_graph(
        net.nodes, "net", net.inputs, [onnx.ValueInfoProto(name=y)], net.constants
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid(QONNX, 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets), zdpu.folder / "net.onnx")

    hidden = np.clip(np.rint(x / 0.03), -128, 127) * 0.03 @ first / 0.7
    expected, unrounded = (np.clip(h, 0, 3) * 0.7 @ second for h in (np.rint(hidden), hidden))
    options = ["--calib", "x.npy"] if calibrated else []
    actual = only(zdpu.run("net.onnx", "-i", zdpu.save("x.npy", x), *options))
    assert decibels(actual, expected) > decibels(unrounded, expected) + 6


def quantized(net, x, position):
    grid = F32(2.0**-position), np.int8(0)
    return net.node("DequantizeLinear", net.node("QuantizeLinear", x, *grid), *grid)


def quantized_conv(net, x, channels):
    weights = quantized(net, net.weights(8, channels, 1, 1), 6)
    return quantized(net, net.node("Conv", x, weights), 4)


def corrected_average(size, factor):
    def build(net, x):
        x = net.node("AveragePool", x, kernel_shape=[size, size])
        return net.node("Mul", x, F32(size * size * factor))

    return build


def batch_norm_with_statistics(net, x):
    gamma, beta = (quantized(net, net.weights(8, scale=0.5), 6) for _ in range(2))
    variance = F32(net.rng.uniform(1, 2, 8))
    return net.node("BatchNormalization", x, gamma, beta, net.weights(8, scale=0.3), variance)


AMD_IDIOMS = {
    "average of 3x3": corrected_average(3, 7 / 64),
    "average of 5x5": corrected_average(5, 10 / 256),
    "hard sigmoid": lambda n, x: n.node(
        "Mul", n.node("HardSigmoid", x, alpha=1 / 6), F32(6 * 2731 / 16384)
    ),
    "batch norm": batch_norm_with_statistics,
}


@pytest.mark.parametrize("name", AMD_IDIOMS)
def test_amds_idioms_need_no_data_and_are_written_back(zdpu, name):
    net = Net()
    x = quantized_conv(net, quantized(net, net.input("x", [1, 3, 12, 12]), 5), 3)
    y = quantized(net, AMD_IDIOMS[name](net, x), 7 if name == "hard sigmoid" else 4)
    model = net.save(zdpu.folder / "net.onnx", quantized_conv(net, y, 8))
    x = F32(net.rng.normal(size=(1, 3, 12, 12)))
    assert devices(zdpu.json("inspect", model)) == ["dpu"]
    result = zdpu.run(model, "-i", zdpu.save("x.npy", x))
    assert np.abs(only(result) - each_sample(model, x)).mean() * 16 < 0.3
    zdpu("quantize", model, "-o", "written.onnx")
    assert_same(zdpu.run("written.onnx", "-i", "x.npy"), result)


RESIZES = {
    "aligned corners": ((26, 34), "align_corners", True),
    "by 8": ((104, 136), "half_pixel", False),
    "by 16": ((208, 272), "half_pixel", True),
    "uneven": ((30, 23), "pytorch_half_pixel", True),
    "shrinking": ((6, 7), "asymmetric", True),
    "rows alone": ((39, 17), "half_pixel", True),
    "columns alone": ((13, 50), "align_corners", True),
    "columns alone, by 32": ((13, 544), "half_pixel", False),
}


@pytest.mark.parametrize("name", RESIZES)
def test_bilinear_resizes(zdpu, name):
    size, mode, rounded = RESIZES[name]
    net = Net()
    x = net.conv(net.input("x", [1, 3, 13, 17]), 3, 6)
    x = net.node(
        "Resize", x, "", "", ints(1, 6, *size), mode="linear", coordinate_transformation_mode=mode
    )
    y = net.conv(x, 6, 2, 1)
    report, emulated, expected = compile_and_run(zdpu, net, [y])
    assert devices(report) == ["dpu"]
    assert any("multiples of 1/64" in note for note in report["notes"]) == rounded
    assert decibels(emulated[y], expected[y]) > 28


def stacked(net, x, axis):
    maps = [net.node("Unsqueeze", net.conv(x, 8, 8), ints(axis)) for _ in range(3)]
    return net.node("Concat", *maps, axis=axis)


def split_attention(net, x):
    """As in ResNeSt: the channels are two maps, each with gates of its own."""
    x = net.conv(x, 8, 16)
    gates = net.node("HardSigmoid", net.conv(net.node("GlobalAveragePool", x), 16, 16, 1))
    x = net.node("Reshape", x, ints(1, 2, 8, 10, 10))
    x = net.node("Mul", x, net.node("Reshape", gates, ints(1, 2, 8, 1, 1)))
    return net.node("ReduceSum", x, ints(1), keepdims=0)


SUMS = {
    "first axis": lambda n, x: n.node("ReduceSum", stacked(n, x, 0), ints(0), keepdims=0),
    "mean": lambda n, x: n.node("ReduceMean", stacked(n, x, 1), axes=[1], keepdims=0),
    "split attention": split_attention,
    "rows": lambda n, x: n.node("ReduceSum", x, ints(2)),
}


@pytest.mark.parametrize("name", SUMS)
def test_short_sums(zdpu, name):
    net = Net()
    y = net.conv(SUMS[name](net, net.conv(net.input("x", [1, 3, 10, 10]), 3, 8)), 8, 4, 1)
    report, emulated, expected = compile_and_run(zdpu, net, [y])
    assert devices(report) == ["dpu"]
    assert decibels(emulated[y], expected[y]) > 25


def check_float(zdpu, net, outputs):
    model = net.save(zdpu.folder / "net.onnx", *outputs)
    x = F32(net.rng.normal(size=[d.dim_value for d in net.inputs[0].type.tensor_type.shape.dim]))
    actual = zdpu.run(model, "-i", zdpu.save("x.npy", x), "--device", "float")
    for name, expected in run_onnxruntime(model, {"x": x}).items():
        assert_near(actual[name], expected)


RECURRENT = [
    ("LSTM", {}),
    ("LSTM", {"clip": 0.7}),
    ("LSTM", {"input_forget": 1}),
    ("LSTM", {"activations": ["HardSigmoid", "Relu", "Relu"]}),
    ("GRU", {}),
    ("GRU", {"linear_before_reset": 1}),
    ("RNN", {}),
    ("RNN", {"activations": ["Relu"]}),
]


@pytest.mark.parametrize(("op", "attributes"), RECURRENT)
def test_recurrent_layers(zdpu, op, attributes):
    """In each direction, with uneven lengths, first states and peepholes."""
    net, outputs, width = Net(), [], 5 * {"LSTM": 4, "GRU": 3, "RNN": 1}[op]
    x = net.input("x", [6, 3, 4])
    for direction, count in ("forward", 1), ("reverse", 1), ("bidirectional", 2):
        shapes = [(width, 4), (width, 5), (2 * width,), (3, 5), (3, 5), (15,)]
        operands = [net.weights(count, *shape, scale=0.5) for shape in shapes]
        operands.insert(3, np.int32([6, 1, 4]))
        given = {k: v * count if isinstance(v, list) else v for k, v in attributes.items()}
        operands = operands if op == "LSTM" else operands[:5]
        y = net.node(op, x, *operands, hidden_size=5, direction=direction, **given)
        net.nodes[-1].output.extend([f"{y}_h", f"{y}_c"][: 1 + (op == "LSTM")])
        outputs += net.nodes[-1].output
    check_float(zdpu, net, outputs)


def test_the_products_of_a_whole_sequence_are_one_dpu_layer_a_direction(zdpu):
    net = Net()
    weights = net.weights(2, 48, 32, scale=0.15), net.weights(2, 48, 16, scale=0.2)
    y = net.node(
        "GRU", net.input("x", [20, 1, 32]), *weights, hidden_size=16, direction="bidirectional"
    )
    report, emulated, expected = compile_and_run(zdpu, net, [y])
    assert devices(report) == ["dpu", "cpu"]
    on_dpu = [layer["macs"] for layer in report["layers"] if layer["device"] == "dpu"]
    assert [macs for macs in on_dpu if macs] == [20 * 48 * 32] * 2
    assert decibels(emulated[y], expected[y]) > 28


def test_the_loops_that_keras_3_exports_are_recurrent_layers(zdpu):
    model = ROOT / "tests/faults/converted/keras3_recurrent.onnx"
    graph = onnx.load(model).graph
    assert [node.op_type for node in graph.node].count("Loop") == 3
    x = F32(np.random.default_rng(0).normal(size=(1, 7, 4)))
    actual = zdpu.run(model, "-i", zdpu.save("x.npy", x), "--device", "float")
    assert_near(only(actual), only(run_onnxruntime(model, {graph.input[0].name: x})))
    layers = [layer["op"] for layer in zdpu.json("inspect", model)["layers"]]
    assert [op for op in layers if op in ("lstm", "gru", "rnn")] == ["lstm"] * 2 + ["gru"] * 2 + [
        "rnn"
    ]
    assert len(layers) < 45


def test_volumes(zdpu):
    net, outputs = Net(19), []
    x = net.input("x", [2, 4, 7, 6, 5])
    kernels = [(3, 3, 2), (3, 1, 1), (1, 3, 3), (1, 1, 1)]
    for kernel, stride, group in itertools.product(kernels, (1, 2), (1, 2, 4)):
        window = {
            "strides": [stride, 1, stride],
            "pads": [kernel[0] // 2, 0, 0, 0, kernel[1] // 2, 0],
        }
        weights = net.weights(4, 4 // group, *kernel), net.weights(4, scale=1)
        for op, dilation in itertools.product(("Conv", "ConvTranspose"), (1, 2)):
            outputs.append(
                net.node(op, x, *weights, group=group, dilations=[dilation, 1, 1], **window)
            )
        if group == 1:
            for op in "MaxPool", "AveragePool":
                outputs.append(net.node(op, x, kernel_shape=kernel, **window))
    for mode in "nearest", "linear":
        outputs.append(net.node("Resize", x, "", F32([1, 1, 2, 3, 2]), mode=mode))
    check_float(zdpu, net, outputs)


def test_a_3d_unet_is_one_part(zdpu):
    net = Net()

    def conv(x, inputs, outputs):
        return net.node(
            "Relu", net.node("Conv", x, net.weights(outputs, inputs, 3, 3, 3), pads=[1] * 6)
        )

    top = conv(net.input("x", [1, 1, 8, 12, 12]), 1, 8)
    x = conv(net.node("MaxPool", top, kernel_shape=[2] * 3, strides=[2] * 3), 8, 16)
    x = net.node("ConvTranspose", x, net.weights(16, 8, 2, 2, 2, scale=0.25), strides=[2] * 3)
    y = conv(net.node("Concat", top, x, axis=1), 16, 2)
    report, emulated, expected = compile_and_run(zdpu, net, [y])
    assert devices(report) == ["dpu"]
    assert decibels(emulated[y], expected[y]) > 25
