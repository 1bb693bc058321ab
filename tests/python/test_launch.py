"""init_process_group("tutti") needs no import of Tutti, however the ranks are started."""

import os
import sys
from pathlib import Path

import pytest
from ranks import reserved_port, run_command, run_ranks

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
dist = torch.distributed

EXAMPLE = Path(__file__).parents[2] / "contrib/examples/ddp.py"

PROGRAM = """
import os, sys, torch, torch.distributed as dist

def add_ranks(rank=-1, size=-1, place=None):
    dist.init_process_group("tutti", init_method=place, rank=rank, world_size=size)
    total = torch.tensor([dist.get_rank() + 1])
    dist.all_reduce(total)
    if os.environ.get("TORCHELASTIC_RESTART_COUNT") == "0" and dist.get_rank() == 1:
        os._exit(1)
    dist.barrier()
    os.write(1, f"{dist.get_backend()} gave rank {dist.get_rank()} {total.item()}\\n".encode())
    dist.destroy_process_group()

if __name__ == "__main__" and sys.argv[1:]:
    torch.multiprocessing.spawn(add_ranks, (2, sys.argv[1]), 2)
elif __name__ == "__main__":
    add_ranks()
"""


@pytest.fixture
def program(tmp_path):
    path = tmp_path / "program.py"
    path.write_text(PROGRAM)
    return path


def torchrun(*words, **options):
    with reserved_port() as port:
        place = ("--master-addr", "127.0.0.1", "--master-port", port, "--nproc-per-node", 2)
        return run_command(sys.executable, "-m", "torch.distributed.run", *place, *words, **options)


def test_torchrun_inside_srun_trains_the_example():
    step = {"SLURM_PROCID": "0", "SLURM_NTASKS": "1", "SLURM_STEP_NUM_TASKS": "1"}
    output = torchrun(EXAMPLE, environment=step)
    assert "tutti_ccl" not in EXAMPLE.read_text()
    assert "rank 0 of 2: loss 0.0000\n" in output
    assert "rank 1 of 2: loss 0.0000\n" in output


def test_torchrun_restarts_after_a_death(program):
    output = torchrun("--max-restarts", 1, "--monitor-interval", 0.01, program)
    assert output.count("tutti gave rank 0 3") == output.count("tutti gave rank 1 3") == 1


def test_spawn(program, tmp_path):
    output = run_command(sys.executable, program, f"file://{tmp_path}/store")
    assert output.count("tutti gave rank 0 3") == output.count("tutti gave rank 1 3") == 1


def as_under_srun(rank, size):
    """Slurm's variables alone, which the program hands to PyTorch."""
    for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"):
        del os.environ[name]
    os.environ.update(SLURM_PROCID=str(rank), SLURM_STEP_NUM_TASKS=str(size), SLURM_JOB_ID="7")
    # The program's numbering counts, where it is not Slurm's.
    dist.init_process_group("tutti", rank=size - 1 - rank, world_size=size)
    tasks = torch.empty(size, dtype=torch.int64)
    dist.all_to_all_single(tasks, torch.full((size,), rank))
    dist.destroy_process_group()
    return tasks.tolist()


def test_sruns_variables():
    assert run_ranks(3, as_under_srun) == [[2, 1, 0]] * 3
