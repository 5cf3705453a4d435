# SPDX-License-Identifier: MIT
"""`zdpu quantize` writes the function that it compiled, for random graphs.

Each file must give the bytes of its source when zdpu reads it again, and nearly those in ONNX
Runtime, which rounds ties the other way.
"""

import numpy as np
import onnx
import pytest
from qdq import Qdq
from support import Net, assert_same, run_onnxruntime, run_unfused

F32 = np.float32
CASES = 96


class Chain(Net):
    """Each step takes the last image, whose shape ONNX Runtime works out, and gives the next."""

    def __init__(self, seed, folder):
        super().__init__(opset=19, seed=seed)
        self.path = folder / "net.onnx"
        self.shape = [1, self.pick(1, 3, 4), self.pick(1, 5, 8, 9), self.pick(1, 2, 7, 12)]
        self.samples = self.rng.normal(size=[8, *self.shape[1:]]).astype(F32)
        self.x = self.input("x", self.shape)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def numbers(self, low, high, count=2):
        return [int(n) for n in self.rng.integers(low, high + 1, count)]

    def apply(self, op, *inputs, **attributes):
        self.x = self.node(op, self.x, *inputs, **attributes)

    def take(self, step):
        step(self)
        self.save(self.path, self.x)
        self.shape = list(run_unfused(self.path, {"x": self.samples[:1]})[self.x].shape)

    def window(self, size):
        kernel = [self.numbers(1, min(3, side), 1)[0] for side in size]
        pads = [self.numbers(0, side - 1, 1)[0] for side in kernel * 2]
        return {"kernel_shape": kernel, "pads": pads, "strides": self.numbers(1, 2)}

    def convolution(self):
        window, group = self.window(self.shape[2:]), self.pick(1, self.shape[1])
        weights = self.weights(group * 3, self.shape[1] // group, *window["kernel_shape"])
        self.apply("Conv", weights, self.weights(group * 3, scale=0.2), group=group, **window)

    def transposed(self):
        window, group = self.window([3, 3]), self.pick(1, self.shape[1])
        window["pads"][2:] = 0, 0
        extra = [self.numbers(0, stride - 1, 1)[0] for stride in window["strides"]]
        weights = self.weights(self.shape[1], 2, *window["kernel_shape"])
        self.apply("ConvTranspose", weights, group=group, output_padding=extra, **window)

    def pool(self):
        window = self.window(self.shape[2:]) | {"ceil_mode": self.pick(0, 1)}
        # ONNX's checker counts a last window that starts in the padding, which no runtime makes.
        if window["ceil_mode"]:
            window["pads"][2:] = 0, 0
            window["strides"] = np.minimum(window["strides"], window["kernel_shape"]).tolist()
        if self.pick(False, True):
            self.apply("MaxPool", **window)
        else:
            self.apply("AveragePool", count_include_pad=self.pick(0, 1), **window)

    def pad(self, mode=None):
        mode = mode or self.pick("constant", "edge", "reflect", "wrap")
        most = [3 if mode == "constant" else side - 1 for side in self.shape[2:] * 2]
        pads = [self.numbers(0, min(3, side), 1)[0] for side in most]
        value = F32(self.pick(0, 0, 0.5))
        self.apply("Pad", np.int64(pads), value, np.int64([2, 3]), mode=mode)

    def padded_pool(self):
        self.pad("constant")
        self.pool()

    def resize(self):
        modes = "half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"
        roundings = "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"
        how = {
            "mode": self.pick("nearest", "linear", "linear", "cubic"),
            "coordinate_transformation_mode": self.pick(*modes),
            "nearest_mode": self.pick(*roundings),
        }
        # Points that fall on a tie depend on the precision in which a runtime finds them.
        if how["mode"] == "nearest":
            how["coordinate_transformation_mode"] = self.pick(*modes[:2])
        scales = [self.pick(2, 2.5, 4, *[0.5, 1.5] * (side > 1)) for side in self.shape[2:]]
        sizes = np.int64(np.multiply(scales, self.shape[2:]))
        if how["mode"] == "nearest" or self.pick(False, True):
            self.apply("Resize", "", F32([1, 1, *scales]), **how)
        else:
            policy = self.pick("stretch", "not_smaller", *["not_larger"] * (min(scales) > 1))
            self.apply("Resize", "", "", sizes, axes=[2, 3], keep_aspect_ratio_policy=policy, **how)

    def crop(self):
        axis, step = self.pick(1, 2, 3), self.pick(1, 2, -1, -2)
        start = self.numbers(0, self.shape[axis] - 1, 1)
        self.apply("Slice", *np.int64([start, [99 * step], [axis], [step]]))

    def activation(self):
        op = self.pick("Relu", "LeakyRelu", "HardSwish", "Tanh", "Elu", "Clip", "PRelu")
        slopes = self.rng.uniform(0, 0.5, [self.shape[1], 1, 1]).astype(F32)
        self.apply(op, *{"Clip": F32([self.pick(-1, 0), 6]), "PRelu": [slopes]}.get(op, []))

    def arithmetic(self):
        shape = [self.pick(1, side) for side in self.shape[self.pick(0, 1, 3) :]]
        self.apply(self.pick("Add", "Sub", "Mul"), self.rng.uniform(0.5, 1, shape).astype(F32))

    def branch(self):
        other = self.conv(self.x, self.shape[1], self.shape[1], kernel=1)
        if self.pick(False, True):
            self.apply("Concat", other, axis=self.pick(1, 2, 3))
        else:
            self.apply(self.pick("Add", "Max"), other)

    def reduction(self):
        axes = np.int64(self.pick([2, 3], [2], [3], [1]))
        self.apply(self.pick("ReduceMean", "ReduceMax", "ReduceSum"), axes)

    def rearrange(self):
        if self.pick(False, True):
            self.apply("Transpose", perm=[0, *(self.rng.permutation(3) + 1).tolist()])
        else:
            self.apply("Reshape", np.int64([1, *self.rng.permutation(self.shape[1:])]))

    def dense(self):
        self.apply("Flatten")
        self.apply("Gemm", self.weights(12, np.prod(self.shape)), transB=1)
        self.apply("Reshape", np.int64([1, *self.pick([12, 1, 1], [3, 2, 2], [1, 3, 4])]))


STEPS = [
    *(Chain.convolution, Chain.transposed, Chain.pool, Chain.pad, Chain.padded_pool, Chain.resize),
    *(Chain.resize, Chain.crop, Chain.activation, Chain.arithmetic, Chain.branch, Chain.reduction),
    *(Chain.rearrange, Chain.dense),
]


@pytest.mark.parametrize("seed", range(CASES))
def test_a_random_graph_means_the_same_in_its_file(zdpu, seed):
    net = Chain(seed, zdpu.folder)
    for step in Chain.convolution, STEPS[seed % len(STEPS)], net.pick(*STEPS), net.pick(*STEPS):
        net.take(step)
    data = zdpu.save("x.npy", net.samples)
    run = "-i", data, "--device", "ref", "--threads", 1
    compiled = zdpu.run(net.path, "--calib", data, *run)
    zdpu("quantize", net.path, "--calib", data, "--threads", 1, "-o", "q.onnx")
    assert_same(zdpu.run("q.onnx", *run), compiled)

    path, expected = zdpu.folder / "q.onnx", compiled[net.x]
    written = Qdq(path).nodes
    for node in onnx.load(net.path).graph.node:
        if node.op_type in ("Conv", "ConvTranspose", "Gemm") and node.name in written:
            assert written[node.name].op_type in ("Conv", "ConvTranspose", "Gemm", "MatMul")
    actual = np.concatenate([run_unfused(path, {"x": x[None]})[net.x] for x in net.samples])
    assert np.abs(actual - expected).max() <= 0.06 * np.abs(expected).max()
    assert run_onnxruntime(path, {"x": net.samples[:1]})[net.x].shape == tuple(net.shape)
