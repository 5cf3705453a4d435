# SPDX-License-Identifier: MIT
"""The host's inner loops on a Cortex-A53, by llvm-mca on what the cross compiler emits.

The figures are estimates: they count issue and latency, with every operand in the first cache.
dpu/cost.c takes its constants from them.
"""

import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from frame import ROOT, Figure, Unavailable

COMPILER = "aarch64-linux-gnu-gcc"
# Those of meson.build that bear on the code.
FLAGS = ["-std=gnu11", "-O2", "-D_GNU_SOURCE", "-ffp-contract=off", "-fPIC", "-fvisibility=hidden"]
ITERATIONS = 100


@dataclass
class Loop:
    """The innermost loop of `function` that has `count` instructions which match `mark`."""

    name: str
    function: str
    mark: str
    count: int
    elements: int
    at_most: float | None = None


LOOPS = [
    Loop("pixels to int8, channels alike; a table", "zdpu_a53_look_up", r"tb[lx]", 16, 64, 1.3),
    Loop("pixels to int8, a table for each channel", "recode_to_bytes", "strb", 12, 12, 4.5),
    Loop("quantize", "zdpu_a53_quantize", "fcvtms", 8, 32, 2),
    Loop("dequantize", "zdpu_a53_dequantize", "scvtf", 8, 32, 2),
    Loop("int8 multiply", "multiply_row", "smull2?", 4, 32, 1.5),
    Loop("int8 add", "add_row", "sqrshl", 4, 32, 2),
    Loop("NV12 to RGB", "zdpu_a53_nv12_to_rgb", "st3", 1, 48, 2),
    Loop("YUYV to RGB", "zdpu_a53_yuyv_to_rgb", "st3", 1, 48, 2),
    Loop("resize pixels across, for each tap", "zdpu_a53_filter_across", "mla", 4, 12, 3),
    Loop("resize pixels down, for each tap", "zdpu_a53_filter_down", "mla", 8, 32, 1.5),
    Loop("resize a tensor, each of two passes", "zdpu_a53_blend", "fmla", 16, 32, 2),
    Loop("int8 scores against a threshold", "zdpu_a53_find", "smaxv", 1, 128, 0.5),
    Loop("exponential, for sigmoid and softmax", "zdpu_a53_exp", "fmul", 8, 32, 18),
    Loop("the division of a sigmoid", "zdpu_a53_gate", "fdiv", 8, 32, 5),
]


def functions(source: str) -> dict[str, list[str]]:
    """The labels and instructions of each function in a file of userspace/cpu."""
    folder = ROOT / "userspace"
    command = [COMPILER, *FLAGS, f"-I{folder}", f"-I{folder}/include", "-S", "-o", "-"]
    text = subprocess.check_output([*command, str(folder / "cpu" / source)], text=True)
    bodies = re.findall(r"^(\w+)[.\w]*:\n(.*?)^\t\.size", text, re.MULTILINE | re.DOTALL)
    return {name: re.findall(r"^(?:\.L\d+:|\t\w.*)", body, re.MULTILINE) for name, body in bodies}


def innermost_loops(lines: list[str]) -> Iterator[list[str]]:
    """Each stretch from a label to a branch back to it, with no other such stretch inside."""
    labels: dict[str, int] = {}
    for number, line in enumerate(lines):
        target = line.split()[-1]
        if line.endswith(":"):
            labels[line[:-1]] = number
        elif target in labels:
            yield [line for line in lines[labels[target] : number + 1] if not line.endswith(":")]
            labels = {}


def cycles(body: list[str]) -> float:
    command = ["llvm-mca", "-mtriple=aarch64", "-mcpu=cortex-a53", f"-iterations={ITERATIONS}"]
    report = subprocess.check_output(command, input="\n".join(body), text=True)
    return int(re.findall(r"Total Cycles: +(\d+)", report)[0]) / ITERATIONS


def measure(scratch: Path) -> Iterator[Figure]:
    for program in (COMPILER, "llvm-mca"):
        if not shutil.which(program):
            raise Unavailable(f"{program} is not installed")
    code = functions("a53.c") | functions("routines_neon.c")
    for loop in LOOPS:
        bodies = [
            body
            for body in innermost_loops(code[loop.function])
            if sum(bool(re.match(rf"\t{loop.mark}\s", line)) for line in body) == loop.count
        ]
        if not bodies:
            raise RuntimeError(f"{loop.function}() no longer has the loop for: {loop.name}")
        slowest = max(map(cycles, bodies)) / loop.elements
        yield Figure(loop.name, slowest, "cycles an element", at_most=loop.at_most)
