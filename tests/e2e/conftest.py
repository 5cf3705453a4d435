# SPDX-License-Identifier: MIT
"""Fixtures of the end-to-end tests. Plain helpers are in support.py."""

import subprocess

import pytest

pytest.register_assert_rewrite("support")

import classifiers  # noqa: E402
from photos import write_crops  # noqa: E402
from support import DEMO_MODEL, ROOT, Command, shared, unavailable  # noqa: E402


@pytest.fixture
def zdpu(tmp_path):
    """The command, run in the test's own empty folder."""
    return Command(tmp_path)


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """A calibration folder: 30 crops and flips of the shared photos."""
    return write_crops(shared("data"), tmp_path_factory.mktemp("photos"))


@pytest.fixture(scope="session")
def resnet():
    """resnet("resnet18") is the path of that network, downloaded and exported once."""

    def path(name):
        try:
            return classifiers.export(name)
        except OSError as error:
            unavailable(f"cannot download {name}: {error}")

    return path


@pytest.fixture(scope="session")
def demo_data(tmp_path_factory):
    """A folder with the demo's calib.npy, test.npy and labels.npy."""
    folder = tmp_path_factory.mktemp("demo")
    subprocess.run([DEMO_MODEL.with_name("make-data"), folder], check=True)
    return folder


def build_plugin(name, tmp_path_factory):
    path = tmp_path_factory.mktemp(name) / f"{name}.so"
    source, headers = ROOT / f"tests/e2e/{name}.c", ROOT / "userspace/include"
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-I", headers, source, "-o", path], check=True)
    return path


@pytest.fixture(scope="session")
def standins(tmp_path_factory):
    """A plugin for the custom operators of the shared models."""
    return build_plugin("standins", tmp_path_factory)


@pytest.fixture(scope="session")
def teller(tmp_path_factory):
    """A plugin whose operator, Tell, gives the values of its attributes."""
    return build_plugin("attributes", tmp_path_factory)
