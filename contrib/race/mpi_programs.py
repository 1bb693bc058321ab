#!/usr/bin/env python3
"""Runs other people's MPI programs on two ranks, with and without `tutti exec`, turn by turn.

It fails unless both give the same results and Tutti has served calls. A lead is the MPI's time over
Tutti's, as a median of the runs. The programs come from conda-forge and stay in
~/.cache/tutti-race, but for HPC Challenge, which is Debian's package `hpcc`.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from contenders import HERE, fetch, prepare
from heats import loopback_only, require_namespaces
from race import describe_machine, install_checkout, names_among, positive

DEADLINE = 300
SETTINGS = {
    "OMP_NUM_THREADS": "1",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}
HPCC_INPUT = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")


@dataclass(frozen=True)
class Job:
    """How to start two ranks, and where they work."""

    bin: Path
    wrapper: list[str]
    folder: Path

    def run(self, *command: str | Path) -> str:
        launcher: list[str | Path] = [self.bin / "mpiexec", "-n", "2", "--bind-to", "core"]
        done = subprocess.run(
            [
                "timeout",
                "-k",
                "5",
                str(DEADLINE),
                *loopback_only(),
                *launcher,
                *self.wrapper,
                *command,
            ],
            env=os.environ | SETTINGS | {"TUTTI_STATS": "statistics"},
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if done.returncode != 0:
            sys.exit(f"{done.stderr[-4000:]}\n{command} has failed, with {done.returncode}")
        return done.stdout

    def served_share(self) -> float:
        """Of rank 0's blocking calls, other than those between neighbours."""
        lines = map(json.loads, (self.folder / "statistics").read_text().splitlines())
        line = next(line for line in lines if line["rank"] == 0)
        served: int = sum(line["served"].values())
        passed_on = (n for name, n in line["passed_on"].items() if not re.match("i|neigh", name))
        return served / (served + sum(map(int, passed_on)))


Outcome = tuple[object, float]  # what must be equal, and seconds


def found(pattern: str, text: str) -> str:
    return str(re.findall(pattern, text, re.MULTILINE)[-1])


def in_python(program: str, *arguments: str) -> Callable[[Job], Outcome]:
    def run(job: Job) -> Outcome:
        text = job.run(job.bin / "python", HERE / "programs" / program, *arguments)
        return found("^result (.*)", text), float(found("^seconds (.*)", text))

    return run


def mpi4py_tests(*selection: str) -> Callable[[Job], Outcome]:
    def run(job: Job) -> Outcome:
        python, cache = job.bin / "python", job.bin.parent / "mpi4py-source"
        if not cache.exists():
            version = next(job.bin.parent.glob("conda-meta/mpi4py-[0-9]*")).name.split("-")[1]
            download = "download", "-q", "--no-deps", "--no-binary=mpi4py", f"--dest={job.folder}"
            prepare(python, "-m", "pip", *download, f"mpi4py=={version}")
            with tarfile.open(next(job.folder.glob("mpi4py*.tar.gz"))) as archive:
                archive.extractall(cache)
        main = next(cache.glob("*/test/main.py"))
        to_own_log = 'exec "$@" 2>"log.${PMI_RANK:-$OMPI_COMM_WORLD_RANK}"'
        job.run("sh", "-c", to_own_log, "sh", python, main, "--no-builddir", "-v", *selection)
        log = (job.folder / "log.0").read_text()
        verdicts = Counter(re.findall(r"\((test_\S+)\) \.\.\. (skipped)?", log))
        return verdicts, float(found(r"^Ran [1-9]\d* tests in (.*)s", log))

    return run


def lammps(job: Job) -> Outcome:
    text = job.run(job.bin / "lmp", "-in", HERE / "programs/melt.lammps")
    return found("^result (.*)", text), float(found(r"^Loop time of (\S+)", text))


def hpcc(job: Job) -> Outcome:
    """Most of its parts run for a set time, so the seconds are those of HPL and of the FFT."""
    if not (program := shutil.which("hpcc")):
        sys.exit("hpcc was not found; it is a package of Debian's")
    text = re.sub(r"(?m)^2(?= +Ps)", "1", HPCC_INPUT.read_text())
    (job.folder / "hpccinf.txt").write_text(re.sub(r"(?m)^1000(?= +Ns)", "2000", text))
    job.run(program)
    text = (job.folder / "hpccoutf.txt").read_text()
    checks = re.findall(
        r"(?m)^(?:Success|HPL_RnormI|PTRANS_residual|MPI\w+_(?:maxErr|Errors))=.*", text
    )
    times = re.findall(r"(?m)^(?:HPL_time|MPIFFT_time\d)=(.*)", text)
    return checks, sum(map(float, times))


BOTH = "openmpi", "mpich"
PROGRAMS = {
    "mpi4py": (mpi4py_tests("-i", "test_cco_", "-i", "test_comm"), BOTH),
    "mpi4py_world": (mpi4py_tests("-i", "test_cco_(buf|vec|obj)", "-k", "World"), BOTH),
    "cg": (in_python("cg.py"), BOTH),
    "lammps": (lammps, ("openmpi",)),
    "hpcc": (hpcc, ("debian",)),
    "fft_16": (in_python("fft.py", "16", "10000"), BOTH),
    "fft_128": (in_python("fft.py", "128", "10"), BOTH),
}


def heat(name: str, mpi: str, tutti: Path) -> tuple[float, float, float]:
    """The MPI's time, Tutti's, and the share that Tutti served."""
    folder = Path("/usr/bin") if mpi == "debian" else fetch(f"apps-{mpi}") / "bin"
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        under_tutti = Job(folder, [str(tutti), "exec"], Path(second))
        theirs, their_time = PROGRAMS[name][0](Job(folder, [], Path(first)))
        ours, our_time = PROGRAMS[name][0](under_tutti)
        share = under_tutti.served_share()
    if ours != theirs or not ours or share == 0:
        sys.exit(f"{name}: {mpi} gives {theirs}, and Tutti {ours}, having served {share:.0%}")
    return their_time, our_time, share


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", type=names_among(PROGRAMS), help=", ".join(PROGRAMS))
    parser.add_argument("--runs", type=positive, default=5)
    parser.add_argument("--prefix", type=Path, help="use the Tutti that is installed there")
    options = parser.parse_args()
    require_namespaces()
    describe_machine()
    tutti = (options.prefix or install_checkout()).expanduser().resolve() / "bin/tutti"
    print(f"{'seconds':<24}{'mpi':>8}{'tutti':>8}{'served':>8}{'lead':>7}  range", flush=True)
    for name in [name for names in options.programs for name in names] or PROGRAMS:
        for mpi in PROGRAMS[name][1]:
            heats = [heat(name, mpi, tutti) for _ in range(options.runs)]
            theirs, ours, share = map(median, zip(*heats, strict=True))
            leads = [heat[0] / heat[1] for heat in heats]
            figures = f"{theirs:8.3f}{ours:8.3f}{share:8.1%}{median(leads):7.2f}"
            print(f"{name:<15}{mpi:<9}{figures}  {min(leads):.2f} to {max(leads):.2f}", flush=True)


if __name__ == "__main__":
    main()
