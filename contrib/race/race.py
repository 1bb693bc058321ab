#!/usr/bin/env python3
"""Races this checkout against Open MPI, UCC, Intel MPI, MPICH and a floor, or in PyTorch against
Gloo and DeepSpeed. Run it on an idle machine with two cores or more.

In a heat all contenders run loop.c in turn, with loopback as their only network. Times are in
microseconds. A cell's lead is the fastest peer's time over Tutti's, as a median of heats. Virtual
cores move, which changes the time that a cache line takes to cross, so only such ratios count.

Tutti is built in build-race/. The MPIs come from conda-forge, by micromamba, and stay in
~/.cache/tutti-race. PyTorch and DeepSpeed go into build-python/, where the tests run too.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

import contenders
import packing
from contenders import HERE, PEERS, prepare
from heats import Run, report, require_namespaces, steady_heat

ROOT = HERE.parents[1]
BUILD = ROOT / "build-race"
COLLECTIVES = ("allreduce", "allgather", "reduce_scatter", "alltoall", "bcast")
LARGEST_SIZE = 1 << 30
SETTINGS = ("TUTTI_", "OMPI_", "UCC_", "UCX_", "I_MPI_", "MPICH_", "MPIR_", "FI_", "FLOOR_")


@dataclass(frozen=True)
class Case:
    title: str
    ranks: int = 2
    sizes: tuple[int, ...] = (8, 256, 4096, 65536, 1 << 20, 16 << 20)
    offset: int = 0  # of the buffers from a page
    cores: int | None = None
    tcp: bool = False


CASES = {
    "shm": Case("shared memory"),
    "odd": Case(
        "odd counts, 4 bytes past a page", sizes=(44, 1004, 20004, 300004, 5000004), offset=4
    ),
    "crowded": Case("shared memory, on 2 cores", ranks=4, cores=2),
    "tcp": Case("TCP on loopback", tcp=True),
    "pytorch": Case("torch.distributed"),
}


def output_of(*command: str | Path) -> str:
    if not shutil.which(command[0]):
        return ""
    environment = os.environ | {"LC_ALL": "C"}
    return subprocess.run(command, env=environment, capture_output=True, text=True).stdout.strip()


def describe_machine() -> None:
    """A virtual machine may hide its processor's name, and then the numbers tell."""
    lines = (line.partition(":") for line in output_of("lscpu").splitlines())
    facts = {key.strip().removesuffix(" cache"): text.strip() for key, _, text in lines}
    keys = ("CPU family", "Model", "CPU(s)", "Thread(s) per core", "L2", "L3")
    details = "; ".join(f"{key} {facts[key]}" for key in keys if key in facts)
    print(f"# processor: {facts.get('Model name', os.uname().machine)}; {details}")
    print(f"# Linux {os.uname().release}, GCC {output_of('gcc', '-dumpfullversion') or 'absent'}")


def describe_settings() -> None:
    """The contenders inherit these, so a figure holds only beside them."""
    for name, text in sorted(os.environ.items()):
        if name.startswith(SETTINGS):
            print(f"# in the environment: {name}={'(hidden)' if 'TOKEN' in name else text}")


def one_cpu_of_each_core(cpus: Collection[int]) -> list[int]:
    topology = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    cores = {Path(topology.format(cpu)).read_text(): cpu for cpu in sorted(cpus, reverse=True)}
    return sorted(cores.values())


def install_checkout() -> Path:
    print(f"race: building in {BUILD}", file=sys.stderr)
    prepare(ROOT / "contrib/install-deps")
    prepare(ROOT / "contrib/build", BUILD, "install", f"--prefix={BUILD}/installed")
    if (ROOT / ".git").exists():
        print(f"# commit {output_of('git', '-C', ROOT, 'describe', '--always', '--dirty')}")
    return BUILD / "installed"


def race_loop(case: Case, options: argparse.Namespace, work: Path) -> bool:
    ranks = options.ranks or case.ranks
    floor = contenders.floor(work)
    field = contenders.peers(options.peers, ranks, case.tcp, work)
    if options.packed:
        field = [packing.relocated(peer) for peer in field]
    if ranks == 2 and not case.tcp:
        field.append(floor)
    if options.under:
        host = next((peer for peer in field if peer.name == options.under), None)
        field.append(
            contenders.tutti_under(
                options.prefix, host or sys.exit("race: --under names no peer of this case")
            )
        )
    else:
        field.append(
            contenders.tutti(options.prefix, ranks, options.tl if case.tcp else None, work)
        )
    for contender in field:
        settings = "".join(f" {name}={text}" for name, text in contender.environment.items())
        print(f"# {contender.name}: {contender.version}{settings and ';'}{settings}", flush=True)

    blocks = options.sizes or case.sizes
    runs = [Run(name, blocks, case.offset, options.brief) for name in options.collectives]
    heats = [[steady_heat(field, floor, run) for _ in range(options.heats or 5)] for run in runs]
    leads = report([contender.name for contender in field], heats)
    mean, worst = (geometric_mean(leads), min(leads)) if leads else (0, 0)
    return bool(mean >= options.mean and worst >= options.worst)


