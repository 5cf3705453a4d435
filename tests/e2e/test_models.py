# SPDX-License-Identifier: MIT
"""Every model that other people made compiles, runs and is placed alike at each stage."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import assert_same, shared, shared_names

MODELS = shared_names("onnx/*.onnx", "tflite/*.tflite", "xmodel/*.xmodel")
TARGETS = ["B512", "B1152", "B4096"]
SHAPES = {"onnx/ppocrv3_det_float.onnx": ["--shape", "x=1x3x320x320"]}

CAT, COFFEE, HOPPER, ASTRONAUT = (
    "chelsea_cat.png",
    "coffee.png",
    "grace_hopper.bmp",
    "astronaut.png",
)
PERSONS = {HOPPER: 1, ASTRONAUT: 1, CAT: 0, COFFEE: 0}
SIGNED = ["--mean", 127.5, "--std", 127.5]


def noise(rng, port):
    if port["dtype"] == "float32":
        return rng.uniform(0, 1, port["shape"]).astype(np.float32)
    dtype = np.dtype(port["dtype"].replace("fix", "int"))
    return rng.integers(0, 100, port["shape"]).astype(dtype)


def placement(report):
    nodes = [(node["name"], node["device"], node["part"]) for node in report["nodes"]]
    reasons = [(node["reason"], node["remedy"]) for node in report["nodes"]]
    return [part["device"] for part in report["parts"]], nodes, reasons


@pytest.mark.parametrize("name", MODELS)
def test_compiles_runs_and_is_placed_as_inspected(zdpu, standins, name):
    source = [shared(name), *SHAPES.get(name, []), "--plugin", standins]
    compiled = ["net.zdpu", "--plugin", standins]
    inputs, calibration, references = [], [], {}
    rng = np.random.default_rng(0)
    for i, port in enumerate(zdpu.json("inspect", *source)["inputs"]):
        inputs += ["-i", f"{port['name']}={zdpu.save(f'x{i}.npy', noise(rng, port))}"]
        if "float" in name or "f16" in name:
            calibration += ["--calib", inputs[-1]]

    for target in TARGETS:
        report = zdpu.json("inspect", *source, "--target", target)
        assert report["verdict"]["dpu_mac_share"] == 1
        assert all(n["reason"] and n["remedy"] for n in report["nodes"] if n["device"] == "cpu")
        zdpu("compile", *source, *calibration, "--target", target, "-o", "net.zdpu")
        result = zdpu.json("inspect", *compiled)
        # Only with the samples can the inspector foresee a repair.
        if any(kind["code"] == "repaired" for kind in result["note_kinds"]):
            report = zdpu.json("inspect", *source, *calibration, "--target", target)
        assert placement(result) == placement(report)

        # Targets share one reference, unless a sum is split.
        splits = tuple(note for note in report["notes"] if "is split" in note)
        if splits not in references:
            references[splits] = zdpu.run(*compiled, *inputs, "--device", "ref")
        options = [*calibration, *inputs, "--target", target, "--device", "emu"]
        assert_same(zdpu.run(*source, *options), references[splits])


@pytest.mark.parametrize("name", MODELS)
def test_the_report_adds_up(zdpu, name):
    report = zdpu.json("inspect", shared(name), *SHAPES.get(name, []))
    layers, verdict = report["layers"], report["verdict"]
    for part in report["parts"]:
        own = [layer for layer in layers if layer["part"] == part["index"]]
        assert {layer["device"] for layer in own} == {part["device"]}
        if part["device"] == "dpu":
            assert sum(layer["cycles"] for layer in own) == part["cycles"]
            assert (
                sum(layer["ddr_bytes"] for layer in own) == part["ddr_loaded"] + part["ddr_saved"]
            )
            assert all(0 < layer["efficiency"] <= 1 for layer in own if layer["macs"])
    assert sum(part["cycles"] for part in report["parts"]) == verdict["cycles"]
    grouped = sorted(node for reason in report["reasons"] for node in reason["nodes"])
    assert grouped == [i for i, node in enumerate(report["nodes"]) if node["device"] == "cpu"]
    ends = {edge[end] for edge in report["edges"] for end in ("from", "to")}
    assert ends >= {f"l{layer['index']}" for layer in layers}


def look_at(zdpu, photos, name, options, pictures):
    """The model's outputs for each picture, stretched as the models' README says."""
    zdpu("compile", shared(name), *options, "--calib", photos, "-o", "net.zdpu")
    return [zdpu.run("net.zdpu", "-i", shared("data") / picture) for picture in pictures]


@pytest.mark.parametrize(
    ("name", "options", "classes"),
    [
        ("onnx/vww_96_float.onnx", ["--scale", "1/255"], PERSONS),
        ("tflite/vww_96_float.tflite", ["--scale", "1/255"], PERSONS),
        ("tflite/vww_96_int8.tflite", ["--scale", "1/255"], PERSONS),
        (
            "onnx/shufflenet_v2_qop.onnx",
            ["--preprocess", "imagenet", "--resize", "stretch"],
            {CAT: 285, COFFEE: 967},
        ),
        ("tflite/mobilenet_v1_025_128_float.tflite", SIGNED, {CAT: 286, COFFEE: 968}),
        ("tflite/mobilenet_v1_025_128_uint8.tflite", [], {CAT: 286, COFFEE: 968}),
        ("tflite/mobilenet_v2_224_int8.tflite", [], {CAT: 286, COFFEE: 968, HOPPER: 653}),
    ],
)
def test_classifiers_give_the_published_classes(zdpu, photos, name, options, classes):
    results = look_at(zdpu, photos, name, options, classes)
    assert [scores.argmax() for result in results for scores in result.values()] == list(
        classes.values()
    )


def test_a_near_tie_keeps_its_two_classes(zdpu, photos):
    """In ONNX Runtime, 'suit' leads 'military uniform' or ties with it, by the resizing filter."""
    options = ["--preprocess", "imagenet", "--resize", "stretch"]
    (result,) = look_at(zdpu, photos, "onnx/shufflenet_v2_qop.onnx", options, [HOPPER])
    (scores,) = result.values()
    scores = scores.ravel()
    assert scores[[652, 834]].min() >= np.delete(scores, [652, 834]).max()


def test_the_segmenter_finds_the_cat_and_the_person(zdpu, photos):
    results = look_at(zdpu, photos, "tflite/deeplabv3_dm05_uint8.tflite", [], [CAT, HOPPER])
    (cat,), (person,) = (result.values() for result in results)
    assert (cat == 8).mean() == pytest.approx(0.78, abs=0.05)
    assert (person == 15).mean() == pytest.approx(0.66, abs=0.05)


def test_the_detector_gives_the_published_classes(zdpu, photos):
    classes = {ASTRONAUT: 0, CAT: 15, COFFEE: 41}
    options = ["--bgr", "--scale", "1/255"]
    found = []
    for result in look_at(zdpu, photos, "onnx/fastestdet_float.onnx", options, classes):
        cells = next(iter(result.values())).reshape(85, -1)
        found.append(cells[5:, (cells[0] * cells[5:].max(axis=0)).argmax()].argmax())
    assert found == list(classes.values())


def ultraface_score(outputs):
    return outputs["scores"][..., 1].max()


def yunet_score(outputs):
    return max(np.sqrt(outputs[f"cls_{s}"] * outputs[f"obj_{s}"]).max() for s in (8, 16, 32))


@pytest.mark.parametrize(
    ("name", "options", "score", "published"),
    [
        (
            "onnx/ultraface_rfb320_float.onnx",
            ["--mean", 127, "--std", 128],
            ultraface_score,
            [1, 1],
        ),
        ("onnx/yunet_n_320_float.onnx", ["--bgr"], yunet_score, [0.94, 0.94]),
    ],
)
def test_face_detectors_give_the_published_scores(zdpu, photos, name, options, score, published):
    results = look_at(zdpu, photos, name, options, [ASTRONAUT, HOPPER])
    assert [score(result) for result in results] == pytest.approx(published, abs=0.05)


def test_blazeface_finds_both_faces(zdpu, photos):
    """Its logits reach down to -100, so one int8 step is large and a score can come out high."""
    name = "tflite/blazeface_front_f16.tflite"
    results = look_at(zdpu, photos, name, SIGNED, [ASTRONAUT, HOPPER])
    for result, published in zip(results, [0.92, 0.90], strict=True):
        assert 1 / (1 + np.exp(-result["classificators"].max())) > published - 0.05


def test_the_text_detector_marks_a_line_of_text(zdpu):
    name, folder = "onnx/ppocrv3_det_float.onnx", zdpu.folder / "pages"
    folder.mkdir()
    for top in (40, 140, 240):
        page = Image.new("RGB", (320, 320), "white")
        ImageDraw.Draw(page).text((30, top), "Hello, small world", "black", font_size=30)
        page.save(folder / f"{top}.png")
    options = [*SHAPES[name], "--preprocess", "imagenet", "--resize", "stretch", "--calib", folder]
    (marks,) = zdpu.run(shared(name), *options, "-i", folder / "140.png").values()
    rows, _ = np.nonzero(marks > 0.5)
    assert len(rows) > 1000
    assert 135 < rows.min() < rows.max() < 185
