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
    amd_bytes: int
    bytes: int
    bound: int

    @property
    def speed(self) -> float:
        return self.amd_cycles / self.cycles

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
    bound = max(int(row["mac_bound"]), int(row["ddr_bound"]))
    cycles = amd["cycles"], ours["cycles"]
    return Race(theirs.stem, row["target"], *cycles, amd["ddr_bytes"], ours["ddr_bytes"], bound)


def show(races: list[Race]) -> None:
    print("  | File | AMD's cycles | Ours | Ratio | AMD's DDR bytes | Ours | Lower bound |")
    print("  |---|--:|--:|--:|--:|--:|--:|")
    for r in races:
        print(
            f"  | `{r.file}` | {r.amd_cycles:,} | {r.cycles:,} | {r.speed:.2f} "
            f"| {r.amd_bytes:,} | {r.bytes:,} | {r.bound:,} |"
        )


def each_network_once(races: list[Race]) -> list[Race]:
    """Its B4096 build if it has several, and of those the one that AMD did best on."""
    ranked = sorted(races, key=lambda r: (r.target == "B4096", -r.amd_cycles))
    return list({r.network: r for r in ranked}.values())


def measure(scratch: Path) -> Iterator[Figure]:
    with (ROOT / "tests/models/vendor-cycles.tsv").open() as table:
        races = [race(row, scratch) for row in csv.DictReader(table, delimiter="\t")]
    show(races)

    networks = each_network_once(races)
    large = sorted((r for r in networks if r.amd_cycles >= LARGE_CYCLES), key=lambda r: r.speed)
    mean = geometric_mean(r.speed for r in networks)
    yield Figure(f"modelled speed over AMD's, {len(networks)} networks", mean, "x", at_least=1.35)
    yield Figure("the slowest file", min(r.speed for r in races), "x", at_least=0.98)
    mean = geometric_mean(r.speed for r in large[:-2])
    yield Figure("large networks, without the two best", mean, "x", at_least=1.2)
    saved = 1 - geometric_mean(r.bytes / r.amd_bytes for r in large)
    yield Figure("DDR traffic saved on large networks", 100 * saved, "%", at_least=30)

    for name, model, least in (
        ("ResNet-50", export("resnet50"), 68),
        ("MobileNetV2", shared("tflite/mobilenet_v2_224_int8.tflite"), 24),
    ):
        share = 100 * verdict(model, "--target", "B4096")["efficiency"]
        yield Figure(f"{name}, modelled share of B4096's peak", share, "%", at_least=least)
