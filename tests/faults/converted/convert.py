# SPDX-License-Identifier: MIT
"""Writes the named files of this folder. It needs tensorflow, keras, tf_keras and tf2onnx; the
tests need only the files."""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
import tf_keras


def recurrent(layers, x):
    x = layers.Conv1D(6, 3, padding="same", activation="relu")(x)
    x = layers.Bidirectional(layers.LSTM(5, return_sequences=True))(x)
    x = layers.GRU(6, return_sequences=True)(x)
    x = layers.GRU(4, return_sequences=True, reset_after=False, go_backwards=True)(x)
    return layers.Dense(3)(layers.SimpleRNN(7)(x))


def lstm(layers, x):
    return layers.Dense(3)(layers.LSTM(24)(layers.Conv1D(48, 3)(x)))


def volume(layers, x):
    x = layers.Conv3D(4, 3, strides=2, padding="same", activation="relu")(x)
    return layers.Conv3DTranspose(2, 3, strides=2, padding="same")(x)


# The package, the network, its input, and what is quantized.
MODELS = {
    "keras3_recurrent": (keras, recurrent, (1, 7, 4), None),
    "keras2_recurrent": (tf_keras, recurrent, (2, 7, 4), None),
    "keras3_lstm_8_bit_weights": (keras, lstm, (1, 7, 4), "weights"),
    "keras2_lstm_8_bit": (tf_keras, lstm, (1, 7, 4), "all"),
    "keras3_volume": (keras, volume, (1, 4, 6, 6, 2), None),
}


def convert(path, package, build, shape, quantized):
    rng = np.random.default_rng(0)
    x = package.Input(shape[1:], batch_size=shape[0])
    model = package.Model(x, build(package.layers, x))
    model.set_weights([rng.normal(0, 0.4, w.shape) for w in model.get_weights()])
    if path.suffix == ".onnx":
        model(np.zeros(shape, np.float32))
        model.export(str(path), format="onnx")
        return
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if quantized:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if quantized == "all":
        samples = [[np.float32(rng.normal(size=shape))] for _ in range(20)]
        converter.representative_dataset = lambda: samples
    path.write_bytes(converter.convert())


for name in sys.argv[1:]:
    convert(Path(__file__).with_name(name), *MODELS[Path(name).stem])
