# SPDX-License-Identifier: MIT
"""zdpu detect, and the measures and pictures of detectors and segmenters."""

import ast
import json
import re
import shutil

import heads
import numpy as np
import onnx
import pytest
from detectors import corners
from heads import ANCHORS, HEIGHT, WIDTH, Detector, rows_of, suppress
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support import DEMO_MODEL, Net, run_onnxruntime, shared
from tflite_net import TfliteNet, run_litert

YOLO11 = "detectors/yolo11n_float.onnx"
YOLOX = "xmodel/yolox_nano_b4096.xmodel"
FLOAT = "--device", "float"
WITH_ANCHORS = "--anchors", ",".join(map(str, ANCHORS.ravel()))
# Each with its options, and the overlap at which its authors suppress.
HEADS = [
    (heads.yolov8, (), 0.7),
    (heads.yolov8_normalised, (), 0.7),
    (heads.yolov10, ("--top", 40), 1),
    (heads.yolo26, ("--top", 40), 1),
    (heads.yolov5, (), 0.45),
    (heads.yolox, (), 0.45),
    (heads.yolox_decoding, (), 0.45),
    (heads.raw_yolox, (), 0.45),
    (heads.raw_yolov8, (), 0.7),
    (heads.raw_yolov3, WITH_ANCHORS, 0.45),
    (heads.raw_yolov5, (*WITH_ANCHORS, "--head", "yolov5"), 0.45),
]


def noise(count=1):
    return np.random.default_rng(1).normal(size=(count, 3, HEIGHT, WIDTH)).astype(np.float32)


def build(zdpu, head, classes=heads.CLASSES):
    net = Detector(classes)
    outputs, decode = head(net)
    return net.save(zdpu.folder / "net.onnx", *outputs), decode


def detect(zdpu, model, data, *options):
    (entry,) = zdpu.json("detect", model, "-i", data, *options)
    return rows_of(entry)


# One class and four make maps as wide as the objectness and the boxes, and two as a ranked row.
@pytest.mark.parametrize("classes", [1, 2, 4, 5])
@pytest.mark.parametrize(("head", "options", "iou"), HEADS, ids=[h[0].__name__ for h in HEADS])
def test_each_head_gives_the_boxes_of_its_own_decoder(zdpu, head, options, iou, classes):
    model, decode = build(zdpu, head, classes)
    expected = suppress(*decode(*run_onnxruntime(model, {"images": noise()}).values()), 0.1, iou)
    found = detect(zdpu, model, zdpu.save("x.npy", noise()), *FLOAT, "--score", 0.1, *options)
    assert len(expected) > 3
    np.testing.assert_allclose(found, expected, atol=2e-3, rtol=1e-4)


@pytest.mark.parametrize("suffix", ["zdpu", "xmodel"])
@pytest.mark.parametrize("head", [heads.raw_yolov8, heads.raw_yolox], ids=["yolov8", "yolox"])
def test_the_fast_head_gives_the_boxes_of_the_full_computation(zdpu, head, suffix):
    model, decode = build(zdpu, head)
    data, compiled = zdpu.save("x.npy", noise()), f"net.{suffix}"
    calibration = "--calib", zdpu.save("calib.npy", noise(8))
    zdpu("compile", model, *calibration, "--task", "detect", "--target", "B4096", "-o", compiled)

    # NumPy decodes every anchor of the very integers that the DPU gives.
    report, integers = zdpu.json("inspect", compiled), zdpu.run(compiled, "-i", data)
    assert [part["device"] for part in report["parts"]] == ["dpu"]
    steps = dict(
        re.findall(r"(\S+): \S+ int8 in steps of ([^,]+)", zdpu("run", compiled, "-i", data).stdout)
    )
    assert set(steps) == set(integers)
    maps = []
    for stride in heads.STRIDES:
        names = [
            f"{f}_{HEIGHT // stride}x{WIDTH // stride}" for f in ("box", "objectness", "scores")
        ]
        fields = [integers[name] * float(steps[name]) for name in names if name in integers]
        maps.append(np.concatenate(fields, axis=3).transpose(0, 3, 1, 2))
    for score in 0.01, 0.2, 0.5:
        expected = suppress(*decode(*maps), score, 0.6)
        found = detect(zdpu, compiled, data, "--score", score, "--iou", 0.6)
        assert len(expected)
        np.testing.assert_allclose(found, expected, atol=2e-3, rtol=1e-4)


