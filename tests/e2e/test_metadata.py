# SPDX-License-Identifier: MIT
"""What a model says of itself: signatures, preprocessing, classes and the options of its code."""

import ctypes
import json
import zipfile

import flatbuffers
import numpy as np
import onnx
import pytest
from PIL import Image
from support import BUILD, Net, assert_same, shared
from tflite_net import TfliteNet, litert, make

F32 = np.float32
NAMES = ["cat", 'driver\'s "cab"', "a\\b, {c}: d", "猫 🐈"]


def stored(zdpu, model, *options):
    """The metadata of the QDQ file that is made from a model, as ONNX's own reader finds it."""
    zdpu("quantize", model, *options, "-o", "stored.onnx")
    (entry,) = onnx.load(zdpu.folder / "stored.onnx").metadata_props
    assert entry.key == "zdpu"
    return json.loads(entry.value)


def classes_of(path):
    """Through the runtime's public calls."""

    class Info(ctypes.Structure):
        _fields_ = [
            ("before", ctypes.c_uint64 * 5),
            ("count", ctypes.c_uint),
            ("names", ctypes.POINTER(ctypes.c_char_p)),
        ]

    lib, error = ctypes.CDLL(BUILD / "userspace/libzdpu.so.0"), ctypes.create_string_buffer(2048)
    lib.zdpu_device_open.restype = lib.zdpu_model_load.restype = ctypes.c_void_p
    lib.zdpu_model_info.restype = ctypes.POINTER(Info)
    device = ctypes.c_void_p(lib.zdpu_device_open(b"emu", None, error))
    model = ctypes.c_void_p(lib.zdpu_model_load(device, bytes(path), None, error))
    assert model, error.value
    info = lib.zdpu_model_info(model)[0]
    names = [name.decode() for name in info.names[: info.count]]
    lib.zdpu_model_del(model)
    lib.zdpu_device_close(device)
    return names


@pytest.fixture
def picture(zdpu):
    pixels = np.random.default_rng(0).integers(0, 256, (5, 8, 3), np.uint8)
    Image.fromarray(pixels).save(zdpu.folder / "picture.png")
    return "picture.png"


def small_onnx(zdpu, /, **properties):
    net = Net()
    y = net.node("Sigmoid", net.conv(net.input("x", [1, 3, 8, 8]), 3, 4))
    model = onnx.load(net.save(zdpu.folder / "net.onnx", net.conv(y, 4, 4)))
    onnx.helper.set_model_props(model, properties)
    onnx.save(model, zdpu.folder / "net.onnx")
    return "net.onnx"


@pytest.mark.parametrize("output", ["q.onnx", "net.zdpu", "net.xmodel"])
def test_every_written_file_keeps_the_preprocessing(zdpu, picture, output):
    options = ["--preprocess", "imagenet", "--bgr", "--resize", "letterbox:9"]
    model = small_onnx(zdpu), "--calib", picture, *options
    target = [] if output == "q.onnx" else ["--target", "B4096"]
    zdpu("quantize" if output == "q.onnx" else "compile", *model, *target, "-o", output)
    assert_same(zdpu.run(output, "-i", picture), zdpu.run(*model, "-i", picture))


def test_preprocessing_is_added_to_a_compiled_xmodel(zdpu, picture):
    model = shared("xmodel/zerodce_b4096.xmodel")
    zdpu("compile", model, "--target", "B4096", "--scale", "0.25", "-o", "net.xmodel")
    assert b'"scale":0.25' in (zdpu.folder / "net.xmodel").read_bytes()


