# SPDX-License-Identifier: MIT
"""Reading ONNX: real models against ONNX Runtime, the structure of files, and bad ones."""

import io
import pickle
import resource
import zipfile

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper, parser
from PIL import Image, ImageDraw
from support import Net, run_onnxruntime, run_unfused, shared, shared_names

FLOAT = ("--device", "float")


def random(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def run_float(zdpu, path, feeds, *args):
    for index, (name, array) in enumerate(feeds.items()):
        args += ("-i", f"{name}={zdpu.save(f'input{index}.npy', array)}")
    return zdpu.run(path, *FLOAT, *args)


def assert_close(actual, expected, share=1e-4, floor=0):
    """Within a share of each output's largest value."""
    assert list(actual) == list(expected)
    for name, value in expected.items():
        tolerance = floor + share * float(np.abs(value).max())
        np.testing.assert_allclose(actual[name], value, 0, tolerance, err_msg=name, strict=True)


def from_text(folder, text, opset=17):
    """A model in ONNX's own text form."""
    imports = f'"" : {opset}, "local" : 1, "com.microsoft" : 1'
    model = parser.parse_model(f"<ir_version: 9, opset_import: [{imports}]>\n{text}")
    onnx.save(model, folder / "net.onnx")
    return folder / "net.onnx"


def check(zdpu, path, share=1e-5, **feeds):
    assert_close(run_float(zdpu, path, feeds), run_onnxruntime(path, feeds), share)


def limit_memory():
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))


def refusal(zdpu, path, *args):
    return zdpu("inspect", path, *args, status=1, preexec_fn=limit_memory).stderr


def sample(graph, name):
    """An image is a photo, with some writing for the text detector."""
    constants = {tensor.name for tensor in graph.initializer}
    (info,) = (info for info in graph.input if info.name not in constants)
    dims = info.type.tensor_type.shape.dim
    shape = [dim.dim_value or (96 if axis else 1) for axis, dim in enumerate(dims)]
    if len(shape) != 4 or 3 not in shape:
        return {info.name: np.abs(random(*shape))}
    planar = shape[1] == 3
    photo = Image.open(shared("data/astronaut.png")).convert("RGB")
    photo = photo.resize(shape[:1:-1] if planar else shape[2:0:-1])
    ImageDraw.Draw(photo).text((4, 4), "Some words", "black", stroke_width=3, stroke_fill="white")
    pixels = np.asarray(photo, np.float32)[None] / (1 if "resnet8" in name else 255)
    return {info.name: np.ascontiguousarray(pixels.transpose(0, 3, 1, 2)) if planar else pixels}


def check_each_quantized_layer(zdpu, model, layers, feeds):
    """Gives every layer ONNX Runtime's integers, so that no difference is passed on."""
    path = zdpu.folder / "layers.onnx"
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in layers)
    onnx.save(model, path)
    expected = run_unfused(path, feeds)
    for node in model.graph.node:
        node.input[:] = [f"{name}.given" if name in layers else name for name in node.input]
    for name, value in expected.items():
        element = helper.np_dtype_to_tensor_dtype(value.dtype)
        model.graph.input.append(
            helper.make_tensor_value_info(f"{name}.given", element, value.shape)
        )
    onnx.save(model, path)
    actual = run_float(zdpu, path, feeds | {f"{name}.given": expected[name] for name in layers})
    for name in layers:
        steps = np.abs(actual[name].astype(int) - expected[name])
        # Averages are often exact ties, which the order of a float sum decides.
        assert steps.max() <= 1 and steps.sum() <= 1 + steps.size // 20, name


@pytest.mark.parametrize("name", shared_names("onnx/*.onnx"))
def test_float_path_matches_onnxruntime(zdpu, name):
    model = onnx.load(shared(name))
    feeds = sample(model.graph, name)
    ((port, x),) = feeds.items()
    actual = run_float(
        zdpu, shared(name), feeds, "--shape", f"{port}={'x'.join(map(str, x.shape))}"
    )
    expected = run_unfused(shared(name), feeds)
    quantizers = ("QuantizeLinear", "QLinear")
    layers = [node.output[0] for node in model.graph.node if node.op_type.startswith(quantizers)]
    # Now and then a sum lies on the edge of a step, and later layers spread the difference.
    assert_close(actual, expected, 0.15 if layers else 1e-4, floor=1e-6)
    if layers:
        check_each_quantized_layer(zdpu, model, layers, feeds)


