# SPDX-License-Identifier: MIT
"""Running models. The command and ONNX Runtime are the judges."""

import asyncio
import errno
import gc
import math
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zdpu
from PIL import Image
from support import ROOT, Net, assert_same, run_onnxruntime, shared


def test_results_are_the_command_s(command, onnx_file, data, model):
    x = command.save("x.npy", data)
    assert_same(dict(model.run(data)), command.run(onnx_file, "--calib", x, "-i", x))
    assert (model.device, model.target) == ("emu", "B4096")
    assert [(p.name, p.shape, p.dtype) for p in model.inputs] == [("x", (1, 3, 16, 16), np.float32)]


def test_float_is_onnxruntime_s(onnx_file, data):
    outputs = zdpu.compile(onnx_file, device="float").run({"x": data[0]})
    for name, expected in run_onnxruntime(onnx_file, {"x": data[:1]}).items():
        np.testing.assert_allclose(outputs[name], expected, atol=1e-5, strict=True)


def test_outputs_by_index_and_name(model, data):
    first, second = outputs = model.run(data)
    assert outputs[0] is outputs["map"] is first and outputs["gate"] is second
    with pytest.raises(KeyError, match="gate"):
        outputs["other"]


@pytest.mark.parametrize(
    "form",
    [list, np.asfortranarray, np.ndarray.tolist, np.float64, lambda x: x.astype(">f4"), iter],
)
def test_any_form_of_array(model, data, form):
    assert_same(dict(model.run(form(data))), dict(model.run(data)))


@pytest.mark.parametrize(
    "settings, options",
    [
        ("imagenet", "--preprocess imagenet"),
        (zdpu.Preprocess("unit", resize="crop", crop=0.8), "--preprocess unit --resize crop:0.8"),
        (
            zdpu.Preprocess(mean=(9, 99, 199), std=60, bgr=True, resize="letterbox", fill=114),
            "--mean 9,99,199 --std 60 --bgr --resize letterbox:114",
        ),
    ],
)
def test_pictures_and_pixels(command, tmp_path, onnx_file, settings, options):
    rng = np.random.default_rng(0)
    (tmp_path / "photos").mkdir()
    frames = [rng.integers(0, 256, (20 + i, 31, 3), np.uint8) for i in range(3)]
    for i, frame in enumerate(frames):
        Image.fromarray(frame).save(tmp_path / f"photos/{i}.png")
    command("compile", onnx_file, "--calib", "photos", *options.split(), "-o", "net.zdpu")
    expected = command.run("net.zdpu", "-i", "photos")
    model = zdpu.compile(onnx_file, calibration=tmp_path / "photos", preprocess=settings)
    for pictures in (
        tmp_path / "photos",
        [Image.fromarray(frame) for frame in frames],
        [zdpu.Picture(frame[..., ::-1], bgr=True) for frame in frames],
    ):
        assert_same(dict(model.run(pictures)), expected)
    pixels = rng.integers(0, 256, (2, 3, 16, 16), np.uint8)
    expected = command.run("net.zdpu", "-i", command.save("pixels.npy", pixels))
    assert_same(dict(zdpu.Model(tmp_path / "net.zdpu").run(pixels)), expected)


def test_several_inputs_and_a_last_batch_that_is_not_full(tmp_path):
    net = Net()
    y = net.node("Sub", net.input("a", [2, 5]), net.input("b", [2, 5]))
    path = net.save(tmp_path / "net.onnx", y)
    a, b = np.random.default_rng(0).integers(-30, 30, (2, 5, 5)).astype(np.float32)
    for calibration in {"b": b, "a": a}, zip(a, b, range(5), strict=True), [{"a": a, "b": b}]:
        model = zdpu.compile(path, calibration=calibration)
        np.testing.assert_array_equal(model.run(a, b)[0], a - b, strict=True)
    np.testing.assert_array_equal(model.run({"b": b, "a": a})[0], a - b)
    with pytest.raises(zdpu.Error, match="different numbers"):
        model.run(a, b[:2])


def test_an_xmodel_takes_floats_pixels_and_int8(command):
    path = shared("xmodel/mnist_cnn4_b4096.xmodel")
    model, x = zdpu.Model(path), np.load(shared("data/mnist_test_images.npy"))[:4]
    assert (model.inputs[0].dtype, model.inputs[0].position) == (np.int8, 6)
    for array in x / np.float32(255), x // 200, (x // 4).astype(np.int8):
        assert_same(dict(model.run(array)), command.run(path, "-i", command.save("x.npy", array)))


