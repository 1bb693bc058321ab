"""On the recorders of real PyTorch jobs, `tutti trace` and PyTorch's torchfrtrace agree."""

import importlib
import os
import pickle
import pickletools
import sys
from datetime import timedelta

import pytest
import tutti_ccl
from ranks import run_command, run_ranks

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
dist = torch.distributed
ones, empty = torch.ones, torch.empty

TORCHFRTRACE = "torch.distributed.flight_recorder.fr_trace"


def meet(name):
    """A barrier that no recorder sees."""
    store = dist.FileStore(os.environ["TUTTI_TRACE_DIR"] + ".store")
    store.set(f"{name}{dist.get_rank()}", "")
    store.wait([f"{name}{rank}" for rank in range(dist.get_world_size())])


def perform(rank, size, scene, *arguments):
    dist.init_process_group("tutti")
    dist.all_reduce(ones(4, 2))
    meet("start")
    scene(rank, size, *arguments)
    meet("end")
    tutti_ccl.write_trace()
    meet("written")
    os._exit(0)  # an exit in good order may find a mismatch, and write the files again


def torchfrtrace(rank, size, folder, *options):
    """Its findings, as (verdict, call, ranks of the group, missing ranks), and all its calls."""
    importlib.import_module(TORCHFRTRACE).main([str(folder), "-o", f"{folder}.db", *options])
    with open(f"{folder}.db", "rb") as file:
        calls = pickle.load(file)[1].collectives
    findings = [
        (verdict, call.collective_seq_id, call.expected_ranks, call.missing_ranks)
        for call in calls
        for verdict in (
            {"NOT_ENTERED"}
            if call.missing_ranks
            else {
                odd.type_of_mismatch.state.name
                for odd in (call.mismatch_collectives or {}).values()
            }
        )
    ]
    return findings, [(call.collective_name, call.input_sizes, call.output_sizes) for call in calls]


@pytest.fixture
def judge(tmp_path):
    """Runs a scene, and returns the report of `tutti trace` with what torchfrtrace made of it."""

    def run(size, scene, *arguments, status=1, **settings):
        traces, export = tmp_path / "traces", tmp_path / "export"
        environment = {"TUTTI_TRACE_DIR": traces, **settings}
        run_ranks(size, perform, scene, *arguments, environment=environment)
        report = run_command("tutti", "trace", "--torch", export, traces, status=status)
        return report, *run_ranks(1, torchfrtrace, export)[0]

    return run


# ---- Jobs that match ----


def every_collective(rank, size):
    def blocks(*shape):
        return [ones(*shape) for _ in range(size)]

    rising = [ones(peer, 2) for peer in range(size)]
    dist.barrier()
    dist.broadcast(ones(3, 5), 1)
    dist.reduce(ones(3, 5), 1)
    dist.all_reduce(torch.tensor(1))
    dist.all_gather(blocks(3, 5), ones(3, 5))
    dist.all_gather(rising, ones(rank, 2))
    dist.all_gather_into_tensor(empty(size, 5), ones(1, 5))
    dist.reduce_scatter(empty(3, 5), blocks(3, 5))
    dist.reduce_scatter(empty(rank, 2), rising)
    dist.reduce_scatter_tensor(empty(1, 5), ones(size, 5))
    dist.gather(ones(3, 5), blocks(3, 5) if rank == 1 else None, 1)
    dist.scatter(empty(3, 5), blocks(3, 5) if rank == 1 else None, 1)
    dist.gather(ones(512, 512), blocks(512, 512) if rank == 1 else None, 1)
    dist.scatter(empty(512, 512), blocks(512, 512) if rank == 1 else None, 1)
    dist.all_to_all_single(empty(size, 5), ones(size, 5))
    dist.all_to_all(blocks(rank, 2), rising)
    dist.all_reduce_coalesced([ones(2, 2), ones(3)])
    dist.all_reduce(torch.eye(3)[rank:].sum(0).to_sparse())
    dist.all_gather_object([None] * size, "x" * rank)
    if rank < 2:
        (dist.send, dist.recv)[rank](ones(3), 1 - rank)
    pair = dist.new_group([1, 2])
    if rank > 0:
        dist.all_reduce(ones(7, 9), group=pair)


def test_every_collective_matches_and_keeps_its_shapes(judge):
    report, findings, calls = judge(3, every_collective, status=0)
    assert report.count("FULLY_MATCHED") == 2
    assert findings == []
    assert ("gloo:all_reduce", [[7, 9]], [[7, 9]]) in calls
    assert ("gloo:broadcast", [[3, 5]], [[3, 5]]) in calls
    assert ("gloo:all_gather", [[1, 5]], [[3, 5]]) in calls
    assert len({name for name, _, _ in calls}) == 11


def many_exchanges(rank, size):
    pair = dist.new_group([0, 1])
    for turn in range(300):
        splits = [(turn + rank + peer) % 3 for peer in range(size)]
        dist.all_to_all_single(empty(sum(splits)), ones(sum(splits)), splits, splits)
        if rank < 2 and turn % 2:
            dist.barrier(pair)


def test_rings_that_have_wrapped_match(judge):
    report, findings, calls = judge(3, many_exchanges, status=0, TUTTI_TRACE_LENGTH=128)
    assert report.count("FULLY_MATCHED") == 2
    assert findings == []
    assert len(calls) == 2 * 128


# ---- Jobs that do not ----