@pytest.mark.parametrize("suffix", ["zdpu", "xmodel"])
@pytest.mark.parametrize("option", ["--conservative", "--approximate", "--disable"])
def test_compiling_again_keeps_the_options(zdpu, picture, option, suffix):
    net = Net()
    x = net.conv(net.input("x", [1, 3, 32, 32]), 3, 8)
    x = net.conv(net.node("Sigmoid", net.node("Clip", x, F32(0), F32(6))), 8, 8)
    x = net.node("ArgMax", net.node("Clip", x, F32(0), F32(6)), axis=1)
    model = net.save(zdpu.folder / "net.onnx", x), "--calib", picture, "--preprocess", "unit"
    options = [option]
    if option == "--disable":
        known = zdpu("compile", *model, "--disable", "?", "-o", "a.zdpu", status=2).stderr
        options.append(known.split("takes ")[1].split(";")[0].replace(" ", ""))

    def code(*source):
        zdpu("compile", *source, "--target", "B512", "-o", f"again.{suffix}")
        lines = zdpu("disasm", f"again.{suffix}", "--raw-dir", "raw")
        parts = sorted((zdpu.folder / "raw").iterdir())
        words = [part.read_bytes() for part in parts]
        assert lines and [part.unlink() for part in parts]
        return words

    zdpu("compile", *model, *options, "--target", "B4096", "-o", f"first.{suffix}")
    assert code(f"first.{suffix}") == code(f"first.{suffix}", *options)
    assert option[2:].encode() in (zdpu.folder / f"again.{suffix}").read_bytes()
    if suffix == "zdpu":
        assert code("first.zdpu") == code(*model, *options) != code(*model)


@pytest.mark.parametrize(
    ("properties", "resize"),
    [
        ({"author": "Ultralytics", "task": "detect"}, "letterbox"),
        ({"author": "Ultralytics", "task": "classify"}, "crop"),
        ({"author": "Ultralytics", "description": "Ultralytics rtdetr-l model"}, "stretch"),
        ({"stride": "32"}, "letterbox"),
    ],
)
def test_ultralytics_exports(zdpu, picture, properties, resize):
    model = small_onnx(zdpu, names=str(dict(enumerate(NAMES))), **properties), "--calib", picture
    assert stored(zdpu, *model)["classes"] == NAMES
    explicit = "--preprocess", "unit", "--resize", resize.replace("box", "box:114")
    outputs = zdpu.run(*model, "-i", picture)
    zdpu("compile", "stored.onnx", "-o", "net.zdpu")
    assert classes_of(zdpu.folder / "net.zdpu") == NAMES
    assert_same(outputs, zdpu.run(small_onnx(zdpu), *model[1:], *explicit, "-i", picture))


@pytest.mark.parametrize("names", ["{1: 'a', 0: 'b'}", "{0: 'a", "", "[[[", "7", "{0: 'a\\"])
def test_names_that_make_no_sense_are_left_out(zdpu, picture, names):
    model = small_onnx(zdpu, author="Ultralytics", names=names)
    assert "classes" not in stored(zdpu, model, "--calib", picture)


def test_damaged_metadata_of_ours_is_refused(zdpu):
    model = small_onnx(zdpu, zdpu='{"preprocess": {"x": {"scale": "big"}}}')
    assert "the preprocessing of input 'x'" in zdpu.refuses("inspect", model)


def description(mean, std, labels):
    """TFLite metadata, which LiteRT's package has no classes for."""
    b = flatbuffers.Builder()

    def table(**fields):
        b.StartObject(8)
        for key, value in fields.items():
            (b.PrependInt8Slot if key[0] == "b" else b.PrependUOffsetTRelativeSlot)(
                int(key[1:]), value, 0
            )
        return b.EndObject()

    def one(item):
        b.StartVector(4, 1, 4)
        b.PrependUOffsetTRelative(item)
        return b.EndVector()

    options = table(f0=b.CreateNumpyVector(F32(mean)), f1=b.CreateNumpyVector(F32(std)))
    source = table(f4=one(table(b0=1, f1=options)))
    result = table(f6=one(table(f0=b.CreateString(labels), b2=2)))
    b.Finish(table(f3=one(table(f2=one(source), f3=one(result)))), file_identifier=b"M001")
    return bytes(b.Output())


