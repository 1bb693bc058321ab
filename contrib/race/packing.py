#!/usr/bin/env python3
"""Packs the race's programs and peers for a machine with no network and no compiler.

There, `race.py --packed FILE --prefix PREFIX` races them.
"""

import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import contenders
from contenders import PEERS, Contender

# What a run in shared memory opens, besides the libraries that these need.
UCX = ("lib/ucx/libuct_cma.so.0", "etc/ucx/*")
FILES = {
    "ompi": (
        *("bin/mpiexec", "bin/prterun", "bin/prted", "lib/libmpi.so.??", "etc/*.conf"),
        *("share/openmpi/*.txt", "share/prte/*.txt", "share/pmix/*.txt", "lib/pmix/*.so"),
        *(
            "lib/ucc/*_cl_*.so",
            "lib/ucc/*_cpu.so",
            "lib/ucc/*_tl_self.so",
            "lib/ucc/*_tl_ucp.so",
            *UCX,
        ),
    ),
    "mpich": ("bin/mpiexec", "bin/hydra_pmi_proxy", "lib/libmpi.so.??", *UCX),
    "impi": (
        *("bin/mpiexec*", "bin/hydra_*_proxy", "lib/libmpi.so.??", "lib/libfabric.so.?"),
        *("lib/libtcp-fi.so", "lib/librxm-fi.so", "opt/mpi/etc/*_shm.dat", "opt/mpi/etc/*generic*"),
    ),
}
WITH_DEBUGGING_DATA = ("libstdc++", "libuc")  # strip would spoil Intel's programs
FOLDERS = {"openmpi": "ompi", "ucc": "ompi", "intelmpi": "impi", "mpich": "mpich"}


def needed_libraries(file: Path, prefix: Path) -> set[Path]:
    listing = subprocess.run(["ldd", file], capture_output=True, text=True).stdout
    found = (Path(os.path.normpath(path)) for path in re.findall(r"=> (/.*) \(0x", listing))
    return {path for path in found if path.is_relative_to(prefix)}


def copy_peer(prefix: Path, copy: Path, by_content: dict[bytes, Path]) -> None:
    """A file that two peers share is stored once."""
    files = {file for pattern in FILES[prefix.name] for file in prefix.glob(pattern)}
    for file in files.union(*(needed_libraries(file, prefix) for file in files)):
        target = copy / file.relative_to(prefix)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, target)
        if file.name.startswith(WITH_DEBUGGING_DATA):
            contenders.prepare("strip", "--strip-debug", target)
        twin = by_content.setdefault(hashlib.sha256(target.read_bytes()).digest(), target)
        if twin != target:
            target.unlink()
            target.hardlink_to(twin)
    (copy / "conda-meta").mkdir()
    for path in (prefix / "conda-meta").glob("*.json"):
        record = json.loads(path.read_text())
        brief = {key: record[key] for key in ("name", "version")}
        (copy / "conda-meta" / path.name).write_text(json.dumps(brief))


def pack(archive: Path, prefix: Path, peers: Collection[str]) -> None:
    if os.uname().machine == "x86_64":  # the other machine's processor is not known
        contenders.COMPILER.append("-march=x86-64-v3")
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        by_content: dict[bytes, Path] = {}
        contenders.floor(work)
        contenders.tutti(prefix, 2, None, work)
        contenders.peers(peers, 1, False, work)
        for name in {FOLDERS[peer] for peer in peers} | (
            {"mpich"} if "intelmpi" in peers else set()
        ):
            copy_peer(contenders.fetch(name), work / "peers" / name, by_content)
        (work / "names").write_text(" ".join(peers))
        with tarfile.open(archive, "w:xz") as packed:
            packed.add(work, ".")


def unpack(archive: Path, work: Path) -> list[str]:
    """Leaves the programs where they would be built. Returns the peers that are there."""
    shutil.unpack_archive(archive, work, "xztar")
    contenders.CACHE = work / "peers"
    return (work / "names").read_text().split()


def relocated(contender: Contender) -> Contender:
    """Its libraries have the folder in which they were installed compiled in."""
    prefix = Path(contender.command[0]).parents[1]
    search = filter(None, [f"{prefix}/lib", os.environ.get("LD_LIBRARY_PATH")])
    moved = {f"{part}_PREFIX": str(prefix) for part in ("OPAL", "PRTE", "PMIX")}
    moved["LD_LIBRARY_PATH"] = ":".join(search)
    return replace(contender, environment=contender.environment | moved)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path, help="the .tar.xz to write")
    parser.add_argument("prefix", type=Path, help="where Tutti is installed")
    parser.add_argument("peers", nargs="*", help=f"of {', '.join(PEERS)}")
    options = parser.parse_args()
    if unknown := set(options.peers) - set(PEERS):
        parser.error(f"there is no peer {unknown.pop()}")
    pack(options.archive, options.prefix.resolve(), options.peers)


if __name__ == "__main__":
    main()