def race_pytorch(options: argparse.Namespace) -> bool:
    python = ROOT / "build-python/bin/python"
    flags = [f"--{name}={vars(options)[name]}" for name in ("mean", "worst", "ddp")]
    flags += [f"--{name}={value}" for name in ("ranks", "heats") if (value := vars(options)[name])]
    prepare(ROOT / "contrib/maintain/python-environment", BUILD)
    if "deepspeed" in options.peers:
        prepare(python, "-m", "pip", "install", "-q", "--disable-pip-version-check", "deepspeed")
        flags.append("--deepspeed")
    path = {"PATH": f"{python.parent}:{os.environ['PATH']}"}  # for ninja
    done = subprocess.run([python, HERE / "pytorch.py", *flags], env=os.environ | path)
    return done.returncode == 0


def race(name: str, options: argparse.Namespace, work: Path) -> bool:
    """True where the targets hold."""
    case, allowed = CASES[name], os.sched_getaffinity(0)
    print(f"\n# {name}: {options.ranks or case.ranks} ranks, {case.title}", flush=True)
    if case.cores:
        cpus = one_cpu_of_each_core(allowed)[: case.cores]
        os.sched_setaffinity(0, cpus if len(cpus) == case.cores else sorted(allowed)[: case.cores])
    held = race_pytorch(options) if name == "pytorch" else race_loop(case, options, work)
    os.sched_setaffinity(0, allowed)
    return held


def names_among(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = text.lower().replace(",", " ").split()
        if unknown := [name for name in names if name not in known]:
            raise argparse.ArgumentTypeError(f'"{unknown[0]}" is none of {", ".join(known)}')
        return names

    return parse


def positive(text: str) -> int:
    if not text.strip().isdecimal() or not 0 < int(text) <= LARGEST_SIZE:
        raise argparse.ArgumentTypeError(f'"{text}" is no whole number from 1 to {LARGEST_SIZE}')
    return int(text)


def sizes(text: str) -> list[int]:
    found = [positive(size) for size in text.replace(",", " ").split()]
    if any(size % 4 for size in found):
        raise argparse.ArgumentTypeError("a size is a multiple of 4, the bytes of a float")
    return found


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, peers = parser.add_argument, [*PEERS, "deepspeed"]
    add("cases", nargs="*", type=names_among(CASES), help=f"of {', '.join(CASES)} (all)")
    add("--peers", type=names_among(peers), default=peers, help=f"of {','.join(peers)} (all)")
    add("--ranks", type=positive, help="in place of the case's")
    add("--heats", type=positive, help="(5, and 7 in PyTorch)")
    add("--mean", type=float, default=0, help="exit with 1 below this geometric mean of the leads")
    add("--worst", type=float, default=0, help="or where one cell's lead is below this")
    add("--ddp", type=float, default=0, help="or where the DDP step's is")
    add = parser.add_argument_group("not for PyTorch").add_argument
    add("--prefix", type=Path, help="race the Tutti that is installed there")
    add("--packed", type=Path, help="take the programs and peers from an archive of packing.py")
    add("--collectives", type=names_among(COLLECTIVES), default=COLLECTIVES, help="(all five)")
    add("--sizes", type=sizes, help="bytes of one rank's block, in place of the case's")
    add("--brief", action="store_true", help="only check results: the times mean nothing")
    add("--tl", choices=["tcp", "ucx", "ofi"], default="tcp", help="Tutti's transport over TCP")
    add(
        "--under",
        choices=PEERS,
        help="in shared memory: Tutti by `tutti exec`, in this peer's program",
    )
    options = parser.parse_args()
    if options.under and (not options.cases or {"tcp", "pytorch"} & set(sum(options.cases, []))):
        parser.error("--under takes the cases shm, odd and crowded")
    options.cases = [name for names in options.cases for name in names] or list(CASES)
    if options.prefix and "pytorch" in options.cases:
        parser.error("--prefix does not reach PyTorch: name the other cases")
    if options.prefix and not (options.prefix.expanduser() / "bin/tutti").exists():
        parser.error(f"there is no bin/tutti in {options.prefix}")
    return options


def main() -> int:
    options = parse_options()
    if set(options.cases) != {"pytorch"}:
        require_namespaces()
    describe_machine()
    describe_settings()
    options.prefix = options.prefix.expanduser().resolve() if options.prefix else install_checkout()
    with tempfile.TemporaryDirectory() as work:
        if options.packed:
            packed = packing.unpack(options.packed, Path(work))
            options.peers = [name for name in options.peers if name in packed]
        held = [race(name, options, Path(work)) for name in options.cases]
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
