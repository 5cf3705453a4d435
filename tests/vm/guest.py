# SPDX-License-Identifier: MIT
"""The boards that the tests run on, and a guest as they see it."""

import os
import re
import shlex
import time

import pytest
from vm import FIRST_SPI, STOCK_KERNELS, Board

# RAM goes on for 768 MiB beyond 4 GiB. KASAN's shadow takes most, and new pages come from the rest.
HIGH_MEMORY = "3840M"

BOARDS = {
    "shared": Board("shared", 3),
    # The less convenient answer to each question that does not make the DPU useless.
    "per_core": Board("per-core", 3, ["counters-need-profile=1", "prefetch=4096"]),
    "high_pool": Board(
        "shared",
        4,
        ["high-ddr=1"],
        cpus=1,
        memory=HIGH_MEMORY,
        dpu_properties="xlnx,addrwidth = <40>; memory-region = <&pool>;",
        reserved_memory="""pool: dpu@100000000 { compatible = "shared-dma-pool"; reusable;
            reg = <1 0 0 0x6000000>; };""",
    ),
    "no_map_pool": Board(
        "per-core",
        1,
        cpus=1,
        memory=HIGH_MEMORY,
        interrupts=False,
        dpu_properties="memory-region = <&pool>;",
        reserved_memory="""pool: dpu@70000000 { compatible = "shared-dma-pool"; no-map;
            reg = <0 0x70000000 0 0x2000000>; };""",
    ),
    # A Kria with its firmware loaded: only zocl's node has the cores' interrupts, from index 1 on.
    "kria": Board(
        "per-core",
        3,
        has_dpu_nodes=False,
        other_nodes=f"""zyxclmm_drm {{ compatible = "xlnx,zocl"; interrupt-parent = <&gic>;
            interrupts = {", ".join(f"<0 {FIRST_SPI - 1 + line} 4>" for line in range(4))}; }};""",
        reserved_memory="""
            pool: dpu@70000000 { compatible = "shared-dma-pool"; reusable;
                reg = <0 0x70000000 0 0x2000000>; };
            high_pool: dpu@100000000 { compatible = "shared-dma-pool"; no-map;
                reg = <1 0 0 0x2000000>; };""",
        cpus=1,
        memory=HIGH_MEMORY,
    ),
}

# A few tests also run on these, unless RIG_KERNEL chooses one kernel for all.
OLD_BOARDS = {
    f"linux_{kernel}": Board("per-core", 3, kernel=kernel)
    for kernel in STOCK_KERNELS
    if not os.environ.get("RIG_KERNEL")
}
BOARDS |= OLD_BOARDS

DEBUGFS = "/sys/kernel/debug"
DRIVER = "/sys/bus/platform/drivers/zdpu"
LEADER = "c000000.npu"
# The driver's folder in debugfs, for the shell. That of a render node is named for its minor.
DRIVER_DEBUGFS = f"$(dirname {DEBUGFS}/*/[c1]??*/cores)"

# What not every kernel has, and a file that shows it.
FEATURES = {
    "accel": "/sys/class/accel",
    "checkers": f"{DEBUGFS}/kmemleak",
    "heaps": "/dev/dma_heap",
    "overlays": "/lib/modules/*/rig_fabric.ko",
    "sw_sync": f"{DEBUGFS}/sync/sw_sync",
    "udmabuf": "/dev/udmabuf",
}

# Lockdep and DMA debugging report once and then turn themselves off, which does not taint.
REPORTS = re.compile(r"BUG|WARNING|Oops|Call trace|DMA-API: (?!preallocated|debugging enabled)")
OUT_OF_TREE, UNSIGNED, KUNIT = 1 << 12, 1 << 13, 1 << 18


