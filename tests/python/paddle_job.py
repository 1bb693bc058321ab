"""What test_paddle.py launches on 3 ranks: the collectives, and training against one process."""

import contextlib
import datetime
import itertools
import sys
import time

import numpy as np
import paddle
import pytest
import tutti_ccl
import tutti_ccl.paddle as dist
from paddle.distributed import reduce_scatter as early_import
from ranks import count_calls
from sequences import draw_sequences

SIZE = 3


def full(value, *shape):
    return paddle.full(shape or [2], value, "float32")


def values(tensors):
    return [tensor.flatten().tolist() for tensor in tensors]


def check_reductions(rank):
    for dtype in "int32", "int64", "uint8", "float16", "bfloat16", "float32", "float64":
        for op, expected in zip(range(5), [9, 4, 2, 24, 3], strict=True):
            tensor = full(rank + 2).astype(dtype)
            dist.all_reduce(tensor, op)
            assert tensor.astype("float32").tolist() == [expected] * 2, (dtype, op)
    paddle.distributed.all_reduce(tensor := full(rank), dist.ReduceOp.PROD, sync_op=False).wait()
    assert tensor.tolist() == [0, 0]
    dist.reduce(tensor := full(rank), 2, dist.ReduceOp.AVG)
    assert tensor.tolist() == [[0, 1, 1][rank]] * 2
    dist.reduce_scatter(tensor, [full(rank + 10 * r) for r in range(SIZE)], dist.ReduceOp.AVG)
    assert tensor.tolist() == [1 + 10 * rank] * 2
    paddle.distributed.stream.reduce_scatter(tensor, paddle.arange(6.0))
    assert tensor.tolist() == [6 * rank, 6 * rank + 3]
    dist.all_reduce(full(0, 0))


def check_averages(rank):
    average, stream = dist.ReduceOp.AVG, paddle.distributed.stream
    forms = (paddle.distributed, {}), (stream, {}), (stream, {"use_calc_stream": True})
    for (functions, options), dtype in itertools.product(forms, ("float32", "int32")):
        functions.all_reduce(tensor := full(rank + 1).astype(dtype), average, **options)
        assert tensor.tolist() == [2, 2]
        functions.reduce(tensor := full(rank + 1).astype(dtype), 2, average, **options)
        assert tensor.tolist() == [[1, 2, 2][rank]] * 2
        blocks = [full(rank + 10 * r).astype(dtype) for r in range(SIZE)]
        functions.reduce_scatter(tensor, blocks, average, **options)
        assert tensor.tolist() == [1 + 10 * rank] * 2
    early_import(tensor, blocks, average)
    assert tensor.tolist() == [1 + 10 * rank] * 2

    with dist.group.WORLD.team.split(0) as team:
        dist.destroy_process_group()
        own = dist.ProcessGroup(team, 0, list(range(SIZE)))
        paddle.distributed.reduce(tensor := full(rank + 1), 2, average, own)
        assert tensor.tolist() == [[1, 2, 2][rank]] * 2
    dist.init_process_group()


def hold_back(rank, call):
    """Rank 0 makes the call while the others wait."""
    if rank > 0:
        dist.recv(full(0), 0)
    result = call()
    for peer in range(1, SIZE) if rank == 0 else ():
        dist.send(full(0), peer)
    return result


def check_order(rank):
    def start():
        tensors = matrix[:, 0], matrix[:, 0], matrix, matrix[::-1, 1]
        return [dist.all_reduce(tensor, sync_op=False) for tensor in tensors]

    other = dist.new_group()
    for end in dist.barrier, lambda: dist.all_reduce(full(0), sync_op=False).wait():
        matrix = full(1, 4, 2)
        hold_back(rank, start)
        end()
        assert matrix.tolist() == [[27, 9]] * 4

    def gather_steps():
        dist.all_reduce(full(1, 2, 2)[:, 0], sync_op=False)
        for step, whole in enumerate(wholes):
            source[:, 0] = step
            dist.group.WORLD.all_gather_into_tensor(whole, source[:, 0], sync_op=False)

    # An input that no earlier call writes is packed at the call.
    source, wholes = full(0, 2, 2), [full(-1, 2 * SIZE) for _ in range(2)]
    hold_back(rank, gather_steps)
    dist.barrier()
    assert values(wholes) == [[0] * 2 * SIZE, [1] * 2 * SIZE]

    # What is held back starts unwatched, and ahead of calls on the team itself.
    tasks = hold_back(rank, start)
    assert rank == 0 or tasks[-1].wait()
    dist.barrier(other)
    hold_back(rank, start)
    dist.group.WORLD.team.barrier()
    dist.barrier()

    dist.irecv(matrix[:, 0], (rank + 1) % SIZE)
    dist.send(full(-1, 4), (rank - 1) % SIZE)
    dist.send(full(0), (rank - 1) % SIZE)
    dist.recv(full(0), (rank + 1) % SIZE)
    dist.barrier()
    assert matrix[:, 0].tolist() == [-1] * 4

    def cost_behind(count):
        def post(times):
            return [dist.all_reduce(matrix[:, 1], sync_op=False) for _ in range(times)]

        cost = hold_back(rank, lambda: post(count) and count_calls(lambda: post(20)))
        dist.barrier()
        return cost

    few, many = cost_behind(10), cost_behind(1000)
    assert rank > 0 or many <= few * 1.1


