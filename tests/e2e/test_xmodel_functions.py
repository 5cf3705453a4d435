# SPDX-License-Identifier: MIT
"""The rarer CPU ops of an .xmodel, against NumPy and ONNX Runtime."""

import itertools
import math

import numpy as np
import pytest
from support import Net, run_onnxruntime
from xmodel_net import XNet

RNG = np.random.default_rng(0)
X = RNG.normal(0, 1, (1, 4, 6, 8)).astype(np.float32)
OTHER = RNG.normal(0, 1, X.shape).astype(np.float32)
POSITIVE = abs(X) + 0.1
GAIN, SHIFT = RNG.normal(1, 0.3, (2, 8)).astype(np.float32)


def build(zdpu, kind, shape, x, *constants, roles=None, **attrs):
    net = XNet()
    inputs = [net.op("data", x.shape), *map(net.constant, constants)]
    roles = {role: [net.constant(value)] for role, value in (roles or {}).items()}
    net.op(kind, shape, *inputs, roles=roles, **attrs)
    return net.save_quantized(zdpu.folder / "net.xmodel")


def check(zdpu, kind, expected, x, *constants, **attrs):
    model = build(zdpu, kind, expected.shape, x, *constants, **attrs)
    (y,) = zdpu.run(model, "-i", zdpu.save("x.npy", x), "--device", "float").values()
    np.testing.assert_allclose(y, expected, rtol=2e-4, atol=2e-5)


