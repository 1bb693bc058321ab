"""Finds the installed tree that the package carries: the library, its modules and the command."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def prefix() -> Path:
    """The folder with include/tutti.h, lib/libtutti.so, lib/tutti/ and bin/tutti."""
    native = Path(__file__).absolute().parent / "native"
    if not native.is_dir():
        raise ImportError(
            f"{native} is missing, so this tutti_ccl is a source tree that was never built: "
            "install it with `pip install .` or `pip install -e .`"
        )
    return native


def shared_object() -> Path:
    """The library to load. lib/libtutti.so serves the linker alone."""
    return prefix() / "lib/libtutti.so.1"


def run_command() -> NoReturn:
    """Becomes the `tutti` command."""
    # Python ignores these, and the ranks of `tutti run` would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(prefix() / "bin/tutti", ["tutti", *sys.argv[1:]])
