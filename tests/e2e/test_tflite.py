# SPDX-License-Identifier: MIT
"""TFLite models on the float path, against LiteRT."""

import struct

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from PIL import Image
from support import shared, shared_names
from tflite_net import TfliteNet, litert, make, run_litert

SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6 = 1, 2, 3
F32, I32, I64 = np.float32, np.int32, np.int64


def run_float(zdpu, path, feed, *more):
    inputs = []
    for number, (name, value) in enumerate(feed.items()):
        inputs += ["-i", f"{name}={zdpu.save(f'input{number}.npy', value)}"]
    return zdpu.run(path, "--device", "float", *inputs, *more)


def assert_close(actual, expected, steps=0):
    assert list(actual) == list(expected)
    for name, value in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (value.dtype, value.shape), name
        if value.dtype == F32:
            tolerance = 2e-5 * np.abs(value).max(initial=1)
            np.testing.assert_allclose(actual[name], value, 1e-4, tolerance, err_msg=name)
        else:
            assert np.abs(actual[name].astype(I64) - value).max() <= steps, name


def check(zdpu, net, outputs, steps=0):
    path = net.save(zdpu.folder / "net.tflite", outputs)
    assert_close(run_float(zdpu, path, net.feed), run_litert(path, net.feed), steps)


def sample_for(port):
    """The cat for a model of colour pictures, and noise for any other."""
    shape, dtype = port["shape"], port["dtype"]
    if len(shape) == 4 and shape[3] == 3:
        cat = next(shared("data").glob("**/*cat*"))
        pixels = np.asarray(Image.open(cat).convert("RGB").resize(shape[2:0:-1]))[None]
    else:
        pixels = np.random.default_rng(0).integers(96, 160, shape)
    if dtype == F32:
        return (pixels / 127.5 - 1).astype(F32)
    return (pixels.astype(I32) + np.iinfo(dtype).min).astype(dtype)


@pytest.mark.parametrize("name", shared_names("tflite/*.tflite"))
def test_real_models(zdpu, name):
    """LiteRT runs a quantized model in integers, whose roundings differ a little from layer to
    layer, so there the outputs need only agree in the large."""
    interpreter = litert(shared(name))
    feed = {port["name"]: sample_for(port) for port in interpreter.get_input_details()}
    actual, expected = run_float(zdpu, shared(name), feed), run_litert(shared(name), feed)
    if not any(tensor["quantization"][0] for tensor in interpreter.get_tensor_details()):
        assert_close(actual, expected)
        return
    assert list(actual) == list(expected)
    for key, value in expected.items():
        assert (actual[key].dtype, actual[key].shape) == (value.dtype, value.shape)
        if value.dtype == I64:
            assert (actual[key] == value).mean() > 0.98
        else:
            assert np.corrcoef(actual[key].ravel(), value.ravel())[0, 1] > 0.99


def convolutions(n):
    x, outputs = n.x(2, 9, 8, 4), []
    for padding, stride, dilation, act in (SAME, 2, 1, RELU6), (VALID, 1, 2, RELU), (SAME, 1, 3, 0):
        window = {
            "padding": padding,
            "stride_h": stride,
            "stride_w": 1,
            "dilation_h_factor": 1,
            "dilation_w_factor": dilation,
            "fused_activation_function": act,
        }
        outputs += [
            n.op("CONV_2D", x, n.random(6, 2, 3, depth), n.random(6), options="Conv2D", **window)
            for depth in (4, 2)
        ]
        outputs += [
            n.op(
                "DEPTHWISE_CONV_2D",
                x,
                n.random(1, 2, 3, 4 * m),
                n.random(4 * m),
                options="DepthwiseConv2D",
                depth_multiplier=m,
                **window,
            )
            for m in (1, 3)
        ]
    return outputs


def transposed_convolutions(n):
    x = n.x(1, 4, 5, 3)
    return [
        n.op(
            "TRANSPOSE_CONV",
            [1, *size, 2],
            n.random(2, 3, 4, 3),
            x,
            n.random(2),
            options="TransposeConv",
            padding=padding,
            stride_h=2,
            stride_w=3,
            fused_activation_function=act,
        )
        for padding, size, act in (
            (SAME, (8, 15), 0),
            (SAME, (7, 13), RELU),
            (VALID, (9, 16), 0),
            (VALID, (10, 18), 0),
        )
    ]


