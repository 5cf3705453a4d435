# SPDX-License-Identifier: MIT
"""Each TFLite operator with scales and zero points that all differ, against LiteRT's kernels."""

import numpy as np
import pytest
from tflite_net import TfliteNet, run_litert

I8, U8, I16, I32, F32 = np.int8, np.uint8, np.int16, np.int32, np.float32
WINDOW = {"padding": 1, "stride_h": 1, "stride_w": 1}
POOL = {"options": "Pool2D", "filter_height": 2, "filter_width": 2, **WINDOW}
HALVES = [[0, 0], [0, 0]]
MARGINS = [[0, 0], [1, 1], [1, 2], [0, 0]]


class Operands(TfliteNet):
    """Gives each tensor parameters of its own, unless they are to be the same."""

    def __init__(self, dtype, same):
        super().__init__()
        self.dtype, self.same = dtype, same

    def grid(self, scale, zero):
        scale, zero = (0.05, 3) if self.same else (scale, zero)
        if self.dtype == I16:
            return {"scale": scale / 256, "zero": 0}
        return {"scale": scale, "zero": zero + 128 * (self.dtype == U8)}

    def levels(self, *shape):
        limits = np.iinfo(self.dtype)
        return self.rng.integers(limits.min, limits.max, shape, self.dtype)

    def a(self, *shape):
        return self.input(self.levels(*shape or (1, 4, 4, 4)), **self.grid(0.04, 5))

    def b(self, *shape):
        return self.input(self.levels(*shape or (1, 4, 4, 4)), **self.grid(0.03, -7))

    def y(self, scale=0.07):
        return self.tensor(self.dtype, **self.grid(scale, 11))

    def probability(self):
        """The kernels take no other grid for one."""
        return self.tensor(self.dtype, scale=1 / 256, zero=-128 * (self.dtype == I8))

    def weights(self, *shape, zero=4):
        dtype = U8 if self.dtype == U8 else I8
        values = self.rng.integers(-20, 20, shape) + 128 * (dtype == U8)
        zero = 0 if self.same else zero
        return self.constant(values.astype(dtype), scale=0.01, zero=zero + 128 * (dtype == U8))

    def bias(self, count):
        """Its scale is twice what it should be, which is little beside the result's."""
        values = self.rng.integers(-3000, 3000, count, np.int64 if self.dtype == I16 else I32)
        return self.constant(values, scale=self.grid(0.04, 0)["scale"] * (0.02 - 0.01 * self.same))

    def q(self, name, *inputs, **fields):
        return self.op(name, *inputs, results=fields.pop("results", None) or [self.y()], **fields)


def unary(name, *more, **fields):
    return lambda n: n.q(name, n.a(), *more, **fields)


def binary(name, **fields):
    return lambda n: n.q(name, n.a(), n.b(), **fields)


def hybrid(name, *shape, **fields):
    """LiteRT rounds the activations to 127 steps, and these lie on them."""

    def build(n):
        x = n.rng.choice([-1, 0, 1], (1, 3, 3, 4)).astype(F32)
        # The converter never writes -128, and the vector kernels get its sign wrong.
        levels = np.maximum(n.levels(*shape).view(I8), -127).view(n.dtype)
        weights = n.constant(levels, scale=0.01, zero=0 if n.same else 9)
        return n.op(name, n.input(x), weights, np.zeros(4, F32), **fields)

    return build


