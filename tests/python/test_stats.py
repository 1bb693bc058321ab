"""TUTTI_STATS and the recorders of a healthy job, however a Python process ends."""

import json
import sys
import textwrap
import time

import pytest
from ranks import run_command, run_ranks
from tutti_ccl import _library

TUTTI = _library.prefix() / "bin/tutti"

# No launcher numbers the children, and their parent, which has a team too, has counts of its own.
PROGRAM = """
    import array, multiprocessing, sys, threading, tutti_ccl

    def work(team, times):
        for _ in range(times):
            team.allreduce(array.array("d", [1]))

    def child(rank, pipe):
        identity = pipe.recv() if rank else tutti_ccl.create_id()
        if rank == 0:
            pipe.send(identity)
        team = tutti_ccl.create_team(identity, rank, 2)
        with team.split(0, rank) as part:
            part.barrier()
        work(team, 3)
        if rank == 0:
            threading.Thread(target=work, args=(team, 2)).start()
        else:
            work(team, 2)

    if __name__ == "__main__":
        work(tutti_ccl.init(), 7)
        context = multiprocessing.get_context(sys.argv[1])
        children = [context.Process(target=child, args=end) for end in enumerate(context.Pipe())]
        for process in children:
            process.start()
        for process in children:
            process.join()
        assert [process.exitcode for process in children] == [0, 0]
"""


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_children_of_multiprocessing_leave_their_lines_and_recorders(tmp_path, method):
    (tmp_path / "program.py").write_text(textwrap.dedent(PROGRAM))
    environment = {"TUTTI_STATS": "stats", "TUTTI_TRACE_DIR": "traces"}
    run_command(sys.executable, "program.py", method, environment=environment, cwd=tmp_path)

    lines = [json.loads(line) for line in (tmp_path / "stats").read_text().splitlines()]
    *children, parent = [(line["rank"], line["served"]) for line in lines]
    assert dict(children) == dict.fromkeys([0, 1], {"barrier": 1, "allreduce": 5})
    assert len(children) == 2 and parent == (0, {"allreduce": 7})
    report = run_command(TUTTI, "trace", tmp_path / "traces")
    assert (report.count("2 ranks, 2 files"), report.count("FULLY_MATCHED")) == (2, 3)


def train(rank, size, naps):
    import torch

    torch.distributed.init_process_group("tutti")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
    for _ in range(15):
        time.sleep(naps[rank])
        model(torch.ones(4)).sum().backward()


# DDP waits on a future, so that only the progress thread is in Tutti.
@pytest.mark.parametrize(
    ("naps", "verdict"), [([0, 0.03, 0], "late: rank 1 "), ([0.01] * 3, "No rank stands out")]
)
def test_a_rank_of_ddp_is_named_only_if_it_is_slow(tmp_path, naps, verdict):
    pytest.importorskip("groups", reason="PyTorch is not installed").built()
    environment = {"TUTTI_STATS": tmp_path / "stats", "TUTTI_TRACE_DIR": tmp_path / "traces"}
    run_ranks(3, train, naps, environment=environment)
    assert run_command(TUTTI, "stats", tmp_path / "stats").splitlines()[-1].count(verdict) == 1
    assert "3 ranks, 3 files" in run_command(TUTTI, "trace", tmp_path / "traces")
