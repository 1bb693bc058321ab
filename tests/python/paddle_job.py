"""What test_paddle.py launches on 3 ranks: the collectives, and training against one process."""

import contextlib

import numpy as np
import paddle
import pytest
import tutti_ccl.paddle as dist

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
    """A barrier ends earlier calls without their tasks, which alone would unpack a copy."""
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


CHECKS = check_reductions, check_movement, check_memory, check_columns_and_subgroups, check_training
for check in CHECKS:
    dist.init_process_group("tutti")
    rank = dist.get_rank()
    assert dist.get_world_size() == SIZE
    check(rank)
    dist.destroy_process_group()
print(f"rank {rank} is done")
