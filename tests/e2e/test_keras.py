# SPDX-License-Identifier: MIT
"""Keras files. tests/models/README.md says how real Keras saved the ones that are kept."""

import json
import shutil
import subprocess
import zipfile

import h5py
import numpy as np
import pytest
from keras_net import KerasNet, assert_matches_keras, recorded, saved_names, unpack_saved
from support import BUILD, assert_same, shared

F32 = np.float32
IN_FLOAT = "--device", "float"
KERNEL = "model_weights/dense/dense/kernel:0"


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    return unpack_saved(tmp_path_factory.mktemp("keras"))


def only(outputs):
    (array,) = outputs.values()
    return array


def dense(net, x="x", **config):
    weights = {"kernel": np.eye(4), "bias": np.arange(4)}
    return net.layer("Dense", x, weights=weights, **{"name": "dense", "units": 4} | config)


@pytest.fixture
def small(zdpu):
    net = KerasNet(4)
    return net.save(zdpu.folder / "net.h5", dense(net))


@pytest.mark.parametrize("name", saved_names())
def test_the_result_is_that_of_keras(zdpu, saved, name):
    assert_matches_keras(zdpu, saved / name)


@pytest.mark.parametrize("name", ["2/pyramid.h5", "3/pyramid.keras"])
def test_a_shared_head_is_on_the_dpu_and_stored_once(zdpu, saved, name):
    inputs, expected = recorded(zdpu, saved / name)
    zdpu("compile", saved / name, "--calib", "x0.npy", "-o", "net.zdpu")
    report = zdpu.json("inspect", "net.zdpu")
    (part,) = report["parts"]
    head = 2 * 9 * 16 * 16
    assert part["device"] == "dpu" and head < part["constant_bytes"] < 2 * head
    assert [port["name"] for port in report["outputs"]] == ["head", "head_1", "head_2"]
    outputs = zdpu.run("net.zdpu", *inputs)
    assert_same(outputs, zdpu.run("net.zdpu", *inputs, "--device", "ref"))
    for actual, wanted in zip(outputs.values(), expected, strict=True):
        assert np.linalg.norm(actual - wanted) < 0.1 * np.linalg.norm(wanted)


@pytest.mark.parametrize(
    ("name", "inputs", "outputs"),
    [("2/named_ends.h5", "a b", "boxes scores"), ("3/named_ends.keras", "a b", "boxes scores")],
)
def test_ports_take_the_keys_of_dictionaries(zdpu, saved, name, inputs, outputs):
    report = zdpu.json("inspect", saved / name)
    assert [port["name"] for port in report["inputs"]] == inputs.split()
    assert [port["name"] for port in report["outputs"]] == outputs.split()


def test_sizes_and_ends_can_be_chosen(zdpu, saved):
    model = saved / "3/pyramid.keras"
    nodes = [node["name"] for node in zdpu.json("inspect", model)["nodes"]]
    inner = next(name for name in nodes if name.startswith("head:2/"))
    report = zdpu.json("inspect", model, "--shape", "picture=3x16x16x3", "--outputs", inner)
    assert [(y["name"], y["shape"]) for y in report["outputs"]] == [(inner, [3, 2, 2, 16])]
    net = KerasNet(None, 4)
    assert "--shape x=1x?x4" in zdpu.refuses("inspect", net.save(zdpu.folder / "a.h5", dense(net)))


def test_operators_of_the_first_tensorflow_2(zdpu):
    net = KerasNet(2, 2)

    def op(kind, *inputs, constants, **attributes):
        node = {"op": kind, "attr": attributes}
        return net.layer("TensorFlowOpLayer", *inputs, node_def=node, constants=constants)

    y = op("Sub", op("Relu6", "x", constants={}), constants={"0": [1.0, 2.0]})
    y = op("ConcatV2", "x", y, constants={"2": 1})
    y = op("Mean", y, constants={"1": [2]}, keep_dims={"b": True})
    x = F32([[[-1, 3], [7, 2]]])
    outputs = zdpu.run(net.save(zdpu.folder / "a.h5", y), *IN_FLOAT, "-i", zdpu.save("x.npy", x))
    expected = np.concatenate([x, F32([1, 2]) - x.clip(0, 6)], 1).mean(2, keepdims=True)
    np.testing.assert_array_equal(only(outputs), expected, strict=True)


