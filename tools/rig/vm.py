#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Runs the rig: QEMU with the bridge, the device model, and the guest that build-guest made.

As a program it gives a shell in the guest. The tests in tests/vm/ import it.
"""

import argparse
import os
import re
import select
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Self

ROOT = Path(__file__).resolve().parents[2]
GUEST = ROOT / "build-vm"
HOST_TOOLS = ROOT / "build/tools/rig"

QEMU = "qemu-system-aarch64"
# bridge.c depends on QEMU's internals.
QEMU_VERSION = "7.2"

# The virt machine leaves its platform bus and these interrupts idle.
DPU_BASE = 0x0C000000
FIRST_SPI = 106
CONTROL_WINDOW = (0x0D000000, 0x1000)  # as in control.h

BOOT_SECONDS = 300
# One is faster on a busy host, but hides races.
CPUS = int(os.environ.get("RIG_CPUS", 2))
# A folder of build-vm/: see build-guest.
KERNEL = Path(os.environ.get("RIG_KERNEL") or "stable").name
STOCK_KERNELS = ("5.10", "6.1")


class RigError(Exception):
    """The machine itself has failed, rather than a command in it."""


@dataclass(frozen=True)
class Board:
    """What the guest finds. The strings are spliced into its device tree."""

    layout: str = "per-core"
    cores: int = 1
    settings: Sequence[str] = ()  # of the model: see `zdpu-model --help`
    cpus: int = CPUS
    memory: str = "1G"
    interrupts: bool = True
    dpu_properties: str = ""
    reserved_memory: str = ""
    has_dpu_nodes: bool = True  # otherwise they are left to an overlay
    other_nodes: str = ""
    kernel: str = KERNEL

    def windows(self) -> list[tuple[int, int]]:
        if self.layout == "shared":
            return [(DPU_BASE, 0x1000000)]
        return [(DPU_BASE + 0x10000 * core, 0x1000) for core in range(self.cores)]

    def dpu_node(self, index: int) -> str:
        base, size = self.windows()[index]
        if self.layout == "shared":
            cores = range(self.cores)
            names = ", ".join(f'"dpu{core}_interrupt"' for core in cores)
            identity = """compatible = "xlnx,dpuczdx8g-4.1"; clocks = <&clk &clk &clk>;
                clock-names = "s_axi_aclk", "dpu_2x_clk", "m_axi_dpu_aclk";"""
            wiring = f"interrupt-names = {names};"
        else:
            cores = range(index, index + 1)
            identity = """compatible = "xlnx,dpuczdx8g-vitis"; clocks = <&clk &clk>;
                clock-names = "aclk", "ap_clk_2";"""
            wiring = ""
        wiring += f"interrupts = {', '.join(f'<0 {FIRST_SPI + core} 4>' for core in cores)};"
        return f"""npu@{base:x} {{ {identity} reg = <0 {base:#x} 0 {size:#x}>;
            {wiring if self.interrupts else ""} {self.dpu_properties} }};"""

    def device_tree(self) -> str:
        cpus = "".join(
            f"""cpu@{cpu} {{ device_type = "cpu"; compatible = "arm,cortex-a53"; reg = <{cpu}>;
                enable-method = "psci"; }};"""
            for cpu in range(self.cpus)
        )
        windows = range(len(self.windows()) if self.has_dpu_nodes else 0)
        nodes = "".join(map(self.dpu_node, windows)) + self.other_nodes
        return f"""{(Path(__file__).parent / "virt.dts").read_text()}
            &cpus {{ {cpus} }};
            &reserved {{ {self.reserved_memory} }};
            / {{ {nodes} }};"""


def check_qemu() -> None:
    banner = subprocess.check_output([QEMU, "--version"], text=True).splitlines()[0]
    if f"version {QEMU_VERSION}." not in banner:
        raise RigError(f"the bridge is written for QEMU {QEMU_VERSION}, and this is {banner}")


def make_initrd(folder: Path, kernel: str, files: Sequence[Path]) -> Path:
    """The guest's root, and after it archives with the kernel's modules and with /files."""
    (folder / "files").mkdir(mode=0o755)
    for file in files:
        shutil.copyfile(file, folder / "files" / file.name)
        (folder / "files" / file.name).chmod(0o644)
    names = "\0".join(["files", *(f"files/{file.name}" for file in files)]).encode()
    initrd = Path(shutil.copyfile(GUEST / "root.cpio", folder / "initrd"))
    with initrd.open("ab") as archive:
        archive.write((GUEST / kernel / "modules.cpio").read_bytes())
        archive.flush()
        command = ["cpio", "--quiet", "-o", "-0", "-H", "newc", "-R", "0:0"]
        subprocess.run(command, input=names, stdout=archive, cwd=folder, check=True)
    return initrd


class Machine:
    """A running guest, for use in a `with` statement. Unless it is interactive, run() drives it."""

    def __init__(self, board: Board, files: Sequence[Path] = (), interactive: bool = False):
        self.board, self.files, self.interactive = board, files, interactive
        self.stack = ExitStack()

    def __enter__(self) -> Self:
        check_qemu()
        with ExitStack() as stack:
            self.stack = stack
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="zdpu-")))
            self.model = self._start_model()
            pipe = None if self.interactive else subprocess.PIPE
            self.qemu = self._start(self._qemu_command(), pipe, pipe, pipe and subprocess.STDOUT)
            if not self.interactive:
                self.boot_log, _ = self._read_until(r"guest is ready\n", BOOT_SECONDS)
            self.stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stack.close()

    def _start(
        self, command: list[str], stdin: int | None, stdout: int | None, stderr: int | None
    ) -> subprocess.Popen[bytes]:
        process = subprocess.Popen(command, stdin=stdin, stdout=stdout, stderr=stderr)
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def _start_model(self) -> subprocess.Popen[bytes]:
        board = self.board
        command = [str(HOST_TOOLS / "zdpu-model"), board.layout, str(board.cores), *board.settings]
        with (
            socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener,
            (self.folder / "model.log").open("w") as log,
        ):
            listener.bind(str(self.folder / "socket"))
            listener.listen()
            errors = None if self.interactive else log.fileno()
            return self._start(command, listener.fileno(), None, errors)

    def _qemu_command(self) -> list[str]:
        board, dtb = self.board, self.folder / "dtb"
        source = board.device_tree().encode()
        subprocess.run(["dtc", "-q", "-@", "-o", dtb], input=source, check=True)
        bridge = [
            str(HOST_TOOLS / "bridge.so"),
            f"socket={self.folder / 'socket'}",
            *(f"window={base:#x}:{size:#x}" for base, size in [*board.windows(), CONTROL_WINDOW]),
            *(f"irq={FIRST_SPI + core}" for core in range(board.cores)),
        ]
        kernel = "console=ttyAMA0 panic=-1 oops=panic cma=128M rcupdate.rcu_expedited=1"
        kernel += " dma_debug_entries=8192 cryptomgr.notests"
        if board.kernel in STOCK_KERNELS:
            # These have no KASAN, so freed memory is poisoned instead.
            kernel += " slub_debug=ZP,kmalloc-*"
        # Tests read the kernel's log themselves. An oops raises the level, and so still shows.
        mode = "mode=shell loglevel=5" if self.interactive else "mode=test loglevel=1"
        options = {
            "-machine": "virt,gic-version=2,memory-backend=ram",
            "-object": f"memory-backend-memfd,id=ram,size={board.memory},share=on",
            "-m": board.memory,
            "-cpu": "cortex-a53",
            "-smp": str(board.cpus),
            "-accel": "tcg",
            "-display": "none",
            "-chardev": "stdio,id=console,signal=off",
            "-serial": "chardev:console",
            "-plugin": ",".join(bridge),
            "-kernel": str(GUEST / board.kernel / "Image"),
            "-dtb": str(dtb),
            "-initrd": str(make_initrd(self.folder, board.kernel, self.files)),
            "-append": f"{kernel} {mode}",
        }
        return [QEMU, "-nodefaults", "-no-reboot", *(x for pair in options.items() for x in pair)]

    def _read_until(self, pattern: str, seconds: float) -> tuple[str, re.Match[str]]:
        """What the console shows before the pattern, and the match."""
        assert self.qemu.stdout
        deadline, shown = time.monotonic() + seconds, b""
        while True:
            text = shown.decode(errors="replace").replace("\r", "")
            if match := re.search(pattern, text):
                return text[: match.start()], match
            ready, _, _ = select.select(
                [self.qemu.stdout], [], [], max(deadline - time.monotonic(), 0)
            )
            more = os.read(self.qemu.stdout.fileno(), 1 << 16) if ready else b""
            if not more:
                self.qemu.kill()
                what = "has stopped" if ready else f"has not answered in {seconds} s"
                raise RigError(f"the guest {what}:\n{text}\n{self.model_log()}")
            shown += more

    def is_running(self) -> bool:
        return self.qemu.poll() is None

    def run(self, command: str, seconds: float = 300) -> tuple[int, str]:
        """Runs one line of shell as root. Gives its status, and all that it printed."""
        assert self.qemu.stdin
        if not self.is_running():
            raise RigError("the guest has stopped")
        self.qemu.stdin.write(command.encode() + b"\n")
        self.qemu.stdin.flush()
        output, match = self._read_until(r"guest's status: (\d+)\n", seconds)
        return int(match[1]), output

    def model_log(self) -> str:
        """Empty, unless the driver has broken a rule or the model has failed."""
        return (self.folder / "model.log").read_text()


def main() -> int:
    parser = argparse.ArgumentParser(description="Gives a shell in the rig's guest.")
    parser.add_argument("--layout", choices=["shared", "per-core"], default="per-core")
    parser.add_argument("--cores", type=int, choices=range(1, 5), default=1)
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("files", nargs="*", type=Path, help="to be found in /files")
    args = parser.parse_args()

    try:
        with Machine(Board(args.layout, args.cores, args.set), args.files, True) as machine:
            return machine.qemu.wait() or machine.model.wait()
    except (OSError, RigError) as error:
        print(f"vm.py: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
