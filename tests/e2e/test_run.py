# SPDX-License-Identifier: MIT
"""compile, run, eval and disasm, on the demo's model and on small made-up ones."""

import json
import os
import resource
import subprocess

import numpy as np
import pytest
from support import BUILD, DEMO_MODEL, ROOT, Command, Net, assert_same, run_onnxruntime, shared

BOOT = DEMO_MODEL.with_name("boot.png")
CLASSES = DEMO_MODEL.with_name("classes.txt")
SAMPLES = 300


@pytest.fixture(scope="module")
def fashion(tmp_path_factory, demo_data):
    """A folder with the compiled demo model, a few test images and their labels."""
    zdpu = Command(tmp_path_factory.mktemp("fashion"))
    for name in "test.npy", "labels.npy":
        zdpu.save(name, np.load(demo_data / name)[:SAMPLES])
    calibration = ["--scale", "1/255", "--calib", demo_data / "calib.npy"]
    zdpu("compile", DEMO_MODEL, *calibration, "-o", "net.zdpu")
    return zdpu.folder


def float_scores(fashion):
    images = np.load(fashion / "test.npy")[:, None].astype(np.float32) / 255
    return run_onnxruntime(DEMO_MODEL, {"image": images})["scores"]


def test_float_run_matches_onnxruntime(zdpu, fashion):
    outputs = zdpu.run(DEMO_MODEL, "--device", "float", "--scale=1/255", "-i", fashion / "test.npy")
    np.testing.assert_allclose(outputs["scores"], float_scores(fashion), atol=1e-4, strict=True)


def test_every_route_gives_one_answer(zdpu, fashion, demo_data):
    inputs = ["-i", fashion / "test.npy"]
    expected = zdpu.run(fashion / "net.zdpu", *inputs, "--device", "ref")
    assert np.mean(expected["scores"].argmax(1) == float_scores(fashion).argmax(1)) >= 0.97
    for route in (
        [fashion / "net.zdpu"],
        [fashion / "net.zdpu", "--threads", 1, "--target", "b512"],
        [DEMO_MODEL, "--scale", "1/255", "--calib", demo_data / "calib.npy"],
    ):
        assert_same(zdpu.run(*route, *inputs), expected)


def test_top_classes_are_named_and_in_order(zdpu, fashion):
    scores = zdpu.run(fashion / "net.zdpu", "-i", BOOT)["scores"][0]
    result = zdpu("run", fashion / "net.zdpu", "-i", BOOT, "--top", 3, "--classes", CLASSES)
    rows = [line.split(maxsplit=4) for line in result.stdout.splitlines()[1:]]
    assert [int(row[1]) for row in rows] == list(np.argsort(-scores, kind="stable")[:3])
    assert float(rows[0][3]) == pytest.approx(scores.max(), rel=1e-3)
    assert rows[0][4] == "Ankle boot"
    assert "emulator" in result.stderr


def test_mismatch_is_explained_and_recompiled(zdpu, fashion):
    result = zdpu("run", fashion / "net.zdpu", "-i", BOOT, "--target", "B1152")
    assert all(text in result.stderr for text in ("B4096", "B1152", "compiling it again"))
    assert "class 9" in result.stdout.splitlines()[1]


def test_eval_counts_as_numpy_does(zdpu, fashion):
    call = [fashion / "net.zdpu", "-i", fashion / "test.npy"]
    labels = np.load(fashion / "labels.npy")
    order = np.argsort(-zdpu.run(*call)["scores"], axis=1, kind="stable")
    hits = order == labels[:, None]
    expected = {"top1": hits[:, 0].mean(), "top5": hits[:, :5].any(1).mean(), "samples": SAMPLES}

    text = "\r\n".join(["label", *map(str, labels), "", ""])
    (zdpu.folder / "windows.csv").write_text(text, "utf-8-sig", newline="")
    (zdpu.folder / "powershell.txt").write_text(text, "utf-16", newline="")
    np.savetxt(zdpu.folder / "numpy.txt", labels)
    zdpu.save("column.npy", labels[:, None].astype(">i8"))
    zdpu.save("one-hot.npy", np.eye(10)[labels])
    for name in "windows.csv", "powershell.txt", "numpy.txt", "column.npy", "one-hot.npy":
        assert zdpu.json("eval", *call, "--labels", name) == pytest.approx(expected), name

    for wrong, cause in (labels[1:], "299 labels for 300"), (labels + 1, "classes are 0 to 9"):
        assert cause in zdpu.refuses("eval", *call, "--labels", zdpu.save("wrong.npy", wrong))