def test_functions_and_shape_arithmetic(zdpu, tmp_path):
    path = from_text(
        tmp_path,
        """net (float[N, 6, 4] x) => (float[N, 24] y) {
            a = local.Twice <slope = 0.25> (x)
            b = local.Twice (a)
            batch = Shape <end = 1> (b)
            rest = Constant <value_ints = [-1]> ()
            shape = Concat <axis = 0> (batch, rest)
            y = Reshape (b, shape)
        }
        <domain: "local", opset_import: ["" : 17, "local" : 1]>
        Twice <slope: float = 0.5> (x) => (y) {
            a = local.Once <k: float = @slope> (x)
            y = Add (a, x)
        }
        <domain: "local", opset_import: ["" : 17]>
        Once <k> (x) => (y) { y = LeakyRelu <alpha: float = @k> (x) }""",
    )
    x = random(1, 6, 4)
    expected = np.where(x < 0, x * 1.25 * 1.5, x * 4).reshape(1, 24)
    assert_close(run_float(zdpu, path, {"x": x}), {"y": expected})


def test_branch_on_a_shape(zdpu, tmp_path):
    path = from_text(
        tmp_path,
        """net (float[N, 3] x) => (float[N, 3] y) <int64[1] one = {1}> {
            doubled = Add (x, x)
            batch = Shape <end = 1> (x)
            single = Equal (batch, one)
            y = If (single) <
                then_branch = yes () => (float[N, 3] a) { a = Neg (doubled) },
                else_branch = no () => (float[N, 3] b) { b = Abs (x) }>
        }""",
    )
    x = random(2, 3)
    assert_close(run_float(zdpu, path, {"x": x}), {"y": -2 * x})
    assert_close(run_float(zdpu, path, {"x": x}, "--shape", "x=2x3"), {"y": np.abs(x)})


def test_sequences(zdpu, tmp_path):
    path = from_text(
        tmp_path,
        """net (float[3, 5] x) => (float[5, 2] y, float[3, 1] z)
            <int64 last = {-1}, int64 two = {2}> {
            rows = SplitToSequence <keepdims = 0> (x)
            a = SequenceAt (rows, last)
            b = Neg (a)
            pair = SequenceConstruct (a, b)
            y = ConcatFromSequence <axis = 1, new_axis = 1> (pair)
            chunks = SplitToSequence <axis = 1> (x, two)
            z = SequenceAt (chunks, last)
        }""",
    )
    check(zdpu, path, x=random(3, 5))


@pytest.mark.parametrize(
    ("opset", "node"),
    [
        (7, 'Upsample <mode = "linear", scales = [1.0, 1.0, 2.0, 3.0]> (x)'),
        (9, "Upsample (x, up)"),
        (10, "Resize (x, down)"),
        (10, 'Resize <mode = "linear"> (x, up)'),
        (11, "Resize (x, none, up)"),
        (13, "Resize (x, , nhwc)"),
        (9, "Slice <starts = [1, -3], ends = [99, -1], axes = [1, 3]> (x)"),
        (9, "Pad <pads = [0, 0, 1, -1, 0, 0, 2, 0], value = 1.5> (x)"),
        (9, "Clip <max = 0.5> (x)"),
        (9, "Unsqueeze <axes = [4, 0]> (x)"),
        (11, "Softmax <axis = 2> (x)"),
        (11, "ReduceSum <axes = [1, -1], keepdims = 0> (x)"),
        (11, 'MaxPool <kernel_shape = [2, 3], strides = [2, 2], auto_pad = "SAME_LOWER"> (x)'),
    ],
)
def test_older_forms(zdpu, tmp_path, opset, node):
    constants = """float[4] up = {1, 1, 2, 3}, float[4] down = {1, 1, 0.6, 0.5},
        float[4] nhwc = {1, 2, 2, 1}, float[0] none = {}"""
    text = f"net (float[1, 4, 5, 6] x) => (float[] y) <{constants}> {{ y = {node} }}"
    check(zdpu, from_text(tmp_path, text, opset), x=random(1, 4, 5, 6))