def test_a_sequential_of_the_first_keras_2(zdpu):
    net = KerasNet(4)
    dense(net, batch_input_shape=[None, 4])
    net.layer("ReLU", max_value={"type": "ndarray", "value": 2.5})
    layers = [{key: layer[key] for key in ("class_name", "config")} for layer in net.layers[1:]]
    model = net.save(zdpu.folder / "a.h5", config={"class_name": "Sequential", "config": layers})
    x = f"dense_input={zdpu.save('x.npy', F32([[-1, 0, 0, 0]]))}"
    assert only(zdpu.run(model, *IN_FLOAT, "-i", x)).tolist() == [[0, 1, 2, 2.5]]


@pytest.mark.parametrize("version", ["2", "3"])
@pytest.mark.parametrize("name", ["nested", "thawed"])
def test_weights_with_the_names_of_other_layers_go_by_order(zdpu, saved, version, name):
    model = shutil.copy(saved / version / f"{name}.h5", zdpu.folder)
    with h5py.File(model, "r+") as file:
        for group in file["model_weights"].values():
            old = list(group.attrs["weight_names"])
            new = [f"old{i}/{path.split('/')[-1]}" for i, path in enumerate(old)]
            for source, path in zip(old, new, strict=True):
                group.move(source, path)
            group.attrs["weight_names"] = np.array(new, "S")
    inputs, expected = recorded(zdpu, saved / version / name)
    outputs = list(zdpu.run(model, *IN_FLOAT, *inputs).values())
    # Only names can place the weights of the fourth, a frozen Sequential within another.
    np.testing.assert_allclose(outputs[:3], expected[:3], atol=1e-4)


def test_a_long_list_of_weights_is_in_parts(zdpu, small):
    with h5py.File(small, "r+") as file:
        group = file["model_weights/dense"]
        del group.attrs["weight_names"]
        for part, name in enumerate(["kernel", "bias"]):
            group.attrs[f"weight_names{part}"] = [f"dense/{name}:0"]
    outputs = zdpu.run(small, *IN_FLOAT, "-i", zdpu.save("x.npy", F32([[1, 1, 1, 1]])))
    assert only(outputs).tolist() == [[1, 2, 3, 4]]


def test_a_quantized_file_gives_the_bytes_of_its_compiled_twin(zdpu, standins):
    models = [shared(f"xmodel/tf2_custom_op_{end}") for end in ("quantized.h5", "v30.xmodel")]
    random = np.random.default_rng(0)
    for part, size in (0, [8, 28, 28, 1]), (2, [8, 2, 2, 64]):
        x = zdpu.save("x.npy", random.integers(-64, 64, size, np.int8))
        options = "--plugin", standins, "--part", part, "-i", x
        ours, theirs = (only(zdpu.run(model, *options)).ravel() for model in models)
        assert ours.tolist() == theirs.tolist() and len(set(ours)) > 10


def test_so_does_the_generator_with_the_positions_of_its_twin(zdpu):
    """The twin comes from another calibration, which chose three other positions."""
    model = zdpu.folder / "gan.h5"
    shutil.copyfile(shared("xmodel/gan_fashion_quantized.h5"), model)
    with h5py.File(model, "r+") as file:
        file["model_weights/quant_Input/quant_Input/quant_Input_pos:0"][()] = 4
        for layer in "quant_activation1", "quant_upsampling2":
            file[f"model_weights/{layer}/{layer}/output_0_pos:0"][()] = 5
    x = np.random.default_rng(0).integers(-40, 40, [2, 128], np.int8)
    ours = only(zdpu.run(model, "-i", zdpu.save("x.npy", F32(x) / 16)))
    theirs = only(zdpu.run(shared("xmodel/gan_fashion_b1600.xmodel"), "-i", zdpu.save("x.npy", x)))
    np.testing.assert_array_equal(ours, theirs, strict=True)
    assert len(np.unique(ours)) > 50


def vitis_average(zdpu, kind, weights, **parameters):
    net = KerasNet(7, 7, 4)
    x = net.layer("Vitis>VitisQuantize", "x", name="q", weights={"q_pos": 4})
    quantizers = {"config": {"output_quantizers": [{"quantizer_params": parameters}]}}
    layer = {"class_name": f"Vitis>{kind}", "config": {"name": "mean", "pool_size": [7, 7]}}
    y = net.layer(
        "Vitis>QuantizeWrapper", x, layer=layer, quantize_config=quantizers, weights=weights
    )
    return net.save(zdpu.folder / "net.h5", y)