CASES = {
    **{name: unary(name) for name in ("ABS", "ELU", "EXP", "HARD_SWISH", "NEG")},
    **{name: unary(name) for name in ("RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1")},
    **{name: unary(name) for name in ("QUANTIZE", "TANH")},
    **{name: binary(name) for name in ["MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"]},
    **{name: binary(name, options=name.title()) for name in ("ADD", "SUB", "MUL")},
    **{name: binary(name, results=[bool]) for name in ("LESS", "GREATER_EQUAL")},
    **{
        name: unary(name, [1, 2], options="Reducer")
        for name in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN")
    },
    "ARG_MAX": unary("ARG_MAX", I32(3), options="ArgMax", output_type=2, results=[I32]),
    "AVERAGE_POOL_2D": unary("AVERAGE_POOL_2D", **POOL),
    "BATCH_MATMUL": lambda n: n.q(
        "BATCH_MATMUL", n.a(), n.b(), options="BatchMatMul", results=[n.y(0.5)]
    ),
    "BATCH_TO_SPACE_ND": lambda n: n.q("BATCH_TO_SPACE_ND", n.a(4, 2, 2, 3), [2, 2], HALVES),
    "BROADCAST_TO": unary("BROADCAST_TO", [2, 4, 4, 4]),
    "CAST from": unary("CAST", results=[F32]),
    "CAST to": lambda n: n.op("DEQUANTIZE", n.q("CAST", n.input(n.levels(9).astype(I32)))),
    "CAST inside": lambda n: n.op("CAST", n.q("RELU", n.a()), results=[I32]),
    "CONCATENATION": binary("CONCATENATION", options="Concatenation", axis=3),
    "CONV_2D": lambda n: n.q(
        "CONV_2D", n.a(), n.weights(3, 2, 2, 4), n.bias(3), options="Conv2D", **WINDOW
    ),
    "CONV_2D hybrid": hybrid("CONV_2D", 4, 2, 2, 4, options="Conv2D", **WINDOW),
    "DEPTHWISE_CONV_2D": lambda n: n.q(
        "DEPTHWISE_CONV_2D",
        *(n.a(), n.weights(1, 2, 2, 4), n.bias(4)),
        options="DepthwiseConv2D",
        depth_multiplier=1,
        **WINDOW,
    ),
    "DEPTH_TO_SPACE": unary("DEPTH_TO_SPACE", options="DepthToSpace", block_size=2),
    "DEQUANTIZE": unary("DEQUANTIZE", results=[F32]),
    "EMBEDDING_LOOKUP": lambda n: n.q("EMBEDDING_LOOKUP", n.input(I32([2, 0])), n.a(3, 4)),
    "EMBEDDING_LOOKUP hybrid": lambda n: n.op(
        "EMBEDDING_LOOKUP", n.input(I32([2, 0])), n.weights(3, 4)
    ),
    "EXPAND_DIMS": unary("EXPAND_DIMS", I32(0)),
    "FLOOR_DIV": lambda n: n.q("FLOOR_DIV", n.a(), n.constant(n.dtype([7]), **n.grid(0.5, 1))),
    "FLOOR_MOD": lambda n: n.q("FLOOR_MOD", n.a(), n.constant(n.dtype([7]), **n.grid(0.5, 1))),
    "FULLY_CONNECTED": lambda n: n.q(
        "FULLY_CONNECTED", n.a(), n.weights(3, 4), n.bias(3), options="FullyConnected"
    ),
    "FULLY_CONNECTED hybrid": hybrid("FULLY_CONNECTED", 4, 36, options="FullyConnected"),
    "GATHER": unary("GATHER", [2, 0], options="Gather", axis=1),
    "GATHER_ND": unary("GATHER_ND", [[0, 2]]),
    "GELU": unary("GELU", options="Gelu"),
    "LEAKY_RELU": unary("LEAKY_RELU", options="LeakyRelu", alpha=0.2),
    "LOGISTIC": lambda n: n.q("LOGISTIC", n.a(), results=[n.probability()]),
    "MAX_POOL_2D": unary("MAX_POOL_2D", fused_activation_function=3, **POOL),
    "MIRROR_PAD": unary("MIRROR_PAD", MARGINS, options="MirrorPad"),
    "PACK": binary("PACK", options="Pack", values_count=2),
    "PAD": unary("PAD", MARGINS),
    "PADV2": lambda n: n.q("PADV2", n.a(), MARGINS, n.constant(n.dtype([20]), **n.grid(0.07, 11))),
    "PRELU": lambda n: n.q("PRELU", n.a(), n.weights(4)),
    "RESHAPE": unary("RESHAPE", [8, 8]),
    "RESIZE_BILINEAR": unary("RESIZE_BILINEAR", [8, 8], options="ResizeBilinear"),
    "RESIZE_NEAREST_NEIGHBOR": unary(
        "RESIZE_NEAREST_NEIGHBOR", [8, 8], options="ResizeNearestNeighbor"
    ),
    "REVERSE_V2": unary("REVERSE_V2", [1]),
    "SELECT_V2": lambda n: n.q("SELECT_V2", n.input(n.random(1, 4, 4, 4) > 0), n.a(), n.b()),
    "SLICE": unary("SLICE", [0, 1, 0, 0], [1, 2, 4, 4]),
    "SOFTMAX": lambda n: n.q(
        "SOFTMAX", n.a(), options="Softmax", beta=1.0, results=[n.probability()]
    ),
    "SPACE_TO_BATCH_ND": unary("SPACE_TO_BATCH_ND", [2, 2], [[1, 1], [0, 2]]),
    "SPACE_TO_DEPTH": unary("SPACE_TO_DEPTH", options="SpaceToDepth", block_size=2),
    "SPLIT": lambda n: n.q(
        "SPLIT", I32(3), n.a(), options="Split", num_splits=2, results=[n.y(), n.y(0.2)]
    ),
    "SQUEEZE": unary("SQUEEZE", options="Squeeze"),
    "STRIDED_SLICE": unary("STRIDED_SLICE", [0] * 4, [4] * 4, [2] * 4, options="StridedSlice"),
    "TILE": unary("TILE", [1, 2, 1, 1]),
    "TOPK_V2": lambda n: n.q("TOPK_V2", n.a(), I32(2), results=[n.y(), I32])[0],
    "TRANSPOSE": unary("TRANSPOSE", [0, 3, 1, 2]),
    "TRANSPOSE_CONV": lambda n: n.q(
        "TRANSPOSE_CONV",
        *([1, 5, 5, 3], n.weights(3, 2, 2, 4), n.a(), n.bias(3)),
        options="TransposeConv",
        **WINDOW,
    ),
    "UNPACK": lambda n: n.q("UNPACK", n.a(2, 4), options="Unpack", num=2, results=[n.y(), n.y()]),
}


@pytest.mark.parametrize("name", CASES)
def test_parameters_count_as_in_the_kernels(zdpu, name):
    """A kernel that refuses such parameters, or such a type, says nothing about them."""
    judged = 0
    for dtype, same in (I8, False), (U8, False), (I16, False), (I8, True), (U8, True):
        if (dtype == I16 and "hybrid" in name) or (same and judged):
            continue
        net = Operands(dtype, same)
        path = net.save(zdpu.folder / "net.tflite", CASES[name](net))
        try:
            expected = run_litert(path, net.feed)
        except (RuntimeError, ValueError):
            continue
        feed = [f"-i{key}={zdpu.save(key + '.npy', value)}" for key, value in net.feed.items()]
        actual = zdpu.run(path, "--device", "float", *feed)
        for key, value in expected.items():
            steps = 1e-4 if value.dtype == F32 else {I16: 256}.get(dtype, 1)
            steps *= value.dtype not in (bool, I32)
            error = np.abs(actual[key].astype(float) - value).max()
            assert actual[key].dtype == value.dtype and error <= steps, (dtype, same)
        judged += 1
    assert judged
