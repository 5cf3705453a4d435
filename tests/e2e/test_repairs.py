# SPDX-License-Identifier: MIT
"""The compiler checks its own work, repairs what is poor, and refuses what it cannot repair."""

import json
import re

import numpy as np
import onnx
import pytest
from support import Net, assert_same, run_onnxruntime, run_unfused

f32 = np.float32


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(f32)


def fidelity(actual, model, samples, channels=slice(None)):
    """By ONNX Runtime: what varies between the samples over the error, in dB."""
    runs = [next(iter(run_onnxruntime(model, {"x": x[None]}).values())) for x in samples]
    wanted = np.concatenate(runs)[:, channels].astype(float)
    (got,) = actual.values()
    return 10 * np.log10(wanted.var(0, ddof=1).mean() / np.square(got[:, channels] - wanted).mean())


def verdict(zdpu, *args):
    return zdpu.json("inspect", *args)["verdict"]


def plain_model(zdpu):
    net = Net()
    x = net.node("Relu", net.conv(net.input("x", [1, 4, 8, 8]), 4, 8))
    return net.save(zdpu.folder / "net.onnx", net.conv(x, 8, 4))


def test_the_verdict_has_the_fidelity_on_samples_held_back(zdpu):
    model, x = plain_model(zdpu), noise(50, 4, 8, 8)
    printed = zdpu("compile", model, "--calib", zdpu.save("x.npy", x), "-o", "net.zdpu").stdout
    line = verdict(zdpu, "net.zdpu")["accuracy"]
    assert "10 samples held back" in line and line in " ".join(printed.split())
    measured = fidelity(zdpu.run("net.zdpu", "-i", "x.npy"), model, x)
    assert float(re.search(r"([\d.]+) dB", line)[1]) == pytest.approx(measured, abs=1.5)


def test_samples_that_are_held_back_are_not_fitted_to(zdpu):
    model, x = plain_model(zdpu), noise(50, 4, 8, 8)
    zdpu("quantize", model, "--calib", zdpu.save("x.npy", x), "-o", "a.onnx")
    x[2::5] = noise(10, 4, 8, 8, seed=1)
    zdpu("quantize", model, "--calib", zdpu.save("x.npy", x), "-o", "b.onnx")
    assert (zdpu.folder / "a.onnx").read_bytes() == (zdpu.folder / "b.onnx").read_bytes()


def test_what_could_not_be_checked_is_said(zdpu):
    model = plain_model(zdpu)
    assert "before any repair" in verdict(zdpu, model)["accuracy"]
    few = verdict(zdpu, model, "--calib", zdpu.save("x.npy", noise(3, 4, 8, 8)))
    assert "too few to hold any back" in few["accuracy"]

    net, scale = Net(), (f32(0.03), np.uint8(120))

    def affine(x):
        return net.node("DequantizeLinear", net.node("QuantizeLinear", x, *scale), *scale)

    net.save(model, affine(net.conv(affine(net.input("x", [1, 4, 8, 8])), 4, 4)))
    printed = " ".join(zdpu("compile", model, "-o", "net.zdpu").stdout.split())
    assert "not checked" in printed and "--calib" in printed


def uneven_rows(net):
    """ReLU6 stops the gains, and one group of rows has far larger weights than the rest."""
    weights = noise(64, 16, 1, 1) / 16
    weights[:16] *= 100
    x = net.node("Conv", net.input("x", [1, 16, 8, 8]), weights, np.ones(64, f32), name="weak")
    mix = noise(8, 64, 1, 1, seed=1) / 8
    mix[:, :16] /= 1000
    return net.node("Conv", net.node("Clip", x, f32(0), f32(6)), mix)


def outliers_beside_a_norm(net):
    weights = noise(32, 16, 1, 1) / 4
    weights[0] *= 300
    x = net.node("Conv", net.input("x", [1, 16, 8, 8]), weights, name="weak")
    x = net.node("InstanceNormalization", x, np.ones(32, f32), np.zeros(32, f32))
    return net.node("Conv", x, noise(8, 32, 1, 1, seed=1) / 6)


def loud_pixel(net):
    """One pixel is far louder than the others, in every channel, and does not count."""
    loudness = np.ones((1, 8, 8), f32)
    loudness[0, 0, 0] = 20
    x = net.node("Mul", net.input("x", [1, 16, 8, 8]), loudness)
    x = net.node("Conv", x, noise(16, 16, 1, 1) / 4, name="weak")
    return net.node("Conv", net.node("Clip", x, f32(0), f32(6)), noise(8, 16, 1, 1, seed=1) / 4)


def smooth_curve(net):
    x = net.node("Conv", net.input("x", [1, 16, 8, 8]), noise(16, 16, 1, 1) / 2)
    x = net.node("Mul", x, net.node("Sigmoid", x), name="weak")
    return net.node("Conv", x, noise(8, 16, 1, 1, seed=1) / 4)