@pytest.mark.parametrize("kind", ["AveragePooling2D", "VitisGlobalAveragePooling2D"])
def test_a_quantized_average_has_the_fraction_of_its_quantizer(zdpu, kind):
    model = vitis_average(zdpu, kind, {"output_0_pos": 4})
    levels = np.random.default_rng(0).integers(0, 128, [16, 7, 7, 4])
    x = "-i", zdpu.save("x.npy", F32(levels / 16))
    expected = np.floor(levels.sum((1, 2)) * 21 / 1024 + 0.5) / 16
    zdpu("quantize", model, "-o", "q.onnx")
    for file in model, "q.onnx":
        np.testing.assert_array_equal(only(zdpu.run(file, *x)).reshape(16, 4), expected)


@pytest.mark.parametrize(
    ("weights", "parameters", "words"),
    [
        ({"output_0_max": 3}, {}, "strategy 'pof2s'"),
        ({"output_0_pos": 3}, {"bit_width": 4}, "not signed 8-bit"),
        ({"output_0_log_th": 3}, {}, "get_deploy_model()"),
        ({"output_0_pos": np.nan}, {}, "the position of its output_0 is nan"),
    ],
)
def test_other_quantizers_are_named(zdpu, weights, parameters, words):
    model = vitis_average(zdpu, "AveragePooling2D", weights, **parameters)
    assert words in zdpu.refuses("inspect", model)


def test_a_lambda_is_never_run(zdpu):
    net = KerasNet(4)
    code = ["__import__('os').mkdir('ran')", None, None]
    y = net.layer("Lambda", dense(net), name="scale", function=code, function_type="lambda")
    model = net.save(zdpu.folder / "net.h5", y)
    message = zdpu.refuses("compile", model, "-o", "net.zdpu")
    assert "unknown operator Lambda (node 'scale')" in message
    assert "--outputs dense" in message and "TFLiteConverter.from_keras_model(model)" in message
    assert zdpu.json("inspect", model, "--outputs", "dense")["parts"][0]["device"] == "dpu"


@pytest.mark.parametrize(("kind", "name"), [("mine>Tell", "layer"), ("Lambda", "Tell")])
def test_a_plugin_gets_the_settings_of_its_layer(zdpu, teller, kind, name):
    net = KerasNet(4)
    y = net.layer(kind, "x", name=name, int=-3, floats=[1, 0.5], string="hi", none=None)
    x = "-i", zdpu.save("x.npy", np.ones([1, 4], F32))
    outputs = zdpu.run(net.save(zdpu.folder / "net.h5", y), "--plugin", teller, *IN_FLOAT, *x)
    assert only(outputs).tolist() == [-3, 1, 0.5, ord("h"), ord("i")]


def link_to_another_file(file, other):
    file[KERNEL] = h5py.ExternalLink(other, KERNEL)


def store_in_another_file(file, other):
    file.create_dataset(KERNEL, (4, 4), F32, external=[(other, 0, 64)])


def map_another_file(file, other):
    layout = h5py.VirtualLayout((4, 4), F32)
    layout[:] = h5py.VirtualSource(other, KERNEL, (4, 4))
    file.create_virtual_dataset(KERNEL, layout)


def link_by_name(file, other):
    file[KERNEL] = h5py.SoftLink("/model_weights/dense/dense/bias:0")


def claim_terabytes(file, other):
    file.create_dataset(KERNEL, (1 << 20, 1 << 20), F32, chunks=(4, 4))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (link_to_another_file, "a link to another file"),
        (store_in_another_file, "keeps its values in another file"),
        (map_another_file, "keeps its values in another file"),
        (link_by_name, "a link by name"),
        (claim_terabytes, "over the limit of 2 GiB"),
        (lambda file, _: file.create_dataset(KERNEL, data="text"), "not plain numbers"),
        (lambda file, _: file.create_dataset(KERNEL, data=np.eye(5)), "do not fit"),
        (lambda *_: None, "lacks the weights"),
    ],
)
def test_weights_that_are_not_there(zdpu, small, change, words):
    other = shutil.copy(small, zdpu.folder / "other.h5")
    with h5py.File(small, "r+") as file:
        del file[KERNEL]
        change(file, str(other))
    assert words in zdpu.refuses("inspect", small)


