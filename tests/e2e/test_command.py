# SPDX-License-Identifier: MIT
"""The command line itself: help, wrong calls, the man page and completion."""

import re
import subprocess

import pytest
from support import BUILD, DEMO_MODEL, ROOT

COMMANDS = ["query", "inspect", "quantize", "compile", "run", "detect", "eval", "bench", "diff"]
COMMANDS += ["profile", "disasm", "selftest", "attach", "detach", "doctor"]


def options_of(zdpu, command):
    return re.findall(r"^  (?:-\w, )?(--[\w-]+)", zdpu(command, "--help").stdout, re.M)


def test_help_and_version(zdpu):
    text = zdpu("--help").stdout
    assert re.findall(r"^  ([a-z]+)  ", text, re.M) == COMMANDS
    assert zdpu(status=2).stderr == text
    assert re.fullmatch(r"zdpu \d+\.\d+\.\d+\n", zdpu("--version").stdout)
    for command in COMMANDS:
        text = zdpu("help", command).stdout
        assert text.startswith(f"Usage: zdpu {command}") and text == zdpu(command, "-h").stdout
        assert max(map(len, text.splitlines())) <= 100


@pytest.mark.parametrize(
    "call, cause",
    [
        ("insepct m", "did you mean inspect?"),
        ("frobnicate", "unknown command"),
        ("inspect", "needs a model"),
        ("inspect m n", "unexpected argument 'n'"),
        ("inspect m --taget B512", "did you mean --target?"),
        ("inspect m --top 3", "does not take --top"),
        ("inspect m --json=yes", "takes no value"),
        ("inspect m --svg --json", "--svg needs a value"),
        ("inspect m --clock 3e8", "MHz"),
        ("inspect m --shape x=1x0x3", "1x3x320x320"),
        ("inspect m --outputs a,,b", "commas"),
        ("inspect m --disable everything", "--disable takes"),
        ("inspect m --target all --svg m.svg", "one target"),
        ("compile m", "needs --output"),
        ("compile m -o m.onnx", "quantize"),
        ("compile m -o m.zdpu --target all", "only inspect"),
        ("run m", "needs --input"),
        ("run m -i x --device gpu", "emu, ref, float"),
        ("run m -i x --top 0", "from 1 up"),
        ("run m -i x --threads -1", "whole number"),
        ("run m -i x --std 1,0,1", "other than 0"),
        ("run m -i x --scale 1/0", "1/255"),
        ("run m -i x --resize letterbox:256", "up to 255"),
        ("run m -i x --preprocess coco", "imagenet"),
        ("eval m", "needs --input"),
    ],
)
def test_wrong_calls(zdpu, call, cause):
    assert cause in zdpu.refuses(*call.split(), status=2)


def test_unwritable_standard_output():
    with open("/dev/full", "w") as full:
        result = subprocess.run(
            [BUILD / "zdpu", "inspect", DEMO_MODEL], stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert result.returncode == 1 and "standard output" in result.stderr


def test_every_option_is_in_the_manual(zdpu):
    call = ["man", "--warnings", "--no-hyphenation", "-l", ROOT / "Documentation/zdpu.1"]
    man = subprocess.run(call, capture_output=True, text=True, check=True)
    assert man.stderr == ""
    options = {option for command in COMMANDS for option in options_of(zdpu, command)}
    assert set(re.findall(r"--[a-z][\w-]+", man.stdout)) == options | {"--help", "--version"}
    pages = "".join(path.read_text() for path in ROOT.glob("Documentation/*.md"))
    assert {option for option in options if option not in pages} <= {"--input", "--output"}


def complete(*words):
    script = """source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _zdpu "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """
    call = ["bash", "-c", script, ROOT / "tools/zdpu/completion.bash", BUILD / "zdpu", *words]
    return subprocess.check_output(call, text=True).split()


def test_completion(zdpu):
    assert complete("") == COMMANDS
    assert complete("help", "di") == ["diff", "disasm"]
    assert complete("run", "m", "-") == ["--help", *options_of(zdpu, "run")]
    assert complete("run", "--target", "B1") == ["B1024", "B1152", "B1600"]
    assert complete("run", "--device", "=", "e") == ["emu"]
    assert complete("run", "") == []