def faint_edges(net, side=8):
    """The second layer takes a small difference of neighbours, which is mostly their rounding."""
    blur = np.tile(noise(16, 16, 1, 1) / 200, (1, 1, 7, 7))
    x = net.node("Conv", net.input("x", [1, 16, side, side]), blur, np.ones(16, f32), name="weak")
    x = net.node("Relu", x)
    edge = np.tile(np.array([1, -1], f32), (16, 1, 1, 1))
    return net.node("Conv", net.node("Conv", x, edge, group=16), noise(8, 16, 1, 1, seed=1))


@pytest.mark.parametrize(
    ("make", "repairs", "options"),
    [
        (uneven_rows, ["group-shifts"], ["--no-equalise"]),
        (uneven_rows, ["two-term-weights"], ["--no-equalise"]),
        (outliers_beside_a_norm, ["host-scales"], []),
        (loud_pixel, ["two-term-input"], []),
        (loud_pixel, ["two-term-input", "two-term-weights"], []),
        (faint_edges, ["two-term-result"], []),
        (smooth_curve, ["finest-curve"], ["--approximate"]),
    ],
)
def test_each_repair_helps_and_is_in_the_file(zdpu, make, repairs, options):
    net, x = Net(), noise(40, 16, 8, 8)
    model = net.save(zdpu.folder / "net.onnx", make(net))
    entries = [{"name": "weak", "repairs": repairs}]
    (zdpu.folder / "spec.json").write_text(json.dumps({"entries": entries}))
    common = model, "--calib", zdpu.save("x.npy", x), "--min-fidelity", 0, *options
    before = zdpu.run(*common, "-i", "x.npy")
    after = zdpu.run(*common, "--spec", "spec.json", "-i", "x.npy", "--device", "emu")
    assert fidelity(after, model, x) > fidelity(before, model, x) + 3
    assert verdict(zdpu, *common, "--spec", "spec.json")["dpu_mac_share"] == 1
    zdpu("quantize", *common, "--spec", "spec.json", "-o", "q.onnx")
    assert_same(zdpu.run("q.onnx", "-i", "x.npy", "--device", "ref"), after)


def test_twins_pass_through_all_that_keeps_channels_apart(zdpu):
    net, x = Net(), noise(30, 4, 16, 16)
    t = net.conv(net.input("x", [1, 4, 16, 16]), 4, 12)
    t = net.node("Mul", t, net.node("Sigmoid", t))
    gate = net.conv(net.node("GlobalAveragePool", t), 12, 12, kernel=1)
    t = net.node("Mul", t, net.node("HardSigmoid", gate))
    t = net.node("Add", t, net.conv(t, 12, 12, group=3))
    half = net.node("Slice", t, np.array([4]), np.array([10]), np.array([1]))
    half = net.node("PRelu", half, np.array([1, 2, 4, 1, 2, 4], f32).reshape(6, 1, 1) / 8)
    t = net.node("Concat", half, net.node("Add", t, noise(12, 1, 1)), axis=1)
    t = net.node("MaxPool", t, kernel_shape=[2, 2], strides=[2, 2])
    t = net.node("Resize", t, "", np.array([1, 1, 2, 2], f32))
    t = net.node("ConvTranspose", t, noise(18, 5, 2, 2) / 4, strides=[2, 2])
    model = net.save(zdpu.folder / "net.onnx", net.conv(net.node("Relu", t), 5, 3))
    entries = [{"glob": "*", "repairs": ["two-term-result"]}]
    (zdpu.folder / "spec.json").write_text(json.dumps({"entries": entries}))
    common = model, "--calib", zdpu.save("x.npy", x)
    zdpu("quantize", *common, "--spec", "spec.json", "-o", "q.onnx")
    widths = {tuple(c.dims[:2]) for c in onnx.load(zdpu.folder / "q.onnx").graph.initializer}
    assert {(24, 4), (24, 24), (24, 8), (36, 10), (3, 10)} <= widths
    after = zdpu.run("q.onnx", "-i", "x.npy", "--device", "emu")
    assert fidelity(after, model, x) > fidelity(zdpu.run(*common, "-i", "x.npy"), model, x)


def test_twins_are_tried_before_the_cpu(zdpu):
    net, x = Net(), noise(40, 16, 48, 48)
    model = net.save(zdpu.folder / "net.onnx", faint_edges(net, 48))
    common = model, "--calib", zdpu.save("x.npy", x)
    plain = fidelity(zdpu.run(*common, "-i", "x.npy"), model, x)
    messages = zdpu("compile", *common, "--min-fidelity", plain + 2, "-o", "net.zdpu").stderr
    assert "the result as two int8 terms" in " ".join(messages.split())
    assert verdict(zdpu, "net.zdpu")["dpu_mac_share"] == 1
    assert fidelity(zdpu.run("net.zdpu", "-i", "x.npy"), model, x) > plain + 2


