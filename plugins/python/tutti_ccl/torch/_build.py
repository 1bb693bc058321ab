"""Compiles the C++ backend against the installed PyTorch, once, and finds it again."""

import contextlib
import fcntl
import functools
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import uuid
from pathlib import Path

import torch

from .. import _library

SOURCES = Path(__file__).absolute().parent / "backend"
# Earlier releases do not tell a backend that its group is destroyed or aborted.
OLDEST = "2.7"
NEWEST_TRIED = "2.16"
LIBRARIES = ["c10", "torch_cpu", "torch_python"]
ADVICE = (
    "or run `python -m tutti_ccl build` on a machine that has one and shares this installation "
    "or ~/.cache"
)


def build() -> Path:
    """The installation's own folder comes first, so that a build travels with an image."""
    check_release()
    folders = [SOURCES.parent / "built", cache_folder()]
    name = f"{fingerprint()}{sysconfig.get_config_var('EXT_SUFFIX')}"
    for folder in folders:
        if os.path.isfile(folder / name):
            return folder / name

    target = first_writable(folders) / name
    with open(target.parent / "lock", "a") as lock:
        # Where the file system has no locks, each rank compiles.
        with contextlib.suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not target.exists():
            compile_to(target)
    return target


def check_release() -> None:
    if release(torch.__version__) < release(OLDEST):
        raise RuntimeError(
            f"Tutti's backend needs PyTorch {OLDEST} or later, and this is {torch.__version__}"
        )


def release(version: str) -> list[int]:
    """A build ahead of its release, such as 2.7.0a0+git1, counts as that release."""
    return [int(number) for number in re.findall(r"\d+", version)[:2]]


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "tutti-ccl"


def first_writable(folders: list[Path]) -> Path:
    for folder in folders:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError:
            continue
        if os.access(folder, os.W_OK):
            return folder
    raise RuntimeError(
        f"the PyTorch backend must be compiled, and neither {folders[0]} nor {folders[1]} is "
        "writable; set XDG_CACHE_HOME to a folder that is"
    )


def fingerprint() -> str:
    """Covers all that the binary depends on. Of Tutti that is its header, whatever the version."""
    digest = hashlib.sha256(f"{torch.version.git_version} {abi_flags()}".encode())
    for source in [*sorted(SOURCES.rglob("*.[ch]pp")), _library.prefix() / "include/tutti.h"]:
        digest.update(source.read_bytes())
    # Two distributors' builds of one release differ.
    digest.update(b"%d" % (Path(torch.__file__).parent / "lib/libtorch_python.so").stat().st_size)
    return f"torch-{torch.__version__}-{digest.hexdigest()[:16]}"


def abi_flags() -> list[str]:
    """Before PyTorch 2.9, pybind11 shares classes only among modules that name one compiler."""
    names = (f"PYBIND11_{part}" for part in ("COMPILER_TYPE", "STDLIB", "BUILD_ABI"))
    tags = [f'-D{name}="{tag}"' for name in names if (tag := getattr(torch._C, f"_{name}", None))]
    return [f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}", *tags]


def compiler() -> list[str]:
    named = shlex.split(os.environ.get("CXX", ""))
    for command in [named] if named else [["c++"], ["g++"], ["clang++"]]:
        if shutil.which(command[0]):
            return command
    sought = f"CXX names {named[0]}, which is missing" if named else "there is none on PATH"
    raise RuntimeError(
        f"Tutti's PyTorch backend needs a C++ compiler for its first use, and {sought}. "
        f"Install g++ (11 or later), name a compiler in CXX, {ADVICE}"
    )


def flags() -> list[str]:
    """What any tool needs to read the sources."""
    from torch.utils import cpp_extension

    python = sysconfig.get_path("include")
    if not os.path.isfile(f"{python}/Python.h"):
        raise RuntimeError(
            f"Tutti's PyTorch backend needs Python's headers for its first use, and {python} lacks "
            f"them. Install the package (python3-dev or python3-devel), {ADVICE}"
        )
    headers = [f"-isystem{folder}" for folder in [*cpp_extension.include_paths(), python]]
    # Conda keeps pybind11 there, which its PyTorch 2.7 finds only in an activated environment.
    headers.append(f"-idirafter{sys.base_prefix}/include")
    return ["-std=c++20", *abi_flags(), f"-I{_library.prefix() / 'include'}", *headers]


def compile_to(target: Path) -> None:
    """As one translation unit, since reading PyTorch's headers takes most of the time.

    A thin layer gains nothing from more than -O1. The draft's name is this process's own, since
    many a cluster's file system locks only within a node.
    """
    draft = target.with_suffix(f".{uuid.uuid4().hex}.draft")
    command = [
        *compiler(),
        *flags(),
        *["-O1", "-DNDEBUG", "-shared", "-fPIC", "-pthread", "-fvisibility=hidden", f"-I{SOURCES}"],
        *shlex.split(os.environ.get("CXXFLAGS", "")),
        *["-xc++", "-", "-xnone", "-o", str(draft), str(_library.shared_object())],
        f"-L{Path(torch.__file__).parent / 'lib'}",
        *[f"-l{library}" for library in LIBRARIES],
    ]
    sources = [source.relative_to(SOURCES) for source in sorted(SOURCES.rglob("*.cpp"))]
    unit = "".join(f'#include "{source}"\n' for source in sources)
    print(f"tutti: compiling the backend for PyTorch {torch.__version__}, once", file=sys.stderr)
    run = functools.partial(
        subprocess.run, input=unit, capture_output=True, text=True, errors="replace"
    )
    result = run(command)
    # That file reads Python's internal headers, which any release may change.
    if result.returncode != 0 and re.search(r"call_site\.cpp|pycore_", result.stderr):
        result = run([*command, "-DWITHOUT_CALL_SITES"])
    if result.returncode != 0:
        cause = "It needs a compiler for C++20, such as g++ 11 or later; name one in CXX."
        if release(torch.__version__) > release(NEWEST_TRIED):
            cause += (
                f" Or PyTorch {torch.__version__} needs a newer Tutti: this one is known to build "
                f"against {OLDEST} to {NEWEST_TRIED}."
            )
        raise RuntimeError(
            f"Tutti's PyTorch backend did not compile. {cause}\n{shlex.join(command)}\n"
            f"{result.stderr[:4000]}"
        )
    draft.replace(target)