@pytest.mark.parametrize(
    "node",
    [
        "com.microsoft.QLinearMul (q, s, z, q, s, z, t, z)",
        "com.microsoft.QLinearSigmoid (q, s, z, t, z)",
        "com.microsoft.QLinearLeakyRelu <alpha = 0.3> (q, s, z, t, z)",
        "com.microsoft.QLinearGlobalAveragePool <channels_last = 1> (q, s, z, t, z)",
        "com.microsoft.QLinearConcat <axis = 1> (t, z, q, s, z, q, t, z)",
        "com.microsoft.QGemm <transB = 1> (flat, s, z, w, scales, zeroes, bias, t, z)",
        "Pad (q, pads, z)",
        "Pad (q, pads)",
        "Clip (q, z)",
        "MaxPool <kernel_shape = [2, 2]> (q)",
    ],
)
def test_operators_on_quantized_values(zdpu, tmp_path, node):
    path = from_text(
        tmp_path,
        f"""net (float[1, 2, 3, 2] x) => (float[] y) <float s = {{0.031}}, float t = {{0.043}},
            uint8 z = {{120}}, int64[8] pads = {{0, 0, 1, 0, 0, 0, 0, 1}},
            uint8[2, 2] w = {{3, 250, 100, 40}}, float[2] scales = {{0.011, 0.003}},
            uint8[2] zeroes = {{128, 90}}, int32[2] bias = {{700, -9000}}> {{
            q = QuantizeLinear (x, s, z)
            flat = Flatten <axis = 3> (q)
            r = {node}
            y = DequantizeLinear (r, t, z)
        }}""",
    )
    check(zdpu, path, x=random(1, 2, 3, 2))


def test_grouped_transposed_and_one_dimensional_layers(zdpu, tmp_path):
    net = Net()
    x = net.node("Conv", net.input("x", [2, 4, 11]), net.weights(6, 2, 3), group=2, dilations=[2])
    x = net.node("AveragePool", x, kernel_shape=[2], strides=[2], ceil_mode=1)
    options = {"group": 3, "strides": [3], "pads": [1, 0], "output_padding": [2]}
    x = net.node("ConvTranspose", x, net.weights(6, 3, 4), net.weights(9), **options)
    check(zdpu, net.save(tmp_path / "net.onnx", x), x=random(2, 4, 11))


def test_suppression_in_a_compiled_detector(zdpu, tmp_path):
    """The layer and its input are exact in int8, so the same boxes must survive."""
    path = from_text(
        tmp_path,
        """net (float[1, 5, 4, 4] x) => (int64[N, 3] kept, float[1, N, 4] found) <
            float[5, 1, 1, 1] w = {1, 1, 1, 1, 0.5}, int64[3] rows = {1, 5, 16},
            int64[2] parts = {4, 1}, int64[1] most = {12}, float[1] overlap = {0.2},
            float[1] least = {0.4}, int64 last = {2}> {
            head = Conv <group = 5> (x, w)
            flat = Reshape (head, rows)
            corners, scores = Split <axis = 1> (flat, parts)
            boxes = Transpose <perm = [0, 2, 1]> (corners)
            kept = NonMaxSuppression (boxes, scores, most, overlap, least)
            index = Gather <axis = 1> (kept, last)
            found = Gather <axis = 1> (boxes, index)
        }""",
    )
    x = zdpu.save(
        "x.npy", np.float32(np.random.default_rng(0).permutation(80) / 32).reshape(5, 4, 4)
    )
    expected = run_onnxruntime(path, {"x": np.load(x)[None]})
    assert "kept_count" in zdpu("compile", path, "--calib", x, "-o", "net.zdpu").stderr
    outputs = zdpu.run("net.zdpu", "-i", x)
    (count,) = outputs["kept_count"]
    assert 1 < count < len(outputs["kept"]) == 12
    np.testing.assert_array_equal(outputs["kept"][:count], expected["kept"])
    np.testing.assert_array_equal(outputs["kept"][count:], -1)
    np.testing.assert_array_equal(outputs["found"][:, :count], expected["found"])