def test_labels_by_file_name(zdpu, fashion):
    (zdpu.folder / "set").mkdir()
    for name in "a boot.png", "b.png", "c.png":
        (zdpu.folder / "set" / name).symlink_to(BOOT)
    (zdpu.folder / "labels.csv").write_text(
        'file;class\nc.png;1\nz.png;1\n"a boot.png";9\nb.png;9\n'
    )
    result = zdpu.json("eval", fashion / "net.zdpu", "-i", "set", "--labels", "labels.csv")
    assert result["top1"] == pytest.approx(2 / 3)


def test_wrong_preprocessing_draws_a_warning(zdpu, fashion):
    call = ["run", fashion / "net.zdpu", "-i", BOOT]
    assert "warning" not in zdpu(*call).stderr
    message = zdpu(*call, "--scale", 1).stderr
    assert "saturates" in message and "--preprocess" in message
    assert "nearly lost" in zdpu(*call, "--std", 255).stderr


def test_part_alone(zdpu):
    """Powers of two make the arithmetic exact, so that NumPy knows the answer."""
    net = Net()

    def fixed(x):
        scale = [np.float32(1 / 4), np.int8(0)]
        return net.node("DequantizeLinear", net.node("QuantizeLinear", x, *scale), *scale)

    x = fixed(net.input("x", [1, 16, 32, 32]))
    weights = fixed(net.constant(np.eye(16, dtype=np.float32)[::-1, :, None, None]))
    y = fixed(net.node("Relu", net.node("Conv", x, weights)))
    model = net.save(zdpu.folder / "net.onnx", net.node("Softmax", y))
    data = np.random.default_rng(0).integers(-128, 128, (2, 32, 32, 16), np.int8)

    (result,) = zdpu.run(model, "--part", 0, "-i", zdpu.save("x.npy", data)).values()
    np.testing.assert_array_equal(result, np.maximum(data[..., ::-1], 0), strict=True)
    assert "on the CPU" in zdpu.refuses("run", model, "--part", 1, "-i", "x.npy")
    assert "no part 7" in zdpu.refuses("run", model, "--part", 7, "-i", "x.npy")
    assert "int8" in zdpu.refuses("run", model, "--part", 0, "-i", zdpu.save("f.npy", data / 4))


def test_disasm_names_layers_and_writes_the_words(zdpu, fashion):
    listing = zdpu("disasm", fashion / "net.zdpu", "--raw-dir", "raw/words").stdout
    assert all(word in listing for word in ("LOAD", "CONV", "SAVE", "END", "conv2", "dense"))
    part = zdpu.json("inspect", fashion / "net.zdpu")["parts"][0]
    assert len([line for line in listing.splitlines() if line[:1] != "#"]) == part["instructions"]
    (path,) = (zdpu.folder / "raw/words").iterdir()
    assert path.name == "part0.bin" and path.stat().st_size == part["code_bytes"]
    assert path.read_bytes() in (fashion / "net.zdpu").read_bytes()


