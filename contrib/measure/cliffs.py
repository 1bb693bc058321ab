#!/usr/bin/env python3
"""Looks for cliffs with `tutti bench`: sizes at which the time per byte rises by over 30%, or the
time itself falls by as much. Run it on an idle machine. It exits with 1 if no cache explains one.

Each power of two is compared with one element more, and that with an odd count halfway to the next.
An odd count also leaves every block but the first misaligned. Both sizes of a step are timed in one
job, in place and not, and a step that looks steep is judged by the median of several jobs.
"""

import argparse
import csv
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

COLLECTIVES = ["allreduce", "allgather", "reduce_scatter", "alltoall", "bcast"]
STEEPEST = 1.3
JOBS = 7
ELEMENT_BYTES = 4
BYTES_TIMED = 64 << 20
JOB_SECONDS = 300


@dataclass
class Step:
    collective: str
    small: int
    large: int


def sizes(ranks: int, largest: int) -> list[int]:
    counts = (
        count
        for power in range(2, largest.bit_length())
        for count in (1 << power, (1 << power) + 1, (3 << power) // 2 + 1)
    )
    return [size for count in counts if (size := count * ranks * ELEMENT_BYTES) <= largest]


def steepness(tutti: str, ranks: int, step: Step) -> list[float]:
    """Out of place and in place, from one job."""
    calls = min(max(BYTES_TIMED // step.large, 20), 5000)
    flags = {"-b": step.small, "-e": step.large, "-i": step.large - step.small, "-n": calls}
    command = [tutti, "run", "-n", str(ranks), tutti, "bench", step.collective, "--csv"]
    command += [f"{flag}{value}" for flag, value in flags.items()] + [f"-w{calls}"]
    table = subprocess.check_output(command, text=True, timeout=JOB_SECONDS)
    times = {
        (int(row["bytes"]), row["in_place"]): float(row["time_us"])
        for row in csv.DictReader(table.splitlines())
    }
    growths = [times[step.large, way] / times[step.small, way] for way in ("false", "true")]
    return [max(growth * step.small / step.large, 1 / growth) for growth in growths]


def judge(tutti: str, ranks: int, step: Step) -> float:
    jobs = [steepness(tutti, ranks, step)]
    if max(jobs[0]) > STEEPEST:
        jobs += [steepness(tutti, ranks, step) for _ in range(JOBS - 1)]
    return max(statistics.median(job[way] for job in jobs) for way in range(2))


def cache_left(ranks: int, step: Step) -> str | None:
    """A rank touches from one to three times the size. All share a cache past the second."""
    for cache in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*")):
        kind, level, size = (
            (cache / name).read_text().strip() for name in ("type", "level", "size")
        )
        share = int(size.removesuffix("K")) * 1024 // (ranks if int(level) > 2 else 1)
        gradual = step.large - step.small > ranks * ELEMENT_BYTES
        if kind != "Instruction" and gradual and step.small <= share <= 3 * step.large:
            return f"L{level}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("collectives", nargs="*", default=COLLECTIVES)
    parser.add_argument("--tutti", default="tutti", help="the command's path")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--largest", type=int, default=40 << 20, help="in bytes, as bench counts")
    options = parser.parse_args()
    all_sizes = sizes(options.ranks, options.largest) if options.ranks > 0 else []
    if len(all_sizes) < 2:
        parser.error("--ranks must be 1 or more, and --largest at least 20 bytes for each rank")

    cliffs = 0
    for collective in options.collectives:
        steps = [Step(collective, *pair) for pair in zip(all_sizes, all_sizes[1:], strict=False)]
        for step in steps:
            factor = judge(options.tutti, options.ranks, step)
            if factor > STEEPEST:
                cache = cache_left(options.ranks, step)
                cliffs += cache is None
                verdict = f"the data leaves {cache}" if cache else "a cliff"
                print(f"{collective} from {step.small} to {step.large}: {factor:.2f}, {verdict}")
        print(
            f"{collective}: {len(steps)} steps from {all_sizes[0]} to {all_sizes[-1]} bytes",
            flush=True,
        )
    print(f"cliffs: {cliffs}")
    return int(cliffs > 0)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, subprocess.SubprocessError) as error:
        sys.exit(f"cliffs.py: {error}")
