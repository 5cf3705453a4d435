# SPDX-License-Identifier: MIT
"""Keras files without Keras: those that it saved for us, and small ones that are written here."""

import json
import tarfile

import h5py
import numpy as np
from support import ROOT

SAVED = ROOT / "tests/models/keras.tar.xz"


def saved_names():
    with tarfile.open(SAVED) as archive:
        return sorted(name for name in archive.getnames() if name.endswith((".h5", ".keras")))


def unpack_saved(folder):
    with tarfile.open(SAVED) as archive:
        for member in archive:
            (folder / member.name).parent.mkdir(exist_ok=True)
            if member.isfile():
                (folder / member.name).write_bytes(archive.extractfile(member).read())
    return folder


def recorded(zdpu, path):
    """The options that give a model of keras_files.py its inputs, and Keras's outputs for them."""
    with np.load(path.with_suffix(".npz")) as arrays:
        inputs = [f"-i{zdpu.save(f'{key}.npy', arrays[key])}" for key in arrays if key[0] == "x"]
        return inputs, [arrays[key] for key in arrays if key[0] == "y"]


def assert_matches_keras(zdpu, path):
    inputs, expected = recorded(zdpu, path)
    outputs = zdpu.run(path, "--device", "float", *inputs)
    for (name, actual), wanted in zip(outputs.items(), expected, strict=True):
        np.testing.assert_allclose(
            actual, wanted, 0, 1e-4 * np.abs(wanted).max(), err_msg=name, strict=True
        )


class KerasNet:
    """Writes a functional model as Keras 2 does. Methods give the name of their layer."""

    def __init__(self, *shape):
        self.layers, self.weights = [], {}
        self.layer("InputLayer", name="x", batch_input_shape=[None, *shape])

    def layer(self, kind, *inputs, weights=None, **config):
        name = config.setdefault("name", f"layer{len(self.layers)}")
        calls = [[[x, 0, 0, {}] for x in inputs]] if inputs else []
        self.layers.append(
            {"class_name": kind, "name": name, "config": config, "inbound_nodes": calls}
        )
        self.weights[name] = weights or {}
        return name

    def config(self, *outputs):
        ends = {"input_layers": [["x", 0, 0]], "output_layers": [[y, 0, 0] for y in outputs]}
        return {"class_name": "Functional", "config": {"layers": self.layers, **ends}}

    def save(self, path, *outputs, config=None):
        with h5py.File(path, "w") as file:
            file.attrs["keras_version"] = "2.4.0"
            file.attrs["model_config"] = json.dumps(config or self.config(*outputs))
            for layer, weights in self.weights.items():
                group = file.create_group(f"model_weights/{layer}")
                group.attrs["weight_names"] = np.array([f"{layer}/{w}:0" for w in weights], "S")
                for name, values in weights.items():
                    group[f"{layer}/{name}:0"] = np.float32(values)
        return path
