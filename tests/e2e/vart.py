# SPDX-License-Identifier: MIT
"""Runs tests/vart/application, which is linked only against AMD's XIR and VART."""

import os
import subprocess
from dataclasses import dataclass, field

import numpy as np
from support import BUILD, ROOT, unavailable

FAULTS = ROOT / "tests/faults/vart"
OUR_RUNNER = BUILD / "userspace/plugins/vart"


@dataclass
class Subgraph:
    """What the application saw of one DPU subgraph. Arrays and attributes are by tensor name."""

    batch: int
    inputs: dict = field(default_factory=dict)
    outputs: dict = field(default_factory=dict)
    attributes: dict = field(default_factory=dict)


def built(path):
    if not path.exists():
        unavailable(f"{path} is not built; it needs Debian's libvart-dev")
    return path


def on_mock_board(fingerprint):
    """The environment for AMD's own runner, with the emulator as the board's core."""
    return {"LD_PRELOAD": built(BUILD / "tests/vart/board.so"), "BOARD_FINGERPRINT": fingerprint}


def on_our_runner():
    return {"LD_LIBRARY_PATH": built(OUR_RUNNER / "libvart-dpu-runner.so").parent}


def start(model, folder, env, style="int8"):
    return subprocess.run(
        [built(BUILD / "tests/vart/application"), model, folder, style],
        cwd=folder,
        env=os.environ | {name: str(value) for name, value in env.items()},
        capture_output=True,
        text=True,
        errors="replace",
        timeout=600,
        check=False,
    )


def parse(process, dtype=np.int8):
    assert process.returncode == 0, process.stderr[-2000:]
    subgraphs = []
    for role, *rest in (line.split("\t") for line in process.stdout.splitlines()):
        if role == "subgraph":
            subgraphs.append(Subgraph(int(rest[0])))
        elif role in ("in", "out"):
            path, name, shape, *attributes = rest
            ports = subgraphs[-1].inputs if role == "in" else subgraphs[-1].outputs
            ports[name] = np.fromfile(path, dtype).reshape([int(size) for size in shape.split()])
            subgraphs[-1].attributes[name] = [int(value) for value in attributes]
    return subgraphs


def run(model, folder, env, style="int8"):
    return parse(start(model, folder, env, style), np.float32 if "float" in style else np.int8)
