# SPDX-License-Identifier: MIT
"""The arm64 library and command on the driver, as an ordinary user."""

import hashlib
import json
import re

import pytest
from guest import DRIVER, LEADER
from support import ROOT, shared

B4096, B4096_25 = 0x0101000056010407, 0x0101000016010407


def assert_same_as_emulator(guest, host, model, data):
    shared("xmodel")
    host("run", model, "-i", data, "--device", "emu", "-o", "expected.npz")
    expected = host.folder / "expected.npz"
    digest = hashlib.sha256(expected.read_bytes()).hexdigest()
    expected.unlink()

    guest("load-zdpu && rigctl jobs=0 && rm -f out.npz")
    guest.as_user(f"zdpu run /files/{model} -i /files/{data} -o out.npz")
    assert guest("sha256sum out.npz").split()[0] == digest
    return int(guest("rigctl jobs"))


@pytest.mark.old_kernels
def test_resnet8(guest, host):
    assert assert_same_as_emulator(guest, host, "resnet8.zdpu", "cifar.npy") == 8


def test_yolox(guest, host):
    guest.switch(fingerprint=B4096_25)
    assert assert_same_as_emulator(guest, host, "yolox_nano_b4096.xmodel", "frame.npy") == 1


def test_selftest(guest):
    headers = [path.read_bytes()[8:16] for path in (ROOT / "tests/conformance").glob("*.vec")]
    ours = headers.count(B4096.to_bytes(8, "little"))
    guest("load-zdpu")
    summary = f"/dev/accel/accel0: {ours} passed, 0 failed, {len(headers) - ours} skipped"
    assert summary in guest.as_user("zdpu selftest")


def report_of(guest, arguments="", status=0):
    """With one vector, since test_selftest runs them all."""
    vector = "/share/zdpu/conformance/worked_example-b4096.vec"
    guest("rm -f board.json")
    guest.as_user(f"zdpu selftest --report board.json {vector} {arguments}", status=status)
    return json.loads(guest("cat board.json"))


@pytest.mark.boards("per_core")
def test_report(guest):
    guest("load-zdpu && hostname alices-board")
    report = report_of(guest)
    assert "/" not in json.dumps(report) and "alice" not in json.dumps(report)
    assert "stopped_in" not in report and report["system"]["board"] == "linux,dummy-virt"
    assert (report["device"]["kind"], report["device"]["cores"]) == ("dpu", 3)
    assert [form["name"] for form in report["forms"] if form["result"] != "passed"] == [
        "depthwise-leaky-relu"
    ]
    assert report["vectors"] == {"worked_example-b4096.vec": "passed"}
    # The device model counts the cycles of the first timing model.
    assert all(probe["measured"] == probe["modelled"] for probe in report["timing"])


@pytest.mark.boards("per_core")
def test_report_names_the_forms_that_hang_and_ends_with_the_last_core(guest):
    guest.switch(soft_reset=0)
    guest("load-zdpu stall_ms=300 && rigctl hang=3")
    report = report_of(guest, "--skip load-unaligned", status=1)
    results = [form["result"] for form in report["forms"] + report["timing"]]
    assert results[:5] == ["hung", "not run", "hung", "hung", "no core left"]
    assert set(results[5:]) == {"not run"}
    assert report["forms"][0]["started"] != report["forms"][0]["finished"]
    assert report["device"]["retired_cores"] == [0, 1, 2]

    # Unbinding tries the reset once more, and so lets the module go.
    guest.switch(soft_reset=1)
    guest(f"echo {LEADER} >{DRIVER}/unbind")


@pytest.mark.boards("per_core")
def test_report_names_the_step_in_which_everything_stopped(guest):
    guest("load-zdpu && rm -f board.json && rigctl hold=1")
    guest(
        "zdpu selftest --report board.json & while [ $(rigctl hold) = 1 ]; do sleep 0.1; done; "
        "kill -9 $!; rigctl release=1"
    )
    assert json.loads(guest("cat board.json"))["stopped_in"] == "copy"


@pytest.mark.boards("per_core")
def test_selftest_fails_if_nothing_runs(guest):
    guest.switch(fingerprint=0x0101000003000108)
    guest("load-zdpu")
    assert "no vector ran" in guest.as_user("zdpu selftest", status=1)


