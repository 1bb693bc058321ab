"""The backend's errors name PyTorch's functions and groups, and the program's own lines."""

import os
import threading
from datetime import timedelta

import pytest
from groups import SHRINKS, dist, on_ranks, since, torch
from test_terms import C_NAME


def text_of(call, *arguments, **keywords):
    with pytest.raises((RuntimeError, ValueError)) as raised:
        call(*arguments, **keywords)
    text = str(raised.value)
    assert not C_NAME.search(text) and "team" not in text, text
    return text


def mismatch_of(group, source, file="train.py"):
    """A rank that only sends hears of it in the barrier."""
    names = {"dist": dist, "ones": torch.ones, "group": group, "rank": dist.get_rank(group)}
    return text_of(exec, compile(f"{source}\ndist.barrier(group)", file, "exec"), names)


# Rank 0's call, rank 1's, and what is said of each.
PAIRS = [
    (
        "dist.all_reduce(ones(1), group=group)",
        "dist.all_reduce(ones(2), group=group, async_op=True).wait()",
        ["passed 1 float32", "passed 2 float32"],
    ),
    (
        "dist.broadcast(ones(1), 0, group=group)",
        "dist.all_gather_into_tensor(ones(2), ones(1), group=group)",
        ["called broadcast", "called all_gather_into_tensor"],
    ),
    (
        "dist.all_gather_object([0, 0], 0, group=group)",
        "dist.all_to_all_single(ones(2), ones(2), group=group)",
        ["called all_gather_object", "called all_to_all_single"],
    ),
    (
        "dist.all_gather([ones(1), ones(1)], ones(1), group=group)",
        "dist.all_gather([ones(1), ones(2)], ones(2), group=group)",
        ["called all_gather", "called all_gather (as uneven all_gather)"],
    ),
]


@on_ranks(2)
def test_a_mismatch_gives_each_sides_function_and_line(rank, size):
    for first, second, sides in PAIRS:
        text = mismatch_of(dist.new_group(), f"rank == 0 and {first}\nrank == 1 and {second}")
        for number, side in enumerate(sides):
            assert f"rank {number} {side} at train.py:{number + 1}" in text

    source = (
        "rank == 0 and dist.send(ones(2), 1, group)\nrank == 1 and dist.recv(ones(1), 0, group)"
    )
    text = mismatch_of(dist.new_group(), source)
    assert "; rank 1 called recv at train.py:2; rank 0 called send at train.py:1" in text

    # The same code at the same address, under other names.
    files = {"a.py": "a.py", "b.py": "b.py", "é%s\n\udcff": "é%s??", "€" * 999 + "/🎵": "€/🎵"}
    for file, shown in files.items():
        text = mismatch_of(dist.new_group(), "dist.all_reduce(ones(1 + rank), group=group)", file)
        assert text.count(f"{shown}:1") == 2, text


@on_ranks(2)
def test_a_thread_without_a_line_of_the_programs_gives_none(rank, size):
    if rank == 1:
        threading.excepthook = lambda _: None
        thread = threading.Thread(target=dist.all_reduce, args=[torch.ones(2)])
        thread.start()
        return thread.join()
    text = mismatch_of(None, "dist.all_reduce(ones(1))")
    assert text.startswith("all_reduce #1 on the default group: ")
    assert "rank 0 passed 1 float32 at train.py:1" in text and text.count(" at ") == 1


UNEQUAL = "dist.all_reduce(ones(1 + rank), group=group)"


@on_ranks(3)
def test_a_group_goes_by_its_description_and_global_ranks(rank, size):
    titles = {None: "the group of global ranks 0,2", "tp": 'group "tp" (global ranks 0,2)'}
    for description, title in titles.items():
        group = dist.new_group([0, 2], group_desc=description)
        if rank != 1:
            assert text_of(dist.all_reduce, torch.ones(1), dist.ReduceOp.BOR, group).startswith(
                f"all_reduce on {title}, "
            )
            text = mismatch_of(group, UNEQUAL)
            assert f" on {title}: " in text and "rank 1 (global rank 2) passed 2" in text
    if rank == 0:
        text = text_of(dist.new_group, [0, 1], timedelta(seconds=0.01), group_desc="late")
        assert text.startswith('joining group "late" (global ranks 0-1) timed out')
    dist.barrier()


@since("2.14", "a part's ranks may be sorted")
@on_ranks(3)
def test_so_does_a_part_of_one(rank, size):
    group = dist.group.WORLD.split_group([1, 2], group_name="half", group_desc="part")
    if rank > 0:
        text = text_of(lambda: group.allreduce([torch.ones(rank)]).wait())
        assert ' on group "part" (global ranks 1-2): ' in text
        assert f"rank 1 (global rank 2) passed 2 float32 at {__file__}:" in text
    dist.barrier()


@SHRINKS
@on_ranks(4, exits={2: 1})
def test_a_loss_names_the_way_on(rank, size):
    group = dist.new_group([1, 2, 3])
    dist.barrier()
    if rank == 2:
        os._exit(1)
    text = text_of(dist.barrier)
    assert text.startswith("the default group: rank 2 (pid ")
    assert "without destroy_process_group; torch.distributed.shrink_group lets the others" in text
    if rank > 0:
        assert "rank 1 (global rank 2, pid " in text_of(dist.barrier, group)
        text = mismatch_of(dist.shrink_group([1], group), UNEQUAL)
        assert " on the group of global ranks 1,3: " in text
    assert " on the default group: " in mismatch_of(dist.shrink_group([2]), UNEQUAL)


@on_ranks(4)
def test_a_failure_just_after_joining_is_for_the_first_call_to_report(rank, size):
    for turn in range(16):
        group = dist.new_group()
        if rank == turn % size:
            group.abort()
        else:
            assert "has aborted it" in text_of(dist.barrier, group)
