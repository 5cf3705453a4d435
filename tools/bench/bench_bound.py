# SPDX-License-Identifier: MIT
"""Our code for networks of the hard kinds, against a bound on any code, in modelled cycles."""

from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from bench_code import verdict
from frame import Figure
from networks import CORES, KINDS, Network, build

BATCH = 4


def compiled(network: Network, target: str, scratch: Path) -> dict[str, Any]:
    path = scratch / "network.txt"
    path.write_text(network.text())
    return verdict(path, "--target", target, "--require-dpu")


def measure(scratch: Path) -> Iterator[Figure]:
    alone, contended, batches = [], [], []
    print(f"  | Network | Cycles on B4096 | {' | '.join(CORES)} | Each of {BATCH} frames |")
    print("  |---|--:|" + "--:|" * (len(CORES) + 1))
    for kind in KINDS:
        network = build(kind)
        verdicts = {target: compiled(network, target, scratch) for target in CORES}
        cells = []
        for target, core in CORES.items():
            alone.append(verdicts[target]["cycles"] / network.bound(core))
            contended.append(verdicts[target]["contended_cycles"] / network.bound(core))
            cells.append(f"{alone[-1]:.2f} ({contended[-1]:.2f})")
        one = verdicts["B4096"]["cycles"]
        batches.append(compiled(build(kind, BATCH), "B4096", scratch)["cycles"] / BATCH / one)
        print(f"  | {kind} | {one:,} | {' | '.join(cells)} | {batches[-1]:.2f} |", flush=True)
    yield Figure("modelled cycles over the bound", geometric_mean(alone), "x", at_most=1.35)
    yield Figure("the same, with contention", geometric_mean(contended), "x")
    yield Figure("a frame of a batch over a frame alone, at worst", max(batches), "x", at_most=1)