def dilation_by_batches(n):
    x = n.op("SPACE_TO_BATCH_ND", n.x(1, 7, 7, 3), [2, 3], [[2, 3], [3, 5]])
    y = n.op(
        "CONV_2D",
        x,
        n.random(4, 3, 3, 3),
        n.random(4),
        options="Conv2D",
        padding=VALID,
        stride_h=1,
        stride_w=1,
    )
    line = n.op("SPACE_TO_BATCH_ND", n.x(2, 5, 3), [2], [[1, 0]])
    return [
        n.op("BATCH_TO_SPACE_ND", y, [2, 3], [[0, 1], [0, 2]]),
        line,
        n.op("BATCH_TO_SPACE_ND", n.x(4, 5, 3), [2], [[1, 2]]),
    ]


def matrices(n):
    x = n.x(2, 3, 8)
    return [
        n.op("FULLY_CONNECTED", x, n.random(5, 8), None, options="FullyConnected"),
        n.op(
            "FULLY_CONNECTED",
            x,
            n.random(5, 24),
            n.random(5),
            options="FullyConnected",
            fused_activation_function=RELU_N1_TO_1,
        ),
        n.op(
            "FULLY_CONNECTED",
            x,
            n.random(5, 8),
            n.random(5),
            options="FullyConnected",
            keep_num_dims=True,
        ),
        n.op("BATCH_MATMUL", x, x, options="BatchMatMul", adj_y=True),
        n.op("BATCH_MATMUL", x, n.random(3, 4), options="BatchMatMul", adj_x=True),
    ]


def pools(n):
    x = n.x(1, 7, 10, 3)
    return [
        n.op(
            name,
            x,
            options="Pool2D",
            padding=padding,
            stride_h=2,
            stride_w=3,
            filter_height=3,
            filter_width=4,
        )
        for name in ("MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D")
        for padding in (SAME, VALID)
    ]


def resizes(n):
    x = n.x(1, 5, 6, 2)
    return [
        n.op(name, x, size, options=options, **flags)
        for name, options in (
            ("RESIZE_BILINEAR", "ResizeBilinear"),
            ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor"),
        )
        for size in ([10, 24], [9, 4], [1, 13])
        for flags in ({}, {"align_corners": True}, {"half_pixel_centers": True})
    ]


def functions(n):
    x, positive = n.x(3, 7), n.input(np.abs(n.random(3, 7)) + 0.1)
    plain = "FLOOR CEIL ROUND LOGISTIC TANH RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 EXP NEG ABS SIN COS"
    return [
        *(
            n.op(name, x)
            for name in [*plain.split(), "ELU", "HARD_SWISH", "SQUARE", "SIGN", "LOG_SOFTMAX"]
        ),
        *(n.op(name, positive) for name in ("LOG", "SQRT", "RSQRT")),
        *(n.op("GELU", x, options="Gelu", approximate=flag) for flag in (False, True)),
        n.op("LEAKY_RELU", x, options="LeakyRelu", alpha=0.3),
        n.op("SOFTMAX", x, options="Softmax", beta=0.7),
        n.op("L2_NORMALIZATION", x, options="L2Norm"),
        n.op(
            "LOCAL_RESPONSE_NORMALIZATION",
            n.x(1, 2, 2, 7),
            options="LocalResponseNormalization",
            radius=2,
            bias=1.5,
            alpha=0.1,
            beta=0.6,
        ),
        n.op("CAST", x, results=[I32]),
    ]


def pairs(n):
    a, b = n.x(2, 3, 4), n.x(3, 1)
    whole = n.input(np.arange(-7, 8, dtype=I32))
    tests = "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL", "EQUAL", "NOT_EQUAL"
    truths = [n.op(name, whole, [2], results=[bool]) for name in tests]
    names = "MAXIMUM", "MINIMUM", "PRELU", "SQUARED_DIFFERENCE", "FLOOR_DIV", "FLOOR_MOD"
    return [
        *(
            n.op(name.upper(), a, b, options=name, fused_activation_function=RELU)
            for name in ("Add", "Sub", "Mul", "Div")
        ),
        *(n.op(name, a, b) for name in names),
        *(n.op(name, whole, [-3], results=[I32]) for name in ("FLOOR_DIV", "FLOOR_MOD")),
        *truths,
        *(
            n.op(name, truths[1], truths[3], results=[bool])
            for name in ("LOGICAL_AND", "LOGICAL_OR")
        ),
        n.op("LOGICAL_NOT", truths[0], results=[bool]),
        n.op("POW", a, 3.0),
        n.op("ADD_N", a, a, n.x(2, 3, 4)),
        n.op("SELECT", np.array([True, False]), a, n.x(2, 3, 4)),
        n.op("SELECT_V2", np.array([True, False, False, True]), a, b),
    ]


