# SPDX-License-Identifier: MIT
"""Fetches the models and data that the tests and benchmarks read, and checks them.

Usage: get.py FOLDER [MANIFEST]

ZDPU_MODELS_MIRROR replaces https://github.com. It serves OWNER/NAME/raw/COMMIT/PATH for files, and
the git repository OWNER/NAME for folders.
"""

import csv
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import urllib.parse
import urllib.request
from dataclasses import dataclass
from pathlib import Path

import recipes

MANIFEST = Path(__file__).resolve().parents[2] / "tests/models/manifest.tsv"
MIRROR = os.environ.get("ZDPU_MODELS_MIRROR") or "https://github.com"
NONE = "-"


@dataclass
class Entry:
    """A row of the manifest, whose columns tests/models/README.md explains."""

    file: str
    origin: str
    commit: str
    path: str
    recipe: str
    sha256: str
    licence: str


def digest(path: Path) -> str:
    """For a folder, that of what sha256sum prints for its files."""
    if not path.is_dir():
        return hashlib.sha256(path.read_bytes()).hexdigest()
    lines = (f"{digest(file)}  {file.name}\n" for file in sorted(path.iterdir()))
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def is_right(entry: Entry, path: Path) -> bool:
    return path.exists() and entry.sha256 in (NONE, digest(path))


def git(*args: object) -> None:
    environment = os.environ | {"GIT_TERMINAL_PROMPT": "0"}
    subprocess.run(["git", *map(str, args)], check=True, env=environment)


def download(entry: Entry, scratch: Path) -> Path:
    """Several entries may come from one place, which is then fetched once."""
    root = scratch / entry.origin / entry.commit
    path = root / entry.path
    if path.exists():
        return path
    if entry.path.endswith("/"):
        if not root.exists():
            options = "--quiet", "--filter=blob:none", "--no-checkout"
            git("clone", *options, f"{MIRROR}/{entry.origin}", root)
        git("-C", root, "sparse-checkout", "set", entry.path.rstrip("/"))
        git("-C", root, "checkout", "--quiet", "--detach", entry.commit)
        return path
    url = f"{MIRROR}/{entry.origin}/raw/{entry.commit}/{urllib.parse.quote(entry.path)}"
    with urllib.request.urlopen(url, timeout=60) as response:
        data = response.read()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def get(entry: Entry, folder: Path, scratch: Path) -> None:
    """Only a file that has passed its check reaches its place."""
    source = folder / entry.path if entry.origin == NONE else download(entry, scratch)
    made = Path(tempfile.mkdtemp(dir=scratch)) / Path(entry.file).name
    if entry.recipe == NONE:
        shutil.copyfile(source, made)
    else:
        name, *arguments = entry.recipe.split()
        getattr(recipes, name)(source, made, *arguments)
    if not is_right(entry, made):
        raise ValueError(f"its SHA-256 is {digest(made)}, and should be {entry.sha256}")
    (folder / entry.file).parent.mkdir(parents=True, exist_ok=True)
    made.rename(folder / entry.file)


def main(folder: Path, manifest: Path = MANIFEST) -> int:
    with manifest.open(newline="") as file:
        entries = [Entry(**row) for row in csv.DictReader(file, delimiter="\t")]
    folder.mkdir(parents=True, exist_ok=True)
    failures = 0
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        for entry in entries:
            try:
                if not (folder / entry.file).exists():
                    print(f"{entry.file} ({entry.licence})", flush=True)
                    get(entry, folder, Path(scratch))
                elif not is_right(entry, folder / entry.file):
                    raise ValueError("it differs from the manifest; remove it to fetch it again")
            except (OSError, ValueError, subprocess.CalledProcessError) as error:
                print(f"{entry.file}: {error}", file=sys.stderr)
                failures += 1
    print(f"{len(entries) - failures} of {len(entries)} are in {folder}")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