class Guest:
    def __init__(self, machine):
        self.machine = machine
        self.switched = {}
        self.log = ""
        self.stays_loaded = False
        self.is_spent = False  # the module cannot be unloaded
        looks = "; ".join(f"[ ! -e {path} ] || echo {name}" for name, path in FEATURES.items())
        self.features = set(self(looks).split())
        if machine.board.kernel == "stable":
            assert self.features == set(FEATURES)
        self.dma_memory_at_boot = self.dma_memory()

    def __call__(self, command, status=0, seconds=600):
        """Runs a line of shell as root, checks its status and gives its output."""
        start = time.monotonic()
        actual, output = self.machine.run(command, seconds)
        print(f"$ {command}  # {time.monotonic() - start:.1f} s\n{output}", end="")
        assert actual == status, f"{command}\n{output}"
        return output

    def needs(self, feature):
        if feature not in self.features:
            pytest.skip(f"this kernel has no {feature}")

    def as_user(self, command, user="user", **options):
        return self(f"su {user} -c {shlex.quote(command)}", **options)

    def switch(self, **settings):
        """Changes the model's settings until the end of the test."""
        for name, value in settings.items():
            name = name.replace("_", "-")
            self.switched.setdefault(name, int(self(f"rigctl {name}")))
            self(f"rigctl {name}={value}")

    def selftests(self, command, skips=(), **options):
        """Runs a program of the kselftest harness. Exactly the cases named may be skipped."""
        output = self(command, **options)
        results = re.findall(r"^ok \d+ \w+\.(\w+)( # SKIP)?", output, re.MULTILINE)
        assert len(results) == int(re.search(r"^1\.\.(\d+)$", output, re.MULTILINE)[1]) > 0
        assert {name for name, skipped in results if skipped} == set(skips)
        return output

    def kselftest(self, arguments="", **options):
        return self.selftests(f"su user -c '/kselftest/zdpu_test {arguments}'", **options)

    def whole_kselftest(self, arguments="", skips=()):
        if "udmabuf" not in self.features:
            skips = [*skips, "foreign_import", "scattered_import"]
        return self.kselftest(arguments, skips=skips)

    def kernel_log(self):
        """What the kernel has said during this test."""
        self.log += self("dmesg -c")
        return self.log

    def dma_memory(self):
        """The number of DMA mappings, and the pages taken from each CMA area."""
        if "checkers" not in self.features:
            return None
        files = f"{DEBUGFS}/dma-api/n*_entries {DEBUGFS}/cma/*/used"
        total, free, *pages = map(int, self(f"cat {files}").split())
        return total - free, pages

    def load_for_good(self):
        """Loads the module for a run of tests that leave it as they find it, which saves time."""
        if not self.stays_loaded:
            self("load-zdpu")
        self.stays_loaded = True

    def unload(self):
        """Clients are released in the background, and pin the module until then."""
        self.stays_loaded = False
        self(
            "while [ -e /sys/module/zdpu ]; do rmmod zdpu 2>/dev/null || sleep 0.1; done",
            seconds=120,
        )
        if "accel" not in self.features:
            self("rm -f /dev/accel/accel0")
        assert self.dma_memory() == self.dma_memory_at_boot

    def tidy(self):
        """Ends a test. A guest that is found at fault is not used again."""
        try:
            if not (self.stays_loaded or self.is_spent):
                self.unload()
            for name in list(self.switched):
                self(f"rigctl {name}={self.switched.pop(name)}")
            assert not REPORTS.search(self.kernel_log()), self.log
            assert self.machine.model_log() == ""
        except BaseException:
            self.machine.__exit__()
            raise
        self.log = ""
        if self.is_spent:
            self.shut_down()

    def shut_down(self):
        if not self.machine.is_running():
            return
        try:
            if self.stays_loaded:
                self.unload()
                self.tidy()
            taint = int(self("cat /proc/sys/kernel/tainted"))
            assert taint & ~(OUT_OF_TREE | UNSIGNED | KUNIT) == 0
            if "checkers" not in self.features:
                return
            # kmemleak passes over objects under five seconds old, and those it sees only once.
            scan = f"echo scan >{DEBUGFS}/kmemleak"
            assert self(f"sleep 5; {scan} && {scan} && cat {DEBUGFS}/kmemleak") == ""
            assert self("grep -c 'debug_locks: *1' /proc/lockdep_stats") == "1\n"
            assert self(f"cat {DEBUGFS}/dma-api/disabled {DEBUGFS}/dma-api/error_count") == "N\n0\n"
        finally:
            self.machine.__exit__()
