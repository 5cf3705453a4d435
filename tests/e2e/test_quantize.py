# SPDX-License-Identifier: MIT
"""The files of `zdpu quantize`, its options and errors, and `zdpu diff`."""

import json

import numpy as np
import onnx
import pytest
from qdq import Qdq
from quantizer_data import samples
from support import DEMO_MODEL, Net, assert_same, run_onnxruntime, run_unfused, shared, shared_names

SHAPE = [1, 4, 8, 8]
SIZES = {"onnx/ppocrv3_det_float.onnx": ["--shape", "x=1x3x64x64"]}
# These have nothing that the others lack, and take longest.
SLOW = ("deeplab", "mobilenet_v2", "super_resolution")


def decibels(actual, expected):
    return 10 * np.log10(np.sum(expected**2.0) / max(np.sum((actual - expected) ** 2.0), 1e-30))


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def round_trip(zdpu, model, calibration, inputs, *options):
    """Writes q.onnx, and checks that it compiles to the model's own results, which it returns."""
    zdpu("quantize", model, *calibration, *options, "-o", "q.onnx")
    direct = zdpu.run(model, *calibration, *options, *inputs, "--device", "ref")
    assert_same(zdpu.run("q.onnx", *inputs, "--device", "ref"), direct)
    return direct


@pytest.mark.parametrize(
    "name", [n for n in shared_names("onnx/*", "tflite/*") if not any(s in n for s in SLOW)]
)
def test_the_file_is_standard_and_compiles_as_its_source(zdpu, name):
    sizes = SIZES.get(name, [])
    (port,) = zdpu.json("inspect", shared(name), *sizes)["inputs"]
    x = np.random.default_rng(0).uniform(0, 1 if "float" in port["dtype"] else 99, port["shape"])
    path = zdpu.save("x.npy", x.astype(port["dtype"]))
    ours = round_trip(zdpu, shared(name), ["--calib", path], ["-i", path], *sizes)
    onnx.checker.check_model(zdpu.folder / "q.onnx", full_check=True)
    theirs = run_onnxruntime(zdpu.folder / "q.onnx", {port["name"]: np.load(path)})
    assert {k: (v.shape, v.dtype) for k, v in theirs.items()} == {
        k: (v.shape, v.dtype) for k, v in ours.items()
    }


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


def image(op, *inputs, **attributes):
    """An operator whose result is an image of four channels still."""
    return lambda net, x: net.conv(net.node(op, x, *inputs, **attributes), 4, 4, kernel=1)


def tail(op, *inputs, **attributes):
    return lambda net, x: net.node(op, x, *inputs, **attributes)


def squeeze_excite(net, x):
    gate = net.conv(net.node("GlobalAveragePool", x), 4, 4, kernel=1)
    return net.conv(net.node("Mul", x, net.node("HardSigmoid", gate)), 4, 4)


def attention(net, x):
    tokens = net.node("Transpose", net.node("Reshape", x, ints(1, 4, 64)), perm=[0, 2, 1])
    normal = net.node("LayerNormalization", tokens, floats(1, 2, 1, 0.5), floats(0, 1, 0, 0))
    keys = net.node("Add", net.node("MatMul", normal, net.weights(4, 4)), floats(1, 0, 0, 1))
    scores = net.node("MatMul", keys, net.node("Transpose", keys, perm=[0, 2, 1]))
    mixed = net.node("MatMul", net.node("Softmax", scores), tokens)
    return net.node("MatMul", net.node("Gelu", mixed), net.weights(4, 6))


