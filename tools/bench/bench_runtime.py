# SPDX-License-Identifier: MIT
"""The instructions that the runtime itself spends on one inference, counted by callgrind."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from frame import BUILD, Figure, Unavailable, shared

LIMIT = 20_000
# Counting starts in the first group, and pauses in the second: conversion and emulation.
COUNTED = [
    "zdpu_request_set_pixels",
    "zdpu_request_set_frame",
    "zdpu_request_run",
    "zdpu_request_submit",
    "zdpu_request_wait",
    "zdpu_request_output",
    "worker_main",
]
PAUSED = ["zdpu_converter_init", "zdpu_converter_take_*", "zdpu_kernel_run", "zdpu_emu_run"]


def count(scratch: Path, command: list[object]) -> int:
    profile = scratch / "callgrind.out"
    toggles = [f"--toggle-collect={name}" for name in COUNTED + PAUSED]
    valgrind = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={profile}", *toggles]
    # On one processor no kernel runs on another thread, where its toggle would start the count.
    taskset = ["taskset", "--cpu-list", min(os.sched_getaffinity(0))]
    subprocess.run([*map(str, taskset + valgrind + command)], check=True, capture_output=True)
    return int(re.findall(r"^summary: (\d+)", profile.read_text(), re.MULTILINE)[0])


def per_inference(scratch: Path, example: str, model: str, *args: object) -> float:
    """The difference between two lengths of run leaves out what happens only once."""
    command = [BUILD / "examples" / example, model, *args]
    picture = shared("data/chelsea_cat.png")
    short, long = (count(scratch, command + [picture] * runs) for runs in (1, 3))
    return (long - short) / 2


def measure(scratch: Path) -> Iterator[Figure]:
    if not shutil.which("valgrind"):
        raise Unavailable("valgrind is not installed")
    detector, source = scratch / "yolox.zdpu", shared("xmodel/yolox_nano_b4096.xmodel")
    compile_it = [BUILD / "zdpu", "compile", source, "--task", "detect", "-o", detector]
    subprocess.run([*map(str, compile_it)], check=True, capture_output=True)
    for name, *how in [
        ("MNIST, a DPU and a CPU part", "classify", shared("xmodel/pynq_mnist_v35_b4096.xmodel")),
        ("Zero-DCE, three parts", "classify", shared("xmodel/zerodce_b4096.xmodel")),
        ("YOLOX-nano, from a frame", "detect", detector, scratch),
    ]:
        instructions = per_inference(scratch, *map(str, how))
        yield Figure(f"runtime's own work: {name}", instructions, "instructions", at_most=LIMIT)
