# SPDX-License-Identifier: MIT
"""Boots each board once, and lets the kernel's checkers judge every test that runs on it."""

import subprocess

import numpy as np
import pytest

pytest.register_assert_rewrite("guest")

from guest import BOARDS, OLD_BOARDS, Guest  # noqa: E402
from support import MODELS, Command  # noqa: E402
from vm import Board, Machine  # noqa: E402
from xclbin import block, xclbin  # noqa: E402


def pytest_configure(config):
    config.addinivalue_line("markers", "boards(*names): where a test runs, if not on both layouts")
    config.addinivalue_line("markers", "old_kernels: also runs on Debian's 5.10 and 6.1")
    config.addinivalue_line("markers", "last: leaves the guest unfit for other tests")


def pytest_generate_tests(metafunc):
    marker = metafunc.definition.get_closest_marker("boards")
    boards = list(marker.args) if marker else ["shared", "per_core"]
    if metafunc.definition.get_closest_marker("old_kernels"):
        boards += OLD_BOARDS
    metafunc.parametrize("board", boards)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """All the tests of a board go to one worker, in a row."""

    def place(item):
        return list(BOARDS).index(item.callspec.params["board"]), "last" in item.keywords

    items.sort(key=place)
    for item in items:
        item.add_marker(pytest.mark.xdist_group(item.callspec.params["board"]))


def write_designs(folder):
    """For the board "kria": an xclbin, and overlays whose first core alone has a memory-region."""
    board = Board("per-core", 3)
    cores = [block(base, 1 + core) for core, (base, _) in enumerate(board.windows())]
    (folder / "kria.xclbin").write_bytes(xclbin(*reversed(cores)))
    for pool in "pool", "high_pool":
        nodes = "".join(map(board.dpu_node, range(3)))
        nodes = nodes.replace("reg =", f"memory-region = <&{pool}>; reg =", 1)
        source = f"/dts-v1/; /plugin/; &{{/}} {{ {nodes} }};"
        subprocess.run(
            ["dtc", "-q", "-o", folder / f"{pool}.dtbo"], input=source.encode(), check=True
        )


@pytest.fixture(scope="session")
def host(tmp_path_factory):
    """The host's command, in the folder whose contents the guest finds in /files."""
    zdpu = Command(tmp_path_factory.mktemp("files"))
    write_designs(zdpu.folder)
    if not MODELS.exists():
        return zdpu

    for name in ["yolox_nano_b4096", "mnist_cnn4_b4096"]:
        (zdpu.folder / f"{name}.xmodel").symlink_to(MODELS / f"xmodel/{name}.xmodel")
    rng = np.random.default_rng(0)
    zdpu.save("frame.npy", rng.integers(0, 256, (1, 416, 416, 3)).astype(np.float32))
    zdpu.save("cifar.npy", np.load(MODELS / "data/cifar10_test_images.npy")[:8])
    calibration = MODELS / "data/cifar10_calib_images.npy"
    source = MODELS / "tflite/resnet8_float.tflite"
    zdpu("compile", source, "--calib", calibration, "--target", "B4096", "-o", "resnet8.zdpu")
    return zdpu


@pytest.fixture(scope="session")
def guests(host):
    """Holds the one guest that is running."""
    running = {}
    yield running
    for guest in running.values():
        guest.shut_down()


@pytest.fixture
def booted(board, guests, host):
    if board not in guests or not guests[board].machine.is_running():
        while guests:
            guests.popitem()[1].shut_down()
        files = sorted(host.folder.iterdir())
        guests[board] = Guest(Machine(BOARDS[board], files).__enter__())
    yield guests[board]
    guests[board].tidy()


@pytest.fixture
def guest(booted):
    """A guest with the model's switches as the board has them, and no module loaded."""
    if booted.stays_loaded:
        booted.unload()
    return booted


@pytest.fixture
def loaded(booted):
    """The same with the module loaded, perhaps by an earlier test."""
    booted.load_for_good()
    return booted
