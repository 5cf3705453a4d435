# SPDX-License-Identifier: MIT
"""Keeping a file that may be replaced, and writing one without destroying another."""

import errno
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable
from pathlib import Path

from . import _c
from ._error import Error

StrPath = str | os.PathLike[str]

# A smaller file is not worth a descriptor.
_MAX_BYTES_IN_MEMORY = 1 << 20


def identity(path: StrPath) -> tuple[int, ...] | None:
    """What changes when the file is written or replaced. None if there is no file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


class Snapshot:
    """The bytes that a file has now. Those of a large one wait in a temporary file with no name."""

    def __init__(self, path: Path) -> None:
        self._data: bytes | None = None
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size > _MAX_BYTES_IN_MEMORY:
                try:
                    with tempfile.TemporaryFile() as copy:
                        shutil.copyfileobj(file, copy)
                        self._size, self._descriptor = copy.tell(), os.dup(copy.fileno())
                        weakref.finalize(self, os.close, self._descriptor)
                    return
                except OSError:
                    # A board may have no place to write to.
                    file.seek(0)
            self._data = file.read()

    def __bytes__(self) -> bytes:
        # Threads and forked processes share the descriptor, so its offset is left alone.
        return os.pread(self._descriptor, self._size, 0) if self._data is None else self._data


def write(path: StrPath, data: bytes, inputs: Iterable[Path]) -> None:
    """Whole or not at all, and never over one of the `inputs` that the data were made from."""
    target = identity(path)
    for source in inputs:
        if target and target == identity(source):
            message = f"{path} is the input {source}, and writing it would destroy it"
            raise Error(f"{message}; choose another output", errno.EEXIST)
    _c.write_file(_c.encode(path), data, len(data))
