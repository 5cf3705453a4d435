# SPDX-License-Identifier: MIT
"""The ranges of what detectors are made of: joined branches, and heads with few high scores."""

import json

import numpy as np
import pytest
from support import Net, assert_same, run_onnxruntime

f32 = np.float32


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(f32)


def both_results(zdpu, model, seen, unseen, *options):
    """Ours on the emulator, and ONNX Runtime's."""
    common = model, "--calib", zdpu.save("seen.npy", seen), "--min-fidelity", 0, *options
    (got,) = zdpu.run(*common, "-i", zdpu.save("unseen.npy", unseen), "--device", "emu").values()
    runs = [next(iter(run_onnxruntime(model, {"x": x[None]}).values())) for x in unseen]
    return got, np.concatenate(runs)


def fidelity(zdpu, model, *options):
    got, wanted = both_results(
        zdpu, model, noise(40, 8, 8, 8), noise(20, 8, 8, 8, seed=1), *options
    )
    return 10 * np.log10(wanted.var(0).mean() / np.square(got - wanted).mean())


def layer(net, x, inputs, outputs, factor=1):
    return net.node("Conv", x, net.weights(outputs, inputs, 1, 1, scale=factor * inputs**-0.5))


def test_a_piece_of_a_concat_keeps_the_steps_that_its_other_reader_needs(zdpu):
    """The layer after the concat hardly hears the first piece, but the second is made from it."""
    net = Net()
    first = net.node("Relu", layer(net, net.input("x", [1, 8, 8, 8]), 8, 8))
    second = net.node("Relu", layer(net, first, 8, 8, 100))
    y = layer(net, net.node("Concat", first, second, axis=1), 16, 4)
    assert fidelity(zdpu, net.save(zdpu.folder / "net.onnx", y)) > 24


def block(zdpu, steps, kernel):
    """A stream that grows thirtyfold at its last step, and a layer that reads all its states."""
    net = Net()
    states = [net.node("Relu", layer(net, net.input("x", [1, 8, 8, 8]), 8, 8))]
    for step in range(steps):
        branch = net.node("Relu", layer(net, states[-1], 8, 8, 30 if step == steps - 1 else 1))
        operands = (states[-1], branch)[:: -1 if step else 1]
        states.append(net.node("Add", *operands, name=f"sum{step}"))
    y = net.conv(net.node("Concat", *states, axis=1), 8 * len(states), 4, kernel=kernel)
    return net.save(zdpu.folder / "net.onnx", y)


@pytest.mark.parametrize(("steps", "kernel"), [(1, 1), (1, 3), (3, 1)])
def test_a_layer_reads_the_terms_of_a_sum_that_is_joined_to_one_of_them(zdpu, steps, kernel):
    model = block(zdpu, steps, kernel)
    assert fidelity(zdpu, model) > 22
    common = model, "--calib", "seen.npy", "--min-fidelity", 0
    layers = zdpu.json("inspect", *common)["layers"]
    assert sum(layer["op"] == "add" for layer in layers) == steps - 1
    zdpu("quantize", *common, "-o", "q.onnx")
    assert_same(zdpu.run("q.onnx", "-i", "unseen.npy"), zdpu.run(*common, "-i", "unseen.npy"))


def test_a_sum_that_the_spec_names_stays(zdpu):
    model = block(zdpu, 1, 1)
    entries = [{"name": "sum0", "quantize": False}]
    (zdpu.folder / "spec.json").write_text(json.dumps({"entries": entries}))
    layers = zdpu.json("inspect", model, "--spec", "spec.json")["layers"]
    assert sum(layer["op"] == "add" for layer in layers) == 1


def scenes(count, seed):
    """Noise, in which one pixel of each picture is an object."""
    x = noise(count, 8, 64, 64, seed=seed)
    x[:, :, 20, 30] = 8 + 4 * np.random.default_rng(seed).random((count, 1))
    return x


def test_rare_objects_do_not_saturate_in_a_head(zdpu):
    net = Net()
    x = net.input("x", [1, 8, 64, 64])
    hidden = net.node("Conv", x, np.abs(noise(16, 8, 1, 1)) ** 0.25 / 8, np.ones(16, f32))
    weights = np.abs(noise(4, 16, 1, 1))
    weights *= 1.2 / weights.sum(1, keepdims=True)
    logits = net.node("Conv", net.node("Relu", hidden), weights, np.full(4, -12, f32))
    model = net.save(zdpu.folder / "net.onnx", net.node("Sigmoid", logits))
    got, wanted = both_results(zdpu, model, scenes(40, 0), scenes(20, 1))
    assert wanted.max() > 0.8 and np.abs(got - wanted).max() < 0.05