def test_arrays_are_not_copied(slow):
    model, x = slow
    out = np.empty_like(x)
    model.inputs  # noqa: B018
    tracemalloc.start()
    (result,) = model.run(x, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result is out and peak < x.nbytes / 8
    np.testing.assert_array_equal(out, model.run(x)[0])


def test_other_threads_run_meanwhile(slow):
    model, x = slow
    out = np.full_like(x, np.nan)
    # With the GIL held, this thread could only see the buffer before the call or after it.
    previous = sys.getswitchinterval()
    sys.setswitchinterval(100)
    try:
        thread = threading.Thread(target=lambda: (ready.set(), run(request)))
        loaded, ready, run = model._load(), threading.Event(), zdpu._c.request_run
        request = loaded.take()
        zdpu._model._Call(loaded, [x], out).bind(request, 0)
        thread.start()
        ready.wait()
        unfinished = math.isnan(out.flat[-1])
    finally:
        sys.setswitchinterval(previous)
    thread.join()
    assert unfinished and not np.isnan(out).any()


def test_threads_share_a_model(model, data):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: model.run(data[i % 6])[0], range(60)))
    np.testing.assert_array_equal(
        np.concatenate(results), np.tile(model.run(data)[0], (10, 1, 1, 1))
    )


def test_requests(model, data):
    expected = model.run(data)[0]
    requests = [model.submit(x) for x in data]
    np.testing.assert_array_equal(np.concatenate([r.wait()[0] for r in requests]), expected)
    assert requests[0].done() and requests[0].wait() is requests[0].wait()

    async def together():
        return await asyncio.gather(*map(model.submit, data))

    np.testing.assert_array_equal(np.concatenate([y for y, _ in asyncio.run(together())]), expected)
    with pytest.raises(zdpu.Error, match="one batch"):
        model.submit(data)


def test_a_request_outlives_a_timeout_its_model_and_its_owner(slow):
    model, x = slow
    request = model.submit(x.copy())
    with pytest.raises(TimeoutError):
        request.wait(timeout=0)
    model.close()
    model.submit(x.copy())
    gc.collect()
    np.testing.assert_array_equal(request.wait()[0], model.run(x)[0])


def test_refusals(tmp_path, onnx_file, model, data):
    (tmp_path / "cut.zdpu").write_bytes(bytes(model)[:300])
    (tmp_path / "bad.png").write_bytes(b"no picture")
    for call, message in [
        (lambda: zdpu.Model(tmp_path / "cut.zdpu"), "cut.zdpu"),
        (lambda: zdpu.Model(onnx_file), r"zdpu\.compile"),
        (lambda: zdpu.Model(bytes(model), device="gpu"), "gpu"),
        (lambda: zdpu.Model(bytes(model), threads=-1), "threads"),
        (lambda: model.run(data, data), "2 were given"),
        (lambda: model.run({"y": data}), r"\['x'\]"),
        (lambda: model.run(data[..., :8]), "6x3x16x8, but the input's is 1x3x16x16"),
        (lambda: model.run(np.moveaxis(data, 1, -1)), r"moveaxis\(array, -1, -3\)"),
        (lambda: model.run([]), "no data"),
        (lambda: model.run(tmp_path / "bad.png"), "bad.png"),
        (lambda: model.run(data, out=[data, data]), r"shape \(6, 4, 16, 16\)"),
        (lambda: model.run(data, out=[model.run(data)[0]] * 2), "overlaps"),
        (lambda: model.save(tmp_path / "net.xmodel"), "format='xmodel'"),
        (lambda: zdpu.Picture(data[0]), "uint8"),
        (lambda: zdpu.Preprocess("imagenett"), "'imagenet'"),
        (lambda: zdpu.Preprocess(std=0), "std"),
    ]:
        with pytest.raises(zdpu.Error, match=message):
            call()
    with pytest.raises(zdpu.Error, match="missing.zdpu") as caught:
        zdpu.Model(tmp_path / "missing.zdpu")
    assert caught.value.errno == errno.ENOENT
    with pytest.raises(TypeError):
        model.run(None)


def test_a_frame_goes_through_the_scale_of_a_quantized_input():
    path = ROOT / "tests/faults/files/int8_input_picture.tflite"
    model = zdpu.compile(path, preprocess="imagenet", device="emu")
    pixels = np.asarray(Image.open(path.with_suffix(".png")).convert("RGB"))
    for frame in pixels, zdpu.Picture(pixels):
        np.testing.assert_allclose(model.run(frame)[0].ravel(), [0.0746, 0.2052, 0.4291], atol=1e-4)