@pytest.mark.parametrize(
    "call",
    [
        ["run", "-i", BOOT, "--calib", BOOT, "-o", "out.npz"],
        ["compile", "--calib", BOOT, "-o", "out.zdpu"],
        ["inspect", "--svg", "out.svg"],
        ["profile", "--trace", "out.json"],
        ["disasm", "--raw-dir", "out"],
    ],
    ids=lambda call: call[0],
)
def test_unusable_models(zdpu, fashion, call):
    source, compiled = DEMO_MODEL.read_bytes(), (fashion / "net.zdpu").read_bytes()
    contents = {
        "empty.onnx": b"",
        "cut.onnx": source[: len(source) // 2],
        "cut.zdpu": compiled[: len(compiled) // 2],
        "picture.onnx": BOOT.read_bytes(),
        "page.onnx": b"<!DOCTYPE html><title>Not found</title>",
    }
    for name, content in contents.items():
        (zdpu.folder / name).write_bytes(content)
    (zdpu.folder / "folder.onnx").mkdir()
    for name in *contents, "missing.onnx", "folder.onnx":
        assert name in zdpu.refuses(call[0], name, *call[1:])


def test_float_model_asks_for_calibration(zdpu):
    assert "--calib" in zdpu.refuses("compile", DEMO_MODEL, "-o", "out.zdpu")
    assert "--calib" in zdpu.refuses("run", DEMO_MODEL, "-i", BOOT)


def test_failed_write_keeps_the_old_file(zdpu, fashion):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    old = zdpu.folder / "old"
    old.write_text("old")
    for call in ["compile"], ["run", "-i", fashion / "test.npy"]:
        result = zdpu(*call, "-o", old, fashion / "net.zdpu", status=1, preexec_fn=limit)
        assert str(old) in result.stderr and result.stdout == ""
        assert old.read_text() == "old" and list(zdpu.folder.iterdir()) == [old]


def test_xmodel_needs_a_target_and_prints_it(zdpu):
    call = ["compile", shared("xmodel/mnist_cnn4_int.xmodel"), "-o", "out.xmodel"]
    assert "--target" in zdpu.refuses(*call, status=2)
    assert "0x0101000016010407" in zdpu(*call, "--target", "B4096-2.5").stdout
    assert zdpu.json("inspect", "out.xmodel")["target"] == "0x0101000016010407"


def test_json_from_windows(zdpu):
    text = json.dumps({"fingerprint": "0x101000016010404"}, indent=1) + "\n"
    (zdpu.folder / "ma carte é.json").write_text(text, "utf-8-sig", newline="\r\n")
    report = zdpu.json("inspect", DEMO_MODEL, "--target", "ma carte é.json")
    assert report["target"] == "0x0101000016010404"
    text = json.dumps({"mode": "partial"}, indent=1) + "\n"
    (zdpu.folder / "spec.json").write_text(text, "utf-8-sig", newline="\r\n")
    assert zdpu.json("inspect", DEMO_MODEL, "--spec", "spec.json")["verdict"]["dpu_parts"] == 0


def test_decimal_comma_locale(zdpu, fashion):
    subprocess.run(["localedef", "-i", "de_DE", "-f", "ISO-8859-1", zdpu.folder / "de"], check=True)
    german = {"LOCPATH": str(zdpu.folder), "LC_ALL": "de"}
    probe = subprocess.check_output(["printf", "%.1f", "1"], env=os.environ | german)
    assert probe == b"1,0"
    for call in ["run", "-i", BOOT, "--scale", "0.004"], ["inspect", "--clock", "333.3", "--json"]:
        call.insert(1, fashion / "net.zdpu")
        assert zdpu(*call, env=german).stdout == zdpu(*call).stdout


def test_build_without_the_compiler(zdpu, fashion):
    lean = zdpu.folder / "lean"
    options = ["-Dcompiler=false", "-Dtests=false", "-Dbuildtype=plain"]
    subprocess.run(["meson", "setup", *options, lean, ROOT], check=True)
    subprocess.run(["ninja", "-C", lean, "zdpu"], check=True)

    def run(build, *args):
        return subprocess.run([build / "zdpu", *args], capture_output=True, text=True)

    call = ["run", fashion / "net.zdpu", "-i", BOOT]
    assert run(lean, *call).stdout == run(BUILD, *call).stdout != ""
    for call in ["inspect", DEMO_MODEL], ["run", DEMO_MODEL, "-i", BOOT]:
        result = run(lean, *call)
        assert result.returncode == 1 and "built without" in result.stderr