WINDOW = {"kernel_shape": [3, 3], "strides": [2, 2]}
OPERATORS = {
    "transposed": image("ConvTranspose", noise(4, 4, 3, 3), **WINDOW, output_padding=[1, 1]),
    "grouped transposed": image("ConvTranspose", noise(4, 2, 3, 3), **WINDOW, group=2),
    "dilated": image("Conv", noise(4, 2, 3, 3), dilations=[2, 2], group=2, pads=[2, 0, 1, 1]),
    "average": image("AveragePool", **WINDOW, pads=[1] * 4, ceil_mode=1, count_include_pad=1),
    "maximum": image("MaxPool", **WINDOW, ceil_mode=1),
    "prelu": image("PRelu", floats(0.1, 0.2, 0.3, -0.4).reshape(4, 1, 1)),
    "leaky": image("LeakyRelu", alpha=0.1),
    "relu6": image("Clip", np.float32(0), np.float32(6)),
    "clip": image("Clip", np.float32(-1), np.float32(1.5)),
    "hard swish": image("HardSwish"),
    "silu": lambda net, x: net.conv(net.node("Mul", x, net.node("Sigmoid", x)), 4, 4),
    "elu": image("Elu", alpha=0.7),
    "batch norm": lambda net, x: image("BatchNormalization", *[floats(1, 2, 3, 4)] * 4)(
        net, net.node("HardSwish", x)
    ),
    "constant": image("Add", noise(8, 8)),
    "squeeze-excite": squeeze_excite,
    "bilinear": image("Resize", "", floats(1, 1, 2, 2), mode="linear"),
    "nearest": image("Resize", "", "", ints(1, 4, 12, 16)),
    "reflect": image("Pad", ints(0, 0, 1, 2, 0, 0, 2, 0), mode="reflect"),
    "reverse": image("Slice", ints(-1, 1), ints(-99, 7), ints(2, 3), ints(-1, 2)),
    "shuffle": image("Gather", ints(3, 0, 2, 1), axis=1),
    "instance norm": image("InstanceNormalization", floats(1, 2, 1, 1), floats(0, 0, 1, 0)),
    "lrn": image("LRN", size=3, alpha=0.1),
    "tile": image("Tile", ints(1, 1, 2, 1)),
    "depth to space": tail("DepthToSpace", blocksize=2, mode="CRD"),
    "space to depth": tail("SpaceToDepth", blocksize=2),
    "mean": tail("ReduceMean", ints(2), keepdims=0),
    "sum": tail("ReduceSum", ints(1, 3)),
    "softmax": tail("Softmax", axis=1),
    "argmax": tail("ArgMax", axis=1, keepdims=0),
    "cumsum": tail("CumSum", np.int64(2)),
    "where": lambda net, x: net.node("Where", net.node("Less", x, np.float32(-9)), floats(1), x),
    "attention": attention,
}


@pytest.mark.parametrize("name", OPERATORS)
def test_each_operator_means_the_same_in_the_file(zdpu, name):
    net = Net(opset=20)
    result = OPERATORS[name](net, net.conv(net.input("x", SHAPE), 4, 4))
    model = net.save(zdpu.folder / "net.onnx", result)
    x = noise(8, *SHAPE[1:])
    round_trip(zdpu, model, ["--calib", zdpu.save("x.npy", x)], ["-i", "x.npy"])
    Qdq(zdpu.folder / "q.onnx")
    feeds = {"x": x[:1]}
    expected, actual = (run_unfused(m, feeds)[result] for m in (model, zdpu.folder / "q.onnx"))
    assert actual.shape == expected.shape
    assert decibels(actual, expected) > (12 if name == "argmax" else 24)


def chain(zdpu, spoil=None):
    """Three convolutions and a classifier. A huge weight that meets only zeroes spoils one."""
    net = Net()
    x = net.input("x", SHAPE)
    for name in ("first", "second", "third"):
        weights = net.rng.normal(0, 0.25, (4, 4, 3, 3)).astype(np.float32)
        bias = floats(0.1, 0, 0, 0)
        weights[3] = 0
        weights[0, 3, 1, 1] = 60 if name == spoil else 0
        x = net.node("Relu", net.node("Conv", x, weights, bias, name=name, pads=[1] * 4))
    x = net.node("Gemm", net.node("Flatten", x), net.weights(10, 256), transB=1, name="dense")
    zdpu.save("x.npy", noise(100, *SHAPE[1:]))
    return net.save(zdpu.folder / "net.onnx", x)


def test_the_same_inputs_give_the_same_file(zdpu):
    model = chain(zdpu)
    for threads in 1, 3:
        options = ("--finetune", "--threads", threads)
        zdpu("quantize", model, "--calib", "x.npy", *options, "-o", f"{threads}.onnx")
    assert (zdpu.folder / "1.onnx").read_bytes() == (zdpu.folder / "3.onnx").read_bytes()


