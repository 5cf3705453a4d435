# SPDX-License-Identifier: MIT
"""`make models`, against a mirror in a folder."""

import csv
import hashlib
import os
import subprocess
import sys

import numpy as np
import pytest
from support import MODELS, ROOT, run_onnxruntime, shared

MANIFEST = ROOT / "tests/models/manifest.tsv"
HEADER = MANIFEST.read_text().splitlines()[0]
ENTRIES = {row["file"]: row for row in csv.DictReader(MANIFEST.open(), delimiter="\t")}


def sha256(data):
    return hashlib.sha256(data).hexdigest()


@pytest.fixture
def get(tmp_path):
    """Fetches the rows given into tmp_path/models, from tmp_path/mirror."""

    def run(*rows):
        manifest = tmp_path / "manifest.tsv"
        manifest.write_text("\n".join([HEADER, *("\t".join(row) for row in rows)]))
        return subprocess.run(
            [sys.executable, ROOT / "tools/models/get.py", tmp_path / "models", manifest],
            env=os.environ | {"ZDPU_MODELS_MIRROR": (tmp_path / "mirror").as_uri()},
            capture_output=True,
            text=True,
        )

    return run


def publish(tmp_path, row, data):
    path = tmp_path / "mirror" / row[1] / "raw" / row[2] / row[3]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def test_files_are_checked(tmp_path, get):
    good = "a/good.bin", "owner/name", "abc", "a folder/good", "-", sha256(b"good"), "MIT"
    changed = "a/changed.bin", "owner/name", "abc", "changed", "-", sha256(b"before"), "MIT"
    gone = "a/gone.bin", "owner/name", "abc", "gone", "-", sha256(b""), "MIT"
    publish(tmp_path, good, b"good")
    publish(tmp_path, changed, b"after")

    result = get(changed, gone, good)
    assert result.returncode == 1
    assert sha256(b"after") in result.stderr and "a/gone.bin" in result.stderr
    assert [path.name for path in (tmp_path / "models").rglob("*")] == ["a", "good.bin"]
    assert get(good).returncode == 0

    (tmp_path / "models/a/good.bin").write_bytes(b"edited")
    assert "differs" in get(good).stderr
    assert (tmp_path / "models/a/good.bin").read_bytes() == b"edited"


def test_a_folder_comes_from_its_commit(tmp_path, get):
    def git(*args):
        identity = "-c", "user.name=test", "-c", "user.email=test@example.org"
        return subprocess.check_output(["git", "-C", origin, *identity, *args], text=True).strip()

    origin = tmp_path / "mirror/owner/name"
    (origin / "pictures").mkdir(parents=True)
    git("init", "--quiet")
    for text in "pinned", "later":
        for number in 1, 7:
            (origin / f"pictures/{number}.txt").write_text(text)
        git("add", ".")
        git("commit", "--quiet", "--message", text)
    listing = sha256(f"{sha256(b'pinned')}  7.txt\n".encode())
    commit = git("rev-parse", "--short=12", "HEAD~")

    result = get(("set", "owner/name", commit, "pictures/", "files 5:", listing, "MIT"))
    assert result.returncode == 0, result.stderr
    assert [path.read_text() for path in (tmp_path / "models/set").iterdir()] == ["pinned"]


def test_the_manifest_describes_the_models_in_use(tmp_path, get):
    for name in ENTRIES:
        shared(name)
    (tmp_path / "models").mkdir()
    for folder in {name.split("/")[0] for name in ENTRIES}:
        (tmp_path / "models" / folder).symlink_to(MODELS / folder)
    result = get(*(row.values() for row in ENTRIES.values()))
    assert result.returncode == 0, result.stderr
    for pattern in "*/*.onnx", "*/*.tflite", "*/*.xmodel", "*/*.h5", "data/*":
        assert {str(path.relative_to(MODELS)) for path in MODELS.glob(pattern)} <= set(ENTRIES)


def test_recipes(tmp_path, get):
    made = "xmodel/golden/data/e12cb50c86260c81.bin", "detectors/yolo11n_float.onnx"
    sources = [ENTRIES[name]["path"] for name in made]
    for name in sources:
        publish(tmp_path, list(ENTRIES[name].values()), shared(name).read_bytes())
    result = get(*(ENTRIES[name].values() for name in (*sources, *made)))
    assert result.returncode == 0, result.stderr

    feeds = {"images": np.random.default_rng(0).random((1, 3, 320, 320), np.float32)}
    ours, theirs = (
        run_onnxruntime(root / made[1], feeds) for root in (tmp_path / "models", MODELS)
    )
    np.testing.assert_allclose(ours["output0"], theirs["output0"], atol=1e-3)
