"""Runs the contenders in turn, and compares their times within each heat."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import geometric_mean, median

from contenders import PEERS, Contender

RUN_SECONDS = 240
TIMED_OUT = 124  # the status of `timeout`
TRIES = 4
STEADY_WITHIN = 1.5

Cell = tuple[str, int]  # a collective, and the bytes of a block
Heat = dict[str, dict[Cell, float]]  # microseconds, by contender


@dataclass(frozen=True)
class Run:
    collective: str
    sizes: Sequence[int]
    offset: int = 0
    brief: bool = False


def loopback_only() -> list[str]:
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    return ["unshare", "--net", *as_root, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def require_namespaces() -> None:
    for program, package in ("unshare", "util-linux"), ("ip", "iproute2"):
        if not shutil.which(program):
            sys.exit(f"race: {program} is needed, from {package}, and was not found")
    if subprocess.run([*loopback_only(), "true"], stdin=subprocess.DEVNULL).returncode != 0:
        sys.exit(
            "race: each run takes a network namespace, which this user cannot make. It needs root, "
            "with CAP_SYS_ADMIN and CAP_NET_ADMIN in a container, or unprivileged user namespaces"
        )


def run_once(contender: Contender, run: Run) -> dict[Cell, float]:
    command = ["timeout", "-k", "5", str(RUN_SECONDS), *loopback_only(), *contender.command]
    command += [run.collective, ",".join(map(str, run.sizes)), str(run.offset)]
    with subprocess.Popen(
        [*command, "brief"] if run.brief else command,
        env=os.environ | contender.environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
    ) as job:
        try:
            out, err = job.communicate()
        finally:
            job.terminate()  # Ctrl-C misses the process group of `timeout`, which passes this on
    rows = re.findall(rf"^{run.collective} (\d+) (\d+\.\d+)$", out, re.MULTILINE)
    times = {(run.collective, int(size)): float(time) for size, time in rows}
    if job.returncode == 0 and len(times) == len(set(run.sizes)):
        return times
    causes = {0: "left out a time", TIMED_OUT: f"took over {RUN_SECONDS} s"}
    cause = causes.get(job.returncode, f"ended with status {job.returncode}")
    advice = "; --peers can leave it out" if contender.name in PEERS else ""
    print(out[-2000:], err[-2000:], sep="", file=sys.stderr)  # Hydra reports on standard output
    sys.exit(f"race: {contender.name} failed in {run.collective}: it {cause}{advice}")


def best_run(contender: Contender, run: Run) -> dict[Cell, float]:
    ways = [contender.environment | way for way in ({}, *contender.other_ways)]
    runs = [run_once(replace(contender, environment=way), run) for way in ways]
    return {cell: min(times[cell] for times in runs) for cell in runs[0]}


def steady_heat(contenders: list[Contender], floor: Contender, run: Run) -> Heat:
    """Everyone once, and again if the distance between the two cores changed meanwhile."""

    def distance() -> float:
        return run_once(floor, Run("allreduce", [8]))["allreduce", 8]

    if run.brief:
        return {contender.name: best_run(contender, run) for contender in contenders}
    for _ in range(TRIES):
        heat, distances = {}, [distance()]
        for contender in contenders:
            heat[contender.name] = best_run(contender, run)
            distances.append(distance())
        if max(distances) < STEADY_WITHIN * min(distances):
            return heat
    print(f"race: the cores kept moving during a heat of {run.collective}", file=sys.stderr)
    return heat


def median_ratio(heats: list[Heat], cell: Cell, best_of: list[str], over: str) -> float:
    return median(min(heat[name][cell] for name in best_of) / heat[over][cell] for heat in heats)


def report(names: list[str], heats_of_each: list[list[Heat]]) -> list[float]:
    """Prints a table that contrib/plot.py reads, and returns Tutti's leads, if it had a peer."""
    peers = [name for name in names if name not in ("tutti", "floor")]
    leads: dict[Cell, float] = {}
    costs, summary = [], []
    columns = "".join(f" {name:>11}" for name in names) + ("   lead" if peers else "")
    print(f"{'collective':<15}{'bytes':>9}{columns}")
    for heats in heats_of_each:
        for cell in heats[0]["tutti"]:
            columns = "".join(f" {median(h[name][cell] for h in heats):>11.3f}" for name in names)
            if peers:
                leads[cell] = median_ratio(heats, cell, peers, "tutti")
                columns += f"{leads[cell]:>7.2f}"
            if "floor" in names:
                costs.append(median_ratio(heats, cell, ["tutti"], "floor"))
            print(f"{cell[0]:<15}{cell[1]:>9}{columns}")
    if leads:
        worst = min(leads, key=leads.__getitem__)
        summary.append(f"mean lead {geometric_mean(leads.values()):.2f}")
        summary.append(f"worst {leads[worst]:.2f} ({worst[0]} {worst[1]})")
    if costs:
        summary.append(f"{geometric_mean(costs):.2f} times the floor")
    print(f"tutti: {', '.join(summary) or 'no peer ran'}", flush=True)
    return list(leads.values())