@pytest.mark.boards("per_core")
@pytest.mark.parametrize("alignment", [1, 16])
def test_steady_state_and_dmabufs(guest, alignment):
    shared("xmodel")
    guest.needs("heaps")
    guest.switch(base_alignment=alignment)
    guest("load-zdpu")
    guest.selftests("su user -c 'MODEL=/files/mnist_cnn4_b4096.xmodel runtime_test'")


def test_hang_names_engine_instruction_and_layer(guest):
    shared("xmodel")
    guest("load-zdpu stall_ms=500 && rigctl hang=1")
    message = guest.as_user("zdpu run /files/resnet8.zdpu -i /files/cifar.npy", status=1)
    assert re.search(r"core \d hung", message)
    assert re.search(r"(load|save|conv|misc) engine .*instruction \d+.*'model/", message, re.DOTALL)


def test_query(guest, board):
    assert json.loads(guest("zdpu query --json")) == {"devices": []}
    guest("load-zdpu")
    (device,) = json.loads(guest.as_user("zdpu query --json"))["devices"]
    assert "B4096" in device.pop("description")
    assert device == {
        "path": "/dev/accel/accel0",
        "target": "B4096",
        "fingerprint": "0x0101000056010407",
        "cores": 3,
        "retired_cores": [],
        "clock_mhz": 300,
        "layout": board.replace("_", "-"),
        "ip_version": "4.1",
        "address_bits": 32,
        "polling": False,
        "timeout_ms": 10000,
        "stall_ms": 2000,
    }
    assert "3 at 300 MHz" in guest.as_user("zdpu query")
    assert "Permission denied" in guest.as_user("zdpu query", user="nobody", status=1)


@pytest.mark.boards("per_core")
def test_device_that_cannot_be_opened_is_not_replaced(guest):
    guest("load-zdpu")
    assert "Permission denied" in guest.as_user("zdpu selftest", user="nobody", status=1)
    assert "not an accel device" in guest.as_user("zdpu selftest --device /dev/null", status=1)


def cover(path):
    """Shell that hides a file behind an empty one, or a folder likewise."""
    return f"mount -t tmpfs none {path}" if path.endswith("/") else f"mount --bind /dev/null {path}"


# What to break with the module loaded, how to mend it, and what the doctor must say.
AILMENTS = {
    "none": ("true", "true", "The DPU is ready"),
    "kernel": (
        f"{cover('/proc/devices')} && {{ {cover('/proc/config.gz')} || true; }}",
        "umount /proc/devices && { umount /proc/config.gz || true; }",
        "built without CONFIG_DRM",
    ),
    "not_loaded": ("rmmod zdpu", "true", "installed, but not loaded"),
    "not_installed": (
        f"rmmod zdpu && {cover('/lib/modules/')}",
        "umount /lib/modules",
        "zdpu is not installed",
    ),
    "no_node": (
        cover("/sys/bus/platform/devices/"),
        "umount /sys/bus/platform/devices",
        "no node is compatible",
    ),
    "unbound": (f"echo {LEADER} >{DRIVER}/unbind", "true", f"{LEADER} is not bound"),
    "no_file": (
        "mv $(realpath /dev/accel/accel0) /dev/hidden",
        "rm /dev/hidden",
        "the kernel has a DPU, but /dev/",
    ),
    "no_rule": ("chmod 600 /dev/accel/accel0", "true", "Install 70-zdpu.rules"),
    "no_group": ("chgrp nogroup /dev/accel/accel0", "true", "usermod -aG nogroup"),
    "cma": (
        "echo 'CmaTotal: 16384 kB' >meminfo && mount --bind meminfo /proc/meminfo",
        "umount /proc/meminfo",
        "only 16",
    ),
}


@pytest.mark.boards("per_core")
@pytest.mark.parametrize("ailment", AILMENTS)
def test_doctor(guest, ailment):
    harm, mend, diagnosis = AILMENTS[ailment]
    guest(f"load-zdpu && {harm}")
    try:
        report = guest.as_user("zdpu doctor", status=int(ailment not in ["none", "cma"]))
    finally:
        guest(mend)
    assert diagnosis in " ".join(report.split())
