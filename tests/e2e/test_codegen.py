# SPDX-License-Identifier: MIT
"""The code generator on whole networks: what it computes, which forms it uses, what it shows."""

import re

import networks
import numpy as np
import pytest
from support import assert_same

# Frames 0 and 1 of the input meet, so this batch cannot be run a frame at a time.
MIXED_FRAMES = """
input %x: fix8@4[2,9,9,8]
const %w: fix8@9[8,3,3,8] = random(1)
%a: fix8@4 = conv(%x, %w) pad_before=[1,1] pad_after=[1,1]
%b: fix8@4 = slice(%a) shape=[2,9,9,8] begin=[1,0,0,0] step=[-1,1,1,1]
%y: fix8@4 = add(%a, %b)
output %y
"""


def write(zdpu, text):
    path = zdpu.folder / "network.txt"
    path.write_text(text)
    return path


def check_against_reference(zdpu, model, *options):
    """Returns the report."""
    zdpu("compile", model, *options, "-o", "network.zdpu")
    report = zdpu.json("inspect", "network.zdpu")
    x = np.random.default_rng(1).integers(-128, 128, report["inputs"][0]["shape"], np.int8)
    arguments = "-i", zdpu.save("x.npy", x), "--device"
    expected = zdpu.run(model, *arguments, "ref")
    assert all(len(np.unique(y)) > 4 for y in expected.values())
    assert_same(zdpu.run("network.zdpu", *arguments, "emu"), expected)
    return report


@pytest.mark.parametrize("kind", networks.KINDS)
def test_hard_networks_are_right_and_use_proven_forms(zdpu, kind):
    target = list(networks.CORES)[list(networks.KINDS).index(kind) % len(networks.CORES)]
    network = networks.build(kind)
    report = check_against_reference(zdpu, write(zdpu, network.text()), "--target", target)
    assert [use["form"] for use in report["unproven"] if use["kind"] == "mode"] == []
    bound = network.bound(networks.CORES[target])
    assert bound <= report["verdict"]["cycles"] <= 2 * bound


@pytest.mark.parametrize(("kind", "batch"), [("decoder", 3), ("signal, flat", 10)])
def test_a_frame_of_a_batch_takes_no_longer_than_one_alone(zdpu, kind, batch):
    alone = zdpu.json("inspect", write(zdpu, networks.build(kind).text()))
    together = check_against_reference(zdpu, write(zdpu, networks.build(kind, batch).text()))
    assert together["verdict"]["cycles"] <= batch * alone["verdict"]["cycles"]


def test_frames_that_meet_stay_together(zdpu):
    check_against_reference(zdpu, write(zdpu, MIXED_FRAMES), "--require-dpu")


def test_the_rows_of_a_long_matrix_are_not_run_one_by_one(zdpu):
    text = "input %x: fix8@4[200000,8]\nconst %w: fix8@8[8,8] = random(1)\n"
    model = write(zdpu, text + "%y: fix8@4 = dense(%x, %w)\noutput %y\n")
    assert check_against_reference(zdpu, model)["parts"][0]["instructions"] < 20000


def test_the_plan_and_the_tasks_agree_with_the_report(zdpu):
    model = write(zdpu, networks.build("decoder").text())
    verdict = zdpu.json("inspect", model)["verdict"]

    plan = zdpu("inspect", model, "--dump", "plan").stderr
    segments = re.findall(r"^segment \d+: \d+ cycles estimated, (\d+) modelled$", plan, re.M)
    assert sum(map(int, segments)) == verdict["cycles"]
    assert f"{verdict['cycles']} modelled, {verdict['contended_cycles']} with contention" in plan
    assert plan.count("tiling: strips=") == plan.count("most lines of 2048:") == len(segments)

    tasks = zdpu("inspect", model, "--dump", "tasks").stderr
    ends = {}
    for task, start, end, before in re.findall(
        r"^task (\d+): .* cycles (\d+) to (\d+)(?:, after (.*))?$", tasks, re.M
    ):
        assert all(ends[other] <= int(end) for other in before.split())
        assert int(start) <= int(end)
        ends[task] = int(end)
    assert max(ends.values()) == verdict["cycles"]


def test_an_unknown_stage_is_a_wrong_call(zdpu):
    message = zdpu.refuses("inspect", write(zdpu, MIXED_FRAMES), "--dump", "plans", status=2)
    assert "lower, plan, tasks" in message
