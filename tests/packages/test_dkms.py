# SPDX-License-Identifier: MIT
"""The DKMS package, inside throw-away systems. The module is built, and never loaded."""

import re
import subprocess

from system import ROOT, assert_arm64, rig, run

REQUIRED = ["CONFIG_DRM", "CONFIG_OF"]
BUILD = "dkms build zdpu/$(ls /var/lib/dkms/zdpu | head -n 1) --arch aarch64"
EXCLUDED = 77


def named_options(output):
    return re.search(r"zdpu needs a kernel with ([\w ]+)\.", output)[1].split()


def test_rig_kernel(new_system):
    kernel = rig("build-kernel", "stable")
    release = (kernel / "include/config/kernel.release").read_text().strip()
    system = new_system("bookworm")
    system.shared = [kernel, rig("kernel-source", "stable")]
    system.install("zdpu-dkms", "gcc-aarch64-linux-gnu")

    cross = "ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu-"
    system(f"{cross} {BUILD} -k {release} --kernelsourcedir {kernel}")
    (module,) = system.folder.glob(f"var/lib/dkms/zdpu/*/{release}/aarch64/module/zdpu.ko")
    assert_arm64(module)

    config = (kernel / ".config").read_text()
    (system.home / "lacking/include").mkdir(parents=True)
    for missing in [[option] for option in REQUIRED] + [REQUIRED]:
        lacking = re.sub(rf"^({'|'.join(missing)})=.*", r"# \1 is not set", config, flags=re.M)
        (system.home / "lacking/.config").write_text(lacking)
        output = system(f"{BUILD} -k 6.12.0 --kernelsourcedir /root/lacking", status=EXCLUDED)
        assert named_options(output) == missing


def test_newest_kernel(new_system):
    """Installing the package is all that it takes, as on a board."""
    system = new_system("trixie")
    system("""
        dpkg --add-architecture arm64
        sed -n 's/ trixie / trixie-backports /p' /etc/apt/sources.list \
            >/etc/apt/sources.list.d/backports.list
        apt-get -qq update""")
    names = system("apt-cache pkgnames linux-headers- | sort -V")
    release = re.findall(r"^linux-headers-(.*\d-arm64)$", names, re.M)[-1]
    headers = f"linux-headers-{release}:arm64"
    system.install("-t", "trixie-backports", headers, "gcc-aarch64-linux-gnu", "zdpu-dkms")

    (module,) = system.folder.glob(f"usr/lib/modules/{release}/updates/dkms/zdpu.ko*")
    info = system(f"modinfo /{module.relative_to(system.folder)}")
    assert re.search(rf"vermagic: +{re.escape(release)} .*aarch64", info)
    assert re.search(r"^depends: *(drm)?$", info, re.M)

    system("apt-get -qq purge zdpu-dkms")
    assert not module.exists()


def test_kbuild_names_missing_options(tmp_path):
    """For make module and Yocto, which do without dkms.conf."""
    build = [ROOT / "tools/rig/build-module", rig("build-kernel", "stable", "headers"), tmp_path]
    build += ["ARCH=arm64", "CROSS_COMPILE=aarch64-linux-gnu-"]
    result = subprocess.run([*build, "CONFIG_DRM="], capture_output=True, text=True)
    assert result.returncode and named_options(result.stderr) == ["CONFIG_DRM"]
    run(*build, "clean")
