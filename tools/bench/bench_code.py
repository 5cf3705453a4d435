# SPDX-License-Identifier: MIT
"""Our code against AMD's for the same graph and target, in modelled cycles and DDR bytes."""

import csv
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from frame import ROOT, Figure, shared, zdpu
from resnet import export

LARGE_CYCLES = 200_000


@dataclass
class Race:
    file: str
    target: str
    amd_cycles: int
    cycles: int
    amd_contended: int
    contended: int
    amd_bytes: int
    bytes: int

    @property
    def speed(self) -> float:
        return self.amd_cycles / self.cycles

    @property
    def contended_speed(self) -> float:
        return self.amd_contended / self.contended

    @property
    def network(self) -> str:
        return re.sub(r"_(v\d+|b\d+)", "", self.file)


def verdict(*args: object) -> dict[str, Any]:
    report: dict[str, Any] = json.loads(zdpu("inspect", *args, "--json").output)
    return dict(report["verdict"])


def race(row: dict[str, str], scratch: Path) -> Race:
    """Compiling checks our bytes against those of AMD's program, and keeps AMD's cuts."""
    theirs = shared(f"xmodel/{row['name']}")
    zdpu("compile", theirs, "-o", scratch / "ours.zdpu")
    amd, ours = verdict(theirs), verdict(scratch / "ours.zdpu")
    if amd["cycles"] != int(row["cycles"]) or amd["dpu_nodes"] > ours["dpu_nodes"]:
        raise RuntimeError(f"{theirs.name}: the comparison would not be fair")
    keys = "cycles", "contended_cycles", "ddr_bytes"
    return Race(theirs.stem, row["target"], *(v[key] for key in keys for v in (amd, ours)))


def show(races: list[Race]) -> None:
    print("  | File | AMD's cycles | Ours | Ratio | With contention | AMD's DDR bytes | Ours |")
    print("  |---|--:|--:|--:|--:|--:|--:|")
    for r in races:
        print(
            f"  | `{r.file}` | {r.amd_cycles:,} | {r.cycles:,} | {r.speed:.2f} "
            f"| {r.contended_speed:.2f} | {r.amd_bytes:,} | {r.bytes:,} |"
        )


def each_network_once(races: list[Race]) -> list[Race]:
    """Its B4096 build if it has several, and of those the one that AMD did best on."""
    ranked = sorted(races, key=lambda r: (r.target == "B4096", -r.amd_cycles))
    return list({r.network: r for r in ranked}.values())


def against_amd(scratch: Path) -> Iterator[Figure]:
    with (ROOT / "tests/models/vendor-cycles.tsv").open() as table:
        races = [race(row, scratch) for row in csv.DictReader(table, delimiter="\t")]
    show(races)

    networks = each_network_once(races)
    large = sorted((r for r in networks if r.amd_cycles >= LARGE_CYCLES), key=lambda r: r.speed)
    mean = geometric_mean(r.speed for r in networks)
    yield Figure(f"modelled speed over AMD's, {len(networks)} networks", mean, "x", at_least=1.75)
    mean = geometric_mean(r.contended_speed for r in networks)
    yield Figure("the same, with contention", mean, "x")
    mean = geometric_mean(r.speed for r in large[:-2])
    yield Figure("large networks, without the two best", mean, "x", at_least=1.47)
    mean = geometric_mean(r.contended_speed for r in large[:-2])
    yield Figure("the same, with contention", mean, "x", at_least=1.36)
    slowest = min(min(r.speed, r.contended_speed) for r in races)
    yield Figure("the slowest file, in either model", slowest, "x", at_least=1)
    saved = 1 - geometric_mean(r.bytes / r.amd_bytes for r in large)
    yield Figure("DDR traffic saved on large networks", 100 * saved, "%", at_least=30)


def against_peak() -> Iterator[Figure]:
    for name, model, least in (
        ("ResNet-50", export("resnet50"), 75),
        ("MobileNetV2", shared("tflite/mobilenet_v2_224_int8.tflite"), 33),
    ):
        share = 100 * verdict(model, "--target", "B4096")["efficiency"]
        yield Figure(f"{name}, modelled share of B4096's peak", share, "%", at_least=least)
    yolo = shared("detectors/yolov8n_float.onnx")
    cycles = verdict(yolo, "--shape", "images=1x3x640x640", "--target", "B4096")["cycles"]
    yield Figure("YOLOv8n at 640, modelled on B4096", cycles / 1e6, "M cycles", at_most=5)


def measure(scratch: Path) -> Iterator[Figure]:
    yield from against_amd(scratch)
    yield from against_peak()
