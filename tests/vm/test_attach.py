# SPDX-License-Identifier: MIT
"""Real overlays, from zdpu attach and by hand, beside stand-ins for zocl and the FPGA manager."""

import json

import pytest
from guest import DEBUGFS, DRIVER, LEADER

pytestmark = pytest.mark.boards("kria")

OVERLAYS = "/sys/kernel/config/device-tree/overlays"
MANY_JOBS = "-t buffers_order_jobs"


@pytest.fixture
def kria(guest):
    guest.needs("overlays")
    guest("modprobe rig_fabric && echo 'firmware: /files/kria.xclbin' >/etc/vart.conf")
    yield guest
    guest("zdpu detach && { [ ! -e /sys/module/rig_zocl ] || rmmod rig_zocl; }")
    assert guest(f"ls {OVERLAYS}") == ""
    assert "ERROR: memory leak" not in guest.kernel_log()


def device(guest):
    (found,) = json.loads(guest("zdpu query --json"))["devices"]
    return found


def apply_by_hand(guest, name):
    guest(f"mkdir {OVERLAYS}/zdpu && cat /files/{name}.dtbo >{OVERLAYS}/zdpu/dtbo")


def test_attach_run_and_detach(kria):
    assert "'sudo zdpu attach', which adds" in " ".join(kria("zdpu doctor", status=1).split())
    assert "this needs root" in kria.as_user("zdpu attach", status=1)
    for _ in range(2):
        output = kria("zdpu attach")
        assert "3 cores at 0xc000000, 0xc010000, 0xc020000" in output
        assert output.endswith(" is a B4096 with 3 cores\n")

    kria.selftests(f"/kselftest/zdpu_test {MANY_JOBS}")
    # Each interrupt is where the xclbin's index and zocl's node together say.
    lines = [line.split() for line in kria("grep npu /proc/interrupts").splitlines()]
    assert [(line[-3], line[-1]) for line in lines] == [
        (str(32 + 106 + core), f"c0{core}0000.npu") for core in range(3)
    ]
    assert int(lines[0][1]) > 0 and not device(kria)["polling"]

    assert "this needs root" in kria.as_user("zdpu detach", status=1)
    assert "is detached" in kria("zdpu detach")
    assert kria("ls /sys/module /sys/firmware/devicetree/base | grep -c 'zdpu\\|npu'", 1) == "0\n"
    kria("zdpu attach /files/kria.xclbin")
    kria.selftests(f"/kselftest/zdpu_test {MANY_JOBS}")


def test_beside_zocl(kria):
    output = kria("modprobe rig_zocl && zdpu attach")
    assert "3 cores, polled" in output and "not isolated" in output
    assert "another driver holds interrupt" in kria.kernel_log()
    kria.selftests(f"/kselftest/zdpu_test {MANY_JOBS}")
    assert kria("cat /sys/module/rig_zocl/parameters/interrupts") == "0\n"

    report = " ".join(kria("zdpu doctor").split())
    assert "isolation it is void while XRT's zocl is bound to zyxclmm_drm" in report
    assert "blacklist" not in report


def test_refused_dpu_leaves_no_overlay(kria):
    kria.switch(fingerprint=0x01000020F6014407)
    assert "the driver refused the DPU" in kria("zdpu attach", status=1)
    assert kria(f"ls {OVERLAYS}") == ""


def test_memory_region_of_the_first_core_in_an_overlay(kria):
    apply_by_hand(kria, "pool")
    kria("load-zdpu")
    assert device(kria)["cores"] == 3
    kria(f"ls -d {DRIVER}/{LEADER}/*/*0")
    assert "assigned reserved memory node dpu@70000000" in kria.kernel_log()
    if "checkers" in kria.features:
        assert int(kria(f"cat {DEBUGFS}/cma/dpu*/used")) > 0
    kria.kselftest(MANY_JOBS)


def test_region_beyond_the_address_width_is_refused(kria):
    apply_by_hand(kria, "high_pool")
    kria("load-zdpu", status=1)
    assert "dpu@100000000 lies beyond an xlnx,addrwidth of 32" in kria.kernel_log()


@pytest.mark.boards("shared")
def test_node_in_the_tree_and_an_open_file(guest):
    guest.needs("overlays")
    guest("modprobe rig_fabric")
    assert "describes a DPU already" in guest("zdpu attach")
    node = device(guest)["path"]
    assert "stays loaded" in guest(f"zdpu detach 3<{node}")
    assert json.loads(guest("zdpu query --json")) == {"devices": []}
    assert "with 3 cores" in guest("zdpu attach")
    guest.selftests(f"/kselftest/zdpu_test {MANY_JOBS}")