@pytest.mark.parametrize("route", ["compile", "quantize"])
@pytest.mark.parametrize("head", [heads.yolov8, heads.yolov5], ids=["yolov8", "yolov5"])
def test_a_file_made_without_the_task_is_still_a_detector(zdpu, head, route):
    model, decode = build(zdpu, head)
    data, made = zdpu.save("x.npy", noise()), "made.zdpu" if route == "compile" else "made.onnx"
    zdpu(route, model, "--calib", zdpu.save("calib.npy", noise(8)), "-o", made)
    boxes, scores = decode(*zdpu.run(made, "-i", data).values())
    best = detect(zdpu, made, data)[0]
    assert best[1] == pytest.approx(scores.max(), abs=0.02)
    assert np.abs(boxes.clip(0, [WIDTH, HEIGHT] * 2) - best[2:]).max(axis=1).min() < 2


def test_ssd_with_its_own_post_processing(zdpu):
    n = TfliteNet()
    x = n.input(n.rng.random((1, 10, 8, 3), np.float32))
    rows = n.op("RESHAPE", x, np.array([1, 60, 4], np.int32))
    anchors = (n.rng.random((60, 4)) * [1, 1, 0.3, 0.3] + [0, 0, 0.1, 0.1]).astype(np.float32)
    options = {"max_detections": 12, "max_classes_per_detection": 1, "num_classes": 3}
    options |= {"nms_score_threshold": 0.1, "nms_iou_threshold": 0.4}
    options |= {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
    results = [np.float32] * 4
    outputs = n.op(
        "TFLite_Detection_PostProcess", rows, rows, anchors, results=results, custom=options
    )
    model = n.save(zdpu.folder / "ssd.tflite", outputs)
    boxes, classes, scores, _ = (y[0] for y in run_litert(model, n.feed).values())
    expected = np.column_stack(
        [classes, scores, boxes.clip(0, 1)[:, [1, 0, 3, 2]] * [8, 10, 8, 10]]
    )
    data = zdpu.save("x.npy", next(iter(n.feed.values())))
    np.testing.assert_allclose(detect(zdpu, model, data, *FLOAT), expected, atol=2e-3)


def test_an_ssd_that_decodes_its_priors(zdpu):
    model = shared("onnx/ultraface_rfb320_float.onnx")
    picture = Image.open(shared("data/astronaut.png")).convert("RGB").resize((320, 240))
    x = (np.asarray(picture, np.float32).transpose(2, 0, 1)[None] - 127) / 128
    y = run_onnxruntime(model, {"input": x})
    size = 320, 240
    expected = suppress(y["boxes"][0] * np.tile(size, 2), y["scores"][0, :, 1:], 0.1, 0.45, size)
    found = detect(zdpu, model, zdpu.save("x.npy", x), *FLOAT, "--score", 0.1)
    assert expected[0, 1] > 0.9
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_dynamic_quantization_hides_no_head(zdpu):
    photo, models = shared("data/coffee.png"), (YOLO11, "detectors/yolo11n_dynamic_u8.onnx")
    plain, dynamic = (detect(zdpu, shared(model), photo, *FLOAT)[0] for model in models)
    np.testing.assert_allclose(dynamic[:2], plain[:2], atol=0.05)
    np.testing.assert_allclose(dynamic[2:], plain[2:], atol=10)


def test_a_real_yolo_needs_no_options(zdpu):
    # The picture is as wide as the input, so that only the letterbox lies between them.
    picture = Image.open(shared("data/coffee.png")).convert("RGB").resize((320, 214))
    picture.save(zdpu.folder / "small.png")
    picture.resize((960, 642), Image.BICUBIC).save(zdpu.folder / "large.png")
    canvas = np.full((1, 320, 320, 3), 114, np.float32)
    canvas[0, 53:267] = picture
    model = shared(YOLO11)
    (y,) = run_onnxruntime(model, {"images": canvas.transpose(0, 3, 1, 2) / 255}).values()
    boxes = corners(y[0, :2].T, y[0, 2:4].T) - [0, 53, 0, 53]
    expected = suppress(boxes, y[0, 4:].T, 0.25, 0.7, (320, 214))

    small, large = zdpu.json("detect", model, *FLOAT, "-i", "small.png", "large.png")
    assert small["file"] == "small.png" and small["detections"][0]["name"] == "cup"
    np.testing.assert_allclose(rows_of(small), expected, atol=0.01)
    np.testing.assert_allclose(rows_of(large)[0, 2:], 3 * expected[0, 2:], atol=6)


def test_the_board_input_gives_the_published_detections(zdpu):
    # Class, score and box as a KV260 printed them, for a picture 1280 by 720. Its program takes a
    # softmax of the classes, and lets a box suppress those of any class.
    published = np.array(
        [
            [49, 0.56179011, 458.11553955, 125.8078537, 821.88452148, 489.57681274],
            [60, 0.11786249, 40.24644089, 0, 1239.75366211, 720],
        ]
    )
    recorded = np.fromfile(shared("xmodel/golden/data/e12cb50c86260c81.bin"), np.int8)
    data = zdpu.save("board.npy", recorded.reshape(1, 416, 416, 3))
    options = "--score", 0.1, "--head", "yolox-softmax", "--agnostic"
    found = detect(zdpu, shared(YOLOX), data, *options)
    np.testing.assert_allclose(found[:, :2], published[:, :2], atol=1e-6)
    boxes = (found[:, 2:] * 1280 / 416).clip(0, [1280, 720] * 2)
    np.testing.assert_allclose(boxes, published[:, 2:], atol=0.003)

    ball = detect(zdpu, shared(YOLOX), shared("data/orange_ball.jpg"))[0]
    np.testing.assert_allclose(ball[[0, 2, 3, 4, 5]], published[0, [0, 2, 3, 4, 5]], atol=10)


def test_amds_raw_head_takes_anchors(zdpu):
    model, photo = shared("xmodel/facemask_b4096.xmodel"), shared("data/astronaut.png")
    message = zdpu.refuses("detect", model, "-i", photo)
    assert "1x16x16x21" in message and "--anchors" in message and "YOLOX" in message
    assert "do not suit" in zdpu.refuses("detect", model, "-i", photo, "--anchors", "1,2,3,4,5,6")
    anchors = "[12,18, 37,49, 52,132], [115,73, 119,199, 242,238]"
    ((_, _, x1, y1, x2, y2),) = detect(zdpu, model, photo, "--anchors", anchors)
    # The eyes and the chin, by eye.
    assert 150 < x1 < 200 and 250 < x2 < 300 and 40 < y1 < 95 and 165 < y2 < 200


def test_unknown_heads_are_refused(zdpu):
    data = zdpu.save("x.npy", noise())
    assert "1x10" in zdpu.refuses("inspect", DEMO_MODEL, "--task", "detect")
    # The shapes are YOLOv8's, but the boxes are half a cell off.
    net = Detector()
    (y,), _ = heads.yolov8(net)
    shift = np.zeros((1, 4 + net.classes, 1), np.float32)
    shift[0, 0] = 4
    model = net.save(zdpu.folder / "net.onnx", net.node("Add", y, shift))
    assert "known detection head" in zdpu.refuses("detect", model, "-i", data, *FLOAT)


def test_no_boxes_thousands_and_nan(zdpu):
    model, _ = build(zdpu, heads.yolov5)
    data = zdpu.save("x.npy", noise())
    assert "no objects" in zdpu("detect", model, "-i", data, *FLOAT, "--score", 1).stdout
    everything = "--score", 0, "--iou", 1, "--top", 10000
    clean = detect(zdpu, model, data, *FLOAT, *everything)
    spoilt = noise()
    spoilt[..., :8, :8] = np.nan
    found = detect(zdpu, model, zdpu.save("nan.npy", spoilt), *FLOAT, *everything)
    assert np.isfinite(found).all() and 0 < len(found) <= len(clean)

    cat = shared("data/chelsea_cat.png")
    many = detect(zdpu, shared(YOLO11), cat, *FLOAT, *everything, "--draw", "many.jpg")
    assert len(many) > 1500 and (np.diff(many[:, 1]) <= 0).all()
    assert len(detect(zdpu, shared(YOLO11), cat, *FLOAT, *everything[:4])) <= 300


@pytest.fixture
def scene(zdpu):
    pixels = np.random.default_rng(2).integers(0, 256, (8, 12, 3), np.uint8)
    Image.fromarray(pixels).resize((480, 320), Image.NEAREST).save(zdpu.folder / "scene.png")
    return build(zdpu, heads.yolov5)[0], *FLOAT, "--score", 0.05


def test_odd_class_names_stay_text(zdpu, scene):
    names = ['say "hi" \\', "\x1b[2J%s%n", "猫", "x" * 500, "café <b>"]
    model = onnx.load(scene[0])
    onnx.helper.set_model_props(model, {"stride": "32", "names": repr(dict(enumerate(names)))})
    onnx.save(model, scene[0])
    options = "-i", "scene.png", "--iou", 1, "--score", 0
    (entry,) = zdpu.json("detect", *scene, *options)
    assert all(d["name"] == names[d["class"]] for d in entry["detections"])
    assert len({d["class"] for d in entry["detections"]}) > 2
    assert "\x1b" not in zdpu("detect", *scene, *options, "--draw", "out.png").stdout


def test_boxes_are_drawn_where_they_are(zdpu, scene):
    (box,) = detect(zdpu, scene[0], "scene.png", *scene[1:], "--top", 1, "--draw", "out.png")
    before, after = (np.asarray(Image.open(zdpu.folder / n)) for n in ("scene.png", "out.png"))
    changed = (before != after).any(axis=2)
    left, top, right, bottom = np.round(box[2:]).astype(int)
    assert changed[[top, bottom - 1], left:right].all()
    assert changed[top:bottom, [left, right - 1]].all()
    assert changed.mean() < 0.05


def test_drawing_loses_nothing(zdpu, scene):
    (zdpu.folder / "other").mkdir()
    shutil.copy(zdpu.folder / "scene.png", zdpu.folder / "other")
    Image.open(zdpu.folder / "scene.png").convert("L").save(zdpu.folder / "grey.bmp")

    def refusal(*args, status=1):
        return zdpu.refuses("detect", *scene, "-i", *args, status=status)

    assert "destroy" in refusal("scene.png", "--draw", "scene.png")
    assert "destroy" in refusal("other", "--draw", "other")
    assert "several" in refusal("scene.png", "grey.bmp", "--draw", "one.jpg")
    assert "several" in refusal("scene.png", "other", "--draw", "folder")
    assert "array" in refusal(zdpu.save("x.npy", noise()), "--draw", "x.png")
    assert ".jpg" in refusal("scene.png", "--draw", "x.gif", status=2)
    zdpu("detect", *scene, "-i", "scene.png", "grey.bmp", "--draw", "folder")
    assert sorted(p.name for p in (zdpu.folder / "folder").iterdir()) == [
        "grey.bmp.png",
        "scene.png",
    ]


def coco_labels(pictures, names):
    """YOLO's labels as COCO's JSON, with gaps between the ids of categories, as COCO has."""
    images, annotations = [], []
    for number, path in enumerate(pictures):
        width, height = Image.open(path).size
        images.append({"id": 100 - number, "file_name": path.name})
        labels = shared("datasets/coco/labels/test") / f"{path.stem}.txt"
        for label, x, y, w, h in np.loadtxt(labels, ndmin=2) if labels.exists() else ():
            box = [(x - w / 2) * width, (y - h / 2) * height, w * width, h * height]
            annotation = {"id": len(annotations) + 1, "image_id": 100 - number, "iscrowd": 0}
            annotations.append(
                annotation
                | {"category_id": 2 * int(label) + 1, "bbox": box, "area": box[2] * box[3]}
            )
    categories = [{"id": 2 * i + 1, "name": name} for i, name in names.items()]
    return {"images": images, "annotations": annotations, "categories": categories}


def judge(path, entries):
    truth, results = COCO(path), []
    ids = {image["file_name"]: image["id"] for image in truth.imgs.values()}
    for entry in entries:
        for label, score, x1, y1, x2, y2 in rows_of(entry):
            result = {"image_id": ids[entry["file"].rpartition("/")[2]], "score": score}
            results.append(
                result | {"category_id": 2 * int(label) + 1, "bbox": [x1, y1, x2 - x1, y2 - y1]}
            )
    evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return {"map": evaluation.stats[0], "map50": evaluation.stats[1], "samples": len(entries)}


def test_map_is_that_of_pycocotools(zdpu):
    pictures = sorted(shared("datasets/coco/images/test").iterdir())[:16]
    call = shared(YOLO11), *FLOAT, "-i", *pictures
    properties = {p.key: p.value for p in onnx.load(shared(YOLO11)).metadata_props}
    labels = coco_labels(pictures, ast.literal_eval(properties["names"]))
    entries, path = zdpu.json("detect", *call, "--score", 0.001), zdpu.folder / "coco.json"

    def check(*options):
        path.write_text(json.dumps(labels))
        result, expected = zdpu.json("eval", *call, *options), judge(path, entries)
        assert expected["map"] > 0.2
        assert {key: result[key] for key in expected} == pytest.approx(expected, abs=2e-4)

    check()
    for annotation in labels["annotations"][::5]:
        annotation["iscrowd"] = 1
    check("--labels", path)


def test_labels_as_people_save_them(zdpu, scene):
    found = detect(zdpu, scene[0], "scene.png", *scene[1:])
    label, _, x1, y1, x2, y2 = found[0] / [1, 1, 480, 320, 480, 320]
    (zdpu.folder / "labels").mkdir()
    path = zdpu.folder / "labels/scene.txt"
    call = "eval", *scene, "-i", "scene.png", "--labels", "labels"
    assert "no picture has a .txt" in zdpu.refuses(*call)
    for text in (
        f"\ufeff{label:.0f}\t{(x1 + x2) / 2} {(y1 + y2) / 2} {x2 - x1} {y2 - y1} \r\n\r\n",
        f"{label} {x1} {y1} {x2} {y1} {x2} {y2}",
    ):
        path.write_text(text)
        assert zdpu.json(*call)["map"] == pytest.approx(1)
    for text, cause in [
        ("0 120 80 40 40", "fraction"),
        ("\n5 0.5 0.5 0.1 0.1", "line 2: class 5"),
        ("cat 0.5 0.5 0.1 0.1", "not a number"),
        ("0 0.5 0.5", "WIDTH HEIGHT"),
        ("", "no object"),
    ]:
        path.write_text(text)
        assert cause in zdpu.refuses(*call)
    for text, cause in [("[1, 2", "no JSON"), ('{"images": [], "annotations": []}', "scene.png")]:
        (zdpu.folder / "coco.json").write_text(text)
        assert cause in zdpu.refuses(*call[:-1], "coco.json")


@pytest.fixture
def segmenter(zdpu, scene):
    net = Net()
    scores = net.conv(net.input("x", [1, 3, 41, 61]), 3, 6, strides=[4, 4])
    sizes, mode = np.array([1, 6, 41, 61]), "align_corners"
    y = net.node(
        "Resize", scores, "", "", sizes, mode="linear", coordinate_transformation_mode=mode
    )
    picture = Image.open(zdpu.folder / "scene.png").resize((61, 41))
    picture.save(zdpu.folder / "scene.png")
    x = np.asarray(picture, np.float32).transpose(2, 0, 1)[None] / 127.5 - 1
    model = net.save(zdpu.folder / "segmenter.onnx", y)
    (expected,) = run_onnxruntime(model, {"x": x}).values()
    return (model, "--preprocess", "signed"), expected[0].argmax(axis=0)


def test_resize_and_arg_max_in_one_pass(zdpu, segmenter):
    model, expected = segmenter
    (classes,) = zdpu.run(*model, *FLOAT, "--task", "segment", "-i", "scene.png").values()
    np.testing.assert_array_equal(classes[0], expected)
    zdpu("compile", *model, "--calib", "scene.png", "--task", "segment", "-o", "net.zdpu")
    fused, plain = (zdpu.run("net.zdpu", "-i", "scene.png", "--device", d) for d in ("emu", "ref"))
    np.testing.assert_array_equal(*fused.values(), *plain.values())
    assert (next(iter(fused.values()))[0] == expected).mean() > 0.9


@pytest.mark.parametrize("task", [(), ("--task", "segment")])
def test_miou_and_painting(zdpu, segmenter, task):
    model, found = segmenter
    truth = np.roll(found, 2, axis=1).astype(np.uint8)
    truth[:5] = 255
    mask = Image.fromarray(truth)
    mask.putpalette(list(range(256)) * 3)
    (zdpu.folder / "masks").mkdir()
    mask.save(zdpu.folder / "masks/scene.png")
    pairs = [(truth[5:] == c, found[5:] == c) for c in np.union1d(truth[5:], found[5:])]
    miou = np.mean([(a & b).sum() / (a | b).sum() for a, b in pairs])
    call = *model, *FLOAT, *task, "-i", "scene.png"
    assert zdpu.json("eval", *call, "--labels", "masks")["miou"] == pytest.approx(miou)
    mask.convert("RGB").save(zdpu.folder / "masks/scene.png")
    assert "palette" in zdpu.refuses("eval", *call, "--labels", "masks")

    text = zdpu("run", *call, "--draw", "out.png").stdout
    before, after = (np.asarray(Image.open(zdpu.folder / n), int) for n in ("scene.png", "out.png"))
    np.testing.assert_array_equal(after[found == 0], before[found == 0])
    listed = re.findall(r"class (\d+) .*#(\w{6})", text)
    assert len(listed) > 1
    for label, colour in listed:
        blend = (before + list(bytes.fromhex(colour))) // 2
        np.testing.assert_array_equal(after[found == int(label)], blend[found == int(label)])


def test_bench_says_what_it_measured(zdpu, scene):
    options = "--seconds", 0.05, "--device", "emu"
    assert "emulator" in zdpu("bench", DEMO_MODEL, *options).stdout
    result = zdpu.json(
        "bench", scene[0], "--task", "detect", "--frame", "640x480", "--requests", 3, *options
    )
    assert result["kind"] == "emulator"
    for phase, requests in (result["latency"], 1), (result["throughput"], 3):
        assert phase["requests"] == requests and phase["runs"] >= 3
        assert 0 < phase["p50_ms"] <= phase["p90_ms"] <= phase["p99_ms"] <= phase["max_ms"]
        assert phase["runs"] / phase["runs_per_second"] >= 0.05


def test_a_yolo_is_drawn_by_its_blocks(zdpu):
    report = zdpu.json("inspect", shared(YOLO11), "--task", "detect", "--svg", "yolo.svg")
    drawing = (zdpu.folder / "yolo.svg").read_text()
    width, height = map(int, re.search(r'width="(\d+)pt" height="(\d+)pt"', drawing).groups())
    assert width < 1200 and height < 2000 and ">/model.2</text>" in drawing
    video = report["verdict"]["video"]
    assert video["latency_ms"] == pytest.approx(report["verdict"]["dpu_ms"] + video["cpu_ms"], 1e-4)
