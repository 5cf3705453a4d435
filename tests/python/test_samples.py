# SPDX-License-Identifier: MIT
"""One table of inputs, for which the command and Python must both give the expected result.

A model that returns its inputs shows what it was given. NumPy and Pillow make the expected values.
"""

import io
import re
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest
import zdpu
from PIL import Image
from support import Net

RNG = np.random.default_rng(0)
A, B = RNG.integers(0, 256, (2, 8, 8, 3), np.uint8)
GREY = A[..., 0]
ROWS = RNG.normal(size=(200, 3)).astype(np.float32)
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
NHWC, NCHW, CHW = [1, 8, 8, 3], [1, 3, 8, 8], [3, 8, 8]


def planar(*pixels):
    return np.float32(pixels).transpose(0, 3, 1, 2)


def jpeg(**options):
    stream = io.BytesIO()
    Image.fromarray(A).save(stream, "jpeg", **options)
    return stream.getvalue()


def decoded(data):
    return np.float32(Image.open(io.BytesIO(data)))[None]


@dataclass
class Case:
    inputs: dict  # the shape of each, or its shape and type
    files: dict  # an array, a dict of them for a .npz, bytes, or a Path to link to
    paths: list
    expected: object  # an array for each input, or a pattern for the refusal
    preprocess: dict = field(default_factory=lambda: {"preset": "raw"})
    warning: str = ""


