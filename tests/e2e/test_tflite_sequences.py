# SPDX-License-Identifier: MIT
"""TFLite's recurrent layers, loops and volumes, against LiteRT."""

import itertools

import numpy as np
import pytest
from support import ROOT
from test_operators import decibels
from test_tflite import F32, I32, RELU, SAME, VALID, assert_close, check, run_float
from tflite_net import TfliteNet, litert, run_litert

TANH = 4
BATCH, STEPS, FEATURES, UNITS = 2, 5, 3, 4
CONVERTED = ROOT / "tests/faults/converted"


def sequence(n, time_first):
    return n.x(*((STEPS, BATCH) if time_first else (BATCH, STEPS)), FEATURES)


def states(n, count):
    return [n.tensor(F32, (BATCH, UNITS), is_variable=True) for _ in range(count)]


def lstm_operands(n, peepholes=False, coupled=False):
    def gates(count, *shape):
        return [None if coupled and not i else n.random(*shape) / 4 for i in range(count)]

    peeping = gates(3, UNITS) if peepholes else [None] * 3
    weights = gates(4, UNITS, FEATURES) + gates(4, UNITS, UNITS)
    return [*weights, *peeping, *gates(4, UNITS), None, None]


def rnn_operands(n):
    return [
        n.random(UNITS, FEATURES) / 4,
        n.random(UNITS, UNITS) / 4,
        n.random(UNITS),
        *states(n, 1),
    ]


def test_lstms(zdpu):
    n, outputs = TfliteNet(), []
    for time_first, peepholes, coupled in itertools.product((False, True), repeat=3):
        operands = sequence(n, time_first), *lstm_operands(n, peepholes, coupled), *states(n, 2)
        fields = {"fused_activation_function": RELU if coupled else TANH, "time_major": time_first}
        outputs.append(
            n.op(
                "UNIDIRECTIONAL_SEQUENCE_LSTM",
                *operands,
                options="UnidirectionalSequenceLSTM",
                cell_clip=0.5 * peepholes,
                **fields,
            )
        )
    check(zdpu, n, outputs)


@pytest.mark.parametrize("time_first", [False, True])
def test_both_directions_and_plain_rnns(zdpu, time_first):
    n = TfliteNet()
    x, fields = (
        sequence(n, time_first),
        {"fused_activation_function": TANH, "time_major": time_first},
    )
    outputs = [
        n.op("UNIDIRECTIONAL_SEQUENCE_RNN", x, *rnn_operands(n), options="SequenceRNN", **fields)
    ]
    for merge in False, True:
        for kind, operands in (
            ("LSTM", [*lstm_operands(n), *lstm_operands(n, True), *states(n, 4), *[None] * 9]),
            ("RNN", [*rnn_operands(n), *rnn_operands(n), *[None] * 3]),
        ):
            if kind == "LSTM" and merge and not time_first:
                # Here LiteRT's results for every sequence but the first vary from run to run.
                continue
            results = [n.tensor(F32) for _ in range(2 - merge)]
            options = {"options": f"BidirectionalSequence{kind}", "merge_outputs": merge}
            n.op(
                f"BIDIRECTIONAL_SEQUENCE_{kind}", x, *operands, results=results, **options, **fields
            )
            outputs += results
    check(zdpu, n, outputs)


def test_a_projection_is_refused(zdpu):
    n = TfliteNet()
    operands = lstm_operands(n)
    operands[-2] = n.random(UNITS, UNITS)
    y = n.op("UNIDIRECTIONAL_SEQUENCE_LSTM", sequence(n, False), *operands, *states(n, 2))
    path = n.save(zdpu.folder / "net.tflite", y)
    assert "an LSTM with a projection" in zdpu.refuses("inspect", path)


@pytest.mark.parametrize(
    ("name", "layers", "floor"),
    [
        ("keras3_recurrent", ["lstm", "lstm", "gru", "gru", "rnn"], 90),
        ("keras2_recurrent", ["lstm", "lstm", "gru", "gru", "rnn"], 90),
        # LiteRT quantizes the inputs of 8-bit weights as it goes.
        ("keras3_lstm_8_bit_weights", ["lstm"], 35),
        # And here it rounds at every step, which we do not.
        ("keras2_lstm_8_bit", ["lstm"], 25),
        ("keras3_volume", [], 90),
    ],
)
def test_what_the_converter_writes(zdpu, name, layers, floor):
    path = CONVERTED / f"{name}.tflite"
    (port,) = litert(path).get_input_details()
    samples = F32(np.random.default_rng(0).normal(size=(16, *port["shape"])))
    expected = np.concatenate([run_litert(path, {port["name"]: x}).popitem()[1] for x in samples])
    data = zdpu.save("x.npy", np.concatenate(samples))
    assert decibels(zdpu.run(path, "--device", "float", "-i", data).popitem()[1], expected) > floor
    # A quantized file saturates at the range that its few samples gave its output.
    quantized = zdpu.run(path, "--calib", data, "-i", data).popitem()[1]
    assert decibels(quantized.clip(expected.min(), expected.max()), expected) > 20
    # Before any repair for accuracy.
    report = zdpu.json("inspect", path, "--calib", data, "--min-fidelity", 0)
    found = [layer["op"] for layer in report["layers"]]
    assert [op for op in found if op in ("lstm", "gru", "rnn")] == layers
    assert len(found) < 8 + 8 * max(len(layers), 4)
    products = [layer for layer in report["layers"] if layer["op"] in ("conv", "dense")]
    assert {layer["device"] for layer in products} == {"dpu"}


