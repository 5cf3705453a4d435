# SPDX-License-Identifier: MIT
"""zdpu selftest on the emulator. The rig runs it through the driver."""

import json

import pytest
from support import ROOT

EXAMPLE = ROOT / "tests/conformance/worked_example-b4096.vec"


@pytest.mark.parametrize("simd", ["scalar", "best"])
def test_every_vector_passes(zdpu, simd):
    result = zdpu("selftest", "--device", "emu", env={"ZDPU_SIMD": simd})
    assert result.stdout == "emu: 280 passed, 0 failed, 0 skipped\n"


def test_a_target_skips_the_vectors_of_others(zdpu):
    result = zdpu("selftest", "--device", "emu", "--target", "B512", EXAMPLE.parent)
    assert result.stdout == "emu: 51 passed, 0 failed, 229 skipped (not for a B512)\n"


def test_it_fails_if_no_vector_ran(zdpu):
    message = zdpu.refuses("selftest", "--device", "emu", "--target", "B512", EXAMPLE)
    assert "no vector ran" in message


def test_a_wrong_byte_and_a_damaged_file_are_named(zdpu, tmp_path):
    data = EXAMPLE.read_bytes()
    (tmp_path / "wrong.vec").write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    (tmp_path / "short.vec").write_bytes(data[:-1])
    result = zdpu("selftest", "--device", "emu", "wrong.vec", "short.vec", EXAMPLE, status=1)
    assert result.stdout.splitlines() == [
        "FAILED wrong.vec: byte 31 of region 3 is -44 instead of -43",
        "FAILED short.vec: the conformance vector is cut off",
        "emu: 1 passed, 2 failed, 0 skipped",
    ]


def test_bad_calls(zdpu, tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/README").write_text("nothing")
    assert "missing.vec" in zdpu.refuses("selftest", "missing.vec")
    assert "no .vec files" in zdpu.refuses("selftest", "notes")
    assert "runs no instructions" in zdpu.refuses("selftest", "--device", "ref", status=2)


def test_report_from_the_emulator_claims_no_measurement(zdpu, tmp_path):
    call = ["--device", "emu", "--target", "B4096-2.5", "--skip", "prelu", EXAMPLE]
    result = zdpu("selftest", "--report", "board.json", *call)
    text = (tmp_path / "board.json").read_text()
    report = json.loads(text)
    assert report["device"] == {"kind": "emulator", "fingerprint": "0x0101000016010407"}
    assert "measured" not in text + result.stdout and "stopped_in" not in report
    assert {
        form["name"]: form["result"] for form in report["forms"] if form["result"] != "passed"
    } == {
        "prelu": "not run",
        "depthwise-leaky-relu": "not for this target",
        "save-argmax": "not for this target",
    }
    assert {probe["name"]: probe["modelled"] for probe in report["timing"]}["conv-fixed"] == 64


def test_report_names_a_wrong_vector_and_no_folder(zdpu, tmp_path):
    (tmp_path / "alice").mkdir()
    data = EXAMPLE.read_bytes()
    (tmp_path / "alice/wrong.vec").write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    zdpu("selftest", "--device", "emu", "--report", "board.json", tmp_path / "alice", status=1)
    text = (tmp_path / "board.json").read_text()
    assert json.loads(text)["vectors"] == {"wrong.vec": "wrong"}
    assert "/" not in text and "alice" not in text


def test_bad_calls_for_a_report(zdpu):
    assert "needs --report" in zdpu.refuses("selftest", "--skip", "prelu", status=2)
    call = ["selftest", "--device", "emu", "--report", "board.json", "--skip", "perlu"]
    assert "'perlu' is none" in zdpu.refuses(*call, status=2)