def test_bias_correction_and_equalisation_each_help(zdpu):
    model = shared("onnx/kws_dscnn_float.onnx")
    calibration = ("--calib", zdpu.save("x.npy", samples(shared, model.stem)[0]))
    plain = ("--no-equalise", "--no-bias-correction")
    ratios = [
        zdpu.json("diff", model, *calibration, *options)["outputs"][0]["snr_db"]
        for options in (plain, plain[:1], ())
    ]
    assert all(np.diff(ratios) > 1), ratios


def test_refitting_helps_on_other_samples(zdpu):
    """The channels are alike, so that the errors of their weights can cancel."""
    net = Net()
    weights = noise(16, 32, 1, 1) / 8
    weights[:, :2, 0, 0] = 7, -7
    result = net.node("Conv", net.input("x", [1, 32, 4, 4]), weights)
    model = net.save(zdpu.folder / "net.onnx", result)
    x = noise(80, 1, 4, 4) + noise(80, 32, 4, 4, seed=1) / 20
    data = ("--calib", zdpu.save("calib.npy", x[:60]), "-i", zdpu.save("test.npy", x[60:]))
    exact, nearest, default, tuned = (
        zdpu.run(model, *data, *options)[result]
        for options in (("--device", "float"), ("--no-bias-correction",), (), ("--finetune",))
    )
    assert min(decibels(default, exact), decibels(tuned, exact)) > decibels(nearest, exact) + 3


def test_box_decoding_stays_in_float(zdpu):
    net = Net()
    x = net.node("Relu", net.conv(net.input("x", SHAPE), 4, 4))
    x = net.node("Add", net.conv(x, 4, 4), x, name="residual")
    x = net.node("Reshape", net.node("MaxPool", x, **WINDOW, name="pool"), ints(1, 4, 9))
    x = net.node("Add", net.node("Mul", x, noise(4, 9), name="stride"), noise(4, 9), name="grid")
    model = net.save(zdpu.folder / "net.onnx", x)

    def nodes(*options):
        return {node["name"]: node for node in zdpu.json("inspect", model, *options)["nodes"]}

    placed = nodes()
    assert [placed[n]["device"] for n in ("residual", "pool", "stride", "grid")] == [
        *("dpu", "dpu", "cpu", "cpu")
    ]
    assert "last convolution" in placed["grid"]["reason"]
    (zdpu.folder / "spec.json").write_text('{"entries": [{"name": "stride"}]}')
    calibration = ("--calib", zdpu.save("x.npy", noise(*SHAPE)))
    zdpu("quantize", model, *calibration, "--spec", "spec.json", "-o", "q.onnx")
    file = Qdq(zdpu.folder / "q.onnx")
    assert file.inputs("stride") == [True, True] and file.inputs("grid") == [True, False]


def test_what_is_not_finite_is_named(zdpu):
    x = noise(4, *SHAPE[1:])
    x[2, 0, 0, 0] = np.nan
    message = zdpu.refuses(
        "quantize", chain(zdpu), "--calib", zdpu.save("bad.npy", x), "-o", "q.onnx"
    )
    assert "bad.npy" in message and "2" in message and "NaN" in message

    net = Net()
    root = net.node("Sqrt", net.input("x", SHAPE), output="root")
    model = net.save(zdpu.folder / "root.onnx", net.conv(root, 4, 4))
    message = zdpu.refuses("quantize", model, "--calib", "x.npy", "-o", "q.onnx")
    assert "'root" in message and "NaN" in message and "x.npy" in message

    net = Net()
    result = net.node("Conv", net.input("x", SHAPE), noise(4, 4, 1, 1) * np.inf, name="conv")
    model = net.save(zdpu.folder / "weights.onnx", result)
    message = zdpu.refuses("quantize", model, "--calib", "x.npy", "-o", "q.onnx")
    assert "of node 'conv' holds infinity" in message


def test_a_float_model_needs_data(zdpu):
    assert "--calib" in zdpu.refuses("quantize", DEMO_MODEL, "-o", "q.onnx")


