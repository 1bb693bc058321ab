"""Pairs, and ops that are Python functions."""

import gc

import numpy as np
import pytest
import tutti_ccl
from ranks import run_ranks


def find_extremes(rank, size):
    with tutti_ccl.init() as world:
        for value in "i2", "i4", "i8", "f4", "f8":
            pair = np.dtype([("value", value), ("rank", "i4")], align=True)
            mine, found = np.array([(-rank, rank), (7, size - rank)], pair), np.zeros(2, pair)
            world.allreduce(mine, found, "minloc")
            assert found.tolist() == [(1 - size, size - 1), (7, 1)]
            world.scan(mine, found, "maxloc")
            assert found.tolist() == [(0, 0), (7, size - rank)]
        with pytest.raises(tutti_ccl.InvalidError, match="align=True"):
            world.allreduce(np.zeros(2, [("value", "f8"), ("rank", "i4")]), op="minloc")


def test_minloc_and_maxloc_take_aligned_pairs():
    run_ranks(3, find_extremes)


def matrices(rank):
    return np.arange(4 * 5000, dtype=np.int64).reshape(-1, 2, 2) % 7 + rank


def multiply_in_order(rank, size):
    product = tutti_ccl.UserOp(np.matmul, shape=(2, 2))
    prefixes = [matrices(0)]
    for peer in range(1, size):
        prefixes.append(prefixes[-1] @ matrices(peer))
    with tutti_ccl.init() as world:
        found = np.zeros_like(prefixes[0])
        world.allreduce(matrices(rank), found, product)
        assert np.array_equal(found, prefixes[-1])
        request = world.persistent.scan(matrices(rank), found, product)
        del product
        gc.collect()
        request.start()
        request.wait()
        assert np.array_equal(found, prefixes[rank])
        last = np.array([rank])
        world.allreduce(last, op=lambda left, right: right)
        assert last == size - 1


def test_a_function_is_folded_in_rank_order():
    run_ranks(3, multiply_in_order)


def switch_collection_inside(rank, size):
    def last(left, right):
        assert gc.get_threshold()[0] == 0
        gc.disable()
        return right

    before, op = gc.get_threshold(), tutti_ccl.UserOp(last)
    with tutti_ccl.init() as world:
        for _ in range(3):
            world.allreduce(np.array([rank]), op=op)
    assert gc.get_threshold() == before and not gc.isenabled()
    assert len(op._folds) == 1


def test_an_op_keeps_its_handle_and_leaves_collection_to_the_program():
    run_ranks(2, switch_collection_inside)


def fail_in_the_op(rank, size, fault):
    def add(left, right):
        if rank == 1 and fault == "raises":
            raise ZeroDivisionError
        if rank == 1 and fault == "calls":
            world.barrier()
        return None if rank == 1 else left + right

    own = {"raises": ZeroDivisionError, "calls": tutti_ccl.StateError, "forgets": ValueError}
    world = tutti_ccl.init()
    with pytest.raises(own[fault] if rank == 1 else tutti_ccl.AbortedError) as raised:
        world.allreduce(np.ones(3), op=add)
        world.barrier()
    assert rank == 1 or "it failed on rank 1" in str(raised.value)


@pytest.mark.parametrize("fault", ["raises", "calls", "forgets"])
def test_a_function_that_fails_ends_every_ranks_call(fault):
    run_ranks(2, fail_in_the_op, fault)