SIZED = {"x": NHWC, "size": [1, 2]}
PAIR = {"a": [4, 3], "b": [4, 3]}
CASES = {
    "picture": Case({"x": NCHW}, {"a.png": A}, ["a.png"], [planar(A)]),
    "picture without a batch axis": Case({"x": CHW}, {"a.png": A}, ["a.png"], [planar(A)[0]]),
    "pictures without a batch axis": Case(
        {"x": CHW}, {"d/a.png": A, "d/b.bmp": B}, ["d"], [planar(A, B).reshape(6, 8, 8)]
    ),
    "one picture for a batch": Case({"x": [4, 3, 8, 8]}, {"a.png": A}, ["a.png"], [planar(A)]),
    "grey picture for colour": Case(
        {"x": NHWC}, {"a.png": GREY}, ["a.png"], [np.float32(A[None, ..., [0, 0, 0]])]
    ),
    "16-bit picture": Case(
        {"x": [1, 8, 8, 1]},
        {"a.png": GREY * np.uint16(256) + 200},
        ["a.png"],
        [np.float32(GREY[None, ..., None])],
    ),
    "picture under another suffix": Case(
        {"x": NHWC}, {"d/a.dat": jpeg()}, ["d"], [decoded(jpeg())]
    ),
    "JPEG without its end": Case({"x": NHWC}, {"a.jpg": jpeg()[:-2]}, ["a.jpg"], [decoded(jpeg())]),
    "progressive JPEG without its end": Case(
        {"x": NHWC},
        {"a.jpg": jpeg(progressive=True)[:-2]},
        ["a.jpg"],
        [decoded(jpeg(progressive=True))],
    ),
    "JPEG cut off": Case({"x": NHWC}, {"a.jpg": jpeg()[:-12]}, ["a.jpg"], "a.jpg: .*cut off"),
    "picture for a vector": Case({"x": [1, 9]}, {"a.png": A}, ["a.png"], "cannot fill 1x9"),
    "linked subfolder": Case(
        {"x": NCHW}, {"d/a.png": A, "e/b.png": B, "d/link": Path("../e")}, ["d"], [planar(A, B)]
    ),
    "stray files": Case(
        {"x": NCHW},
        {"d/a.png": A, "d/labels.npy": np.arange(3), "d/notes.txt": b"hello", "d/.b.png": B},
        ["d"],
        [planar(A)],
        warning="skipped 2 files",
    ),
    "folder without data": Case({"x": NCHW}, {"d/a.txt": b"a"}, ["d"], "no pictures or arrays"),
    "too few rows": Case({"x": [100, 3]}, {"x.npy": ROWS[:60]}, ["x.npy"], "60 of its 100 rows"),
    "a last batch": Case({"x": [100, 3]}, {"x.npy": ROWS[:160]}, ["x.npy"], [ROWS[:160]]),
    "other layout": Case({"x": NCHW}, {"x.npy": A}, ["x.npy"], r"moveaxis\(array, -1, -3\)"),
    "NV12": Case({"x": [1, 1, 8, 8]}, {"x.npy": A.reshape(-1, 8)[:12]}, ["x.npy"], "12x8"),
    "archives for one input": Case(
        {"x": [1, 3]},
        {"d/a.npz": {"any": ROWS[:2]}, "d/b.npz": {"y": ROWS[:1], "x": ROWS[2:5]}},
        ["d"],
        [ROWS[:5]],
    ),
    "archives for two inputs": Case(
        PAIR,
        {f"d/{i}.npz": {"b": ROWS[i : i + 3], "a": -ROWS[i : i + 3]} for i in (0, 3)},
        ["d"],
        [-ROWS[:6], ROWS[:6]],
    ),
    "folder named by input": Case(
        PAIR, {"d/a.npy": ROWS[:5], "d/b/1.npy": ROWS[5:10]}, ["d"], [ROWS[:5], ROWS[5:10]]
    ),
    "different numbers of samples": Case(
        PAIR, {"a.npy": ROWS[:5], "b.npy": ROWS[:7]}, ["a.npy", "b.npy"], "has 7 samples, but 'a'"
    ),
    "a value for each run": Case(
        {"a": [4, 3], "k": [1]},
        {"a.npy": ROWS[:8], "k.npy": ROWS[:2, :1]},
        ["a.npy", "k.npy"],
        [ROWS[:8], ROWS[:2, 0]],
    ),
    "a last batch that an output mixes": Case(
        {"a": [4, 3], "k": [1]},
        {"a.npy": ROWS[:6], "k.npy": ROWS[:2, :1]},
        ["a.npy", "k.npy"],
        "cannot be filled up",
    ),
    **{
        f"{dtype} size beside a picture": Case(
            SIZED,
            {"a.png": A, "size.npy": np.array([[200, 100]], dtype)},
            ["a.png", "size.npy"],
            [(A[None] / np.float32(255) - MEAN) / STD, np.float32([[200, 100]])],
            {"preset": "imagenet"},
        )
        for dtype in ("int64", "uint8")
    },
    "flat pixels": Case(
        {"x": [1, 64]},
        {"x.npy": GREY.reshape(1, 64)},
        ["x.npy"],
        [GREY.reshape(1, 64) / np.float32(255)],
        {"preset": "unit"},
    ),
    "planar pixels, blue first": Case(
        {"x": CHW},
        {"x.npy": planar(A, B).astype(np.uint8)},
        ["x.npy"],
        [((planar(A, B)[:, ::-1] - np.float32([1, 2, 3])[:, None, None]) / 2).reshape(6, 8, 8)],
        {"mean": (1, 2, 3), "std": 2, "bgr": True},
    ),
    "pixels that end within a picture": Case(
        {"x": CHW},
        {"x.npy": A.reshape(3, 8, 8)[[0, 1, 2, 0]]},
        ["x.npy"],
        "middle of a picture",
        {"bgr": True, "std": 2},
    ),
    "too few means": Case({"x": NHWC}, {"a.png": A}, ["a.png"], "have 2 values", {"mean": (0, 5)}),
    "too many means": Case(
        {"x": [1, 1, 8, 8]}, {"a.png": A}, ["a.png"], "have 3 values", {"preset": "imagenet"}
    ),
    "no preprocessing": Case(
        {"x": NCHW},
        {"a.png": A},
        ["a.png"],
        [planar(A)],
        {"resize": "crop"},
        "raw pixels from 0 to 255(?s:.*)imagenet, unit .* signed",
    ),
    "pixels for int8": Case(
        {"x": (NHWC, np.int8)}, {"a.png": A}, ["a.png"], [(A[None] - 128.0).astype(np.int8)]
    ),
    "fractions for integers": Case(
        {"x": ([1, 3], np.int32)}, {"x.npy": ROWS[:1]}, ["x.npy"], "cannot hold"
    ),
    "NaN": Case(
        {"x": [1, 3]}, {"x.npy": ROWS * np.nan}, ["x.npy"], [ROWS * np.nan], warning="600 .* NaN"
    ),
}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Path):
        path.symlink_to(content)
    elif isinstance(content, bytes):
        path.write_bytes(content)
    elif isinstance(content, dict):
        np.savez(path, **content)
    elif path.suffix == ".npy":
        np.save(path, content)
    else:
        Image.fromarray(content).save(path)