@pytest.mark.parametrize("spoil", ["second", "third"])
def test_diff_points_at_the_spoilt_layer(zdpu, spoil):
    plain = "--no-equalise", "--min-fidelity", 0
    options = (chain(zdpu, spoil), "--calib", "x.npy", *plain, "--device", "emu")
    report = zdpu.json("diff", *options)
    worst = report["layers"][0]
    assert worst["name"] == spoil and worst["op"] == "Conv"
    assert worst["error_share"] > 0.9 and worst["snr_db"] < 15
    assert sum(layer["error_share"] for layer in report["layers"]) == pytest.approx(1, abs=1e-4)
    assert report["device"] == "emu" and report["departure"] is None

    (actual,) = zdpu.run(*options, "-i", "x.npy").values()
    name = report["outputs"][0]["name"]
    expected = [run_onnxruntime(options[0], {"x": x[None]})[name] for x in noise(100, *SHAPE[1:])]
    assert report["outputs"][0]["snr_db"] == pytest.approx(
        decibels(actual, np.concatenate(expected)), abs=0.01
    )
    text = zdpu("diff", *options).stdout
    assert text.index(spoil) < text.index("first") and "same bytes" in text


def test_diff_counts_saturation(zdpu):
    net = Net()
    scale = np.float32(2**-6), np.int8(0)
    x = net.node("QuantizeLinear", net.input("x", SHAPE), *scale)
    result = net.conv(net.node("DequantizeLinear", x, *scale), 4, 4)
    x = noise(50, *SHAPE[1:])
    model = net.save(zdpu.folder / "net.onnx", result)
    layers = zdpu.json("diff", model, "--calib", zdpu.save("x.npy", x))["layers"]
    outside = np.mean((x * 64 > 127.5) | (x * 64 < -128.5))
    assert (layers[0]["name"], layers[0]["op"]) == ("x", "input")
    assert layers[0]["saturation"] == pytest.approx(outside, abs=1e-5)


@pytest.mark.parametrize(("spoil", "repaired"), [("second", {"second"}), (None, set())])
def test_max_drop_repairs_only_the_spoilt_layer(zdpu, spoil, repaired):
    model = chain(zdpu, spoil)
    (scores,) = zdpu.run(model, "-i", "x.npy", "--device", "float").values()
    labels = ("--labels", zdpu.save("labels.npy", scores.argmax(axis=1)))
    common = (model, "--calib", "x.npy", "--no-equalise")
    zdpu("quantize", *common, "--max-drop", 12, *labels, "-o", "q.onnx")
    entries = json.loads((zdpu.folder / "q.spec.json").read_text())["entries"]
    assert {entry["name"] for entry in entries} == repaired
    assert zdpu.json("eval", "q.onnx", "-i", "x.npy", *labels)["top1"] >= 0.88
    zdpu("quantize", *common, "--spec", "q.spec.json", "-o", "again.onnx")
    assert (zdpu.folder / "again.onnx").read_bytes() == (zdpu.folder / "q.onnx").read_bytes()
    assert "--labels" in zdpu.refuses(
        "quantize", *common, "--max-drop", 1, "-o", "r.onnx", status=2
    )


def test_the_scale_of_a_zero_bias_costs_no_accuracy(zdpu):
    """ONNX Runtime's quantizer gives zeroes the scale 1, which happens to be a power of two."""
    net = Net()

    def real(x, scale):
        return net.node("DequantizeLinear", x, np.float32(scale), np.int8(0))

    def rounded(x, scale):
        return real(net.node("QuantizeLinear", x, np.float32(scale), np.int8(0)), scale)

    weights = real(net.rng.integers(-127, 128, [16, 16], np.int8), 0.003)
    y = rounded(net.node("MatMul", rounded(net.input("x", [1, 9, 16]), 0.03), weights), 0.03)
    y = rounded(net.node("Add", real(np.zeros(16, np.int8), 1), y), 0.03)
    model = net.save(zdpu.folder / "net.onnx", y)
    x = net.rng.normal(size=[1, 9, 16]).astype(np.float32)
    expected = run_unfused(model, {"x": x})[y]
    actual = zdpu.run(model, "-i", zdpu.save("x.npy", x))[y]
    assert np.linalg.norm(actual - expected) < 0.05 * np.linalg.norm(expected)