def loop(n, limit, step, *values):
    """A loop of `step(counter, *values)` while the counter is below the tensor `limit`."""
    types = [(I32, ()), (I32, ()), *((F32, n.graph.tensors[x].shape) for x in values)]

    def condition(counter, limit, *_):
        return [n.op("LESS", counter, limit, results=[bool])]

    def body(counter, limit, *values):
        return [
            n.op("ADD", counter, I32(1), options="Add", results=[I32]),
            limit,
            *step(counter, *values),
        ]

    subgraphs = {
        "cond_subgraph_index": n.function(condition, *types),
        "body_subgraph_index": n.function(body, *types),
    }
    results = [n.tensor(*kind) for kind in types]
    return n.op("WHILE", I32(0), limit, *values, options="While", results=results, **subgraphs)[2:]


def rnn_loop(n, rows, steps):
    def step(counter, x, state, history):
        row = {
            "in order": lambda: counter,
            "backwards": lambda: n.op("SUB", I32(STEPS - 1), counter, options="Sub", results=[I32]),
            "always the first": lambda: I32(0),
        }[rows]()
        terms = [
            n.op(
                "FULLY_CONNECTED",
                value,
                n.random(UNITS, size) / 4,
                n.random(UNITS),
                options="FullyConnected",
            )
            for value, size in (
                (n.op("GATHER", x, row, options="Gather"), FEATURES),
                (state, UNITS),
            )
        ]
        state = n.op("TANH", n.op("ADD", *terms, options="Add"))
        place = n.op("PACK", counter, I32(0), I32(0), options="Pack", values_count=3, results=[I32])
        update = n.op("RESHAPE", state, [1, BATCH, UNITS])
        return x, state, n.op("DYNAMIC_UPDATE_SLICE", history, update, place)

    first = n.constant(n.random(BATCH, UNITS)), n.constant(n.random(STEPS, BATCH, UNITS))
    return loop(n, I32(steps), step, sequence(n, True), *first)[1:]


@pytest.mark.parametrize("steps", [0, 1, STEPS])
@pytest.mark.parametrize("rows", ["in order", "backwards", "always the first"])
def test_only_a_walk_through_the_whole_sequence_is_a_layer(zdpu, rows, steps):
    n = TfliteNet()
    check(zdpu, n, rnn_loop(n, rows, steps))
    layers = zdpu.json("inspect", "net.tflite")["layers"]
    assert any(layer["op"] == "rnn" for layer in layers) == (rows == "in order" and steps == STEPS)


@pytest.mark.parametrize(
    ("limit", "words"),
    [
        (lambda n: n.input(I32(3)), "depends on the data"),
        (lambda n: I32(2**30), "more than 1000000"),
    ],
)
def test_loops_without_an_end_in_sight(zdpu, limit, words):
    n = TfliteNet()
    outputs = loop(n, limit(n), lambda counter, x: [x], n.x(2, 2))
    assert words in zdpu.refuses("inspect", n.save(zdpu.folder / "net.tflite", outputs))


def test_volumes(zdpu):
    n, outputs = TfliteNet(), []
    x = n.x(2, 6, 5, 7, 3)
    for padding, stride, dilation in (SAME, 2, 1), (VALID, 1, 2), (SAME, 1, 2), (VALID, 2, 1):
        window = {
            "options": "Conv3D",
            "padding": padding,
            "stride_h": 1,
            "dilation_h_factor": dilation,
        }
        window |= {"stride_d": stride, "stride_w": stride, "dilation_d_factor": dilation}
        weights = n.random(3, 2, 4, 3, 2)
        y = n.op("CONV_3D", x, weights, n.random(2), fused_activation_function=RELU, **window)
        outputs += [
            y,
            n.op("CONV_3D_TRANSPOSE", [2, 6, 5, 7, 3], weights, y, n.random(3), **window),
        ]
    check(zdpu, n, outputs)


def test_bits(zdpu):
    n = TfliteNet()
    x, y = n.input(I32([-77, 5, 1 << 20])), n.input(I32([2, 0, 7]))
    outputs = [n.op(op, x, y, results=[I32]) for op in ("BITWISE_XOR", "RIGHT_SHIFT")]
    path = n.save(zdpu.folder / "net.tflite", outputs)
    assert_close(run_float(zdpu, path, n.feed), run_litert(path, n.feed))


@pytest.mark.parametrize(
    ("op", "device"), [("edgetpu-custom-op", "Edge TPU"), ("ethos-u", "Ethos-U")]
)
def test_a_file_compiled_for_another_accelerator(zdpu, op, device):
    n = TfliteNet()
    message = zdpu.refuses("inspect", n.save(zdpu.folder / "net.tflite", n.op(op, n.x(1, 4))))
    assert device in message
    assert "uncompiled .tflite" in message
    assert "plugin" not in message