def reductions(n):
    x = n.x(2, 3, 4, 5)
    truth = n.op("LESS", x, 1.0, results=[bool])
    return [
        *(
            n.op(name, x, axes, options="Reducer", keep_dims=keep)
            for name in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD")
            for axes, keep in (([1, 2], False), ([-1, 0], True))
        ),
        *(
            n.op(name, truth, [1], options="Reducer", results=[bool])
            for name in ("REDUCE_ANY", "REDUCE_ALL")
        ),
        n.op(
            "ARG_MAX", x, [-1], options="ArgMax", output_type=schema.TensorType.INT64, results=[I64]
        ),
        n.op(
            "ARG_MIN", x, [1], options="ArgMin", output_type=schema.TensorType.INT32, results=[I32]
        ),
        *n.op("TOPK_V2", x, I32(3), results=[F32, I32]),
        *(
            n.op("CUMSUM", x, I32(2), options="Cumsum", exclusive=exclusive, reverse=reverse)
            for exclusive in (False, True)
            for reverse in (False, True)
        ),
        n.op(
            "ONE_HOT",
            n.input(np.array([[0, 2], [-1, 3]], I32)),
            I32(4),
            5.0,
            -1.0,
            options="OneHot",
            axis=1,
        ),
    ]


def shapes(n):
    x = n.x(2, 1, 3, 4)
    shape = n.op("SHAPE", x, options="Shape", out_type=schema.TensorType.INT32, results=[I32])
    batch = n.op(
        "STRIDED_SLICE",
        shape,
        [0],
        [1],
        [1],
        options="StridedSlice",
        shrink_axis_mask=1,
        results=[I32],
    )
    flat = n.op("PACK", batch, I32(-1), options="Pack", values_count=2, results=[I32])
    return [
        n.op("RESHAPE", x, flat),
        n.op("RESHAPE", x, options="Reshape", new_shape=[-1, 6]),
        n.op("SQUEEZE", x, options="Squeeze"),
        n.op("SQUEEZE", x, options="Squeeze", squeeze_dims=[-3]),
        n.op("EXPAND_DIMS", x, I32(-1)),
        n.op("TRANSPOSE", x, [3, 0, 2, 1]),
        n.op("TILE", x, [1, 2, 1, 3]),
        n.op("BROADCAST_TO", x, n.op("BROADCAST_ARGS", shape, [5, 1, 1], results=[I32])),
        n.op("ADD", x, n.op("FILL", shape, 2.5), options="Add"),
        n.op("ADD", x, n.op("RANGE", 1.0, 2.9, 0.5), options="Add"),
        n.op("ZEROS_LIKE", x),
        n.op("RANK", x, results=[I32]),
        n.op("CONCATENATION", x, n.x(2, 1, 2, 4), options="Concatenation", axis=-2),
        n.op("PACK", x, n.x(2, 1, 3, 4), options="Pack", values_count=2, axis=2),
        n.op("PAD", x, [[0, 0], [1, 2], [0, 1], [3, 0]]),
        n.op("PADV2", x, [[0, 0], [1, 2], [0, 1], [3, 0]], -7.0),
        *(
            n.op("MIRROR_PAD", x, [[0, 0], [0, 0], [2, 1], [3, 0]], options="MirrorPad", mode=mode)
            for mode in (0, 1)
        ),
        n.op("DEPTH_TO_SPACE", n.x(1, 2, 3, 8), options="DepthToSpace", block_size=2),
        n.op("SPACE_TO_DEPTH", n.x(1, 4, 6, 3), options="SpaceToDepth", block_size=2),
    ]


def slices(n):
    x = n.x(4, 5, 6)
    indices = n.input(np.array([[3, 0], [1, 1], [2, 4], [0, 3]], I32))

    def strided(begin, end, step, **masks):
        return n.op("STRIDED_SLICE", x, begin, end, step, options="StridedSlice", **masks)

    return [
        n.op("SLICE", x, [1, 0, 2], [2, -1, 3]),
        strided([1, -4, 0], [100, -1, 6], [2, 1, 4]),
        strided([0, 3, -1], [0, 0, -100], [-1, -2, -2], begin_mask=1, end_mask=1),
        strided([-1, 1], [0, 3], [1, 1], shrink_axis_mask=1),
        strided([0, 0, 2], [0, 0, 4], [1, 1, 1], ellipsis_mask=1, new_axis_mask=2),
        n.op("REVERSE_V2", x, [1]),
        *n.op("SPLIT", I32(-1), x, options="Split", num_splits=3, results=[F32] * 3),
        *n.op("SPLIT_V", x, [1, -1, 2], I32(2), options="SplitV", num_splits=3, results=[F32] * 3),
        *n.op("UNPACK", x, options="Unpack", num=4, axis=0, results=[F32] * 4),
        n.op("GATHER", x, indices, options="Gather", axis=1),
        *(n.op("GATHER", x, indices, options="Gather", axis=axis, batch_dims=1) for axis in (1, 2)),
        n.op("GATHER_ND", x, indices),
        n.op("EMBEDDING_LOOKUP", n.input(np.array([3, 0], I32)), x),
    ]


