# SPDX-License-Identifier: MIT
"""Models that eight bits would ruin without care: offsets, masks, skewed channels, and clamps that
another quantizer has folded into its ranges. ONNX Runtime's run of the file is right."""

import os
import subprocess

import numpy as np
import pytest
from onnxruntime import quantization
from support import BUILD, ROOT, Net, run_unfused, shared

FAULTS = ROOT / "tests/faults/accuracy"
RIGHT_DB = 24
RUINED_DB = 12
SEED = int(os.environ.get("ZDPU_SEED", 0))
f32 = np.float32


def expected(model, samples):
    runs = [run_unfused(model, {"x": x[None]}) for x in samples]
    return np.concatenate([next(iter(run.values())) for run in runs])


def varying_snr(actual, wanted, axis=None):
    """Signal to noise, where the signal is what varies between samples. With an axis, the worst
    along it, so that a large channel cannot hide a small one."""
    others = None if axis is None else tuple(a for a in range(wanted.ndim) if a != axis)
    wanted = wanted.astype(np.float64)
    signal = np.square(wanted - wanted.mean(0)).sum(others)
    noise = np.square(actual - wanted).sum(others)
    return np.min(10 * np.log10((signal + 1e-300) / (noise + 1e-300)))


def result(zdpu, model, samples, *options):
    (y,) = zdpu.run(model, "-i", samples, *options).values()
    return y


def devices(zdpu, model, *options):
    return [part["device"] for part in zdpu.json("inspect", model, *options)["parts"]]


@pytest.mark.parametrize("model", sorted(FAULTS.glob("*.onnx")), ids=lambda path: path.stem)
def test_known_cases(zdpu, model):
    samples = model.with_suffix(".npy")
    actual = result(zdpu, model, samples, "--calib", samples)
    assert varying_snr(actual, expected(model, np.load(samples))) >= RIGHT_DB
    zdpu("quantize", model, "--calib", samples, "-o", "qdq.onnx")
    np.testing.assert_array_equal(result(zdpu, "qdq.onnx", samples), actual)


@pytest.mark.parametrize("name", ["qdq_clip", "qdq_hardtanh", "qdq_relu_after_reshape"])
def test_ranges_clamp_without_data(zdpu, name):
    model, samples = FAULTS / f"{name}.onnx", FAULTS / f"{name}.npy"
    assert varying_snr(result(zdpu, model, samples), expected(model, np.load(samples))) >= RIGHT_DB
    assert devices(zdpu, model) == ["dpu"]


def test_ranges_that_only_record_cost_nothing(zdpu):
    """This model has only ReLUs, and an input whose range lies far to one side of zero."""
    layers = zdpu.json("inspect", shared("tflite/kws_dscnn_int8.tflite"))["layers"]
    assert "clip" not in {layer["op"] for layer in layers}


def test_diff_compares_with_the_source(zdpu):
    model, samples = FAULTS / "qdq_clip.onnx", FAULTS / "qdq_clip.npy"
    wanted = expected(model, np.load(samples))
    error = result(zdpu, model, samples, "--calib", samples) - wanted
    (output,) = zdpu.json("diff", model, "--calib", samples)["outputs"]
    snr = 10 * np.log10(np.square(wanted).sum() / np.square(error).sum())
    assert output["snr_db"] == pytest.approx(snr, abs=0.2)


@pytest.mark.parametrize(
    "name",
    [
        "standardised_features",
        "offset_input",
        "offset_output",
        "landmark_outputs",
        "pad_with_lowest_float",
    ],
)
def test_arithmetic_at_the_ends_is_no_part(zdpu, name):
    options = "--calib", FAULTS / f"{name}.npy"
    assert devices(zdpu, FAULTS / f"{name}.onnx", *options) == ["dpu"]


class Samples(quantization.CalibrationDataReader):
    def __init__(self, samples):
        self.rest = iter(samples)

    def get_next(self):
        return next(({"x": x[None]} for x in self.rest), None)


