# SPDX-License-Identifier: MIT
"""Runs the demo, and the commands that the manual's first pages show.

In a code block, each line that calls zdpu is run, in order. If it follows a "$ " prompt, the lines
under it must be in what it prints, with any figures; "..." stands for what is left out.
"""

import os
import re
import shutil
import subprocess

import pytest
from support import BUILD, DEMO_MODEL, ROOT, shared

CALL = re.compile(r"(\$ )?((?:\./)?(?:build/)?zdpu .*)")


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


def without_figures(text):
    text = re.sub(r"[-<>]?\d[\d.]*(e[-+]\d+)?( ([num]?s|[KMG]iB|[BkMG])\b)?", "#", text)
    return " ".join(text.split())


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

    for command, lines in shown:
        output = without_figures(shell(command, checkout))
        for piece in "\n".join(lines).replace("...", "\n").splitlines():
            assert without_figures(piece) in output, command
