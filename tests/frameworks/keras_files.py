# SPDX-License-Identifier: MIT
"""Saves small models with Keras 2 or Keras 3, for zdpu's own reader of their files.

Usage: keras_files.py 2|3 FOLDER [small] writes FOLDER/NAME.h5 and FOLDER/NAME.keras, and
FOLDER/NAME.npz with the inputs x0, x1... and the outputs y0, y1... that Keras gives for them.
"""

import importlib
import sys
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf

VERSION = int(sys.argv[1])
keras = importlib.import_module({2: "tf_keras", 3: "keras"}[VERSION])
L = keras.layers


def each(shape, *layers):
    """A model with an output for each layer."""
    x = keras.Input(shape)
    return keras.Model(x, [layer(x) for layer in layers])


def sequential():
    return keras.Sequential(
        [
            keras.Input((12, 10, 3)),
            L.Rescaling(2.0, -1.0),
            L.RandomFlip(),
            L.Conv2D(4, 3, activation="relu"),
            L.MaxPooling2D(),
            L.Dropout(0.5),
            L.Flatten(),
            L.Dense(5, activation="softmax"),
        ]
    )


def pyramid():
    """One head for three levels, with a batch norm and a frozen layer, which reorder weights."""
    conv = partial(L.Conv2D, 16, 3, padding="same")
    steps = [conv(use_bias=False, trainable=False), L.BatchNormalization(), L.ReLU(), conv()]
    head = keras.Sequential([keras.Input((None, None, 16)), *steps], name="head")
    x = keras.Input((16, 16, 3), name="picture")
    levels = [L.Conv2D(16, 1, 2, activation="relu")(x)]
    levels += [L.MaxPooling2D()(levels[0]), L.AveragePooling2D(4)(levels[0])]
    levels[0] = L.Add()([levels[0], L.UpSampling2D()(levels[1])])
    return keras.Model(x, [head(level) for level in levels])


def nested():
    """Models in models, called twice, with a layer that three of them share."""
    shared = L.Dense(4, activation="tanh")
    a, b = keras.Input((4,)), keras.Input((4,))
    first = keras.Model([a, b], [shared(a), L.BatchNormalization()(L.Dense(4)(b))])
    second = keras.Sequential([L.Dense(4), shared, L.BatchNormalization()])
    frozen = keras.Sequential([keras.Input((4,)), L.BatchNormalization(), L.Dense(4)])
    frozen.trainable = False
    c = keras.Input((4,))
    both = keras.Model(c, second(frozen(L.Subtract()(first([c, L.Dense(4)(c)])))))
    x, y = keras.Input((4,), name="right"), keras.Input((4,), name="left")
    return keras.Model([x, y], [both(shared(both(x))), shared(y), both(y)])


def thawed():
    """Fine-tuning moves weights about in an .h5 file, and these all have the same shapes."""

    def base(frozen, sequential=False):
        x, steps = keras.Input((4,)), [L.Dense(4, "tanh") for _ in range(3)]
        model = keras.Model(x, steps[2](steps[1](steps[0](x))))
        model = keras.Sequential([x, *steps]) if sequential else model
        model.trainable = not frozen
        steps[0].trainable, steps[1].trainable = False, True
        return model

    pairs = [keras.Sequential([base(True, kind), base(False, kind)]) for kind in (False, True)]
    return each((4,), base(True), base(False), *pairs)


def named_ends():
    ends = {name: keras.Input((3,), name=name) for name in ("b", "a")}
    inner = keras.Model(ends, {"z": L.Subtract()([*ends.values()]), "y": L.Dense(3)(ends["b"])})
    ends = {name: keras.Input((3,), name=name) for name in ("b", "a")}
    results = inner(ends)
    return keras.Model(ends, {"scores": results["z"], "boxes": L.Dense(2)(results["y"])})


def convolutions():
    return each(
        (9, 8, 4),
        L.Conv2D(6, (3, 2), (2, 3), "same", activation="relu"),
        L.Conv2D(6, 3, padding="same", dilation_rate=(2, 3), use_bias=False),
        L.Conv2D(6, 2, groups=2),
        L.DepthwiseConv2D(3, 2, "same", depth_multiplier=2),
        L.SeparableConv2D(5, 3, dilation_rate=2, depth_multiplier=2, activation="elu"),
        L.Conv2DTranspose(3, 3, 2, "same"),
        L.Conv2DTranspose(3, (4, 1), (2, 3), "same"),
        L.Conv2DTranspose(3, (3, 2), (2, 3)),
        L.Conv2DTranspose(3, 3, 2, "same", output_padding=1),
        L.MaxPooling2D(3, 2, "same"),
        L.AveragePooling2D((2, 3), padding="same"),
        L.GlobalAveragePooling2D(keepdims=True),
        L.GlobalMaxPooling2D(),
    )