def test_dynamic_quantization(zdpu, tmp_path):
    net = Net()
    x = net.node("Relu", net.conv(net.input("x", [1, 4, 8, 8]), 4, 16))
    x = net.node("Reshape", net.conv(x, 16, 8), np.array([1, 8, 64]))
    net.save(tmp_path / "float.onnx", net.node("MatMul", x, net.weights(64, 10, scale=0.1)))
    model = tmp_path / "dynamic.onnx"
    quantization.quantize_dynamic(
        tmp_path / "float.onnx", model, weight_type=quantization.QuantType.QUInt8
    )
    samples = net.rng.normal(size=(32, 4, 8, 8)).astype(f32)
    path, wanted = zdpu.save("x.npy", samples), expected(model, samples)

    assert devices(zdpu, model, "--calib", path) == ["dpu"]
    assert varying_snr(result(zdpu, model, path, "--calib", path), wanted) >= RIGHT_DB
    assert varying_snr(result(zdpu, model, path, "--device", "float"), wanted) >= 60
    assert "--calib" in zdpu.refuses("compile", model, "-o", "net.zdpu")


def test_dynamic_detector_is_placed_as_its_float_twin(zdpu):
    dynamic, twin = (shared(f"detectors/yolo11n_{kind}.onnx") for kind in ("dynamic_u8", "float"))
    assert devices(zdpu, dynamic) == devices(zdpu, twin)


def spread(rng, decades, *shape):
    return (10 ** rng.uniform(-decades / 2, decades / 2, shape)).astype(f32)


def activate(net, x):
    kind = net.rng.choice(["Relu", "Clip", "HardSwish", "LeakyRelu", "Silu", "Tanh"])
    if kind == "Silu":
        return net.node("Mul", x, net.node("Sigmoid", x))
    if kind == "Clip":
        low, high = [(0, 6), (-1, 1), (0, 1), (-0.5, 2)][net.rng.integers(4)]
        return net.node("Clip", x, f32(low), f32(high))
    return net.node(str(kind), x)


def skewed_layers(net, x, channels, decades):
    """Convolutions whose channels differ in size, each undone by the next one's weights."""
    gains = np.ones((channels, 1, 1), f32)
    for _ in range(net.rng.integers(1, 4)):
        weights = net.rng.normal(0, (9 * channels / 2) ** -0.5, (8, channels, 3, 3)) / gains
        channels, gains = 8, spread(net.rng, decades, 8, 1, 1)
        x = net.node("Conv", x, (weights * gains[:, None]).astype(f32), pads=[1] * 4)
        x, gains = activate(net, x), np.minimum(gains, 1)
    return x, gains


def awkward_model(path, rng):
    """Gives samples for it, and the axis of the result whose channels must each be right."""
    net = Net(seed=rng.integers(1 << 30))
    x, samples = net.input("x", [1, 4, 8, 8]), rng.normal(size=(128, 4, 8, 8))
    if rng.random() < 0.5:
        deviation = spread(rng, 6, 4, 1, 1)
        mean = deviation * spread(rng, 3, 4, 1, 1) * 5
        x, samples = (
            net.node("Div", net.node("Sub", x, mean), deviation),
            samples * deviation + mean,
        )
    x, gains = skewed_layers(net, x, 4, rng.choice([0, 1, 3]))
    if rng.random() < 0.3:
        lowest = rng.choice([-1e9, np.finfo(f32).min, -np.inf])
        x = net.node("Pad", x, np.array([0, 0, 1, 1] * 2), f32(lowest))
        x = net.node("MaxPool", x, kernel_shape=[3, 3])
    weights, bias = rng.normal(0, 0.5, (6, 8, 1, 1)) / gains, np.zeros(6)
    end = rng.choice(["plain", "offset", "bias", "uneven", "mask"])
    if end == "bias":
        bias = rng.uniform(100, 1000, 6)
    if end == "uneven":
        weights *= spread(rng, 4, 6, 1, 1, 1)
    x = net.node("Conv", x, weights.astype(f32), bias.astype(f32))
    if end == "offset":
        x = net.node("Mul", net.node("Flatten", x), spread(rng, 2, 6 * 64))
        x = net.node("Add", x, rng.uniform(-5000, 5000, 6 * 64).astype(f32))
    if end == "mask":
        mask = rng.permutation([0, 0, 0, 0, 1, 1]).reshape(6, 1, 1) * rng.choice([-1e4, -1e9])
        x = net.node("Softmax", net.node("Add", x, mask.astype(f32)), axis=1)
    net.save(path, x)
    return samples.astype(f32), 1 if end == "uneven" else None