def small_tflite(zdpu, metadata=None, **files):
    net, fields = TfliteNet(), {}
    window = {"options": "Conv2D", "stride_h": 1, "stride_w": 1}
    y = net.op("CONV_2D", net.x(1, 8, 8, 3), net.random(4, 1, 1, 3), net.random(4), **window)
    if metadata:
        net.buffers.append(make("Buffer", data=np.frombuffer(metadata, np.uint8)))
        fields["metadata"] = [make("Metadata", name="TFLITE_METADATA", buffer=len(net.buffers) - 1)]
    path = net.save(zdpu.folder / "net.tflite", y, **fields)
    with zipfile.ZipFile(path, "a") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return path


def test_tflite_metadata(zdpu, picture):
    metadata = description([1, 2, 3], [127.5], "labels.txt")
    model = small_tflite(zdpu, metadata, **{"labels.txt": "\r\n".join(NAMES) + "\r\n"})
    assert stored(zdpu, model, "--calib", picture)["classes"] == NAMES
    run = "--device", "float", "-i", picture
    assert_same(
        zdpu.run(model, *run),
        zdpu.run(small_tflite(zdpu), *run, "--mean", "1,2,3", "--std", "127.5"),
    )


@pytest.mark.parametrize("cut", [None, 40])
def test_a_model_runs_without_its_labels_or_with_damaged_metadata(zdpu, picture, cut):
    model = small_tflite(zdpu, description([1], [2], "labels.txt")[:cut])
    result = zdpu("compile", model, "--calib", picture, "-o", "net.zdpu")
    assert ("metadata is damaged" if cut else "has no 'labels.txt'") in result.stderr


@pytest.mark.parametrize(("name", "text"), [("metadata.json", json.dumps), ("temp_meta.txt", str)])
def test_ultralytics_tflite(zdpu, picture, name, text):
    keys = {"author": "Ultralytics", "args": {"names": [1]}, "names": dict(enumerate(NAMES))}
    found = stored(zdpu, small_tflite(zdpu, **{name: text(keys)}), "--calib", picture)
    assert found["classes"] == NAMES
    assert found["preprocess"]["t0"]["fill"] == 114


def signed(zdpu, *keys):
    """Twelve outputs and two inputs, in the converter's orders."""
    net = TfliteNet()
    a, b = net.x(3), net.x(3)
    outputs = [net.op("ADD", net.op("SUB", a, b), F32(i)) for i in range(12)]

    def maps(ports):
        return [make("TensorMap", name=name, tensor_index=ports[name]) for name in sorted(ports)]

    results = maps({f"output_{i}": y for i, y in enumerate(outputs)})
    signatures = [
        make("SignatureDef", signature_key=key, inputs=maps({"r": a, "l": b}), outputs=results[i:])
        for i, key in enumerate(keys)
    ]
    return net.save(zdpu.folder / "net.tflite", outputs[::-1], signature_defs=signatures)


@pytest.mark.parametrize("keys", [["only"], ["serving_default", "other"]])
def test_ports_are_those_of_the_signature(zdpu, keys):
    model, feed = signed(zdpu, *keys), {"l": F32([1, 2, 3]), "r": F32([9, 7, 5])}
    files = [f"-i{zdpu.save(name, value)}.npy" for name, value in feed.items()]
    expected = litert(model).get_signature_runner(keys[0])(**feed)
    in_order = {f"output_{i}": expected[f"output_{i}"] for i in range(12)}
    assert_same(zdpu.run(model, "--device", "float", *files), in_order)
    assert list(zdpu.run(model, "--device", "float", "--outputs", "output_3", *files)) == [
        "output_3"
    ]


def test_a_signature_in_doubt_is_asked_for(zdpu):
    model = signed(zdpu, "encode", "decode")
    assert "give --signature one of 'encode', 'decode'" in zdpu.refuses("inspect", model)
    assert zdpu.json("inspect", model, "--signature", "decode")["outputs"][0]["name"] == "output_1"
    assert "is for TFLite" in zdpu.refuses("inspect", small_onnx(zdpu), "--signature", "decode")
