# SPDX-License-Identifier: MIT
"""Labels and class names. The model's answer is always right, so a misread label costs accuracy."""

import numpy as np
import pytest
from PIL import Image
from support import Command, Net

NAMES = ["tench, Tinca tinca", "Ankle boot", "cat", "bird"]
TRUTH = [2, 0, 3, 1, 1, 2, 0, 3, 3, 1, 0, 2]


def draw(path, label):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.eye(4, dtype=np.uint8)[label].reshape(2, 2)).save(path)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    zdpu = Command(tmp_path_factory.mktemp("labels"))
    net = Net()
    net.save(zdpu.folder / "net.onnx", net.node("Flatten", net.input("x", [1, 1, 2, 2])))
    zdpu.save("array.npy", np.eye(4, dtype=np.float32)[TRUTH].reshape(-1, 1, 2, 2))
    (zdpu.folder / "classes.txt").write_text("\n".join(NAMES))
    for i, label in enumerate(TRUTH):
        draw(zdpu.folder / f"bare/{i}.png", label)
        draw(zdpu.folder / f"padded/a shot {i:02}.png", label)
        draw(zdpu.folder / f"numbers/{label}/{i}.png", label)
        draw(zdpu.folder / f"names/{NAMES[label].split(',')[0].replace(' ', '_')}/x/{i}.png", label)
        draw(zdpu.folder / f"sorted/{'abcd'[label]}/{TRUTH[:i].count(label)}.png", label)
    return zdpu.folder


def call(data, samples, *options):
    model = [data / "net.onnx", "--device", "float", "--preprocess", "raw"]
    return ["eval", *model, "-i", data / samples, *options]


def table(header, row, order=range(12)):
    fields = [
        {"i": i, "c": TRUTH[i], "name": NAMES[TRUTH[i]], "nth": TRUTH[:i].count(TRUTH[i])}
        for i in order
    ]
    return header + "".join(row.format(letter="abcd"[f["c"]], **f) + "\n" for f in fields)


SHUFFLED = [5, 3, 11, 0, 7, 1, 9, 2, 10, 4, 8, 6]
GOOD = {
    "label in the middle": ("array.npy", table("id,label,fold\n", "{i},{c},1")),
    "label first": ("array.npy", table("Class ID;note\n", '{c},0;"a;\n""b"""')),
    "title and footer gaps": ("array.npy", table("Run 2024,,\n,,\nid,target\n", "{i},{c}") + ",\n"),
    "savetxt": ("array.npy", table("# id label fold\n", "{i} {c}.000e+00 3")),
    "pandas": ("padded", table(",y\n", "{i},{c}")),
    "one line": ("array.npy", str(TRUTH)),
    "names": ("array.npy", table("", "{name}")),
    "quoted names": ("array.npy", table("id,label\n", '{i},"{name}"')),
    "padded files by position": ("padded", table("", "{c}")),
    "files by id": ("bare", table("id,label,fold\n", "{i},{c},0", SHUFFLED)),
    "files with spaces": ("padded", table("", "a shot {i:02}.png {c}", SHUFFLED)),
    "files and names with spaces": ("padded", table("", "a shot {i:02}.png {name}", SHUFFLED)),
    "label before file": ("bare", table("", "{c}\t{i}.png", SHUFFLED)),
    "Windows paths": (
        "sorted",
        table("path,label\n", "C:\\set\\{letter}\\{nth}.png,{c}", SHUFFLED),
    ),
}


@pytest.mark.parametrize("form", GOOD)
def test_label_files(zdpu, data, form):
    samples, text = GOOD[form]
    (zdpu.folder / "labels.csv").write_text(text)
    options = ["--labels", "labels.csv", "--classes", data / "classes.txt"]
    assert zdpu.json(*call(data, samples, *options)) == {"top1": 1, "top5": 1, "samples": 12}


BAD = {
    "order is in doubt": ("bare", table("", "{c}")),
    "no header calls one 'label'": ("array.npy", table("a,b,c\n", "{i},{c},1")),
    "two columns of numbers": ("array.npy", table("", "{c},0")),
    "line 3 is out of order": ("array.npy", table("id,label\n", "{i},{c}", SHUFFLED)),
    "names need --classes": ("array.npy", table("", "{name}")),
    "line 2: the label is missing": ("array.npy", table("id,label\n", "{i},")),
    "line 2 has 3 fields": ("array.npy", table("note,label\n", "1,2,{c}")),
    "to line 14 ('Total,18')": ("array.npy", table("id,label\n", "{i},{c}") + "Total,18\n"),
    "no line names": ("bare", table("", "{i}.png {c}", range(11))),
    "lines 1 and 13 give": ("bare", table("", "{i}.png {c}") + "0.png 1\n"),
    "could be for": ("sorted", "0.png 1\n1.png 1\n2.png 1\n"),
}


@pytest.mark.parametrize("cause", BAD)
def test_ambiguous_labels(zdpu, data, cause):
    samples, text = BAD[cause]
    (zdpu.folder / "labels.csv").write_text(text)
    assert cause in zdpu.refuses(*call(data, samples, "--labels", "labels.csv"))


def test_an_array_of_labels_for_unpadded_files(zdpu, data):
    labels = ["--labels", zdpu.save("labels.npy", np.array(TRUTH))]
    assert "order is in doubt" in zdpu.refuses(*call(data, "bare", *labels))
    listed = [data / f"bare/{i}.png" for i in range(1, len(TRUTH))]
    assert zdpu.json(*call(data, "bare/0.png", *listed, *labels))["top1"] == 1


def test_a_folder_for_each_class(zdpu, data):
    classes = ["--classes", data / "classes.txt"]
    for arguments in ["numbers"], ["names", *classes], ["sorted"]:
        result = zdpu(*call(data, *arguments))
        assert "top-1 100.00%" in result.stdout
        assert ("sorted order" in result.stderr) == (arguments == ["sorted"])
    assert "--labels" in zdpu.refuses(*call(data, "bare"))
    assert "--classes" in zdpu.refuses(*call(data, "sorted/a", data / "sorted/b"))


LINES = "\n".join(NAMES)


@pytest.mark.parametrize(
    "text",
    [
        f"background\n{LINES}\n\n",
        f"{LINES}\n__background__",
        "# Names\n" + "\r\n\r\n".join(f'"{name}",,' for name in NAMES),
        "".join(f"{i}: {NAMES[i]}\n" for i in (3, 1, 0, 2)),
    ],
)
def test_class_files(zdpu, data, text):
    (zdpu.folder / "classes.txt").write_text(text)
    lines = zdpu("run", *call(data, "array.npy", "--classes", "classes.txt")[1:]).stdout
    assert [line.split(maxsplit=5)[5] for line in lines.splitlines()] == [NAMES[c] for c in TRUTH]


@pytest.mark.parametrize("text, count", [(f"name\n{LINES}", 5), ("a\nb\nc\n", 3)])
def test_class_files_of_another_length(zdpu, data, text, count):
    (zdpu.folder / "classes.txt").write_text(text)
    message = zdpu.refuses("run", *call(data, "array.npy", "--classes", "classes.txt")[1:])
    assert f"{count} names, but the model has 4 classes" in message


def test_accents_in_two_forms_are_named_as_the_cause(zdpu, data):
    (zdpu.folder / "classes.txt").write_text("a\nb\nc\ncaf\u00e9", "utf-8")
    (zdpu.folder / "labels.txt").write_text("a\n" * 11 + "cafe\u0301", "utf-8")
    options = ["--labels", "labels.txt", "--classes", "classes.txt"]
    assert "NFD" in zdpu.refuses(*call(data, "array.npy", *options))
