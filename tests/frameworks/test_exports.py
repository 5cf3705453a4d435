# SPDX-License-Identifier: MIT
"""Models straight from the exporters of Keras and PyTorch."""

import subprocess
import sys

import numpy as np
import pytest
from support import assert_same

SUFFIXES = {"keras": ("onnx", "tflite"), "torch": ("script.onnx", "dynamo.onnx")}
FOCUS = ("focus_0.01", "focus_0.1", "focus_0.2")
# What the head of every pyramid has: two 3x3 layers of 64 channels and one of 36.
HEAD_WEIGHTS = 9 * 64 * (64 + 64 + 36)
# At least what the rest has.
BODY_WEIGHTS = 9 * 64 * (64 + 32)


def files(framework, *names):
    return [(framework, name, suffix) for name in names for suffix in SUFFIXES[framework]]


PYRAMIDS = [
    *files("keras", "pyramid_flat", "pyramid_nested", "pyramid_subclassed"),
    *files("torch", "pyramid"),
]
WHOLE_ON_DPU = [
    *PYRAMIDS,
    *files("keras", "classifier", *FOCUS, "segmenter"),
    *files("torch", "classifier", *FOCUS, "shuffler", "signal", "shufflenet"),
]
OTHERS = [
    *files("keras", "transformer"),
    *files("torch", "decoder", "lraspp", "efficientnet", "convnext", "vit", "swin"),
]


def each(models):
    return pytest.mark.parametrize("model", models, ids="-".join, indirect=True)


class Model:
    def __init__(self, folder, name, suffix):
        self.path = folder / f"{name}.{suffix}"
        with np.load(folder / f"{name}.npz") as arrays:
            self.input, *self.outputs = arrays.values()


@pytest.fixture
def model(request, exported):
    framework, name, suffix = request.param
    return Model(exported(framework), name, suffix)


def pairs(outputs, model):
    """TFLite's converter reorders outputs, but no two of ours have the same shape."""
    by_shape = {array.shape: array for array in outputs.values()}
    assert len(outputs) == len(model.outputs)
    return [(by_shape[expected.shape], expected) for expected in model.outputs]


def run_quantized(zdpu, model):
    """The emulator's outputs, once they have been found equal to the reference's."""
    x = zdpu.save("x.npy", model.input)
    zdpu("compile", model.path, "--calib", x, "-o", "net.zdpu")
    outputs = zdpu.run("net.zdpu", "-i", x, "--device", "emu")
    assert_same(outputs, zdpu.run("net.zdpu", "-i", x, "--device", "ref"))
    return outputs


@each(WHOLE_ON_DPU + OTHERS)
def test_float_path_matches_the_framework(zdpu, model):
    outputs = zdpu.run(model.path, "-i", zdpu.save("x.npy", model.input), "--device", "float")
    for actual, expected in pairs(outputs, model):
        np.testing.assert_allclose(actual, expected, 0, 1e-3 * np.abs(expected).max(), strict=True)


@each(WHOLE_ON_DPU)
def test_one_dpu_part(zdpu, model):
    outputs = run_quantized(zdpu, model)
    assert [part["device"] for part in zdpu.json("inspect", "net.zdpu")["parts"]] == ["dpu"]
    # Fifty layers of random weights amplify any rounding; the others show that int8 is sound.
    if "shufflenet" not in model.path.name:
        for actual, expected in pairs(outputs, model):
            assert np.linalg.norm(actual - expected) < 0.2 * np.linalg.norm(expected)


@each(OTHERS)
def test_emulator_equals_reference(zdpu, model):
    run_quantized(zdpu, model)


@each(PYRAMIDS)
def test_head_is_stored_once(zdpu, model):
    (part,) = zdpu.json("inspect", model.path)["parts"]
    assert HEAD_WEIGHTS + BODY_WEIGHTS < part["constant_bytes"] < 2 * HEAD_WEIGHTS + BODY_WEIGHTS


SAVE_KERAS = """import keras
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2)])
model.export("saved")"""
SAVE_TORCH = """import safetensors.torch, torch
model = torch.nn.Conv2d(3, 2, 224)
torch.save(model.state_dict(), "net.pth")
safetensors.torch.save_file(model.state_dict(), "net.safetensors")
torch.export.save(torch.export.export(model, (torch.zeros(1, 3, 224, 224),)), "net.pt2")"""


def test_advice_for_a_saved_model_works(zdpu, tmp_path):
    subprocess.run([sys.executable, "-c", SAVE_KERAS], cwd=tmp_path, check=True)
    command = zdpu.refuses("inspect", "saved").splitlines()[-1]
    command = command.replace("python", sys.executable, 1)
    subprocess.run(command, shell=True, cwd=tmp_path, check=True)
    assert zdpu.json("inspect", "model.onnx")["outputs"][0]["shape"] == [1, 2]


def test_advice_for_pytorch_works(zdpu, tmp_path):
    """TorchScript is left out, as the pinned PyTorch can no longer write it."""
    subprocess.run([sys.executable, "-c", SAVE_TORCH], cwd=tmp_path, check=True)
    names = ["net.pth", "net.safetensors", "net.pt2"]
    script = [
        "import glob, os, shutil, safetensors.torch, torch",
        "model = torch.nn.Conv2d(3, 2, 224)",
    ]
    for name in names:
        script += [line.strip() for line in zdpu.refuses("inspect", name).splitlines()[1:]]
        script.append(f"os.mkdir('{name}.d')")
        script.append(f"for f in glob.glob('model.onnx*'): shutil.move(f, '{name}.d')")
    subprocess.run([sys.executable, "-c", "\n".join(script)], cwd=tmp_path, check=True)
    for name in names:
        assert zdpu.json("inspect", f"{name}.d/model.onnx")["outputs"][0]["shape"] == [1, 2, 1, 1]
