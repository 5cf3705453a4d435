# SPDX-License-Identifier: MIT
"""Runs the demo, and the commands that the manual's first pages show.

In a code block, each line that calls zdpu is run, in order. If it follows a "$ " prompt, the lines
under it must be in what it prints; "..." stands for what is left out. Figures must agree too,
unless they are measured. ZDPU_UPDATE=1 rewrites those that do not.
"""

import os
import re
import shutil
import subprocess

import pytest
from support import BUILD, DEMO_MODEL, ROOT, shared

CALL = re.compile(r"(\$ )?((?:\./)?(?:build/)?zdpu .*)")
FIGURE = re.compile(r"[-<>]?\d[\d.]*(?:e[-+]\d+)?(?: (?:[num]?s|[KMG]iB|[BkMG])\b)?")


@pytest.fixture
def checkout(tmp_path, demo_data):
    """What a user has after `make demo`."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    shutil.copytree(demo_data, tmp_path / "build/demo")
    (tmp_path / "build/zdpu").symlink_to(BUILD / "zdpu")
    return tmp_path


def shell(command, folder):
    result = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        cwd=folder,
        env=os.environ | {"PATH": f"{folder}/build:{os.environ['PATH']}"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    assert result.returncode == 0, f"{command}\n{result.stdout}"
    return result.stdout


def examples(page):
    """Pairs of a command and the lines shown as its output."""
    found = []
    blocks = re.findall(r"^```\w*\n(.*?)^```|^\n((?:    [^\n]*\n)+)", page, re.M | re.S)
    for block in map("".join, blocks):
        shown = []
        for line in map(str.strip, block.replace("\\\n", " ").splitlines()):
            if match := CALL.fullmatch(line):
                found.append((match[2], []))
                shown = found[-1][1] if match[1] else []
            elif line.startswith("$ "):
                shown = []
            else:
                shown.append(line)
    return found


def like(line):
    """A pattern for the line with any figures, in columns of any width."""
    words = (r"\s+".join(map(re.escape, text.split())) for text in FIGURE.split(line))
    return re.compile(rf"\s*{FIGURE.pattern}\s*".join(words))


def stale_lines(lines, output):
    """Pairs of a line as it is shown and as it is printed."""
    measured, position = False, 0
    for shown in filter(None, map(str.strip, "\n".join(lines).replace("...", "\n").splitlines())):
        printed = like(shown).search(output, position)
        assert printed, f"{shown}\nis not in\n{output}"
        position = printed.end()
        measured |= "measured" in shown.lower()
        if not measured and shown.split() != printed[0].split():
            yield shown, printed[0].strip()


def test_demo(checkout):
    output = shell(DEMO_MODEL.with_name("run").as_posix(), checkout)
    in_float, in_int8 = map(float, re.findall(r"top-1 (\S+)%.* on 10000 samples", output))
    # What train.py's own NumPy code gives.
    assert in_float == pytest.approx(91.33, abs=0.02)
    assert in_int8 >= in_float - 0.5
    assert "1 DPU part" in output and "modelled" in output and "Ankle boot" in output
    assert "warning" not in output


@pytest.mark.parametrize(
    "name", ["README.md", "Documentation/first-model.md", "Documentation/inspector.md"]
)
def test_commands_shown(checkout, request, name):
    shown = examples((ROOT / name).read_text())
    assert shown
    commands = "\n".join(command for command, _ in shown)
    # Stand-ins for the files that a reader is to bring.
    if "resnet18.onnx" in commands or "net.onnx" in commands:
        for model in "resnet18.onnx", "net.onnx":
            (checkout / model).symlink_to(request.getfixturevalue("resnet")("resnet18"))
    if "yolov8n.onnx" in commands:
        (checkout / "yolov8n.onnx").symlink_to(shared("detectors/yolo11n_float.onnx"))
        (checkout / "coffee.png").symlink_to(shared("data/coffee.png"))
    if "photos" in commands or "cat." in commands:
        (checkout / "photos").mkdir()
        for picture in "cat.png", "cat.jpg", "photos/cat.png":
            (checkout / picture).symlink_to(shared("data/chelsea_cat.png"))
        (checkout / "photos/coffee.png").symlink_to(shared("data/coffee.png"))

    stale = [pair for call, lines in shown for pair in stale_lines(lines, shell(call, checkout))]
    if stale and os.environ.get("ZDPU_UPDATE"):
        done, rest = "", (ROOT / name).read_text()
        for old, new in stale:
            before, _, rest = rest.partition(old)
            done += before + new
        (ROOT / name).write_text(done + rest)
    else:
        assert not stale, "run this test with ZDPU_UPDATE=1"
