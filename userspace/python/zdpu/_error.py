# SPDX-License-Identifier: MIT
"""The package's exception."""

from errno import EINVAL


class Error(Exception):
    """A refused input or a failed run. `errno` is the kind, as a constant of the errno module."""

    def __init__(self, message: str, errno: int = EINVAL) -> None:
        super().__init__(message)
        self.errno = errno


Error.__module__ = "zdpu"


class DataWarning(UserWarning):
    """Files were skipped, or the values of an input suggest the wrong preprocessing."""


DataWarning.__module__ = "zdpu"
