# SPDX-License-Identifier: MIT
"""Seeds for fuzz_keras.c, from the files that Keras saved, cut down to one output at a time."""

import json
import struct
import subprocess
import zipfile

import h5py
from keras_net import saved_names, unpack_saved
from support import BUILD

READER = BUILD / "userspace/formats/keras/read-hdf5"
UNREAD = ("initializer", "regularizer", "constraint", "registered_name", "shared_object_id")


def lean(value):
    if isinstance(value, list):
        return [lean(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {key: lean(item) for key, item in value.items() if not key.endswith(UNREAD)}


def records(hdf5):
    """Each name with its record, as formats/keras/record.h has them."""
    stream = subprocess.run([READER], input=hdf5, capture_output=True, check=True).stdout
    while stream:
        _, rank, name_size, data_size = struct.unpack_from("4I", stream)
        name = 16 + 4 * rank
        end = name + name_size + data_size
        yield stream[name : name + name_size - 1].decode(), stream[:end]
        stream = stream[end:]


def parts(model):
    """The model for each of its outputs, without the layers that this does not need."""
    config = model["config"]
    outputs = config.get("output_layers")
    if not isinstance(outputs, list) or isinstance(outputs[0], str):
        yield model
        return
    for output in outputs:
        layers, wanted = [], json.dumps([output, config["input_layers"]])
        for layer in reversed(config["layers"]):
            if json.dumps(layer["name"]) in wanted:
                layers.insert(0, layer)
                wanted += json.dumps(layer["inbound_nodes"])
        yield model | {"config": config | {"layers": layers, "output_layers": [output]}}


def seed(kind, model, kept):
    return (
        bytes([kind]) + json.dumps(model, separators=(",", ":")).encode() + b"\0" + b"".join(kept)
    )


def keras_seeds(folder):
    unpack_saved(folder)
    for name in saved_names():
        kind = name.startswith("3")
        if name.endswith(".keras"):
            with zipfile.ZipFile(folder / name) as archive:
                model = lean(json.loads(archive.read("config.json")))
                weights = records(archive.read("model.weights.h5"))
            yield seed(kind + 2, model, [record for key, record in weights if "@" not in key])
            continue
        with h5py.File(folder / name) as file:
            whole = lean(json.loads(file.attrs["model_config"]))
        weights = list(records((folder / name).read_bytes()))
        for model in parts(whole):
            names = [layer["config"]["name"] for layer in model["config"]["layers"]]
            groups = tuple(f"model_weights/{name}/" for name in names)
            yield seed(kind, model, [r for key, r in weights if key.startswith(groups) or not key])
