"""contrib/examples/epoch.py runs its phases, and neither memory nor descriptors grow."""

import contextlib
import io
import re
import runpy
from pathlib import Path

import pytest
from ranks import run_ranks

pytest.importorskip("torch", reason="PyTorch is not installed")

EXAMPLE = Path(__file__).parents[2] / "contrib/examples/epoch.py"
PHASES = ("train", "checkpoint", "resume", "loader", "metrics")
LINE = re.compile(r"\S+ rank \d+ epoch (\d+) (\w+): (\w+).*, ([\d.]+) MiB, (\d+) descriptors")


def run_example(rank, size, options):
    """Maps each line's epoch, phase and event to its memory and descriptors."""
    log = io.StringIO()
    try:
        with contextlib.redirect_stdout(log):
            runpy.run_path(EXAMPLE)["main"](options.split())
    finally:
        print(log.getvalue())
    lines = [LINE.fullmatch(line).groups() for line in log.getvalue().splitlines()]
    return {
        (int(epoch), phase, event): (float(memory), int(descriptors))
        for epoch, phase, event, memory, descriptors in lines
    }


def assert_flat(earlier, later, mebibytes):
    assert later[0] - earlier[0] < mebibytes
    assert later[1] == earlier[1]


def test_turns_and_stays_flat(tmp_path):
    # An epoch reduces 24 MiB of gradients, and saves 32 MiB.
    sizes = "--steps 50 --later-steps 3 --volume 2 --channels 64 --checkpoint-mib 32"
    options = f"--epochs 3 {sizes} --folder {tmp_path}"
    for log in run_ranks(3, run_example, options):
        assert list(log) == [
            (epoch, phase, event)
            for epoch in range(3)
            for phase in PHASES
            for event in ("start", "end")
        ]
        # A loader closes its pipes in the background, so they are counted well after it.
        assert_flat(log[1, "train", "end"], log[2, "train", "end"], mebibytes=8)
    assert not list(tmp_path.iterdir())


def test_skips_phases_and_keeps_nothing_of_small_calls():
    # An epoch of 10,000 calls would show a leak of 105 bytes in each.
    options = f"--epochs 2 --rounds 5000 --skip {' '.join(PHASES[:-1])}"
    for log in run_ranks(2, run_example, options):
        assert [phase for epoch, phase, event in log if event == "skipped"] == [*PHASES[:-1]] * 2
        assert_flat(log[0, "metrics", "end"], log[1, "metrics", "end"], mebibytes=1)


def test_a_long_checkpoint_is_only_warned_of(capsys):
    options = "--steps 2 --volume 2 --checkpoint-mib 1 --pause 1 --skip loader"
    for log in run_ranks(2, run_example, options, environment={"TUTTI_STALL_WARNING": "100ms"}):
        assert (0, "metrics", "end") in log
    assert re.search(r"barrier.*rank 0", capsys.readouterr().out)
