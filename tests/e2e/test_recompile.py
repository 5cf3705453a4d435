# SPDX-License-Identifier: MIT
"""AMD's compiled files, compiled again, give what AMD's simulator gave for AMD's code."""

import csv
import ctypes
import hashlib
import itertools

import numpy as np
import pytest
from support import ROOT, assert_same, shared, shared_names

COMPILED = [name for name in shared_names("xmodel/*.xmodel") if "_int." not in name]
SIZES = ["B512", "B800", "B1024", "B1152", "B1600", "B2304", "B3136", "B4096"]


def golden_cases(name):
    """Gives the number of each DPU subgraph among the file's, and the rows of one of its cases."""
    with (ROOT / "tests/models/golden.tsv").open() as file:
        rows = [
            row for row in csv.DictReader(file, delimiter="\t") if name.endswith("/" + row["file"])
        ]
    subgraphs = sorted({int(row["subgraph"]) for row in rows})
    for (subgraph, _), case in itertools.groupby(rows, lambda row: (row["subgraph"], row["case"])):
        yield subgraphs.index(int(subgraph)), list(case)


def golden_inputs(library, case):
    rows = sorted((row for row in case if row["kind"] == "input"), key=lambda row: row["name"])
    for k, row in enumerate(rows):
        shape = [int(size) for size in row["shape"].split("x")]
        if row["case"] == "board":
            x = np.fromfile(shared("xmodel/golden") / row["data"], np.int8).reshape(shape)
        else:
            x = np.empty(shape, np.int8)
            seed = ctypes.c_uint32(int(row["seed"], 0) + k)
            library.golden_input(x.ctypes, ctypes.c_size_t(x.size), seed, int(row["bits"]))
        assert hashlib.sha256(x).hexdigest() == row["sha256"]
        yield row["name"], x


def targets_for(name, own):
    """Its own, and two of other sizes that change from file to file."""
    others = [size for code, size in enumerate(SIZES) if code != int(own, 16) & 15]
    first = COMPILED.index(name)
    return [own, others[first % 7], others[(first + 3) % 7]]


@pytest.mark.parametrize("which", range(3))
@pytest.mark.parametrize("name", COMPILED)
def test_golden_outputs_part_by_part(zdpu, standins, name, which):
    original = zdpu.json("inspect", shared(name))
    target = targets_for(name, original["target"])[which]
    zdpu("compile", shared(name), "--target", target, "-o", "net.zdpu")
    report = zdpu.json("inspect", "net.zdpu")
    assert (original["code"], report["code"], report["notes"]) == ("amd", "zdpu", original["notes"])
    for key in ("device", "inputs", "outputs"):
        assert [part[key] for part in report["parts"]] == [part[key] for part in original["parts"]]

    parts = [part["index"] for part in report["parts"] if part["device"] == "dpu"]
    checked = set()
    for index, case in golden_cases(name):
        arguments = ["--plugin", standins, "--part", parts[index], "--device", "emu"]
        for i, (tensor, x) in enumerate(golden_inputs(ctypes.CDLL(standins), case)):
            arguments += ["-i", f"{tensor}={zdpu.save(f'x{i}.npy', x)}"]
        outputs = zdpu.run("net.zdpu", *arguments)
        hashes = {tensor: hashlib.sha256(y).hexdigest() for tensor, y in outputs.items()}
        assert hashes == {row["name"]: row["sha256"] for row in case if row["kind"] == "output"}
        checked.add(parts[index])
    assert checked == set(parts)


@pytest.mark.parametrize("options", [[], ["--repartition"]])
def test_a_graph_that_belies_its_code_is_caught(zdpu, options):
    data = shared("xmodel/mnist_cnn4_b4096.xmodel").read_bytes()
    (zdpu.folder / "odd.xmodel").write_bytes(data.replace(b"\x04RELU", b"\x04NONE"))
    message = zdpu.refuses("compile", "odd.xmodel", *options, "--target", "B512", "-o", "net.zdpu")
    assert "on a random input" in message


def test_a_zdpu_compiled_again_is_as_if_compiled_once(zdpu):
    """What is split for the small target is whole again on the large one."""
    (zdpu.folder / "net.txt").write_text(
        "input %x: fix8@0[1,4,4,2000]\n"
        "const %w: fix8@14[8,3,3,2000] = random(1)\n"
        "%y: fix8@0 = conv(%x, %w)\n"
        "output %y\n"
    )
    assert (
        "split into 2 parts"
        in zdpu("compile", "net.txt", "--target", "B512", "-o", "small.zdpu").stderr
    )
    zdpu("compile", "small.zdpu", "--target", "B4096", "-o", "again.zdpu")
    zdpu("compile", "net.txt", "--target", "B4096", "-o", "once.zdpu")
    assert (zdpu.folder / "again.zdpu").read_bytes() == (zdpu.folder / "once.zdpu").read_bytes()
    assert zdpu.json("inspect", "again.zdpu")["notes"] == []


def test_repartition_places_afresh_and_keeps_the_results(zdpu):
    model = shared("xmodel/zerodce_b4096.xmodel")
    x = zdpu.save("x.npy", np.random.default_rng(0).integers(0, 64, (1, 512, 512, 3), np.int8))
    zdpu("compile", model, "--repartition", "-o", "net.zdpu")
    (reason,) = zdpu.json("inspect", "net.zdpu")["reasons"]
    assert "an xmodel keeps its exact results" in reason["reason"]
    assert_same(zdpu.run("net.zdpu", "-i", x), zdpu.run(model, "-i", x))


@pytest.mark.parametrize("name", COMPILED)
def test_amds_instructions_are_traced_to_their_layers(zdpu, name):
    """No layer can have had less of the convolution engine than its products need."""
    report = zdpu.json("inspect", shared(name))
    peak = int(report["target_name"][1:].split("-")[0]) // 2
    for layer in report["layers"]:
        if layer["op"] in ("conv", "conv_transpose"):
            assert layer["busy"]["conv"] * peak >= layer["macs"], layer["name"]
        elif layer["device"] == "dpu":
            assert layer["busy"]["conv"] == 0, layer["name"]
            if layer["op"] in ("depthwise", "add", "mul", "max_pool", "avg_pool"):
                assert layer["busy"]["misc"] > 0, layer["name"]
