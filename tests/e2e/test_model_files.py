# SPDX-License-Identifier: MIT
"""The small models in tests/faults/files/, each of which was once read or written wrongly."""

import numpy as np
import pytest
from qdq import Qdq
from support import ROOT, Net, assert_same, run_onnxruntime, run_unfused
from tflite_net import TfliteNet, run_litert

FILES = ROOT / "tests/faults/files"
IN_FLOAT = "--device", "float"


def only(outputs):
    (array,) = outputs.values()
    return array


def given(name):
    return "-i", FILES / f"{name}.npy"


def quantized(zdpu, name):
    zdpu("quantize", FILES / f"{name}.onnx", "--calib", FILES / f"{name}.npy", "-o", "q.onnx")
    return zdpu.folder / "q.onnx"


@pytest.mark.parametrize(
    "file",
    [
        "bias_other_scale.tflite",
        "cast_of_quantized.tflite",
        "hybrid_uint8_weights.tflite",
        "pad_int32.onnx",
        "pool_other_scale.tflite",
        "resize10_mixed.onnx",
        "two_signatures.tflite",
    ],
)
def test_the_result_is_that_of_the_files_own_runtime(zdpu, file):
    name = file.split(".")[0]
    actual = only(zdpu.run(FILES / file, *IN_FLOAT, *given(name)))
    expected = np.load(FILES / f"{name}.want.npy")
    np.testing.assert_allclose(actual, expected, 1e-6 * (expected.dtype.kind == "f"), strict=True)


def test_a_keras_pyramid_keeps_the_order_of_its_heads(zdpu):
    name = "keras_fpn_output_order"
    actual = zdpu.run(FILES / f"{name}.tflite", *IN_FLOAT, *given(name))
    assert list(actual) == [f"output_{i}" for i in range(6)]
    with np.load(FILES / f"{name}.want.npz") as expected:
        for i, value in enumerate(actual.values()):
            np.testing.assert_allclose(value, expected[f"arr_{i}"], atol=1e-4, strict=True)


@pytest.mark.parametrize(("device", "error"), [("float", 1e-4), ("emu", 0.02)])
def test_a_picture_goes_through_the_scale_of_a_quantized_input(zdpu, device, error):
    picture = "-i", FILES / "int8_input_picture.png", "--preprocess", "imagenet"
    actual = only(zdpu.run(FILES / "int8_input_picture.tflite", *picture, "--device", device))
    np.testing.assert_allclose(actual.ravel()[:3], [0.0746, 0.2052, 0.4291], atol=error)


def test_the_value_of_a_pad_may_be_dequantized(zdpu):
    model, x = FILES / "qdq_pad_value.onnx", np.load(FILES / "qdq_pad_value.npy")[:1]
    actual = only(zdpu.run(model, *IN_FLOAT, "-i", zdpu.save("x.npy", x)))
    np.testing.assert_allclose(actual, only(run_unfused(model, {"x": x})), atol=1e-5)
    assert [part["device"] for part in zdpu.json("inspect", model)["parts"]] == ["dpu"]


@pytest.mark.parametrize("value", [np.int64(2**53 + 1), np.int32(-(2**24) - 1), "v"])
def test_a_pad_keeps_every_bit_of_its_value(zdpu, value):
    feed = {"x": np.ones([1, 2], np.float32 if value == "v" else value.dtype)}
    if value == "v":
        feed["v"] = np.float32([2.5])
    net = Net()
    for name, array in feed.items():
        net.input(name, array.shape, array.dtype)
    model = net.save(zdpu.folder / "net.onnx", net.node("Pad", "x", np.int64([0, 1, 1, 2]), value))
    files = [f"-i{name}={zdpu.save(name + '.npy', array)}" for name, array in feed.items()]
    assert_same(zdpu.run(model, *IN_FLOAT, *files), run_onnxruntime(model, feed))


def test_a_tflite_pad_keeps_every_bit_too(zdpu):
    net = TfliteNet()
    y = net.op(
        "PADV2", net.input(np.int32([1])), [[1, 1]], np.int32([2**31 - 1]), results=[np.int32]
    )
    model = net.save(zdpu.folder / "net.tflite", y)
    actual = zdpu.run(model, *IN_FLOAT, "-i", zdpu.save("x.npy", np.int32([1])))
    assert_same(actual, run_litert(model, net.feed))


def test_a_written_resize_keeps_its_scales(zdpu):
    name = "qdq_resize_one_axis"
    model, expected = quantized(zdpu, name), np.load(FILES / f"{name}.want.npy")
    feed = {"x": np.load(FILES / f"{name}.npy")}
    for outputs in zdpu.run(model, *given(name)), run_onnxruntime(model, feed):
        np.testing.assert_array_equal(only(outputs), expected)


def test_a_written_dense_layer_keeps_its_name(zdpu):
    assert Qdq(quantized(zdpu, "qdq_dense_name")).nodes["fc"].op_type == "Gemm"


def test_a_written_pool_with_wide_padding_loads(zdpu):
    name = "qdq_pool_pad"
    model, feed = quantized(zdpu, name), {"x": np.load(FILES / f"{name}.npy")}
    expected = run_unfused(FILES / f"{name}.onnx", feed)
    assert_same(run_onnxruntime(model, feed), expected)
    assert_same(zdpu.run(model, *given(name)), expected)
