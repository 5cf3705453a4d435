# SPDX-License-Identifier: MIT
"""What `meson install` leaves, used from outside the checkout."""

import os
import shutil
import subprocess

import pytest
import vart
from support import BUILD, DEMO_MODEL, ROOT


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    staging = tmp_path_factory.mktemp("staging")
    run("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", staging)
    return next(staging.rglob("bin/zdpu")).parents[1]


def pkg_config(prefix, *arguments):
    env = os.environ | {"PKG_CONFIG_LIBDIR": str(next(prefix.rglob("pkgconfig")))}
    return run("pkg-config", f"--define-variable=prefix={prefix}", *arguments, env=env).split()


def test_files(prefix):
    for name in (
        "lib/udev/rules.d/70-zdpu.rules",
        "share/bash-completion/completions/zdpu",
        "share/man/man1/zdpu.1",
        "include/zdpu/drm/zdpu_accel.h",
    ):
        assert (prefix / name).is_file()
    (version,) = pkg_config(prefix, "--modversion", "zdpu")
    for library in "libzdpu.so", "libzdpu-compiler.so":
        assert next(prefix.rglob(library)).resolve().name == f"{library}.{version}"
    assert version in run(prefix / "bin/zdpu", "--version")


def test_the_runner_for_vart_stays_out_of_the_loaders_path(prefix):
    vart.built(vart.OUR_RUNNER / "libvart-dpu-runner.so")
    (path,) = prefix.rglob("libvart-dpu-runner.so")
    assert path.parent == next(prefix.rglob("libzdpu.so")).parent / "zdpu/vart"


@pytest.mark.parametrize("compiler", ["cc -xc -std=c99", "c++ -xc++ -std=c++11"])
def test_each_header_stands_alone(prefix, compiler):
    options = ["-fsyntax-only", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    options += pkg_config(prefix, "--cflags", "zdpu-compiler")
    for header in (ROOT / "userspace/include/zdpu").glob("*.h"):
        run(*compiler.split(), *options, "-", input=f"#include <zdpu/{header.name}>\n")


def test_every_function_links_from_cxx(prefix, tmp_path):
    libraries = list(prefix.rglob("libzdpu*.so"))
    names = run("nm", "--dynamic", "--defined-only", "--just-symbols", *libraries).split()
    lines = [f"#include <zdpu/{header.name}>" for header in prefix.glob("include/zdpu/*.h")]
    lines += [f"auto use_{name} = {name};" for name in names if name.startswith("zdpu_")]
    assert "auto use_zdpu_compile = zdpu_compile;" in lines
    (tmp_path / "all.cc").write_text("\n".join([*lines, "int main() {}"]))
    run("c++", "all.cc", *pkg_config(prefix, "--cflags", "--libs", "zdpu-compiler"), cwd=tmp_path)


def test_program_built_with_pkg_config(prefix, tmp_path, demo_data):
    for name in "classify.c", "picture.c", "picture.h", "demo/boot.png":
        shutil.copy(ROOT / "examples" / name, tmp_path)
    flags = pkg_config(prefix, "--cflags", "--libs", "zdpu")
    flags += run("pkg-config", "--cflags", "--libs", "libjpeg", "libpng").split()
    run("cc", "classify.c", "picture.c", *flags, "-o", "classify", cwd=tmp_path)

    options = ["--scale", "1/255", "--calib", demo_data / "calib.npy", "-o", "model.zdpu"]
    run(prefix / "bin/zdpu", "compile", DEMO_MODEL, *options, cwd=tmp_path)
    env = {"LD_LIBRARY_PATH": pkg_config(prefix, "--variable=libdir", "zdpu")[0]}
    # Fashion-MNIST's label for the picture.
    assert "class 9," in run("./classify", "model.zdpu", "boot.png", cwd=tmp_path, env=env)
