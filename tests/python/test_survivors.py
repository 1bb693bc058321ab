"""Under torchrun, a survivor says what went wrong before it is ended, whatever it is doing."""

import re

import pytest
from groups import built
from ranks import run_ranks
from test_launch import torchrun

# The survivors never print an exception, nor give up the GIL: only the control thread can speak.
PROGRAM = """
import ctypes, glob, os, signal, sys, time, tutti_ccl

# Nothing can hold a killed rank back, so torchrun might see its end first. It sees a parent's.
how, size = sys.argv[1], int(os.environ["WORLD_SIZE"])
if how == "killed" and int(os.environ["RANK"]) == size - 1 and os.fork():
    os.wait()
    logs = glob.glob(f"{sys.path[0]}/logs/*/*/*/stderr.log")
    while sum(os.path.getsize(log) > 0 for log in logs) < size - 1:
        time.sleep(0.002)
    os.kill(os.getpid(), signal.SIGKILL)

def compute():
    ctypes.PyDLL(None).sleep(60)
    os._exit(0)

def end(how):
    if how == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    if how in ("exits", "succeeds"):
        sys.exit(3 if how == "exits" else 0)
    raise KeyError("its own error")

world = tutti_ccl.init()
part, is_last = world.split(0), world.rank == size - 1
world.barrier()
if how == "differs":
    try:
        part.allreduce(bytearray(1 + is_last))
    except tutti_ccl.MismatchError:
        is_last and sys.exit(1)
elif how == "destroys" and is_last:
    with world, part:
        end(how)
elif is_last or how == "succeeds":
    end(how)
compute()
"""

FINDINGS = {
    "killed": r'team "world[^"]*": rank {last} \(pid .*\) has died',
    "raises": r'team "world": rank {last} \(pid .*\) leaves after an error',
    "destroys": r'team "world": rank {last} \(pid .*\) leaves after an error',
    "exits": r'team "world": rank {last} \(pid .*\) exits with status 3',
    "differs": r"allreduce #1 on .* rank {last} passed 2 uint8 at .*program.py:29\b",
}


def errors_by_rank(folder, size, *words, status=1):
    """What each worker has written to its stderr."""
    options = "--nproc-per-node", size, "--log-dir", folder / "logs", "--redirects", 2
    run_ranks(1, torchrun, *options, *words, exits={0: status})
    return [next(folder.glob(f"logs/*/*/{rank}/stderr.log")).read_text() for rank in range(size)]


@pytest.mark.parametrize("size", [2, 4])
@pytest.mark.parametrize("how", FINDINGS)
def test_each_survivor_prints_the_cause_once(tmp_path, how, size):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    *survivors, _ = errors_by_rank(tmp_path, size, program, how)
    finding = FINDINGS[how].format(last=size - 1)
    for text in survivors:
        assert re.fullmatch(rf"tutti\[\d+\] error: {finding}.*\n", text), survivors


TRAINING = """
import ctypes, torch, torch.distributed as dist

dist.init_process_group("tutti")
dist.new_group()
if dist.get_rank() == 1:
    raise KeyError("its own error")
ctypes.PyDLL(None).sleep(60)
"""


def test_so_does_one_of_pytorchs(tmp_path):
    built()
    (program := tmp_path / "program.py").write_text(TRAINING)
    survivor, failed = errors_by_rank(tmp_path, 2, program)
    assert survivor.count("error: the default group: rank 1 (pid ") == survivor.count("tutti[") == 1
    assert "its own error" in failed and "tutti[" not in failed


def test_a_job_that_succeeds_prints_nothing(tmp_path):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    assert errors_by_rank(tmp_path, 2, program, "succeeds", status=0) == ["", ""]