def test_a_level_that_all_logits_share_costs_no_bits(zdpu):
    net, x = Net(), np.abs(noise(100, 64))
    weights = noise(40, 64) / 4 - 2
    model = net.save(
        zdpu.folder / "net.onnx",
        net.node("Gemm", net.input("x", [1, 64]), weights, np.zeros(40, f32), transB=1),
    )
    common = model, "--calib", zdpu.save("x.npy", x)
    (got,) = zdpu.run(*common, "-i", "x.npy", "--device", "emu").values()
    error = got - x @ weights.T
    # The logits reach -150, where a step would be 1 or 2.
    assert error.std(axis=1).mean() < 0.05 and np.abs(error).max() < 2
    assert verdict(zdpu, *common)["dpu_parts"] == 1


def test_channels_that_wake_for_one_sample_have_room(zdpu):
    """Most channels are quiet on all the samples, and as loud as any on some other."""
    net = Net()
    x = net.input("x", [1, 32, 7, 7])
    t, gate = (net.node("Conv", x, noise(512, 32, 1, 1, seed=s) / 32**0.5) for s in (3, 4))
    t = net.node("Mul", *(net.node("Relu", net.node("Sub", v, f32(1))) for v in (t, gate)))
    model = net.save(zdpu.folder / "net.onnx", net.conv(t, 512, 8, kernel=1))
    seen, unseen = (noise(n, 32, 1, 1, seed=n) + noise(n, 32, 7, 7) / 8 for n in (50, 300))
    common = model, "--calib", zdpu.save("x.npy", seen), "--min-fidelity", 0
    assert fidelity(zdpu.run(*common, "-i", zdpu.save("y.npy", unseen)), model, unseen) > 15


def test_filters_that_rounding_would_lose_stay_in_float_without_samples(zdpu):
    """A result on a grid of the DPU's cannot take gains, and two filters dwarf the others."""
    net, x = Net(), noise(20, 16, 8, 8)

    def fix(x, scale):
        grid = f32(scale), np.int8(0)
        return net.node("DequantizeLinear", net.node("QuantizeLinear", x, *grid), *grid)

    levels = np.clip(noise(16, 16, 1, 1) * 40, -127, 127).astype(np.int8)
    scales = np.array([3] * 2 + [0.005] * 14, f32)
    weights = net.node("DequantizeLinear", levels, scales, axis=0)
    t = fix(net.node("Conv", fix(net.input("x", [1, 16, 8, 8]), 0.03), weights, name="a"), 1 / 32)
    model = net.save(zdpu.folder / "net.onnx", t)
    messages = " ".join(zdpu("compile", model, "-o", "net.zdpu").stderr.split())
    assert "float on the CPU" in messages and "'a'" in messages
    got = zdpu.run("net.zdpu", "-i", zdpu.save("x.npy", x))
    assert fidelity(got, model, x, slice(2, None)) > 30


def test_a_poor_result_is_repaired_on_the_dpu(zdpu):
    net, x = Net(), noise(40, 16, 8, 8)
    model = net.save(zdpu.folder / "net.onnx", outliers_beside_a_norm(net))
    common = model, "--calib", zdpu.save("x.npy", x)
    assert fidelity(zdpu.run(*common, "--min-fidelity", 0, "-i", "x.npy"), model, x) < 10
    messages = " ".join(zdpu("compile", *common, "-o", "net.zdpu").stderr.split())
    assert re.search(r"Repaired for accuracy .* about [\d.]+ ms", messages)
    repaired = zdpu.run("net.zdpu", "-i", "x.npy")
    assert fidelity(repaired, model, x) > 20

    inspected, compiled = zdpu.json("inspect", *common), zdpu.json("inspect", "net.zdpu")
    assert inspected["nodes"] == compiled["nodes"] and inspected["verdict"]["dpu_mac_share"] == 1
    zdpu("quantize", *common, "-o", "q.onnx")
    assert_same(zdpu.run("q.onnx", "-i", "x.npy"), repaired)


def cancelling(net, x, name):
    """The second layer takes the difference of channels that are nearly equal."""
    common = np.tile(noise(16, 32, 1, 1) * 100, (2, 1, 1, 1))
    x = net.node("Conv", x, common + noise(32, 32, 1, 1, seed=1) / 6, name=f"{name}.sum")
    halves = np.hstack([np.eye(16), -np.eye(16)]).reshape(16, 32, 1, 1).astype(f32)
    return net.node("Conv", x, halves, name=f"{name}.difference")