@pytest.mark.parametrize("seeds", [(2, 34), (7, 32), (77, 166)])
def test_a_large_channel_does_not_hide_a_small_one(zdpu, seeds):
    model = zdpu.folder / "net.onnx"
    samples, axis = awkward_model(model, np.random.default_rng(seeds))
    data = "--calib", zdpu.save("calib.npy", samples[:96])
    ours = result(zdpu, model, zdpu.save("unseen.npy", samples[96:]), *data)
    assert axis == 1 and varying_snr(ours, expected(model, samples[96:]), axis) >= RUINED_DB


def test_a_tiny_model_is_not_left_just_above_the_floor(zdpu):
    """Repairs bring this one to 12.3 dB on the samples, which is 10.3 on others."""
    model = zdpu.folder / "net.onnx"
    samples, _ = awkward_model(model, np.random.default_rng([77, 253]))
    data = "--calib", zdpu.save("calib.npy", samples[:96])
    ours = result(zdpu, model, zdpu.save("unseen.npy", samples[96:]), *data)
    assert varying_snr(ours, expected(model, samples[96:])) >= RUINED_DB


def statically_quantized_model(path, rng):
    net = Net(seed=rng.integers(1 << 30))
    x, _ = skewed_layers(net, net.input("x", [1, 4, 8, 8]), 4, 0)
    if rng.random() < 0.5:
        x = activate(net, net.node("Reshape", net.conv(x, 8, 8), np.array([1, 8, 4, 16])))
    if rng.random() < 0.5:
        x = activate(net, net.node("Add", x, net.conv(x, 8, 8)))
    source = net.save(path.with_name("float.onnx"), net.conv(x, 8, 6, kernel=1))
    samples = rng.normal(size=(128, 4, 8, 8)).astype(f32)
    kind = rng.choice(["QInt8", "QUInt8"])
    forms = ["QDQ", "QOperator"] if kind == "QUInt8" else ["QDQ"]
    quantization.quantize_static(
        source,
        path,
        Samples(samples[:32]),
        quant_format=quantization.QuantFormat[rng.choice(forms)],
        activation_type=quantization.QuantType[kind],
        weight_type=quantization.QuantType[kind],
        per_channel=bool(rng.integers(2)),
    )
    return samples, None


@pytest.mark.parametrize("make", [awkward_model, statically_quantized_model])
def test_no_random_model_is_both_accepted_and_ruined(zdpu, tmp_path, make):
    model, trials, accepted = tmp_path / "net.onnx", 40, 0
    for trial in range(trials):
        samples, axis = make(model, np.random.default_rng([SEED, trial]))
        unseen = zdpu.save("unseen.npy", samples[96:])
        with_data = make is awkward_model or trial % 2
        data = ["--calib", zdpu.save("calib.npy", samples[:96])] if with_data else []
        command = [BUILD / "zdpu", "compile", model, *data, "-o", tmp_path / "net.zdpu"]
        compiled = subprocess.run(command, capture_output=True, text=True)
        assert compiled.returncode in (0, 1), compiled.stderr
        if compiled.returncode == 0:
            snr = varying_snr(result(zdpu, "net.zdpu", unseen), expected(model, samples[96:]), axis)
            assert snr >= RUINED_DB, f"trial {trial} with ZDPU_SEED={SEED}"
            accepted += 1
    assert accepted >= 0.9 * trials, "refusing everything is no answer either"