def mirror(path, inputs):
    net, outputs = Net(), []
    for name, kind in inputs.items():
        x = net.input(name, *kind) if isinstance(kind, tuple) else net.input(name, kind)
        outputs.append(net.node("Identity", x, output=f"{name}_out"))
    return net.save(path, *outputs)


def as_options(preprocess):
    for key, value in preprocess.items():
        yield "--preprocess" if key == "preset" else f"--{key}"
        if value is not True:
            yield ",".join(map(str, np.ravel(value)))


@pytest.mark.parametrize("name", CASES)
def test_the_command_and_python_agree(command, tmp_path, monkeypatch, name):
    case = CASES[name]
    monkeypatch.chdir(tmp_path)
    for path, content in case.files.items():
        write(tmp_path / path, content)
    path = mirror(tmp_path / "net.onnx", case.inputs)
    call = ["run", path, "--device", "float", *as_options(case.preprocess), "-i", *case.paths]
    model = zdpu.compile(path, device="float", preprocess=zdpu.Preprocess(**case.preprocess))

    if isinstance(case.expected, str):
        with pytest.raises(zdpu.Error, match=case.expected) as caught:
            model.run(*case.paths)
        assert str(caught.value) in command.refuses(*call)
        return
    with warnings.catch_warnings(record=True) as issued:
        warnings.simplefilter("always")
        ours = model.run(*case.paths)
    printed = command(*call, "-o", "y.npz").stderr
    theirs = np.load("y.npz").values()
    for python, saved, expected in zip(ours, theirs, case.expected, strict=True):
        np.testing.assert_array_equal(python, saved, strict=True)
        np.testing.assert_allclose(python, expected, atol=1e-5, strict=True)
    assert len(issued) == bool(case.warning)
    for text in [str(item.message) for item in issued] + [printed] * bool(case.warning):
        assert re.search(case.warning, text)


def test_an_array_without_channels_is_not_taken_for_a_grey_picture(tmp_path):
    colour, grey = (
        zdpu.compile(mirror(tmp_path / "net.onnx", {"x": shape}), device="float", preprocess="raw")
        for shape in (NHWC, [1, 1, 8, 8])
    )
    nv12 = A.reshape(-1, 8)[:12]
    for model in colour, grey:
        with pytest.raises(zdpu.Error, match="NV12"):
            model.run(zdpu.Picture(nv12))
    np.testing.assert_array_equal(grey.run(zdpu.Picture(GREY))[0][0, 0], GREY)
    np.testing.assert_array_equal(colour.run(zdpu.Picture(GREY[..., None]))[0][0, ..., 2], GREY)


def test_python_warns_once_of_the_wrong_range(onnx_file, data):
    model = zdpu.compile(onnx_file, calibration=data)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model.run(data)
    for scale, cause in (255, "saturates"), (1 / 255, "nearly lost"):
        with pytest.warns(zdpu.DataWarning, match=cause) as issued:
            model.run(data * scale)
            model.run(data * scale * 1.1)
        assert [item.filename for item in issued] == [__file__]


def test_an_interrupt_passes_through_the_decoder(tmp_path, monkeypatch, model):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    write(tmp_path / "a.png", A)
    monkeypatch.setattr(zdpu._pictures, "decode", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.run(tmp_path / "a.png")
