# SPDX-License-Identifier: MIT
"""DpuOverlay on the emulator, and on a board made of a mock of pynq and of the command."""

import json
import os
import sys
import types

import numpy as np
import pytest
import zdpu
from support import ROOT, shared
from zdpu.compat import pynq_dpu
from zdpu.compat.pynq_dpu import DpuOverlay

MNIST = "xmodel/pynq_mnist_v35_b4096.xmodel"


@pytest.fixture(autouse=True)
def managers(tmp_path, monkeypatch):
    """The machine has no FPGA until a test puts one here."""
    (tmp_path / "fpga_manager").mkdir()
    monkeypatch.setattr(pynq_dpu, "_FPGA_MANAGERS", tmp_path / "fpga_manager")
    monkeypatch.setitem(sys.modules, "pynq", None)
    monkeypatch.delenv("ZDPU_DEVICE", raising=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "fpga_manager"


def predict(runner, x):
    """As the notebooks do."""
    inputs = [np.empty(tuple(t.dims), np.float32, order="C") for t in runner.get_input_tensors()]
    outputs = [np.empty(tuple(t.dims), np.float32, order="C") for t in runner.get_output_tensors()]
    inputs[0][0, ...] = x
    runner.wait(runner.execute_async(inputs, outputs))
    return outputs


@pytest.mark.parametrize("has_fpga", [False, True])
def test_mnist_needs_neither_pynq_nor_a_bitstream(managers, monkeypatch, has_fpga):
    if has_fpga:
        (managers / "fpga0").mkdir()
        monkeypatch.setenv("ZDPU_DEVICE", "emu")
    overlay = DpuOverlay("dpu.bit")
    assert overlay.runner is None
    overlay.load_model(str(shared(MNIST)))
    images = np.load(shared("data/mnist_test_images.npy"))[:8, ..., None] / np.float32(255)
    found = [predict(overlay.runner, image)[0].argmax() for image in images]
    assert found == np.load(shared("data/mnist_test_labels.npy"))[:8].tolist()
    (subgraph,) = pynq_dpu.get_child_subgraph_dpu(overlay.graph)
    assert overlay.runner.get_output_tensors() == subgraph.get_output_tensors()


def test_a_zdpu_file_beside_the_bitstream(tmp_path, model, data):
    (tmp_path / "design").mkdir()
    model.save(tmp_path / "design/net.zdpu")
    overlay = DpuOverlay("design/dpu.bit")
    overlay.load_model("net.zdpu")
    tensors = [(t.name, t.dims, t.dtype) for t in overlay.runner.get_output_tensors()]
    assert tensors == [(name, [1, 4, 16, 16], "float32") for name in ("map", "gate")]
    np.testing.assert_array_equal(predict(overlay.runner, data[0]), model.run(data[0]))
    with pytest.raises(zdpu.Error, match="other.xmodel: no such file"):
        overlay.load_model("other.xmodel")


def test_the_notebook_draws_the_ball(tmp_path):
    (tmp_path / "detector.xmodel").symlink_to(shared("xmodel/yolox_nano_b4096.xmodel"))
    (tmp_path / "photo.jpg").symlink_to(shared("data/orange_ball.jpg"))
    names = {}
    for cell in json.loads((ROOT / "examples/python/detect.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    # As a KV260 printed it, under AMD's runtime.
    np.testing.assert_allclose(names["found"][0].box, [458, 126, 822, 490], atol=10)
    left, top, _, bottom = map(int, names["found"][0].box)
    assert names["drawn"].getpixel((left + 1, (top + bottom) // 2)) == (0, 255, 0)


@pytest.fixture
def board(tmp_path, monkeypatch, managers):
    """Gives the file in which the mocks list what they were asked to do."""
    log = tmp_path / "log"
    log.touch()

    def record(line):
        log.write_text(f"{log.read_text()}{line}\n")

    class Overlay:
        ip_dict = {"DPUCZDX8G_1": {}}

        def __init__(self, bitfile_name, dtbo, download, ignore_version, device):
            self.name = bitfile_name
            if download:
                self.download()

        def download(self):
            record(f"download {self.name}")

        def free(self):
            record("free")

    for folder in managers / "fpga0", tmp_path / "bin", tmp_path / "site/pynq_dpu":
        folder.mkdir(parents=True)
    (tmp_path / "site/pynq_dpu/__init__.py").write_text("raise ImportError('it needs VART')")
    for name in "dpu.bit", "dpu.xclbin":
        (tmp_path / "site/pynq_dpu" / name).touch()
    program = tmp_path / "bin/zdpu"
    program.write_text(
        f'#!/bin/sh\necho "$@" >>{log}\n[ "$1" != "$FAILS" ] || ! echo needs root >&2\n'
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setitem(sys.modules, "pynq", types.SimpleNamespace(Overlay=Overlay))
    return log


def test_the_driver_lets_go_while_the_bitstream_is_loaded(tmp_path, board, model):
    design = tmp_path / "site/pynq_dpu/dpu"
    loading = f"detach\ndownload {design}.bit\nattach {design}.xclbin\n"
    DpuOverlay("dpu.bit", download=False)
    assert board.read_text() == ""
    overlay = DpuOverlay("dpu.bit")
    assert board.read_text() == loading and "DPUCZDX8G_1" in overlay.ip_dict

    model.save("net.zdpu")
    overlay.load_model("net.zdpu")
    old = overlay.runner
    overlay.download()
    assert overlay.runner is None
    overlay.load_model("net.zdpu")
    assert overlay.runner._model.device is not old._model.device
    overlay.free()
    assert board.read_text() == f"{loading}{loading}detach\nfree\n"


def test_failures_leave_the_bitstream_alone(tmp_path, board, monkeypatch):
    monkeypatch.setenv("FAILS", "detach")
    with pytest.raises(zdpu.Error, match="'zdpu detach' failed: needs root"):
        DpuOverlay("dpu.bit")
    with pytest.raises(FileNotFoundError, match="mine.bit"):
        DpuOverlay("mine.bit")
    (tmp_path / "mine.bit").touch()
    with pytest.raises(zdpu.Error, match="mine.xclbin is missing"):
        DpuOverlay("mine.bit")
    monkeypatch.setitem(sys.modules, "pynq", None)
    with pytest.raises(zdpu.Error, match="needs PYNQ"):
        DpuOverlay("dpu.bit")
    assert board.read_text() == "detach\n"