def check_timeouts(rank):
    # They are named apart until both are seen to wait in their recv.
    both_absent = "(ranks 1-2|rank 1 .* never entered it.*rank 2) .*never entered it"

    def run_out():
        tasks = [dist.all_reduce(full(1, 2, 2)[:, 0], sync_op=False) for _ in range(2)]
        for task in tasks if rank == 0 else ():
            with pytest.raises(tutti_ccl.TimedOutError, match=both_absent):
                task.wait(datetime.timedelta(milliseconds=10))
        return tasks

    assert all(task.wait() for task in hold_back(rank, run_out))
    dist.destroy_process_group()
    dist.init_process_group(timeout=datetime.timedelta(seconds=2))
    standing = dist.irecv(full(0), (rank + 1) % SIZE)
    end = time.monotonic() + 2.5 * (rank > 0)
    while time.monotonic() < end:
        assert not standing.is_completed()
    assert dist.all_reduce(full(1), sync_op=False).wait(datetime.timedelta(seconds=60))
    dist.send(full(1), (rank - 1) % SIZE)
    assert standing.wait()


def check_failures(rank):
    pair = dist.new_group([0, 1])
    if rank < 2:
        dtype = ("int32", "float32")[rank]
        with pytest.raises(tutti_ccl.MismatchError, match="int32"):
            (dist.recv if rank else dist.send)(full(1).astype(dtype), 1 - rank, pair)
            dist.barrier(pair)

    column, ones = full(0, 4, 2)[:, 0], full(1, 4, 2)[:, 0]

    def reduce(group, sync_op):
        group.all_reduce(ones, dist.ReduceOp.MAX, sync_op)

    counts = draw_sequences(
        seed=13 + rank,
        rounds=15,
        make=dist.new_group,
        end=dist.destroy_process_group,
        ordered=[lambda group, sync=sync: reduce(group, sync) for sync in (False, True)],
        unordered=[
            lambda group: group.team.abort(),
            lambda group: group.team.destroy(),
            lambda group: group.recv(column, (rank + 1) % SIZE),
            lambda group: group.recv(column, (rank + 1) % SIZE, False).is_completed(),
        ],
        allowed=tutti_ccl.Error,
    )
    assert counts.succeeded > 0 and counts.refused > 0 and ones.tolist() == [1] * 4
    dist.barrier()
    dist.destroy_process_group()

    with pytest.MonkeyPatch.context() as patch, pytest.raises(tutti_ccl.ConfigError, match="soon"):
        if rank == 1:
            patch.setenv("TUTTI_STALL_WARNING", "soon")
        dist.init_process_group()
    dist.init_process_group()


def check_movement(rank):
    everyone, mine = [[r] * 2 for r in range(SIZE)], [full(rank + 10 * r) for r in range(SIZE)]
    dist.all_gather(tensors := [], full(rank))
    assert values(tensors) == everyone
    paddle.distributed.stream.all_gather(whole := full(-1, SIZE, 2), full(rank))
    assert whole.tolist() == everyone
    dist.gather(full(rank), tensors := [] if rank == 1 else None, dst=1)
    assert rank != 1 or values(tensors) == everyone
    dist.scatter(tensor := full(-1), mine if rank == 2 else None, src=2)
    assert tensor.tolist() == [2 + 10 * rank] * 2
    dist.alltoall(tensors := [], mine)
    assert values(tensors) == [[r + 10 * rank] * 2 for r in range(SIZE)]
    rows = full(-1, SIZE * rank, 2)
    dist.alltoall_single(rows, full(rank, 3, 2), [0, 1, 2], [rank] * SIZE)
    assert rows.tolist() == [row for row in everyone for _ in range(rank)]
    sending = dist.isend(full(rank), (rank + 1) % SIZE)
    dist.recv(tensor, (rank - 1) % SIZE)
    sending.wait()
    assert tensor.tolist() == [(rank - 1) % SIZE] * 2
    ring = [(dist.irecv, tensor, (rank + 1) % SIZE), (dist.isend, full(rank), (rank - 1) % SIZE)]
    for task in dist.batch_isend_irecv([dist.P2POp(*operation) for operation in ring]):
        task.wait()
    assert tensor.tolist() == [(rank + 1) % SIZE] * 2
    dist.scatter_object_list(objects := [], ["a", "bb", "ccc"] if rank == 0 else None)
    assert objects == [["a", "bb", "ccc"][rank]]
    dist.all_gather_object(objects := [], "x" * rank)
    assert objects == ["", "x", "xx"]
    dist.broadcast_object_list(objects := [{"from": rank}], 1)
    assert objects == [{"from": 1}]
    dist.barrier()