MISMATCHES = {
    "collective": (
        "COLLECTIVE_TYPE_MISMATCH",
        lambda odd, group: dist.barrier(group) if odd else dist.all_reduce(ones(6), group=group),
    ),
    "length": (
        "SIZE_OR_SYNTAX_MISMATCH",
        lambda odd, group: dist.all_reduce(ones(6 + odd), group=group),
    ),
    "shape_of_the_same_length": (
        "SIZE_OR_SYNTAX_MISMATCH",
        lambda odd, group: dist.all_reduce(ones(2 + odd, 3 - odd), group=group),
    ),
    "shape_in_a_list": (
        "SIZE_OR_SYNTAX_MISMATCH",
        lambda odd, group: dist.all_gather([empty(2 + odd), empty(2 + odd)], ones(2 + odd), group),
    ),
    "dtype": (
        "COLLECTIVE_DTYPE_MISMATCH",
        lambda odd, group: dist.all_reduce(ones(6).int() if odd else ones(6), group=group),
    ),
    "dtype_that_is_only_moved": (
        "COLLECTIVE_DTYPE_MISMATCH",
        lambda odd, group: dist.broadcast(ones(6).int() if odd else ones(6), 1, group),
    ),
    "length_and_dtype": (
        "SIZE_OR_SYNTAX_MISMATCH",
        lambda odd, group: dist.all_reduce(ones(3).double() if odd else ones(6), group=group),
    ),
    "splits_of_all_to_all": (
        "SIZE_OR_SYNTAX_MISMATCH",
        lambda odd, group: dist.all_to_all_single(
            empty(4), ones(3), [[1, 3], [3, 1]][odd], [[1, 2], [2, 1]][odd], group
        ),
    ),
    "length_and_dtype_of_all_to_all": (
        "COLLECTIVE_DTYPE_MISMATCH",
        lambda odd, group: dist.all_to_all_single(
            *(ones(2).double() if odd else ones(4) for _ in range(2)), group=group
        ),
    ),
}


def disagree_in_a_pair(rank, size, name):
    """With two ranks in the group, neither fails before both have entered the call."""
    pair = dist.new_group([1, 2])
    if rank > 0:
        dist.barrier(pair)
    meet("pair")
    if rank > 0:
        try:
            MISMATCHES[name][1](rank == 2, pair)
        except RuntimeError as error:
            assert "differ" in str(error) or "expect" in str(error)


@pytest.mark.parametrize("name", MISMATCHES)
def test_mismatch(judge, name):
    report, findings, _ = judge(3, disagree_in_a_pair, name)
    ((verdict, call, group, _),) = findings
    assert (verdict, group) == (MISMATCHES[name][0], {1, 2})
    assert f"{verdict}: at call #{call}," in report and call == 2


def never_arrive(rank, size):
    dist.group.WORLD.set_timeout(timedelta(seconds=1))
    if rank == 1:
        with pytest.raises(RuntimeError, match="rank 0"):
            dist.all_reduce(ones(6))


def test_a_rank_that_never_arrives(judge):
    report, findings, _ = judge(2, never_arrive)
    ((verdict, call, _, missing),) = findings
    assert (verdict, missing) == ("NOT_ENTERED", {0})
    assert f"NOT_ENTERED: rank 0 never entered call #{call} " in report


def miss_the_first(rank, size):
    dist.init_process_group("tutti")
    never_arrive(rank, size)
    meet("end")


def test_a_rank_that_has_made_no_call(tmp_path):
    traces, export = tmp_path / "traces", tmp_path / "export"
    run_ranks(2, miss_the_first, environment={"TUTTI_TRACE_DIR": traces})
    report = run_command("tutti", "trace", "--torch", export, traces, status=1)
    assert "NOT_ENTERED: rank 0 never entered call #1 " in report
    assert run_ranks(1, torchfrtrace, export)[0][0] == [("NOT_ENTERED", 1, {0, 1}, {0})]


def run_ahead(rank, size):
    if rank == 0:
        dist.broadcast(ones(6), 0)


def test_a_call_that_nobody_waits_in_is_not_called_matched(judge):
    report, findings, _ = judge(3, run_ahead, status=0)
    ((_, call, _, missing),) = findings
    assert missing == {1, 2}
    assert f"at call #{call}, rank 0 had completed it; ranks 1-2 had not entered it" in report
    assert "FULLY_MATCHED" not in report


# ---- As a user does it ----


def fail(rank, size):
    dist.init_process_group("tutti")
    meet("start")
    with pytest.raises(RuntimeError):
        dist.all_reduce(ones(4, 2 + rank))
    meet("end")
    dist.destroy_process_group()


def test_the_files_of_a_failure_go_through_both_commands(tmp_path):
    traces, export = tmp_path / "traces", tmp_path / "export"
    run_ranks(2, fail, environment={"TUTTI_TRACE_DIR": traces})
    export.mkdir()
    (export / "tutti_rank_7").write_text("of a larger job")

    assert "SIZE_OR_SYNTAX" in run_command("tutti", "trace", "--torch", export, traces, status=1)
    assert sorted(os.listdir(export)) == ["tutti_rank_0", "tutti_rank_1"]
    opcodes = pickletools.genops((export / "tutti_rank_0").read_bytes())
    assert max(opcode.proto for opcode, _, _ in opcodes) == 2

    output = run_command(sys.executable, "-m", TORCHFRTRACE, export)
    assert "SIZE_OR_SYNTAX_MISMATCH" in output
    assert "[[4, 2]]" in output
    assert "[[4, 3]]" in output

    max(traces.iterdir()).unlink()
    report = run_command("tutti", "trace", "--torch", export, traces, status=1)
    assert "MISSING_FILE: rank 1" in report
    assert "--allow-incomplete-ranks" in report
    run_ranks(1, torchfrtrace, export, "--allow-incomplete-ranks")

    refusal = run_command("tutti", "trace", "--torch", export / "tutti_rank_0", traces, status=2)
    assert "Not a directory" in refusal