def test_sampling_between_quantized_layers(zdpu, tmp_path):
    net = Net(opset=20)
    x = net.input("x", [1, 4, 12, 12])
    grid = net.node("Transpose", net.node("Tanh", net.conv(x, 4, 2)), perm=[0, 2, 3, 1])
    y = net.conv(net.node("GridSample", net.conv(x, 4, 8), grid), 8, 4)
    path, data = net.save(tmp_path / "net.onnx", y), random(1, 4, 12, 12)
    actual = zdpu.run(path, "--calib", zdpu.save("x.npy", data), "-i", "x.npy")[y]
    expected = run_onnxruntime(path, {"x": data})[y]
    assert np.linalg.norm(actual - expected) < 0.25 * np.linalg.norm(expected)


def test_float16_model(zdpu, tmp_path):
    net, w = Net(), random(4, 3).astype(np.float16)
    y = net.node("MatMul", net.input("x", [2, 4], np.float16), w, output="y")
    x = random(2, 4).astype(np.float16)
    expected = (x.astype(np.float32) @ w.astype(np.float32)).astype(np.float16)
    assert_close(run_float(zdpu, net.save(tmp_path / "net.onnx", y), {"x": x}), {y: expected}, 1e-3)


def test_nodes_in_any_order_and_their_names(zdpu, tmp_path):
    path = from_text(
        tmp_path,
        """net (float[1, 4] x) => (float[1, 4] y) {
            [twin] y = Neg (b)
            [twin] b = Exp (a)
            [first] a = Abs (x)
            unused = Relu (x)
        }""",
    )
    x = random(1, 4)
    assert_close(run_float(zdpu, path, {"x": x}), {"y": -np.exp(np.abs(x))})
    nodes = {node["name"]: node for node in zdpu.json("inspect", path)["nodes"]}
    assert set(nodes) == {"y", "b", "first", "unused"}
    assert nodes["unused"]["device"] == "folded"


def test_chain_of_ten_thousand_layers(zdpu, tmp_path):
    net = Net()
    x = net.input("x", [1, 2, 2, 2])
    swap = net.constant(np.float32([[0, 1], [1, 0]]).reshape(2, 2, 1, 1))
    for _ in range(10_001):
        x = net.node("Relu", net.node("Conv", x, swap))
    net.nodes.reverse()
    graph = helper.make_graph(net.nodes, "net", net.inputs, [], net.constants)
    graph.output.add(name=x)
    onnx.save(helper.make_model(graph), tmp_path / "net.onnx")
    data = np.abs(random(1, 2, 2, 2))
    assert_close(run_float(zdpu, "net.onnx", {"x": data}), {x: data[:, ::-1]}, 0)


UNKNOWN = """net (float[1, 4] x, float[1] limit) => (float[1, 4] y) {
    [act] a = Relu (x)
    [one] b = local.Mystery (a, limit)
    [two] c = local.Mystery (b)
    [three] y = Det (c)
}"""


def test_unknown_operators_are_listed_together(zdpu, tmp_path):
    message = refusal(zdpu, from_text(tmp_path, UNKNOWN))
    assert "Mystery (node 'one' and 1 more), Det (node 'three')" in message
    assert "--plugin" in message


@pytest.mark.parametrize("name", ["a", "act"])
def test_outputs_cut_off_what_is_unknown(zdpu, tmp_path, name):
    x = random(1, 4)
    outputs = run_float(zdpu, from_text(tmp_path, UNKNOWN), {"x": x}, "--outputs", name)
    assert_close(outputs, {name: np.maximum(x, 0)}, 0)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ((), "--shape x=1x3x?x?"),
        (("--shape", "x=1x4x8x8"), "?x3x?x?, which cannot become 1x4x8x8"),
        (("--shape", "x=1x3x8x8", "--shape", "z=1"), "z=1 names no input; the model has 'x'"),
        (("--shape", "x=1x3x8x8", "--outputs", "z"), "no tensor or node is named 'z'"),
    ],
)
def test_wrong_options(zdpu, tmp_path, args, words):
    path = from_text(tmp_path, "net (float[N, 3, H, W] x) => (float[] y) { y = Relu (x) }")
    assert words in refusal(zdpu, path, *args)