@pytest.mark.parametrize("name", ["2/pyramid.h5", "3/pyramid.keras"])
@pytest.mark.parametrize("share", [0.002, 0.5, 0.999])
def test_a_file_that_is_cut_off(zdpu, saved, name, share):
    content = (saved / name).read_bytes()
    (zdpu.folder / "cut").write_bytes(content[: int(len(content) * share)])
    message = zdpu.refuses("inspect", "cut")
    assert "cut off or damaged" in message and message.count("\n") == 1


def test_damage_never_crashes_or_prints(zdpu, small):
    random, content = np.random.default_rng(0), np.frombuffer(small.read_bytes(), np.uint8)
    for _ in range(30):
        damaged = content.copy()
        damaged[random.choice(np.flatnonzero(content)[8:], 3)] = random.integers(0, 256, 3)
        small.write_bytes(damaged)
        result = subprocess.run([BUILD / "zdpu", "inspect", small], capture_output=True, timeout=99)
        assert result.returncode in (0, 1)
        assert result.stderr.startswith(b"zdpu: error: ") or not result.returncode


def test_hdf5_files_that_hold_no_model(zdpu, saved):
    with h5py.File(zdpu.folder / "data.h5", "w") as file:
        file["temperatures"] = np.arange(9)
    assert "an HDF5 file, but not a Keras model" in zdpu.refuses("inspect", "data.h5")
    zipfile.ZipFile(saved / "3/pyramid.keras").extract("model.weights.h5", zdpu.folder)
    assert "weights without their model" in zdpu.refuses("inspect", "model.weights.h5")


def nest(depth, calls=1):
    """Each model calls the one within it that many times."""
    net = KerasNet(4)
    net.layer("ReLU", "x", name="inner")
    for _ in range(depth):
        inner, net = net.config("inner"), KerasNet(4)
        chain = [[["inner", i, 0]] if i else [["x", 0, 0]] for i in range(calls)]
        net.layers.append(inner | {"name": "inner", "inbound_nodes": chain})
        net.layers[-1]["config"]["output_layers"] = [["inner", calls if _ else 0, 0]]
    config = net.config()
    config["config"]["output_layers"] = [["inner", calls, 0]]
    return config


def one_layer(kind, x="x", call=None, **config):
    net = KerasNet(4)
    net.layer(kind, x, name="y", **config)
    net.layers[-1]["inbound_nodes"][0][0][3] = call or {}
    return net.config("y")


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"class_name": "Detector", "config": {}}, "of the class Detector"),
        (one_layer("ReLU", "y"), "depends on its own result"),
        (one_layer("ReLU", "absent"), "a call of 'absent'"),
        (one_layer("Activation", activation="mine"), "activation 'mine' is not one of Keras's"),
        (one_layer("Dropout", call={"training": True}), "training=True"),
        (one_layer("Softmax", call={"mask": ["x", 0, 0]}), "its mask is not supported"),
        (one_layer("ReLU", dtype="int8_from_float32"), "Keras has quantized it"),
        (one_layer("Dense"), "not those that its settings call for"),
        (nest(17), "deeper than the limit of 16"),
        (nest(12, calls=8), "over the limit of 4000000"),
    ],
    ids=range(10),
)
def test_models_that_are_refused(zdpu, config, words):
    model = KerasNet(4).save(zdpu.folder / "net.h5", config=config)
    assert words in zdpu.refuses("inspect", model)


def test_a_class_of_the_users_is_not_taken_for_one_of_keras(zdpu, saved):
    with zipfile.ZipFile(saved / "3/sequential.keras") as old:
        members = {name: old.read(name) for name in old.namelist()}
    config = json.loads(members["config.json"])
    config["config"]["layers"][-2]["module"] = "mine"
    with zipfile.ZipFile(zdpu.folder / "net.keras", "w", zipfile.ZIP_DEFLATED) as new:
        for name, content in (members | {"config.json": json.dumps(config)}).items():
            new.writestr(name, content)
    assert "unknown operator Flatten" in zdpu.refuses("compile", "net.keras", "-o", "net.zdpu")


def test_a_board_does_without_hdf5(zdpu, small):
    """The compiler's library is moved away from its reader."""
    library = shutil.copy(BUILD / "userspace/libzdpu-compiler.so.0", zdpu.folder)
    assert b"hdf5" not in subprocess.check_output(["readelf", "--dynamic", library])
    result = zdpu("inspect", small, status=1, env={"LD_LIBRARY_PATH": str(zdpu.folder)})
    assert "install the package zdpu-keras" in result.stderr