def stored_weights(n):
    """Float16, and sparse in blocks of 1x2."""
    dense = n.random(3, 4) * np.array([[1, 1, 0, 0], [0, 0, 0, 0], [1, 1, 1, 1]], F32)
    lists = {}
    for field, values in ("segments", [0, 1, 1, 3]), ("indices", [0, 0, 1]):
        lists[f"array_{field}_type"] = schema.SparseIndexVector.Uint8Vector
        lists[f"array_{field}"] = make("Uint8Vector", values=values)
    levels = [
        make("DimensionMetadata", dense_size=3),
        make("DimensionMetadata", format=1, **lists),
        make("DimensionMetadata", dense_size=2),
    ]
    sparsity = make(
        "SparsityParameters", traversal_order=[0, 1, 2], block_map=[1], dim_metadata=levels
    )
    stored = [
        n.op("DENSIFY", n.constant(dense[dense != 0], dense.shape, sparsity=sparsity)),
        n.op("DEQUANTIZE", dense.astype(np.float16)),
        n.op(
            "DEQUANTIZE", n.constant(np.arange(12, dtype=np.uint8).reshape(3, 4), scale=0.3, zero=5)
        ),
    ]
    return [n.op("MUL", n.x(3, 4), weights, options="Mul") for weights in stored]


def random_boxes(n, count):
    centres, sizes = n.rng.random((count, 2)), 0.2 + 0.3 * n.rng.random((count, 2))
    return np.hstack([centres, sizes]).astype(F32)


def suppression(n):
    boxes = random_boxes(n, 40)
    boxes[:, 2:] += boxes[:, :2]
    operands = n.input(boxes), n.input(n.rng.random(40, F32)), I32(30), 0.3, 0.4
    return [
        *n.op("NON_MAX_SUPPRESSION_V4", *operands, results=[I32, I32]),
        *n.op("NON_MAX_SUPPRESSION_V5", *operands, 0.0, results=[I32, F32, I32]),
    ]


FAMILIES = [
    convolutions,
    transposed_convolutions,
    dilation_by_batches,
    matrices,
    pools,
    resizes,
    functions,
    pairs,
    reductions,
    shapes,
    slices,
    stored_weights,
    suppression,
]


@pytest.mark.parametrize("family", FAMILIES)
def test_operators(zdpu, family):
    net = TfliteNet()
    check(zdpu, net, family(net))


@pytest.mark.parametrize("scheme", ["per channel", "4 bits", "legacy"])
def test_quantized_layer_is_within_one_step(zdpu, scheme):
    n = TfliteNet()
    dtype, zero = (np.uint8, 120) if scheme == "legacy" else (np.int8, 0)
    scales = np.array([0.01] if scheme == "legacy" else [0.01, 0.02, 0.005, 0.013])
    x = n.input(
        (n.rng.integers(-100, 100, (1, 5, 5, 3)) + zero).astype(dtype), scale=0.1, zero=zero + 3
    )
    values = (n.rng.integers(-7, 8, (4, 3, 3, 3)) + zero).astype(dtype)
    fields = {}
    if scheme == "4 bits":
        nibbles = values.ravel().view(np.uint8) & 15
        values, fields = nibbles[::2] | nibbles[1::2] << 4, {"type": schema.TensorType.INT4}
    weights = n.constant(values, (4, 3, 3, 3), scale=scales, zero=zero, **fields)
    bias = n.constant([500, -300, 0, 77], scale=scales * 0.1)
    y = n.tensor(dtype, scale=0.03, zero=zero - 9)
    n.op("CONV_2D", x, weights, bias, options="Conv2D", stride_h=1, stride_w=1, results=[y])
    check(zdpu, n, y, steps=1)


