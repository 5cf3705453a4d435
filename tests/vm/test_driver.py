# SPDX-License-Identifier: MIT
"""The driver through its own interfaces. Most of the cases are in tests/kselftest/ and guest/."""

import os
import re
from pathlib import Path

import pytest
from guest import DRIVER, DRIVER_DEBUGFS, LEADER

STRESS_JOBS = int(os.environ.get("STRESS_JOBS", 10000))


def cases(program):
    source = Path(__file__).parent / f"guest/{program}.c"
    return re.findall(r"^RIG_TEST\((\w+)\)", source.read_text(), re.MULTILINE)


@pytest.mark.boards("shared")
def test_kunit(guest):
    guest.needs("checkers")
    guest("insmod /lib/modules/*/zdpu_validate_test.ko && rmmod zdpu_validate_test")
    totals = re.search(r"# zdpu_validate: pass:(\d+) fail:0 skip:0", guest.kernel_log())
    assert totals and int(totals[1]) > 0, guest.log


@pytest.mark.old_kernels
def test_kselftest(loaded):
    loaded.whole_kselftest()


@pytest.mark.old_kernels
@pytest.mark.boards("per_core")
def test_udev_rule(guest):
    """The real udevadm, with the rule by which XRT opens render nodes to all before or after."""
    rule = 'SUBSYSTEM=="drm", KERNEL=="renderD*", MODE="0666"'
    node = "accel/accel0" if "accel" in guest.features else "drm/renderD128"
    guest(f"cd /etc/udev/rules.d && echo '{rule}' | tee 11-zocl.rules 99-zocl.rules")
    guest(f"modprobe zdpu && udevadm test /sys/class/{node} >/dev/null 2>&1")
    assert guest("stat -L -c '%A %G' /dev/accel/accel0") == "crw-rw---- render\n"
    assert "/dev/accel/accel0" in guest.as_user("zdpu query")


@pytest.mark.old_kernels
@pytest.mark.boards("shared")
def test_render_node_is_the_only_way_in(guest):
    guest("load-zdpu")
    if "accel" in guest.features:
        guest("ls /dev/dri", status=1)
        return
    assert "Permission denied" in guest("cat /dev/dri/card0", status=1)
    guest("rm /dev/accel/accel0")
    assert "/dev/dri/renderD128" in guest.as_user("zdpu query")


@pytest.mark.boards("shared")
def test_kselftest_skips_without_a_device(guest):
    guest.kselftest("-t bo_bad_flag", skips=["bo_bad_flag"])


@pytest.mark.parametrize("case", cases("fault_test"))
def test_fault(loaded, case):
    loaded.selftests(f"fault_test -t {case}")


@pytest.mark.parametrize("case", cases("life_test"))
def test_life(loaded, case):
    if case.startswith("foreign_fence"):
        loaded.needs("sw_sync")
    loaded.selftests(f"life_test -t {case}")


def test_stress(guest):
    guest("load-zdpu")
    guest(f"stress_test {STRESS_JOBS}", seconds=1800)


@pytest.mark.boards("per_core")
@pytest.mark.parametrize("case", ["ioctls", "binding"])
def test_allocation_failures(guest, case):
    guest.needs("checkers")
    guest("load-zdpu")
    guest.selftests(f"alloc_test -t {case}", seconds=1500)


@pytest.mark.boards("per_core")
def test_twenty_reloads(guest):
    for _ in range(20):
        guest("load-zdpu")
        guest.kselftest("-t job_reports_what_it_did")
        guest.unload()


@pytest.mark.boards("shared")
def test_tracepoints(guest):
    tracing = "/sys/kernel/tracing"
    guest(f"load-zdpu && echo 1 >{tracing}/events/zdpu/enable")
    guest.kselftest("-t job_reports_what_it_did")
    events = re.findall(r": zdpu_(\w+): (.*)", guest(f"cat {tracing}/trace"))
    job = events[0][1].split()[0]
    assert [
        (name, re.sub(r"(client|context|cycles)=[1-9]\d*", r"\1", text)) for name, text in events
    ] == [
        ("job_submit", f"{job} client context seqno=1"),
        ("core_state", "core=0 state=wiping"),
        ("core_state", "core=0 state=idle"),
        ("core_state", "core=0 state=running"),
        ("job_start", f"{job} core=0"),
        ("job_finish", f"{job} cycles error=0"),
        ("core_state", "core=0 state=idle"),
    ]


@pytest.mark.boards("per_core")
def test_mixed_fingerprints_are_refused(guest):
    guest.switch(last_fingerprint=0x0101000016010407)
    guest("load-zdpu", status=1)
    assert "fingerprint 0x0101000016010407 is not c000000.npu's" in guest.kernel_log()
    assert "not bound" in guest("zdpu doctor", status=1)


@pytest.mark.boards("shared")
def test_older_instruction_set_is_refused(guest):
    guest.switch(fingerprint=0x01000020F6014407)
    guest("load-zdpu", status=1)
    assert "is not ISA1" in guest.kernel_log()


@pytest.mark.boards("shared")
@pytest.mark.parametrize("fingerprint", ["0x0101000016010200", "0x0101000057010203"])
def test_banks_are_wiped_on_other_targets(guest, fingerprint):
    guest.switch(fingerprint=fingerprint)
    guest("load-zdpu")
    assert fingerprint[3:] in guest.kselftest(
        "-t other_clients_banks_are_wiped -t query_describes_the_device"
    )


@pytest.mark.last
def test_core_left_hung_by_an_earlier_binding(guest):
    """The module is pinned for good, so the guest cannot be used again."""
    guest("load-zdpu")
    guest("echo 300 >/sys/module/zdpu/parameters/stall_ms; rigctl hang=1 refuse-reset=7")
    guest("/kselftest/zdpu_test -t job_keeps_what_it_uses", status=1)
    guest(f"echo {LEADER} >{DRIVER}/unbind && echo {LEADER} >{DRIVER}/bind")
    assert "has not stopped: leaking its buffers" in guest.kernel_log()
    assert guest(f"grep -c retired {DRIVER_DEBUGFS}/cores") == "1\n"
    guest("/kselftest/zdpu_test -t buffers_order_jobs")
    guest("rmmod zdpu", status=1)
    guest.is_spent = True