def shapes():
    first = {"data_format": "channels_first"}
    return each(
        (6, 8, 4),
        *(L.ZeroPadding2D(((0, 1), (2, 3))), L.Cropping2D(((1, 0), (2, 3))), L.CenterCrop(3, 5)),
        *(L.UpSampling2D((2, 3)), L.UpSampling2D(interpolation="bilinear")),
        *(L.Resizing(9, 5), L.Resizing(9, 5, "nearest")),
        *(L.Reshape((-1, 3)), L.Permute((3, 1, 2)), L.Flatten(**first), L.SpatialDropout2D(0.5)),
        *(L.ZeroPadding2D((1, 2), **first), L.UpSampling2D(**first)),
        L.GlobalAveragePooling2D(**first),
        L.TimeDistributed(L.Conv1D(3, 2)),
        L.TimeDistributed(keras.Sequential([keras.Input((8, 4)), L.Flatten(), L.Dense(2)])),
    )


def signals():
    return each(
        (11, 4),
        L.Conv1D(5, 3, 2, "same"),
        L.Conv1D(5, 3, padding="causal", dilation_rate=2),
        *(L.DepthwiseConv1D(3), L.SeparableConv1D(5, 4, padding="same")),
        L.Conv1DTranspose(3, 3, 2, "same"),
        *(L.MaxPooling1D(), L.AveragePooling1D(3, 2, "same"), L.GlobalAveragePooling1D()),
        *(L.ZeroPadding1D((1, 2)), L.Cropping1D((2, 1)), L.UpSampling1D(3), L.Dense(3)),
    )


def volumes():
    return each(
        (5, 6, 4, 2),
        *(L.Conv3D(3, (3, 2, 1), (2, 1, 2), "same"), L.Conv3DTranspose(3, 3, 2, "same")),
        *(L.MaxPooling3D(), L.AveragePooling3D(3, 2, "same"), L.GlobalMaxPooling3D()),
        *(L.ZeroPadding3D(), L.Cropping3D(), L.UpSampling3D((2, 1, 3))),
    )


def activations():
    names = "elu exponential gelu hard_sigmoid linear mish relu selu sigmoid softmax softplus"
    names += " softsign swish tanh"
    names += " hard_silu leaky_relu log_softmax relu6" * (VERSION == 3)
    return each(
        (3, 4),
        *map(L.Activation, names.split()),
        *(L.ReLU(6.0), L.ReLU(1.5, 0.2), L.ReLU(2.0, 0.1, 0.5), L.LeakyReLU(), L.ELU(0.5)),
        *(L.PReLU(), L.PReLU(shared_axes=[1]), L.Softmax(axis=1)),
        L.Dense(2, activation=L.LeakyReLU(0.1)),
    )


def normalizations():
    adapted = L.Normalization()
    adapted.adapt(np.random.default_rng(0).normal(2, 3, (8, 3, 5, 4)).astype(np.float32))
    return each(
        (3, 5, 4),
        *(L.BatchNormalization(scale=False), L.BatchNormalization(axis=1, center=False)),
        *(L.LayerNormalization(), L.LayerNormalization(axis=[1, 3], epsilon=0.1)),
        *(L.GroupNormalization(2), L.UnitNormalization(), adapted),
        L.Normalization(mean=[1, 2, 3, 4], variance=[4, 3, 2, 1]),
        L.Normalization(axis=None, mean=1.0, variance=4.0, invert=True),
        L.Rescaling([1, 2, 3, 4], 0.5),
    )


def merges():
    a, b, c = keras.Input((3, 4)), keras.Input((3, 4)), keras.Input((4,))
    kinds = L.Add, L.Multiply, L.Average, L.Maximum, L.Minimum
    results = [kind()([a, b, c]) for kind in kinds]
    results += [L.Concatenate(axis=1)([a, b, L.RepeatVector(2)(c)]), L.Dot(2)([a, b])]
    return keras.Model([a, b, c], [*results, L.Dot(1, normalize=True)([c, L.Dense(4)(c)])])


def recurrent():
    words = keras.Input((5,), dtype="int32")
    x = L.Embedding(7, 4)(words)
    _, *state = L.LSTM(3, return_state=True)(x)
    sequences = {"return_sequences": True}
    results = [
        L.LSTM(3, recurrent_activation="hard_sigmoid", **sequences)(x, initial_state=state),
        L.GRU(3, go_backwards=True, **sequences)(x),
        L.GRU(3, reset_after=False, activation="relu")(x, initial_state=state[0]),
        L.SimpleRNN(3, use_bias=False)(x),
        L.Bidirectional(L.GRU(2), merge_mode="ave")(x),
        *L.Bidirectional(L.LSTM(2, return_state=True, **sequences))(x),
    ]
    return keras.Model(words, results)


def attention():
    x, y = keras.Input((5, 6)), keras.Input((3, 4))
    causal = L.MultiHeadAttention(2, 3, use_bias=False)(x, x, use_causal_mask=True)
    return keras.Model([x, y], [L.MultiHeadAttention(2, 3, 5)(x, y), causal])