@pytest.mark.parametrize("threshold", [0.3, 0.97])
@pytest.mark.parametrize(("by_class", "classes_each"), [(False, 1), (False, 2), (True, 1)])
def test_detection_post_processing(zdpu, by_class, classes_each, threshold):
    n = TfliteNet()
    options = {
        "max_detections": 12,
        "max_classes_per_detection": classes_each,
        "detections_per_class": 5,
        "use_regular_nms": by_class,
        "nms_score_threshold": threshold,
        "nms_iou_threshold": 0.4,
        "num_classes": 3,
        "y_scale": 10.0,
        "x_scale": 9.0,
        "h_scale": 5.0,
        "w_scale": 4.0,
    }
    operands = n.x(1, 60, 4), n.input(n.rng.random((1, 60, 4), F32)), random_boxes(n, 60)
    outputs = n.op("TFLite_Detection_PostProcess", *operands, results=[F32] * 4, custom=options)
    path = n.save(zdpu.folder / "net.tflite", outputs)
    expected = run_litert(path, n.feed)
    *rows, count = expected.values()
    assert (count[0] == 12) == (threshold == 0.3) and count[0] > 0
    for array in rows:  # LiteRT leaves these unwritten
        array[:, int(count[0]) * classes_each :] = 0
    assert_close(run_float(zdpu, path, n.feed), expected)


def test_mediapipe_transposed_convolution(zdpu):
    """LiteRT does not have it, and so runs the built-in operator that it stands for."""
    ours, theirs = TfliteNet(), TfliteNet()
    x, weights, bias = ours.random(1, 4, 5, 3), ours.random(2, 2, 2, 3), ours.random(2)
    y = ours.tensor(F32, (1, 8, 10, 2), name="y"), theirs.tensor(F32, name="y")
    ours.op(
        "Convolution2DTransposeBias",
        ours.input(x),
        weights,
        bias,
        results=y[:1],
        custom=struct.pack("<3i", 1, 2, 2),
    )
    theirs.op(
        "TRANSPOSE_CONV",
        [1, 8, 10, 2],
        weights,
        theirs.input(x),
        bias,
        options="TransposeConv",
        stride_h=2,
        stride_w=2,
        results=y[1:],
    )
    actual = run_float(zdpu, ours.save(zdpu.folder / "ours.tflite", y[0]), ours.feed)
    assert_close(actual, run_litert(theirs.save(zdpu.folder / "theirs.tflite", y[1]), theirs.feed))


def test_unknown_operators_are_listed_at_once_unless_cut_off(zdpu):
    n = TfliteNet()
    kept = n.op("ABS", n.x(2, 3), results=[n.tensor(F32, name="kept")])
    path = n.save(zdpu.folder / "net.tflite", n.op("MyOwn", n.op("RFFT2D", n.op("UNIQUE", kept))))
    message = zdpu.refuses("compile", path, "-o", "net.zdpu")
    assert all(name in message for name in ("net.tflite", "MyOwn", "RFFT2D", "UNIQUE"))
    assert message.endswith("--outputs kept\n")
    assert "ABS" in zdpu("inspect", path, status=1).stdout
    assert_close(run_float(zdpu, path, n.feed, "--outputs", "kept"), {"kept": np.abs(n.feed["t0"])})


def test_free_sizes_are_fixed_by_the_user(zdpu):
    n = TfliteNet()
    x = n.input(n.random(1, 1, 3), name="x", shape_signature=[-1, -1, 3])
    path = n.save(zdpu.folder / "net.tflite", n.op("NEG", x, results=[n.tensor(F32, name="y")]))
    assert "--shape" in zdpu.refuses("inspect", path)
    value = n.random(2, 5, 3)
    assert_close(run_float(zdpu, path, {"x": value}, "--shape", "x=2x5x3"), {"y": -value})


def test_errors_name_the_node(zdpu):
    n = TfliteNet()
    y = n.op(
        "RESHAPE", n.x(2, 3), n.input(np.array([3, 2], I32)), results=[n.tensor(F32, name="flat")]
    )
    message = zdpu.refuses("inspect", n.save(zdpu.folder / "net.tflite", y))
    assert "node 'flat' (RESHAPE): input 1 is only known at run time" in message


@pytest.mark.parametrize("share", [0.001, 0.3, 0.99])
def test_a_cut_off_file_is_refused(zdpu, share):
    whole = shared("tflite/resnet8_int8.tflite").read_bytes()
    (zdpu.folder / "cut.tflite").write_bytes(whole[: int(len(whole) * share)])
    assert "cut off" in zdpu.refuses("inspect", "cut.tflite")
