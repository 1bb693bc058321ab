"""init_process_group("tutti") needs no import of Tutti, however the ranks are started."""

import importlib
import os
import sys
from pathlib import Path

from groups import built, dist, torch
from ranks import run_ranks

EXAMPLE = Path(__file__).parents[2] / "contrib/examples/ddp.py"

# The first attempt loses a rank. The second runs the example, and ends without the seconds that
# taking PyTorch apart would cost.
RESTARTED = """
import os, runpy, sys, torch, torch.distributed as dist

if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
    dist.init_process_group("tutti")
    dist.all_reduce(total := torch.tensor([dist.get_rank() + 1]))
    if dist.get_rank() == 1:
        print(f"{dist.get_backend()} gave {total.item()}", flush=True)
        os._exit(1)
    dist.barrier()
    print("the barrier let one rank through", flush=True)
runpy.run_path(sys.argv[1])
sys.stdout.flush()
os._exit(0)
"""

SPAWNED = """
import os, torch, torch.distributed as dist

def add_ranks(rank, place):
    dist.init_process_group("tutti", init_method=place, rank=rank, world_size=2)
    dist.all_reduce(total := torch.tensor([rank + 1]))
    os.write(1, f"{dist.get_backend()} gave rank {rank} {total.item()}\\n".encode())
    dist.destroy_process_group()
    os._exit(0)
"""


def torchrun(rank, size, *words):
    """In a process that has imported PyTorch already. Its workers are new interpreters."""
    place = "--master-addr", "127.0.0.1", "--master-port", os.environ["MASTER_PORT"]
    importlib.import_module("torch.distributed.run").main([*place, *map(str, words)])


def test_torchrun_inside_srun_restarts_after_a_death_and_trains_the_example(tmp_path, capsys):
    built()
    (program := tmp_path / "program.py").write_text(RESTARTED)
    step = {"SLURM_PROCID": "0", "SLURM_NTASKS": "1", "SLURM_STEP_NUM_TASKS": "1"}
    options = "--nproc-per-node", 2, "--max-restarts", 1, "--monitor-interval", 0.01
    run_ranks(1, torchrun, *options, program, EXAMPLE, environment=step)
    output = capsys.readouterr().out
    assert "tutti_ccl" not in EXAMPLE.read_text()
    assert output.count("tutti gave 3") == 1 and "let one rank through" not in output
    assert output.count("rank 0 of 2: loss 0.0000\n") == 1
    assert output.count("rank 1 of 2: loss 0.0000\n") == 1


def spawn(rank, size, folder):
    for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"):
        del os.environ[name]
    sys.path.append(str(folder))
    add_ranks = importlib.import_module("spawned").add_ranks
    torch.multiprocessing.spawn(add_ranks, (f"file://{folder}/store",), 2)


def test_spawn(tmp_path, capsys):
    built()
    (tmp_path / "spawned.py").write_text(SPAWNED)
    run_ranks(1, spawn, tmp_path)
    output = capsys.readouterr().out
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
