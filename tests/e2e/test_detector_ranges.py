# SPDX-License-Identifier: MIT
"""The ranges of what detectors are made of: joined branches, and heads with few high scores."""

import numpy as np
from support import Net, run_onnxruntime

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
