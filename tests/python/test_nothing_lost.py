# SPDX-License-Identifier: MIT
"""Files that are replaced under a model, outputs that are inputs, and fork()."""

import os
import re
import shutil
import subprocess
import sys
import textwrap

import numpy as np
import onnx
import pytest
import zdpu
from support import ROOT, Net, python_env


def script(folder, text):
    call = [sys.executable, "-W", "ignore", "-c", textwrap.dedent(text)]
    return subprocess.check_output(call, cwd=folder, env=python_env(), text=True, timeout=300)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A file with 4.5 MB of weights, which the DPU needs padded, so that they are stored twice."""
    folder, net = tmp_path_factory.mktemp("large"), Net()
    y = net.input("x", [1, 500, 2, 2])
    for _ in range(2):
        y = net.conv(y, 500, 500)
    x = np.random.default_rng(0).normal(size=(1, 500, 2, 2)).astype(np.float32)
    zdpu.compile(net.save(folder / "net.onnx", y), calibration=x).save(folder / "net.zdpu")
    return folder / "net.zdpu", x


def test_a_file_that_is_overwritten_in_place(tmp_path, large, model):
    original, x = large
    live = shutil.copy(original, tmp_path / "live.zdpu")
    loaded = zdpu.Model(live)
    (expected,) = zdpu.Model(original, device="ref").run(x)
    live.write_bytes(bytes(model))
    np.testing.assert_array_equal(loaded.run(x)[0], expected)
    loaded.save(tmp_path / "saved.zdpu")
    assert (tmp_path / "saved.zdpu").read_bytes() == original.read_bytes()
    loaded.close()
    np.testing.assert_array_equal(loaded.run(x)[0], expected)


@pytest.mark.parametrize("device", ["emu", "ref"])
def test_a_model_keeps_one_copy_of_its_weights(tmp_path, large, model, device):
    model.save(tmp_path / "small.zdpu")
    growth = script(
        tmp_path,
        f"""
        import resource, zdpu
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
        small = zdpu.Model("small.zdpu", device="{device}", threads=1)
        before = resident()
        model = zdpu.Model("{large[0]}", device="{device}", threads=1)
        print(resident() - before)
        """,
    )
    weights = 2 * 500 * 500 * 9
    assert large[0].stat().st_size > 1.9 * weights
    assert int(growth) < 1.5 * weights


def test_save_spares_what_the_model_was_made_from(tmp_path, onnx_file, data):
    source = shutil.copy(onnx_file, tmp_path / "f.onnx")
    np.save(tmp_path / "x.npy", data)
    os.link(source, tmp_path / "hard.onnx")
    quantized = zdpu.quantize(source, calibration=tmp_path / "x.npy")
    for made in quantized, zdpu.compile(quantized):
        for name in "f.onnx", "hard.onnx", "x.npy":
            with pytest.raises(zdpu.Error, match="would destroy"):
                made.save(tmp_path / name)
    assert source.read_bytes() == onnx_file.read_bytes()
    for _ in range(2):
        quantized.save(tmp_path / "q.onnx")


@pytest.mark.parametrize(
    "call",
    [
        "quantize f.onnx --calib d/x.npy -o f.onnx",
        "quantize f.onnx --calib d/x.npy -o ./d/../f.onnx",
        "quantize f.onnx --calib d/x.npy -o soft",
        "compile soft --calib d/x.npy -o hard",
        "compile f.onnx --calib d -o d/x.npy",
        "run f.onnx --device float -i d/x.npy -o d/x.npy",
        "run f.onnx --device float -i x=d/x.npy -o d/x.npy",
        "run f.onnx --device float -i d -o d/x.npy",
        "inspect f.onnx --svg f.onnx",
        "profile f.onnx --trace hard",
        "quantize f.onnx --calib d --max-drop 1 --spec q.spec.json -o q.onnx",
    ],
)
def test_an_output_that_is_an_input(command, tmp_path, onnx_file, data, call):
    (tmp_path / "d").mkdir()
    np.save(tmp_path / "d/x.npy", data)
    (tmp_path / "q.spec.json").write_text("{}")
    os.link(shutil.copy(onnx_file, tmp_path / "f.onnx"), tmp_path / "hard")
    (tmp_path / "soft").symlink_to("f.onnx")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert "would destroy" in command.refuses(*call.split())
    assert all(path.read_bytes() == content for path, content in before.items())


def test_external_weights_are_an_input_too(command, tmp_path, onnx_file, data):
    options = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
    onnx.save(onnx.load(onnx_file), tmp_path / "f.onnx", **options)
    call = ["compile", "f.onnx", "--calib", command.save("x.npy", data), "-o", "weights"]
    assert "would destroy" in command.refuses(*call)
    with pytest.raises(zdpu.Error, match="would destroy"):
        zdpu.compile(tmp_path / "f.onnx", calibration=data).save(tmp_path / "weights")


def test_max_drop_replaces_only_its_own_spec(command, tmp_path):
    net = Net()
    net.save(tmp_path / "f.onnx", net.node("MatMul", net.input("x", [1, 4]), np.eye(4, dtype="f")))
    data = ["--calib", command.save("x.npy", np.eye(4, dtype="f"))]
    labels = ["--labels", command.save("y.npy", np.arange(4))]
    call = ["quantize", "f.onnx", *data, *labels, "--max-drop", 1, "-o", "q.onnx"]
    command(*call)
    command(*call)
    spec = tmp_path / "q.spec.json"
    for text in spec.read_text().replace("[]", '[{"name": "a"}]'), '{"entries": []}', "notes":
        spec.write_text(text)
        assert "q.spec.json, which was written or edited" in command.refuses(*call)
        assert spec.read_text() == text


def test_fork(tmp_path, model, data):
    model.save(tmp_path / "net.zdpu")
    np.save(tmp_path / "x.npy", data)
    result = script(
        tmp_path,
        """
        import multiprocessing, os, sys
        import numpy as np, zdpu
        from zdpu.compat.pynq_dpu import DpuOverlay

        model, x = zdpu.Model("net.zdpu", threads=2), np.load("x.npy")
        overlay = DpuOverlay("dpu.bit")
        overlay.load_model("net.zdpu")
        expected = model.submit(x[0]).wait()[0]
        pending = model.submit(x[0])

        def work(own):
            return (zdpu.Model("net.zdpu") if own else model).submit(x[0]).wait()[0]

        if not os.fork():
            for call in pending.wait, lambda: overlay.runner.execute_async([x[0]], []):
                try:
                    call()
                except zdpu.Error as error:
                    print("fork()" in str(error), end=" ")
            del model, pending, overlay
            sys.exit()
        assert os.wait()[1] == 0
        with multiprocessing.get_context("fork").Pool(2) as pool:
            results = [*pool.map(work, [0, 1, 0, 1]), pending.wait()[0]]
        print(all((result == expected).all() for result in results))
        """,
    )
    assert result.split() == ["True"] * 3


def test_every_public_function_allows_a_null_error():
    """tests/unit/test_lifetime.c tries some. This finds one that was added without it."""
    headers = "".join(path.read_text() for path in ROOT.glob("userspace/include/zdpu/*.h"))
    names = re.findall(r"ZDPU_API[^;(]*?(\w+)\([^;]*struct zdpu_error \*err\);", headers)
    sources = "".join(path.read_text() for path in ROOT.glob("userspace/**/*.c"))
    definition = r"^\w[\w *]*?\b(zdpu_\w+)\([^;{]*\)\n\{\n(.*?)^\}"
    bodies = dict(re.findall(definition, sources, re.S | re.M))
    assert len(names) > 60
    uses = {name: re.search(r".*\berr\b.*", bodies[name])[0] for name in names}
    assert [name for name, first in uses.items() if "zdpu_error_or_local" not in first] == []