def test_what_cannot_be_repaired_is_refused(zdpu):
    net = Net()
    result = cancelling(net, net.input("x", [1, 32, 16, 16]), "only")
    common = net.save(zdpu.folder / "net.onnx", result), "--calib"
    common += (zdpu.save("x.npy", noise(20, 32, 16, 16)),)
    for command, output in ("compile", "net.zdpu"), ("quantize", "q.onnx"):
        message = zdpu.refuses(command, *common, "-o", output)
        assert "'only." in message and "--min-fidelity" in message and "--spec" in message
    assert zdpu.json("diff", *common)["layers"]
    zdpu("compile", *common, "--min-fidelity", 0, "-o", "net.zdpu")


def test_a_small_group_of_channels_is_not_hidden_by_a_large_one(zdpu):
    net, x = Net(), noise(20, 32, 16, 16)
    image = net.input("x", [1, 32, 16, 16])
    boxes = net.node("Conv", image, noise(16, 32, 3, 3) * 100, pads=[1] * 4)
    result = net.node("Concat", boxes, net.node("Sigmoid", cancelling(net, image, "s")), axis=1)
    model = net.save(zdpu.folder / "net.onnx", result)
    common = model, "--calib", zdpu.save("x.npy", x)
    assert fidelity(zdpu.run(*common, "-i", "x.npy"), model, x, slice(16, None)) > 24
    nodes = {node["name"]: node for node in zdpu.json("inspect", *common)["nodes"]}
    assert nodes["conv0"]["device"] == "dpu" and "accuracy" in nodes["s.sum"]["reason"]


def test_scores_are_judged_before_they_are_sorted(zdpu):
    net = Net()
    x = net.node("Flatten", net.conv(net.input("x", [1, 4, 8, 8]), 4, 8))
    net.node("TopK", x, np.array([50]), output="best")
    net.nodes[-1].output.append("places")
    model = net.save(zdpu.folder / "net.onnx", "best", "places")
    result = verdict(zdpu, model, "--calib", zdpu.save("x.npy", noise(20, 4, 8, 8)))
    assert result["dpu_mac_share"] == 1 and float(result["accuracy"].split()[1]) > 30


@pytest.mark.parametrize(
    ("op", "positions"),
    [("Silu", (4, 4)), ("Silu", (2, 3)), ("Sigmoid", (4, 7)), ("Tanh", (5, 7)), ("Elu", (4, 4))],
)
def test_fixed_positions_keep_exact_results_on_the_dpu(zdpu, op, positions):
    net = Net()

    def fix(x, position):
        scale = f32(2.0**-position), np.int8(0)
        return net.node("DequantizeLinear", net.node("QuantizeLinear", x, *scale), *scale)

    def copy(x, position):
        identity = fix(net.constant(np.eye(16, dtype=f32).reshape(16, 16, 1, 1)), 6)
        return fix(net.node("Conv", x, identity), position)

    x = copy(fix(net.input("x", [1, 16, 4, 4]), positions[0]), positions[0])
    y = net.node("Mul", x, net.node("Sigmoid", x)) if op == "Silu" else net.node(op, x)
    model = net.save(zdpu.folder / "net.onnx", copy(fix(y, positions[1]), positions[1]))
    levels = (np.arange(-128, 128, dtype=f32) / 2 ** positions[0]).reshape(1, 16, 4, 4)
    assert [part["device"] for part in zdpu.json("inspect", model)["parts"]] == ["dpu"]
    actual = zdpu.run(model, "-i", zdpu.save("x.npy", levels), "--device", "emu")
    assert_same(actual, run_unfused(model, {"x": levels}))


def test_samples_that_are_sure_do_not_flatter_a_classifier(zdpu):
    """The features are faint beside one loud one, which sets the steps of the input."""
    net, weights = Net(), np.eye(16, 17, dtype=f32) * 8
    logits = net.node("Gemm", net.input("x", [1, 17]), weights, np.zeros(16, f32), transB=1)
    model = net.save(zdpu.folder / "net.onnx", net.node("Softmax", logits))
    usual = noise(400, 17) / 3
    usual[:, 16] = 30
    few = usual[:15].copy()
    few[2::5, 0] = 3  # those that are held back
    options = model, "--calib", zdpu.save("few.npy", few), "--min-fidelity", 0
    (got,) = zdpu.run(*options, "-i", zdpu.save("usual.npy", usual)).values()
    wanted = np.concatenate([run_onnxruntime(model, {"x": x[None]}).popitem()[1] for x in usual])
    real = 10 * np.log10(np.log(16) / (wanted * np.log(wanted / got)).sum(1).mean())
    claimed = float(re.search(r"fidelity (\S+) dB", verdict(zdpu, *options)["accuracy"])[1])
    assert claimed == pytest.approx(real, abs=5)