def standardized(x, axes, eps=1e-3):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def adaptive(x, axis, size, reduce):
    length = x.shape[axis]
    ranges = [range(i * length // size, math.ceil((i + 1) * length / size)) for i in range(size)]
    return np.stack([reduce(x.take(window, axis), axis) for window in ranges], axis)


SELU = 1.05070099 * np.where(X > 0, X, 1.67326324 * np.expm1(X))
GROUPED = standardized(X.reshape(1, 4, 6, 2, 4), (1, 2, 4)).reshape(X.shape)
AFFINE = {"weight": GAIN, "bias": SHIFT}
STATISTICS = {"gamma": GAIN, "beta": SHIFT, "moving_mean": SHIFT / 2, "moving_var": GAIN**2}
CASES = [
    ("selu", SELU, [X], {}),
    ("celu", np.where(X > 0, X, 2 * np.expm1(X / 2)), [X], {"alpha": 2.0}),
    ("clamp", X.clip(-0.5, 1), [X], {"min": -0.5, "max": 1}),
    ("pow", POSITIVE**OTHER, [POSITIVE, OTHER], {}),
    ("hard-softmax", np.exp(X) / np.exp(X).sum(3, keepdims=True), [X], {"axis": -1}),
    ("reduction_min", X.min((1, 2)), [X], {"axis": [1, 2]}),
    ("argmin", X.argmin(3, keepdims=True), [X], {"axis": 3}),
    ("l2_normalize", X / np.linalg.norm(X, axis=3, keepdims=True), [X], {"axis": [3]}),
    (
        "batchnorm",
        (X - SHIFT / 2) / np.sqrt(GAIN**2 + 0.01) * GAIN + SHIFT,
        [X],
        {"roles": STATISTICS, "axis": 3, "epsilon": 0.01},
    ),
    ("instancenorm", standardized(X, (1, 2)) * GAIN + SHIFT, [X], {"roles": AFFINE, "eps": 1e-3}),
    ("groupnorm", GROUPED * GAIN + SHIFT, [X], {"roles": AFFINE, "eps": 1e-3, "num_groups": 2}),
    ("expand", np.broadcast_to(X, (3, 4, 6, 8)), [X], {}),
    ("shape", np.float32(X.shape), [X], {}),
    (
        "inner-product",
        X.reshape(1, -1) @ OTHER.reshape(-1, 1) + SHIFT[:1],
        [X],
        {"roles": {"weights": OTHER.reshape(1, -1), "bias": SHIFT[:1]}, "axis": 1},
    ),
    ("nndct_normalize", np.linalg.norm(X, axis=1), [X], {"p": 2, "dim": [1]}),
    ("nndct_normalize", abs(X).sum(3, keepdims=True), [X], {"p": 1, "dim": [-1]}),
    ("aten::adaptive_avg_pool1d", X[0].mean(2, keepdims=True), [X[0]], {}),
    ("aten::adaptive_avg_pool1d", adaptive(X[0], 2, 3, np.mean), [X[0]], {}),
    ("aten::adaptive_max_pool2d", adaptive(adaptive(X, 2, 4, np.max), 3, 5, np.max), [X], {}),
    ("aten::silu_", X / (1 + np.exp(-X)), [X], {}),
    ("aten::rsqrt", POSITIVE**-0.5, [POSITIVE], {}),
    ("aten::log2", np.log2(POSITIVE), [POSITIVE], {}),
    ("aten::log10", np.log10(POSITIVE), [POSITIVE], {}),
    ("aten::log_sigmoid", -np.log1p(np.exp(-X)), [X], {}),
    ("aten::softsign", X / (1 + abs(X)), [X], {}),
    ("aten::square", X * X, [X], {}),
    ("aten::max", np.maximum(X, OTHER), [X, OTHER], {}),
    ("aten::amax", X.max(2), [X], {}),
    ("aten::repeat", np.tile(X, (2, 1, 2, 1)), [X], {}),
    ("nndct_select", X[:, :, -2], [X], {"dim": 2, "index": -2}),
    (
        "nndct_layer_norm",
        standardized(X, 3) * GAIN + SHIFT,
        [X, GAIN, SHIFT],
        {"eps": 1e-3, "normalized_shape": [8]},
    ),
    (
        "nndct_group_norm",
        GROUPED * GAIN + SHIFT,
        [X, GAIN, SHIFT],
        {"eps": 1e-3, "num_groups": 2, "num_channels": 8},
    ),
]


@pytest.mark.parametrize(
    ("kind", "expected", "operands", "attrs"), CASES, ids=[c[0] for c in CASES]
)
def test_functions(zdpu, kind, expected, operands, attrs):
    check(zdpu, kind, expected, *operands, **attrs)


@pytest.mark.parametrize("kind", ["gstiling", "reorg"])
def test_blocks_of_pixels_become_channels_and_back(zdpu, kind):
    """A reorg also swaps the middle two of every four rows."""
    rows = X[:, [0, 2, 1, 3]] if kind == "reorg" else X
    deep = np.concatenate([rows[:, y::2, x::2] for y in (0, 1) for x in (0, 1)], 3)
    check(zdpu, kind, deep, X, scale=2, stride=2, reverse=False)
    check(zdpu, kind, X, deep, scale=2, stride=2, reverse=True)


def test_prior_boxes_are_caffes(zdpu):
    """A 2x3 map of a 40x90 image: the minimum size, the mean with the maximum, then each ratio."""
    sizes = [(10, 10), (20, 20), (10 * 2**0.5, 10 / 2**0.5), (10 / 2**0.5, 10 * 2**0.5)]
    boxes = [
        np.array([x - w / 2, y - h / 2, x + w / 2, y + h / 2]) / [90, 40, 90, 40]
        for y, x, (w, h) in itertools.product((10, 30), (15, 45, 75), sizes)
    ]
    variance = [0.1, 0.1, 0.2, 0.2]
    expected = np.float32([np.ravel(boxes), variance * len(boxes)])[None]
    attrs = {"min_sizes": [10.0], "max_sizes": [40.0], "aspect_ratio": [2.0], "variance": variance}
    image = np.zeros((1, 40, 90, 3))
    check(zdpu, "priorbox", expected, X[:, :2, :3], image, flip=True, offset=0.5, **attrs)


def test_stereo_and_flow_ops(zdpu):
    def moved(x, down, right):
        padded = np.pad(x, [(0, 0), (3, 3), (3, 3), (0, 0)])
        return padded[:, 3 - down : 7 - down, 3 - right : 9 - right]

    shifted = np.stack([moved(OTHER, 0, d) for d in range(3)], 3)
    check(zdpu, "correlation1d_elemwise", X[:, :, :, None] * shifted, X, OTHER, pad_size=2)
    left = np.stack([X * (np.arange(6) >= d)[:, None] for d in range(3)], 3)
    check(zdpu, "cost_volume", np.concatenate([left, shifted], 4), X, OTHER, maxdisp=12)
    around = np.stack([moved(OTHER, y, x) for y in (1, 0, -1) for x in (1, 0, -1)], 3)
    check(zdpu, "correlation2d_elemwise", X[:, :, :, None] * around, X, OTHER, pad_size=1)


@pytest.mark.parametrize("depthwise", [False, True])
def test_convolutions_of_volumes(zdpu, depthwise):
    """AMD's axes are height, width and depth, and its attributes begin with the width."""
    x = RNG.normal(0, 1, (1, 5, 6, 7, 3)).astype(np.float32)
    weights = RNG.normal(0, 1, (2, 3, 2, 4, 3)).astype(np.float32)
    if depthwise:
        theirs = weights.transpose(4, 0, 1, 2, 3).reshape(6, 1, 3, 2, 4)
    else:
        theirs = weights.transpose(0, 4, 1, 2, 3)
    net = Net()
    source = net.input("x", [1, 3, 5, 6, 7])
    window = {"strides": [2, 1, 3], "pads": [1, 0, 2, 1, 1, 0], "group": 3 if depthwise else 1}
    path = net.save(zdpu.folder / "net.onnx", net.node("Conv", source, theirs, **window))
    (y,) = run_onnxruntime(path, {"x": np.moveaxis(x, 4, 1)}).values()

    attrs = {"stride": [1, 2, 3], "pad": [0, 1, 1, 1, 2, 0], "roles": {"weights": weights}}
    check(zdpu, "depthwise-conv3d" if depthwise else "conv3d", np.moveaxis(y, 1, 4), x, **attrs)


@pytest.mark.parametrize(
    ("kind", "shape", "attrs", "why"),
    [
        ("aten::clamp", [1, 6, 6], {}, "does not hold its bounds"),
        ("aten::sum", [1, 6], {}, "does not hold its axes"),
        ("nndct_normalize", [1, 5], {"p": 2, "dim": [1]}, "Only a plugin"),
    ],
)
def test_nothing_is_guessed(zdpu, kind, shape, attrs, why):
    model = build(zdpu, kind, shape, np.zeros((1, 6, 6)), **attrs)
    assert why in " ".join(zdpu.json("inspect", model)["notes"])
    x = zdpu.save("x.npy", np.zeros((1, 6, 6), np.float32))
    assert kind in zdpu.refuses("run", model, "-i", x, "--device", "float")