HUGE = "int64[3] n = {4294967296, 4294967296, 4}"


@pytest.mark.parametrize(
    ("constants", "nodes", "words"),
    [
        ("", "a = Add (x, b) b = Neg (a) y = Neg (b)", "cycle"),
        ("", "y = Add (x, y)", "cycle"),
        ("", "[sum] y = Add (x, ghost)", "node 'sum' reads 'ghost', which nothing defines"),
        ("", "z = Neg (x)", "nothing defines output 'y'"),
        ("", "y = Neg (x) y = Abs (x)", "'y' is defined twice"),
        ("", "[sum] y = Add (x)", "node 'sum' (Add): input 1 is missing"),
        ("", "y = Softmax <axis = 2> (x)", "no axis 2"),
        ("", 'y = Softmax <axis = "last"> (x)', "'axis' has the wrong type"),
        ("", "y = Reshape (x, x)", "must be a constant"),
        (HUGE, "y = Reshape (x, n)", "cannot reshape 1x4"),
        (HUGE, "y = Expand (x, n)", "over the limit"),
        (HUGE, "y = ConstantOfShape (n)", "over the limit"),
        ("int64 a = {1}, int64 b = {200000000}", "y = Range (a, b, a)", "limit 16777216"),
        ("int64[7] n = {0, 1, 2, 3, 4, 5, 6}", "y = Unsqueeze (x, n)", "rank 9, limit 8"),
        ("float[1000, 1000] n = {1}", "y = Add (x, n)", "1 values, but its shape needs 1000000"),
    ],
)
def test_malformed_graphs(zdpu, tmp_path, constants, nodes, words):
    text = f"net (float[1, 4] x) => (float[] y) {constants and f'<{constants}>'} {{ {nodes} }}"
    assert words in refusal(zdpu, from_text(tmp_path, text))


def calls(levels, body):
    """Functions F0, F1... each of which calls the next, written F in the body."""
    head = '<domain: "local", opset_import: ["" : 17, "local" : 1]>'
    text = "net (float[1] x) => (float[1] y) { y = local.F0 (x) }"
    for level in range(levels):
        text += f"{head} F{level} (x) => (y) {{ {body.replace('F', f'local.F{level + 1}')} }}"
    return text + f"{head} F{levels} (x) => (y) {{ y = Neg (x) }}"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (calls(1000, "y = F (x)"), "nested deeper than the limit of 32"),
        (calls(1, "y = F (x)").replace("Neg", "local.F0"), "nested deeper than the limit of 32"),
        (calls(30, "a = F (x) y = F (a)"), "more than the limit of 1000000 nodes"),
    ],
    ids=["deep", "recursive", "doubling"],
)
def test_runaway_functions(zdpu, tmp_path, text, words):
    assert words in refusal(zdpu, from_text(tmp_path, text))


def field(number, payload):
    length, size = b"", len(payload)
    while size > 127:
        length, size = length + bytes([size & 127 | 128]), size >> 7
    return bytes([number << 3 | 2]) + length + bytes([size]) + payload


def test_deeply_nested_branches(zdpu, tmp_path):
    """Written by hand, because the protobuf library has a limit of its own."""
    node = helper.make_node("If", ["x"], ["y"]).SerializeToString()
    graph = helper.make_graph([], "net", [helper.make_tensor_value_info("x", 9, [])], [])
    graph.output.add(name="y")
    nested = b""
    for _ in range(5000):
        nested = field(1, node + field(5, field(1, b"then_branch") + field(6, nested)))
    model = helper.make_model(graph).SerializeToString() + field(7, nested)
    (tmp_path / "net.onnx").write_bytes(model)
    assert "nested deeper than the limit of 32" in refusal(zdpu, "net.onnx")


