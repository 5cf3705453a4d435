# SPDX-License-Identifier: MIT
"""Each open question of registers.md section 12, answered the other way from the boards' own.

Bus errors and illegal instructions cannot come from a job that the driver has accepted, except by
way of a wrong device tree. tests/unit/test_rig_model.c has the rest of those.
"""

import json

import pytest
from guest import DEBUGFS, DRIVER, DRIVER_DEBUGFS, LEADER

CORES = f"{DRIVER_DEBUGFS}/cores"
RESET = f"echo 1 >{DRIVER_DEBUGFS}/reset"
ONE_JOB = "-t job_reports_what_it_did"
MANY_JOBS = "-t buffers_order_jobs"


def device(guest):
    return json.loads(guest("zdpu query --json"))["devices"][0]


def wait_until_idle(guest):
    guest(f"while grep -q 'proving\\|hung' {CORES}; do sleep 0.1; done", seconds=60)


@pytest.mark.boards("per_core")
@pytest.mark.parametrize("lacking", ["soft_reset", "soft_reset_busy"])
def test_without_soft_reset_a_hang_retires_the_core(guest, lacking):
    guest.switch(**{lacking: 0})
    guest("load-zdpu stall_ms=500")

    guest(RESET)
    wait_until_idle(guest)
    assert device(guest)["retired_cores"] == []
    assert ("was not acknowledged" in guest.kernel_log()) == (lacking == "soft_reset")

    guest("rigctl hang=1")
    guest(f"/kselftest/zdpu_test {ONE_JOB}", status=1)
    assert len(device(guest)["retired_cores"]) == 1
    assert "2 of 3 cores working" in guest("zdpu doctor")
    guest.kselftest(MANY_JOBS)

    # Unbinding tries once more, and so gets the buffers back.
    guest.switch(**{lacking: 1})
    guest(f"echo {LEADER} >{DRIVER}/unbind")


@pytest.mark.boards("shared")
def test_shared_reset_that_works_per_core(guest):
    guest.switch(reset_each_core=1)
    guest("load-zdpu")
    guest.selftests("fault_test -t reset_spares_the_healthy_cores")


@pytest.mark.boards("per_core")
def test_counters_that_need_no_profiling(guest):
    guest.switch(counters_need_profile=0)
    guest("load-zdpu")
    guest.kselftest(ONE_JOB)


def test_board_on_which_every_wipe_hangs(guest):
    guest.switch(hang_wipe=1000)
    guest("load-zdpu stall_ms=300")
    guest(f"/kselftest/zdpu_test {ONE_JOB}", status=1)
    assert device(guest)["retired_cores"] == [0, 1, 2]
    assert "the wipe of its banks stalled" in guest.kernel_log()
    assert "no job can run before a wipe, unless zdpu.wipe=0" in guest.log

    guest.as_user("echo 0 >/sys/module/zdpu/parameters/wipe", status=1)
    guest(f"echo 0 >/sys/module/zdpu/parameters/wipe && {RESET}")
    guest.kselftest(MANY_JOBS)
    assert "wipes are off" in guest.kernel_log()
    assert "wipes are off" in guest("zdpu doctor")


def test_miswired_interrupt_is_noticed(guest):
    guest.switch(irq_wired=0)
    guest("load-zdpu")
    assert not device(guest)["polling"]
    guest.kselftest(MANY_JOBS)
    assert device(guest)["polling"]
    assert "interrupt does not arrive" in guest.kernel_log()
    assert "is polled" in guest("zdpu doctor")


def test_polling_mode(guest):
    guest.switch(irq_wired=0)
    guest("load-zdpu poll=1")
    assert device(guest)["polling"]
    guest("grep npu /proc/interrupts", status=1)
    guest.kselftest(MANY_JOBS)
    guest.selftests("fault_test -t reset_spares_the_healthy_cores")


def test_bases_that_lose_their_low_bits(guest):
    guest.switch(base_alignment=16)
    guest("load-zdpu")
    output = guest.kselftest("-t query_describes_the_device -t region_odd_offset")
    assert "offsets aligned to 16," in output


@pytest.mark.boards("high_pool")
def test_memory_region_above_4_gib(guest):
    guest("load-zdpu")
    assert (device(guest)["address_bits"], device(guest)["cores"]) == (40, 4)
    if "checkers" in guest.features:
        assert int(guest(f"cat {DEBUGFS}/cma/dpu*/used")) > 0
    guest.whole_kselftest("-T program_budget")

    # A buffer is freed into the region after an unbind, and again after a second binding.
    guest(
        f"exec 3<>/dev/accel/accel0; echo {LEADER} >{DRIVER}/unbind; echo {LEADER} >{DRIVER}/bind"
    )
    guest.selftests(f"/kselftest/zdpu_test {MANY_JOBS}")


@pytest.mark.boards("high_pool")
@pytest.mark.parametrize("hangs", [0, 1])
def test_high_memory_that_the_ports_do_not_reach(guest, hangs):
    guest.switch(high_ddr=0, bus_error_hangs=hangs)
    guest("load-zdpu stall_ms=300")
    guest(f"/kselftest/zdpu_test {ONE_JOB}", status=1)
    assert device(guest)["retired_cores"] == ([0, 1, 2, 3] if hangs else [])

    guest.switch(high_ddr=1)
    guest(RESET)
    wait_until_idle(guest)
    guest.kselftest(ONE_JOB)


@pytest.mark.boards("no_map_pool")
def test_low_memory_by_default_and_no_interrupt(guest):
    guest("load-zdpu")
    assert (device(guest)["address_bits"], device(guest)["polling"]) == (32, True)
    exports = ["dmabuf_outlives_its_exporter", "read_only_import_cannot_be_written"]
    high_pages = ["foreign_import", "scattered_import"]
    output = guest.kselftest("-T program_budget", skips=exports + high_pages)
    assert "beyond the DPU's reach" in output or "udmabuf" not in guest.features
