# SPDX-License-Identifier: MIT
"""Writes the fuzzers' seeds: seeds.py FOLDER. All are small, and made here by the builders of the
end-to-end tests, from ONNX's operator examples, and by our own compiler."""

import copy
import io
import json
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

import test_onnx_nodes  # noqa: E402
import test_tflite  # noqa: E402
import test_tflite_sequences as sequences  # noqa: E402
from keras_net import KerasNet  # noqa: E402
from keras_seeds import keras_seeds  # noqa: E402
from support import BUILD, Net  # noqa: E402
from tflite_net import TfliteNet  # noqa: E402
from xclbin import block, xclbin  # noqa: E402
from xmodel_net import ISA0, XNet, relabel  # noqa: E402

MAX_SIZE = 6000
CASES_PER_OPERATOR = 3
TARGETS = {"B4096": 0x0101000056010407, "B512": 0x0101000056010200}
F32 = np.float32


def ints(*values):
    return np.array(values, np.int64)


def operator_examples():
    """Every input but the first becomes a constant, as in a real model."""
    for op in test_onnx_nodes.TESTED:
        cases = test_onnx_nodes.cases_of(op)
        for case in cases[:: -(-len(cases) // CASES_PER_OPERATOR)]:
            model = copy.deepcopy(case.model)
            model.opset_import[0].version = max(model.opset_import[0].version, 7)
            for info, value in list(zip(model.graph.input, case.data_sets[0][0], strict=True))[1:]:
                if info.type.HasField("tensor_type"):
                    array = test_onnx_nodes.as_array(value)
                    model.graph.initializer.append(onnx.numpy_helper.from_array(array, info.name))
                    model.graph.input.remove(info)
            yield model.SerializeToString()


def fake_quantized(n, x, scale):
    parameters = F32(scale), np.int8(0)
    return n.node("DequantizeLinear", n.node("QuantizeLinear", x, *parameters), *parameters)


def quantized_layer(n, x):
    y = n.node("Conv", fake_quantized(n, x, 1 / 32), fake_quantized(n, n.weights(4, 4, 1, 1), 0.01))
    return fake_quantized(n, n.node("Relu", y), 0.05)


def shuffle(n, x):
    x = n.node("Transpose", n.node("Reshape", x, ints(1, 2, 2, 6, 6)), perm=[0, 2, 1, 3, 4])
    return n.conv(n.node("Reshape", x, ints(1, 4, 6, 6)), 4, 2, 1)


WINDOW = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4, "ceil_mode": 0}
SCALES = F32([1, 1, 2, 2])

# Each takes a map of 1x4x6x6.
LAYERS = [
    lambda n, x: n.node("Relu", n.conv(x, 4, 2, strides=[2, 2], dilations=[1, 1])),
    lambda n, x: n.node("Clip", n.conv(x, 4, 4, group=4, dilations=[2, 1]), F32(0), F32(6)),
    lambda n, x: n.node("BatchNormalization", n.conv(x, 4, 2, group=2), *[F32([1, 2])] * 4),
    lambda n, x: n.node("ConvTranspose", x, n.weights(4, 2, 2, 2), strides=[2, 2], pads=[0] * 4),
    lambda n, x: n.node("LeakyRelu", n.node("MaxPool", x, **WINDOW), alpha=0.1),
    lambda n, x: n.node("PRelu", n.node("AveragePool", x, **WINDOW), n.weights(4, 1, 1)),
    lambda n, x: n.node("Add", x, n.node("HardSwish", n.conv(x, 4, 4, 1))),
    lambda n, x: n.node("Mul", x, n.node("HardSigmoid", n.node("GlobalAveragePool", x))),
    lambda n, x: n.conv(n.node("Mul", x, n.node("Sigmoid", x)), 4, 2, 1),
    lambda n, x: n.node("Concat", n.node("Sub", x, F32(1)), n.node("Abs", x), axis=1),
    lambda n, x: n.node("Resize", x, "", SCALES, mode="linear"),
    lambda n, x: n.node("Resize", x, "", SCALES),
    lambda n, x: n.node("Pad", x, ints(0, 0, 1, 2, 0, 0, 2, 0), mode="reflect"),
    lambda n, x: n.conv(n.node("Pad", x, ints(0, 0, 1, 1, 0, 0, 1, 1), F32(0)), 4, 1),
    lambda n, x: n.node("Slice", x, ints(1, 1), ints(4, 6), ints(1, 3), ints(1, 2)),
    lambda n, x: n.node("SpaceToDepth", n.node("DepthToSpace", x, blocksize=2), blocksize=3),
    lambda n, x: n.node("Tile", n.node("Gather", x, ints(2, 0), axis=1), ints(1, 2, 1, 2)),
    lambda n, x: n.node("Expand", n.node("ReduceMax", x, axes=[2]), ints(1, 4, 3, 6)),
    lambda n, x: n.node("ArgMax", n.conv(x, 4, 3, 1), axis=1),
    lambda n, x: n.node(
        "Softmax", n.node("Gemm", n.node("Flatten", x), n.weights(2, 144), transB=1)
    ),
    quantized_layer,
    shuffle,
]

CONTROL = """<ir_version: 9, opset_import: ["" : 17, "local" : 1]>
net (float[N, 3] x) => (float[N, 3] y) <int64[1] one = {1}> {
    a = local.Leak <slope = 0.25> (x)
    batch = Shape <end = 1> (a)
    single = Equal (batch, one)
    y = If (single) <then_branch = yes () => (float[N, 3] b) { b = Neg (a) },
                     else_branch = no () => (float[N, 3] c) { c = Abs (x) }>
}
<domain: "local", opset_import: ["" : 17]>
Leak <slope> (x) => (y) {
    a = LeakyRelu <alpha: float = @slope> (x)
    both = SequenceConstruct (a, x)
    y = ConcatFromSequence <axis = 1> (both)
}"""


def layer_models(folder):
    for layer in LAYERS:
        net = Net()
        yield net.save(folder / "net.onnx", layer(net, net.input("x", [1, 4, 6, 6]))).read_bytes()


def compile_model(folder, model, output, target, *options):
    """The compiled file, or nothing if its format cannot express the model."""
    (folder / "net.onnx").write_bytes(model)
    np.save(folder / "x.npy", F32(np.random.default_rng(0).normal(size=(1, 4, 6, 6))))
    command = [BUILD / "zdpu", "compile", "net.onnx", "--calib", "x.npy", "--target", target]
    done = subprocess.run([*command, *options, "-o", output], cwd=folder, capture_output=True)
    assert done.returncode == 0 or output.endswith(".xmodel"), done.stderr
    return b"" if done.returncode else (folder / output).read_bytes()


def streams_of(folder, name, fingerprint):
    with tempfile.TemporaryDirectory() as parts:
        command = [BUILD / "zdpu", "disasm", folder / name, "--raw-dir", parts]
        subprocess.run(command, capture_output=True)
        return [struct.pack("<Q", fingerprint) + p.read_bytes() for p in Path(parts).iterdir()]


def tflite_operator(net, operator, path):
    """A model of one of the net's operators, whose computed operands become inputs."""
    one = TfliteNet()
    numbers = {-1: -1}
    for old in dict.fromkeys([*operator.inputs, *operator.outputs]):
        if old < 0:
            continue
        tensor = copy.copy(net.graph.tensors[old])
        numbers[old] = len(one.graph.tensors)
        one.graph.tensors.append(tensor)
        if tensor.buffer:
            one.buffers.append(net.buffers[tensor.buffer])
            tensor.buffer = len(one.buffers) - 1
        elif old not in operator.outputs:
            tensor.shape = tensor.shape or [1, 4, 4, 2]
            one.graph.inputs.append(numbers[old])
    one.codes.append(net.codes[operator.opcodeIndex])
    operator = copy.copy(operator)
    operator.opcodeIndex = 0
    operator.inputs = [numbers[old] for old in operator.inputs]
    operator.outputs = [numbers[old] for old in operator.outputs]
    one.graph.operators.append(operator)
    return one.save(path, operator.outputs).read_bytes()


def tflite_quantized(n):
    x = n.input(np.zeros((1, 4, 4, 2), np.int8), scale=0.1, zero=3)
    weights = n.constant(np.ones((2, 3, 3, 2), np.int8), scale=[0.01, 0.02])
    bias, y = n.constant([5, -3], scale=[0.001, 0.002]), n.tensor(np.int8, scale=0.03, zero=-9)
    return [
        n.op("CONV_2D", x, weights, bias, options="Conv2D", stride_h=1, stride_w=1, results=[y])
    ]


def tflite_detection(n):
    options = {"max_detections": 3, "max_classes_per_detection": 1, "num_classes": 2}
    options |= {"detections_per_class": 2, "use_regular_nms": True}
    options |= {"nms_score_threshold": 0.3, "nms_iou_threshold": 0.4}
    options |= {f"{side}_scale": 5.0 for side in "xywh"}
    operands = n.x(1, 5, 4), n.x(1, 5, 3), test_tflite.random_boxes(n, 5)
    return n.op("TFLite_Detection_PostProcess", *operands, results=[F32] * 4, custom=options)


def tflite_lstm(n):
    operands = sequences.sequence(n, False), *sequences.lstm_operands(n), *sequences.states(n, 2)
    return n.op("UNIDIRECTIONAL_SEQUENCE_LSTM", *operands, options="UnidirectionalSequenceLSTM")


def tflite_models(folder):
    for build in tflite_lstm, lambda n: sequences.rnn_loop(n, "in order", sequences.STEPS):
        net = TfliteNet()
        yield net.save(folder / "net.tflite", build(net)).read_bytes()
    yield (sequences.CONVERTED / "keras3_volume.tflite").read_bytes()
    for family in [*test_tflite.FAMILIES, tflite_quantized, tflite_detection]:
        net = TfliteNet()
        yield net.save(folder / "net.tflite", family(net)).read_bytes()
        for operator in net.graph.operators:
            yield tflite_operator(net, operator, folder / "net.tflite")


def quantized_xmodels(folder):
    window = {"kernel": [2, 2], "stride": [2, 2], "pad": [0] * 4, "pad_mode": "FLOOR"}
    for kind, shape, weights, attributes in [
        ("conv2d", [1, 2, 2, 3], (3, 2, 2, 4), window | {"dilation": [1, 1]}),
        ("depthwise-conv2d", [1, 2, 2, 4], (1, 2, 2, 4), window),
        ("transposed-conv2d", [1, 8, 8, 2], (2, 2, 2, 4), window),
        ("maxpool2d", [1, 2, 2, 4], None, window),
        ("avgpool2d", [1, 2, 2, 4], None, window),
        ("pixel-shuffle", [1, 8, 8, 1], None, {"scale": 2, "upscale": True}),
        ("resize", [1, 8, 8, 4], None, {"scale": [2.0, 2.0], "mode": "BILINEAR"}),
        ("transpose", [1, 4, 4, 4], None, {"order": [0, 3, 1, 2]}),
        ("reduction_mean", [1, 1, 1, 4], None, {"axis": [1, 2], "keep_dims": True}),
        ("pad", [1, 5, 5, 4], None, {"paddings": [0, 0, 1, 0, 0, 1, 0, 0], "mode": "CONSTANT"}),
        ("strided_slice", [1, 2, 4, 4], None,
         {"begin": [0] * 4, "end": [1, 4, 4, 4], "strides": [1, 2, 1, 1]}),
        ("softmax", [1, 4, 4, 4], None, {"axis": -1}),
        ("leaky-relu", [1, 4, 4, 4], None, {"alpha": 0.1}),
    ]:  # fmt: skip
        net = XNet()
        x = net.fix(net.op("data", [1, 4, 4, 4]), [1, 4, 4, 4], 5)
        roles = weights and {"weights": [net.fix(net.constant(np.ones(weights) / 4), weights, 7)]}
        net.fix(net.op(kind, shape, x, roles=roles, **attributes), shape, 4)
        yield net.save_quantized(folder / "net.xmodel").read_bytes()


def rare_xmodels(folder):
    """Ops that are put together from others, and a file for another instruction set."""
    image, four = [1, 4, 4, 2], ["gamma", "beta", "moving_mean", "moving_var"]
    sizes = {"min_sizes": [1.0], "max_sizes": [2.0], "aspect_ratio": [2.0], "variance": [0.1]}
    norm = {"eps": 0.1, "num_groups": 2, "num_channels": 2, "normalized_shape": [2]}
    cube, volume = [1, 2, 2, 2, 2], {"stride": [1, 1, 1], "pad": [0] * 6, "dilation": [1, 1, 1]}
    for kind, source, shape, inputs, roles, attributes in [
        ("priorbox", image, [1, 2, 256], 2, {}, sizes | {"step": [1.0, 1.0]}),
        ("cost_volume", image, [1, 4, 4, 2, 4], 2, {}, {}),
        ("correlation2d_elemwise", image, [1, 4, 4, 9, 2], 2, {}, {}),
        ("conv3d", cube, [1, 1, 1, 1, 1], 1, {"weights": cube}, volume),
        ("depthwise-conv3d", cube, [1, 1, 1, 1, 2], 1, {"weights": cube}, volume),
        ("inner-product", image, [1, 2], 1, {"weights": [2, 32]}, {"axis": 1}),
        ("batchnorm", image, image, 1, {role: [2] for role in four}, {"axis": 3}),
        ("groupnorm", image, image, 1, {"weight": [2]}, norm),
        ("l2_normalize", image, image, 1, {}, {"axis": [3]}),
        ("reorg", image, [1, 2, 2, 8], 1, {}, {"scale": 2, "reverse": False}),
        ("shape", image, [4], 1, {}, {}),
        ("nndct_normalize", image, [1, 4, 4], 1, {}, {"p": 2, "dim": [3]}),
        ("nndct_layer_norm", image, image, 1, {}, norm),
        ("nndct_group_norm", image, image, 1, {}, norm),
        ("nndct_select", image, [1, 4, 2], 1, {}, {"dim": 1, "index": 2}),
        ("aten::adaptive_avg_pool2d", image, [1, 3, 2, 2], 1, {}, {}),
        ("aten::amax", image, [1, 4, 4], 1, {}, {}),
        ("aten::repeat", image, [2, 1, 4, 4, 4], 1, {}, {}),
    ]:  # fmt: skip
        net = XNet()
        x = net.op("data", source)
        roles = {role: [net.constant(np.ones(size))] for role, size in roles.items()}
        net.op(kind, shape, *[x] * inputs, roles=roles, **attributes)
        yield net.save_quantized(folder / "net.xmodel").read_bytes()
    net = XNet()
    x, roles = net.upload(image, 4), {"weights": [net.parameter(np.ones((2, 1, 1, 2)), 4)]}
    net.result("conv2d-fix", image, x, fix=4, roles=roles, kernel=[1, 1], stride=[1, 1])
    compiled = net.save_compiled(folder / "net.xmodel")
    yield relabel(compiled, folder / "old.xmodel", ISA0, "DPUCZDX8G_ISA0").read_bytes()


def arrays():
    values = np.arange(24).reshape(2, 3, 4)
    samples = [values.astype(dtype) for dtype in ("<f4", ">f8", "<f2", "u1", ">i2", "<i8", "?")]
    for index, array in enumerate([*samples, np.asfortranarray(samples[0]), np.array(1.5)]):
        file = io.BytesIO()
        np.lib.format.write_array(file, array, (index % 3 + 1, 0))
        yield file.getvalue()
    for save in np.savez, np.savez_compressed:
        file = io.BytesIO()
        save(file, x=samples[0], y=samples[4])
        yield file.getvalue()


def boxes():
    yield b"0 0.5 0.5 0.25 0.125\r\n\n1 0.1 0.1 0.9 0.1 0.5 0.8\n"
    images = [{"id": 7, "file_name": "x/a.jpg"}, {"id": "b", "file_name": "b.png"}]
    categories = [{"id": 1, "name": "cat"}, {"id": 3, "name": "Dog"}]
    annotations = [{"image_id": 7, "category_id": 3, "bbox": [1, 2.5, 3, 4], "iscrowd": 1}]
    labels = {"images": images, "categories": categories, "annotations": annotations}
    yield json.dumps(labels).encode()


def detector(folder):
    """A compiled YOLOX head, so that its description is mutated too."""
    net = Net()
    x = net.input("x", [1, 4, 6, 6])
    y = net.node("Concat", *(net.conv(x, 4, n, 1) for n in (4, 1, 2)), axis=1)
    model = net.save(folder / "net.onnx", y).read_bytes()
    return compile_model(folder, model, "net.zdpu", "B512", "--task", "detect")


def labels():
    yield from (b"0\n1\n2\n", b"[2, 0, 1]", b"a/1.png cat\nb/1.png Ankle boot\n2.jpg 3\n")
    yield b"0 background\r\n1 cat\r\n3 bird\r\n2 dog\r\n"
    yield 'Title\n\nid;label;note\n0;cat;"a;\n""b"""\n1;1,0;\n2;0;\n'.encode("utf-16")


def specs():
    entries = [
        {"name": "conv", "quantize": False},
        {"glob": "[a-s]*?m", "input": False, "weight": True},
        {"class": "concat", "inputs": [0, 1]},
    ]
    for entry in entries:
        yield json.dumps({"mode": "partial", "entries": [entry]}).encode()
    whole = {"version": 1, "mode": "full", "placement": "inputs", "entries": entries}
    yield json.dumps(whole, indent=1).encode("utf-8-sig")


def write_other_files(folder):
    """For the sweep, which knows these by their names."""
    folder.mkdir(exist_ok=True)
    *_, fortran, _, _, compressed = arrays()
    (folder / "x.npy").write_bytes(fortran)
    (folder / "x.npz").write_bytes(compressed)
    (folder / "labels.csv").write_text("id,label\n0,cat\n1,1\n2,dog\n")
    net = KerasNet(2)
    net.save(folder / "net.h5", net.layer("Dense", "x", weights={"k": np.eye(2), "b": [1, 2]}))
    (folder / "spec.json").write_bytes(list(specs())[-1])
    (folder / "arch.json").write_text(json.dumps({"fingerprint": hex(TARGETS["B512"])}))


def make_seeds(folder):
    layers, examples = list(layer_models(folder)), list(operator_examples())
    tflite, quantized = list(tflite_models(folder)), list(quantized_xmodels(folder))
    ours, theirs, streams = [], [], []
    for model in layers:
        for target, fingerprint in TARGETS.items():
            ours.append(compile_model(folder, model, "net.zdpu", target))
            streams += streams_of(folder, "net.zdpu", fingerprint)
        theirs.append(compile_model(folder, model, "net.xmodel", "B512"))
    return {
        "boxes": boxes(),
        "compile": layers + examples[::3] + tflite[::3] + quantized + ours[1::8] + theirs[::4],
        "labels": labels(),
        "keras": keras_seeds(folder),
        "npy": arrays(),
        "onnx": [*layers, *examples, onnx.parser.parse_model(CONTROL).SerializeToString()],
        "spec": specs(),
        "tflite": tflite,
        "validator": streams,
        "xclbin": [xclbin(block(0xA0010000, 1), block(8192, name="a:b"), block(4096))],
        "xmodel": quantized + theirs + list(rare_xmodels(folder)),
        "zdpu": [*ours[1::2], *ours[::8], detector(folder)],
    }


def main():
    with tempfile.TemporaryDirectory() as scratch:
        for name, seeds in make_seeds(Path(scratch)).items():
            folder = Path(sys.argv[1]) / name
            folder.mkdir(parents=True, exist_ok=True)
            for number, seed in enumerate(s for s in seeds if 0 < len(s) <= MAX_SIZE):
                (folder / f"seed{number}").write_bytes(seed)
    write_other_files(Path(sys.argv[1]) / "other")


if __name__ == "__main__":
    main()