def test_cut_off_file(zdpu, tmp_path):
    net = Net()
    path = net.save(tmp_path / "net.onnx", net.conv(net.input("x", [1, 3, 8, 8]), 3, 4))
    whole = path.read_bytes()
    opset = len(field(8, onnx.load(path).opset_import[0].SerializeToString()))
    for size in (3, 40, len(whole) // 2, len(whole) - opset, len(whole) - 1):
        path.write_bytes(whole[:size])
        assert "net.onnx: the ONNX file is cut off" in refusal(zdpu, path)


def with_external_weights(folder, **entries):
    weights = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[4])
    weights.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        weights.external_data.add(key=key, value=str(value))
    net = Net()
    y = net.node("Add", net.input("x", [4]), "w", output="y")
    graph = helper.make_graph(
        net.nodes, "net", net.inputs, [onnx.ValueInfoProto(name=y)], [weights]
    )
    (folder / "net.onnx").write_bytes(helper.make_model(graph).SerializeToString())
    return folder / "net.onnx"


def test_external_data(zdpu, tmp_path):
    x, w = random(4), random(4, seed=1)
    folder = tmp_path / "model"
    (folder / "weights").mkdir(parents=True)
    (folder / "weights/w..bin").write_bytes(b"odd" + w.tobytes())
    path = with_external_weights(folder, location="weights/w..bin", offset=3, length=16)
    assert_close(run_float(zdpu, path, {"x": x}), {"y": x + w}, 0)

    for entries, words in [
        ({"location": "absent.bin"}, "absent.bin"),
        ({"location": "weights/w..bin", "offset": 4}, "cut off"),
        ({"location": "weights/w..bin", "offset": 2**64 - 1}, "cut off"),
        ({"location": "weights/w..bin", "length": 12}, "12 bytes, but its shape needs 16"),
    ]:
        assert words in refusal(zdpu, with_external_weights(folder, **entries))


def test_external_data_stays_in_the_folder(zdpu, tmp_path):
    folder, other = tmp_path / "model", tmp_path / "model-other"
    folder.mkdir()
    other.mkdir()
    (other / "w.bin").write_bytes(bytes(16))
    (folder / "link.bin").symlink_to(other / "w.bin")
    (folder / "linked").symlink_to(other)
    for location in ("../model-other/w.bin", other / "w.bin", "link.bin", "linked/w.bin"):
        path = with_external_weights(folder, location=location)
        assert "outside the model's folder" in refusal(zdpu, path)


def test_model_and_data_linked_from_a_cache(zdpu, tmp_path):
    x, w = random(4), random(4, seed=1)
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir()
    snapshot.mkdir()
    (blobs / "1234").write_bytes(w.tobytes())
    (snapshot / "w.bin").symlink_to(blobs / "1234")
    (snapshot / "net.onnx").symlink_to(with_external_weights(blobs, location="w.bin"))
    assert_close(run_float(zdpu, snapshot / "net.onnx", {"x": x}), {"y": x + w}, 0)


def zipped(*names):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name in names:
            archive.writestr(name, "{}")
    return data.getvalue()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (zipped("archive/data.pkl", "archive/data/0"), "torch.load('model.bin')"),
        (zipped("net/data.pkl", "net/constants.pkl"), "torch.jit.load('model.bin')"),
        (pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2), "torch.load('model.bin')"),
        (b"\x08\x01" + field(2, field(1, b"tags")), "tf2onnx.convert --saved-model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (zipped("x.npy"), "not a model"),
        (numpy_helper.from_array(np.zeros(3)).SerializeToString(), "not a model"),
    ],
    ids=range(7),
)
def test_files_of_frameworks(zdpu, tmp_path, content, words):
    (tmp_path / "model.bin").write_bytes(content)
    assert words in refusal(zdpu, "model.bin")


def test_saved_model_folder(zdpu, tmp_path):
    (tmp_path / "saved").mkdir()
    (tmp_path / "saved/saved_model.pb").touch()
    assert "tf2onnx.convert --saved-model 'saved'" in refusal(zdpu, "saved")