def check_memory(rank):
    world, rows = dist.group.WORLD, full(-1, SIZE, 2)
    backwards = [rows[SIZE - 1 - r] for r in range(SIZE)]
    world.all_gather(backwards, full(rank), sync_op=False)
    dist.barrier()
    assert rows.tolist() == [[2, 2], [1, 1], [0, 0]]
    dist.reduce_scatter(backwards[0], backwards)
    assert rows.tolist() == [[2, 2], [1, 1], [3 * rank] * 2]

    if rank > 0:
        dist.recv(full(0), 0)
    task = dist.all_reduce(large := full(1, 1 << 24), sync_op=False)
    large._clear_data()
    for peer in range(1, SIZE) if rank == 0 else ():
        dist.send(full(0), peer)
    assert task.wait()


def check_columns_and_subgroups(rank):
    matrix = full(rank, 2, 3)
    dist.broadcast(matrix[:, 1], 2)
    dist.all_reduce(matrix[:, 2])
    assert matrix.tolist() == [[rank, 2, 3]] * 2
    dist.all_gather([matrix[:, r] for r in range(SIZE)], full(5 * rank))
    assert matrix.tolist() == [[0, 5, 10]] * 2
    ends = dist.new_group([0, 2])
    dist.reduce(tensor := full(rank + 1), 2, group=ends)
    assert (dist.get_rank(ends), tensor[0]) == [(0, 1), (-1, 2), (1, 4)][rank]
    if rank == 0:
        with pytest.raises(ValueError, match="2 tensors, for a group of 3"):
            dist.all_gather([full(0), full(0)], full(0))
        with pytest.raises(ValueError, match="holds paddle.int32"):
            dist.all_gather([full(0)] * SIZE, full(0).astype("int32"))
        with pytest.raises(TypeError, match="not ndarray"):
            dist.all_reduce(np.ones(2))
    dist.barrier()


class Model(paddle.nn.Layer):
    """Only some ranks use `sometimes`, and none uses `never`."""

    def __init__(self, seed):
        super().__init__()
        paddle.seed(seed)
        self.first, self.last = paddle.nn.Linear(4, 8), paddle.nn.Linear(8, 1)
        self.sometimes, self.never = paddle.nn.Linear(8, 8), paddle.nn.Linear(8, 8)

    def forward(self, inputs, rank):
        hidden = paddle.tanh(self.first(inputs))
        return self.last(self.sometimes(hidden) if rank == 1 else hidden)


def train(model, ranks, no_sync):
    optimizer = paddle.optimizer.Momentum(0.1, parameters=model.parameters(), weight_decay=0.01)
    for batches in np.random.default_rng(0).normal(size=(10, 2, SIZE, 5, 5)).astype("float32"):
        for batch, context in zip(batches, (no_sync, contextlib.nullcontext), strict=True):
            with context():
                shares = [(paddle.to_tensor(batch[rank]), rank) for rank in ranks]
                losses = [((model(x[:, :4], rank) - x[:, 4:]) ** 2).mean() for x, rank in shares]
                (sum(losses) / len(ranks)).backward()
        optimizer.step()
        optimizer.clear_grad()
    return model.state_dict()


def check_training(rank):
    alone = train(Model(seed=0), range(SIZE), contextlib.nullcontext)
    parallel = dist.DataParallel(Model(seed=rank))
    together = train(parallel, [rank], parallel.no_sync)
    assert not np.allclose(alone["sometimes.weight"], Model(seed=0).sometimes.weight, atol=1e-3)
    for name, expected in alone.items():
        np.testing.assert_allclose(together[name], expected, atol=1e-5, err_msg=name)


def check_terms(rank):
    with pytest.raises(tutti_ccl.InvalidError, match="^all_gather: "):
        paddle.distributed.stream.all_gather(full(0, 5), full(0))
    group = dist.new_group([1, 2])
    line = sys._getframe().f_lineno
    if rank > 0:
        with pytest.raises(tutti_ccl.MismatchError) as raised:
            if rank == 1:
                dist.all_reduce(full(0), group=group)
            else:
                dist.all_gather([], full(0), group=group)
        for part in (
            "#1 on the group of global ranks 1-2: ",
            f"rank 0 (global rank 1) called all_reduce at {__file__}:{line + 4}",
            f"rank 1 (global rank 2) called all_gather at {__file__}:{line + 6}",
        ):
            assert part in str(raised.value)
    with pytest.raises(tutti_ccl.MismatchError, match=r"^broadcast #\d+ on the default group: "):
        dist.broadcast(full(0, 1 + (rank == 0)), 0)
        dist.barrier()


CHECKS = [value for name, value in globals().items() if name.startswith("check_")]
for check in CHECKS:
    dist.init_process_group("tutti")
    rank = dist.get_rank()
    assert dist.get_world_size() == SIZE
    check(rank)
    dist.destroy_process_group()
print(f"rank {rank} is done")
