# SPDX-License-Identifier: MIT
"""A C++ program for VART runs on our libvart-dpu-runner.so, and gives the golden results."""

import csv
import hashlib
import shutil
import subprocess

import numpy as np
import pytest
import vart
from support import BUILD, ROOT, assert_same, shared
from xmodel_net import ISA0, relabel

SMALL = "xmodel/mnist_cnn4_b4096.xmodel"


def run(name, folder, style="int8", **env):
    return vart.run(
        shared(name), folder, vart.on_our_runner() | {"ZDPU_DEVICE": "emu"} | env, style
    )


def assert_golden(name, subgraphs):
    """Case b, which is the application's noise, as AMD's simulator computed it."""
    with (ROOT / "tests/models/golden.tsv").open() as file:
        expected = {
            (row["kind"], row["name"]): row["sha256"]
            for row in csv.DictReader(file, delimiter="\t")
            if name.endswith("/" + row["file"]) and row["case"] == "b" and row["kind"] != "region"
        }
    assert expected == {
        (kind, tensor): hashlib.sha256(array).hexdigest()
        for subgraph in subgraphs
        for kind, ports in (("input", subgraph.inputs), ("output", subgraph.outputs))
        for tensor, array in ports.items()
    }


def test_the_application_knows_nothing_of_zdpu():
    command = ["readelf", "--dynamic", vart.built(BUILD / "tests/vart/application")]
    dynamic = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "libvart-runner" in dynamic
    assert "zdpu" not in dynamic


@pytest.mark.parametrize(
    "name",
    [
        "xmodel/gan_fashion_b1600.xmodel",
        "xmodel/pynq_mnist_v25_b4096.xmodel",
        "xmodel/tf2_custom_op_v30.xmodel",
        "xmodel/yolox_nano_v25_b512.xmodel",
        "xmodel/yolox_nano_b4096.xmodel",
        "xmodel/zerodce_b4096.xmodel",
    ],
)
def test_golden_results(tmp_path, name):
    assert_golden(name, run(name, tmp_path))


@pytest.mark.parametrize("style", ["own", "mixed", "pipelined", "threaded"])
def test_ways_to_use_a_runner(tmp_path, style):
    assert_golden(SMALL, run(SMALL, tmp_path, style))


def test_a_job_runs_while_its_caller_goes_on(tmp_path):
    name = "xmodel/handsign_b4096.xmodel"
    assert_golden(name, run(name, tmp_path, "polled"))


@pytest.mark.parametrize("style", ["int8", "float", "own"])
def test_it_behaves_as_amds_runner(zdpu, tmp_path, style):
    """Ports have the same attributes, and floats are converted alike."""
    target = zdpu.json("inspect", shared(SMALL))["target"]
    (theirs,) = vart.run(shared(SMALL), tmp_path, vart.on_mock_board(target), style)
    (ours,) = run(SMALL, tmp_path, style)
    assert (ours.batch, ours.attributes) == (theirs.batch, theirs.attributes)
    assert_same(ours.outputs, theirs.outputs)


def test_floats_beyond_the_range_saturate(zdpu, tmp_path):
    (subgraph,) = run(SMALL, tmp_path, "float-large")
    ((name, x),), ((result, y),) = subgraph.inputs.items(), subgraph.outputs.items()
    steps = np.trunc(x * 2.0 ** subgraph.attributes[name][0])
    assert steps.max() > 127
    given = zdpu.save("x.npy", steps.clip(-128, 127).astype(np.int8))
    expected = zdpu.run(shared(SMALL), "--part", 0, "-i", given)[result]
    np.testing.assert_array_equal(y * 2.0 ** subgraph.attributes[result][0], expected)


def test_a_buffer_may_hold_a_batch(zdpu, tmp_path):
    (subgraph,) = run(SMALL, tmp_path, "batch")
    (x,) = subgraph.inputs.values()
    assert len(x) == 7
    assert_same(subgraph.outputs, zdpu.run(shared(SMALL), "--part", 0, "-i", zdpu.save("x.npy", x)))


@pytest.mark.parametrize("name", ["conv", "rows"])
def test_our_own_files_run(zdpu, tmp_path, name):
    model = vart.FAULTS / f"{name}.onnx"
    calibration = ["--calib", model.with_suffix(".npy")]
    zdpu("compile", model, *calibration, "--target", "B1152", "-o", "net.xmodel")
    (ours,) = vart.run("net.xmodel", tmp_path, vart.on_our_runner())
    target = zdpu.json("inspect", "net.xmodel")["target"]
    (theirs,) = vart.run("net.xmodel", tmp_path, vart.on_mock_board(target))
    assert_same(ours.outputs, theirs.outputs)


def test_new_code_on_request(tmp_path):
    env = vart.on_our_runner() | {"ZDPU_DEVICE": "emu", "ZDPU_RECOMPILE": 1}
    process = vart.start(shared(SMALL), tmp_path, env)
    assert "compiled again" in process.stderr
    assert_golden(SMALL, vart.parse(process))


@pytest.fixture
def old_model(tmp_path):
    return relabel(shared(SMALL), tmp_path / "old.xmodel", ISA0, "DPUCZDX8G_ISA0_B4096_MAX_BG2")


def test_a_file_for_another_fingerprint_is_compiled_again(tmp_path, old_model):
    process = vart.start(old_model, tmp_path, vart.on_our_runner(), "threaded")
    assert process.stderr.count("it was compiled again") == 1, "the runners share one model"
    assert "could not be checked" in process.stderr
    assert "emulator" in process.stderr
    assert_golden(SMALL, vart.parse(process))


def test_the_compiler_is_optional(tmp_path, old_model):
    """An empty file stands in the place of the compiler's library."""
    for path in vart.OUR_RUNNER / "libvart-dpu-runner.so", BUILD / "userspace/libzdpu.so.0":
        shutil.copy(vart.built(path), tmp_path)
    (tmp_path / "libzdpu-compiler.so.0").touch()
    env = {"LD_LIBRARY_PATH": tmp_path}
    assert_golden(SMALL, vart.run(shared(SMALL), tmp_path, env))
    process = vart.start(old_model, tmp_path, env)
    assert process.returncode == 1
    assert "install libzdpu-compiler" in process.stderr


def test_the_reference_can_be_the_device(tmp_path):
    assert_golden(SMALL, run(SMALL, tmp_path, ZDPU_DEVICE="ref"))


@pytest.mark.parametrize(
    ("style", "device", "cause"),
    [
        ("no-input", "emu", "hold 0 samples"),
        ("int32", "emu", "is INT32, and not 8-bit or FLOAT32"),
        ("misnamed", "emu", "no input named 'stranger'"),
        ("misshapen", "emu", "and the model's tensor is"),
        ("int8", "abacus", "abacus"),
    ],
)
def test_a_failure_is_an_exception_that_names_its_cause(tmp_path, style, device, cause):
    env = vart.on_our_runner() | {"ZDPU_DEVICE": device}
    process = vart.start(shared(SMALL), tmp_path, env, style)
    assert process.returncode == 1
    assert "exception: zdpu: " in process.stderr
    assert cause in process.stderr
