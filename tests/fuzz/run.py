# SPDX-License-Identifier: MIT
"""Runs the fuzz targets of a build, and fails on any fault: see Documentation/fuzzing.md."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

REGRESSIONS = Path(__file__).resolve().with_name("regressions")

# The executions of the short pass, seeds included: a few seconds for each target.
SHORT_RUNS = {
    "boxes": 10_000,
    "compile": 600,
    "labels": 20_000,
    "keras": 5_000,
    "npy": 50_000,
    "onnx": 3_000,
    "spec": 20_000,
    "tflite": 3_000,
    "validator": 5_000,
    "xclbin": 100_000,
    "xmodel": 2_000,
    "zdpu": 2_000,
}

# A large allocation fails, as it would on a small machine, and the product must cope.
ENVIRONMENT = {
    "ASAN_OPTIONS": "allocator_may_return_null=1:max_allocation_size_mb=24:malloc_context_size=8"
    ":quarantine_size_mb=32",
    "UBSAN_OPTIONS": "print_stacktrace=1",
}
LIMITS = ["-max_len=8192", "-len_control=0", "-timeout=60", "-rss_limit_mb=1024"]
LIMITS += ["-malloc_limit_mb=2000000000", "-print_final_stats=1"]


@dataclass
class Tally:
    name: str
    wall: float = 0
    cpu: float = 0
    executions: int = 0
    edges: int = 0
    faults: dict[str, str] = field(default_factory=dict)  # the report for each summary


def run_once(tally: Tally, command: list[str | Path], log: Path) -> bool:
    """Adds one process of libFuzzer to the tally. True if it found nothing."""
    start = time.monotonic()
    with log.open("w") as output:
        process = subprocess.Popen(command, stderr=output, env=ENVIRONMENT | os.environ)
        _, status, usage = os.wait4(process.pid, 0)
    text = re.sub(r".*failed to allocate.*\n", "", log.read_text(errors="replace"))
    tally.wall += time.monotonic() - start
    tally.cpu += usage.ru_utime + usage.ru_stime
    tally.executions += sum(map(int, re.findall(r"number_of_executed_units: (\d+)", text)))
    tally.edges = max([tally.edges, *map(int, re.findall(r" cov: (\d+)", text))])
    if status:
        report = re.split(r"^(?:#\d+\t|INFO: ).*\n", text, flags=re.MULTILINE)[-1]
        summary = "".join(re.findall(r"^SUMMARY: .*|zdpu_\w+ .*", report, re.MULTILINE)[:2])
        if summary not in tally.faults:
            tally.faults[summary] = report
            print(f"--- {tally.name}\n{report}", flush=True)
    return not status


def fuzz(name: str, build: Path, seconds: int | None) -> Tally:
    """A campaign goes on after a fault, and keeps its corpus for the next one."""
    tally, work = Tally(name), build / "fuzz"
    corpus, found = work / ("corpus" if seconds else "short") / name, work / "found"
    if not seconds:
        shutil.rmtree(corpus, ignore_errors=True)
    for folder in corpus, found:
        folder.mkdir(parents=True, exist_ok=True)
    seeds = [work / "seeds" / name, *REGRESSIONS.glob(name)]
    command: list[str | Path] = [build / f"tests/fuzz/fuzz_{name}", corpus, *seeds, *LIMITS]
    command.append(f"-artifact_prefix={found}/{name}-")
    log = work / f"{name}.log"
    if not seconds:
        run_once(tally, [*command, "-seed=1", f"-runs={SHORT_RUNS[name]}"], log)
    while seconds and tally.wall < seconds:
        run_once(tally, [*command, f"-max_total_time={seconds - int(tally.wall)}"], log)
    return tally


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("targets", nargs="*", default=list(SHORT_RUNS))
    parser.add_argument("--seconds", type=int, help="of each target, in place of the short pass")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_intermixed_args()
    faults = 0
    with ThreadPoolExecutor(args.jobs) as pool:
        for t in pool.map(lambda name: fuzz(name, args.build, args.seconds), args.targets):
            faults += len(t.faults)
            print(
                f"{t.name:10}{t.wall:5.0f} s wall{t.cpu:5.0f} s CPU{t.executions:11,} executions"
                f"{t.edges:7,} edges{len(t.faults):3} faults",
                flush=True,
            )
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