def operators():
    x, y = keras.Input((4, 6, 4)), keras.Input((4, 6, 4))
    results = [x + y, 2 - x, x * np.float32([1, 2, 3, 4]), x / 3, -x, x**2, abs(x)]
    results += [x[:, 1::2, ::-1], x[:, None, -1, :-2]]
    if VERSION == 2:
        size = tf.shape(x)
        results += [
            *(tf.nn.relu6(x + 3), tf.sigmoid(x), tf.nn.leaky_relu(x, 0.1), tf.nn.softmax(x, 1)),
            *(tf.maximum(x, y), tf.clip_by_value(x, -1, 0.5), tf.concat([x, y], 2)),
            *(tf.reduce_mean(x, [1, 2], keepdims=True), tf.reduce_max(x, -1), tf.argmax(x, 3)),
            *(tf.reshape(x, [size[0], -1, size[3] * 2]), tf.transpose(x, [0, 3, 1, 2])),
            *(*tf.split(x, 2, -1), *tf.split(x, [1, -1], 2), tf.stack([x, y], 1)),
            *(tf.squeeze(tf.expand_dims(x, 2), 2), tf.cast(x, tf.int32), tf.square(x)),
            *(tf.pad(x, [[0, 0], [1, 2], [0, 1], [0, 0]], "REFLECT"), tf.tile(x, [1, 2, 1, 1])),
            *(tf.nn.depth_to_space(x, 2), tf.nn.space_to_depth(x, 2), tf.image.resize(x, (5, 9))),
            tf.matmul(x, y, transpose_b=True),
        ]
    else:
        ops = keras.ops
        results += [
            *(ops.relu6(x + 3), ops.sigmoid(x), ops.leaky_relu(x, 0.1), ops.softmax(x, 1)),
            *(ops.maximum(x, y), ops.clip(x, -1, 0.5), ops.concatenate([x, y], 2)),
            *(ops.mean(x, [1, 2], keepdims=True), ops.max(x, -1), ops.argmax(x, 3)),
            *(ops.reshape(x, [-1, 12, 8]), ops.transpose(x, [0, 3, 1, 2]), ops.gelu(x)),
            *(*ops.split(x, 2, -1), *ops.split(x, [1, 4], 2), ops.stack([x, y], 1)),
            *(ops.squeeze(ops.expand_dims(x, 2), 2), ops.cast(x, "int32"), ops.square(x)),
            ops.pad(x, [[0, 0], [1, 2], [0, 1], [0, 0]], "reflect"),
            *(ops.tile(x, [1, 2, 1, 1]), ops.image.resize(x, (5, 9))),
            *(ops.matmul(x, ops.transpose(y, [0, 1, 3, 2])), x[..., 0]),
        ]
    return keras.Model([x, y], results)


def application(name, side, **options):
    build = getattr(keras.applications, name)
    return partial(build, weights=None, input_shape=(side, side, 3), include_top=False, **options)


SMALL = sequential, pyramid, nested, thawed, named_ends, convolutions, shapes, signals, volumes
SMALL += activations, normalizations, merges, recurrent, attention, operators
MODELS = {
    **{build.__name__: build for build in SMALL},
    **{name: application(name, 32) for name in ("ConvNeXtTiny", "DenseNet121", "EfficientNetB0")},
    **{name: application(name, 32) for name in ("EfficientNetV2B0", "MobileNet", "MobileNetV2")},
    **{name: application(name, 32) for name in ("MobileNetV3Small", "NASNetMobile", "ResNet50V2")},
    **{name: application(name, 75) for name in ("InceptionResNetV2", "Xception")},
}


def sample(rng, port):
    shape = [2, *port.shape[1:]]
    if "int" in str(port.dtype):
        return rng.integers(0, 7, shape, np.int32)
    return rng.normal(0, 2, shape).astype(np.float32)


def save(name, folder):
    keras.utils.set_random_seed(0)
    model, rng = MODELS[name](), np.random.default_rng(0)
    # Fresh biases, slopes and batch norms do nothing, and would hide a mistake.
    for weight in model.weights:
        values = weight.numpy()
        if values.dtype == np.float32 and values.min() == values.max():
            weight.assign(values + rng.uniform(-0.3, 0.3, values.shape).astype(np.float32))
    inputs = [sample(rng, port) for port in model.inputs]
    structure = model.inputs[0] if name == "sequential" else model.input
    outputs = model(
        tf.nest.pack_sequence_as(structure, [*map(tf.constant, inputs)]), training=False
    )
    arrays = {f"x{i}": x for i, x in enumerate(inputs)}
    arrays |= {f"y{i}": y for i, y in enumerate(tf.nest.flatten(outputs))}
    np.savez(folder / f"{name}.npz", **arrays)
    model.save(folder / f"{name}.keras")
    model.save(folder / f"{name}.h5")


if __name__ == "__main__":
    for chosen in [build.__name__ for build in SMALL] if sys.argv[3:] else MODELS:
        save(chosen, Path(sys.argv[2]))
