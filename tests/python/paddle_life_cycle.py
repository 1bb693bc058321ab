"""The world group's life cycle. test_paddle.py runs these tests in a process of their own."""

import ctypes
import datetime
import json
import multiprocessing
import os

import paddle
import pytest
import tutti_ccl
import tutti_ccl.paddle as dist
from paddle.distributed.communication.group import Group
from ranks import PATIENCE, reserved_port
from tutti_ccl import _binding
from tutti_ccl.paddle import _joining


def paddle_variables():
    names = "PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM", "PADDLE_MASTER"
    return [os.environ.get(name) for name in names]


@pytest.fixture(autouse=True)
def no_world_is_left():
    yield
    if dist.is_initialized():
        dist.destroy_process_group()


def test_there_is_no_world_before_init_or_after_destroy():
    for _ in range(2):
        assert dist.group.WORLD is None
        with pytest.raises(RuntimeError, match="init_process_group"):
            dist.destroy_process_group()
        assert dist.init_process_group("tutti", timeout=datetime.timedelta(minutes=1)) is None
        world, part = dist.group.WORLD, dist.new_group([0])
        assert isinstance(world, dist.ProcessGroup) and paddle.distributed.is_initialized()
        assert (world.id, world.rank, world.world_size) == (0, 0, 1)
        gathered = []
        dist.all_gather(gathered, paddle.to_tensor(7))
        assert gathered == [7]
        dist.destroy_process_group()
        with pytest.raises(tutti_ccl.StateError):
            part.barrier()


def test_a_second_init_is_refused():
    dist.init_process_group()
    world = dist.group.WORLD
    with pytest.raises(RuntimeError, match="already been initialized"):
        dist.init_process_group(rank=0, world_size=1)
    assert dist.group.WORLD is world and paddle_variables() == [None] * 3
    dist.barrier()


def test_arguments_fill_unset_variables_until_destroy():
    dist.init_process_group(init_method="tcp://127.0.0.1:1", rank=0, world_size=1)
    assert paddle_variables() == ["0", "1", "127.0.0.1:1"]
    getenv = ctypes.CDLL(None).getenv
    assert not any(getenv(name) for name in (b"PADDLE_TRAINER_ID", b"PADDLE_MASTER"))
    dist.destroy_process_group()
    assert paddle_variables() == [None] * 3


def test_arguments_alone_make_a_world():
    with reserved_port() as port:
        assert paddle.distributed.get_rank() == 0
        rank = int((child := os.fork()) == 0)
        right = False
        try:
            patience = datetime.timedelta(minutes=1)
            # Rank 0 need not know what its own name means. This one has an empty label, and so
            # goes to no name server.
            host = "127.0.0.1" if rank else "not..yet"
            dist.init_process_group("tutti", f"tcp://{host}:{port}", patience, 2, rank)
            dist.broadcast_object_list(objects := [rank], 1)
            sampler = paddle.io.DistributedBatchSampler(range(4), 2)
            right = objects == [1] and list(sampler) == [[2 * rank, 2 * rank + 1]]
            dist.destroy_process_group()
        finally:
            if rank:
                os._exit(not right)
    assert os.waitpid(child, 0)[1] == 0 and right


def test_the_statistics_count_the_programs_calls_alone(tmp_path):
    def reduce(rank, port):
        os.environ["TUTTI_STATS"] = str(tmp_path / "stats")
        patience = datetime.timedelta(minutes=1)
        dist.init_process_group("tutti", f"tcp://127.0.0.1:{port}", patience, 2, rank)
        dist.all_reduce(paddle.to_tensor(1), group=dist.new_group([0, 1]))

    with reserved_port() as port:
        fork = multiprocessing.get_context("fork")
        ranks = [fork.Process(target=reduce, args=(rank, port), daemon=True) for rank in (0, 1)]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join(PATIENCE)
    lines = map(json.loads, (tmp_path / "stats").read_text().splitlines())
    served = {line["rank"]: line["served"] for line in lines}
    assert served == dict.fromkeys([0, 1], {"allreduce": 1})


def test_ranks_need_one_token_and_the_store_holds_none(monkeypatch):
    written, write = [], _joining.Store.set
    monkeypatch.setattr(_joining.Store, "set", lambda *all: (written.append(all[2]), write(*all)))
    tokens = "the token of the first", "the token of the second"
    with reserved_port() as port:
        rank = int((child := os.fork()) == 0)
        place = "tutti", f"tcp://127.0.0.1:{port}", datetime.timedelta(minutes=1), 2, rank
        right = False
        try:
            monkeypatch.setenv("TUTTI_TOKEN", tokens[rank])
            with pytest.raises(tutti_ccl.ConfigError, match="share no secret; set TUTTI_TOKEN"):
                dist.init_process_group(*place)
            monkeypatch.setenv("TUTTI_TOKEN", tokens[0])
            dist.init_process_group(*place)
            dist.destroy_process_group()
            right = not any(b"the token of" in value for value in written)
        finally:
            if rank:
                os._exit(not right)
    assert os.waitpid(child, 0)[1] == 0 and right
    assert sum(_binding.is_public_id(value[-_binding.ID_BYTES :]) for value in written) == 2


def test_the_timeout_bounds_the_wait_for_the_others():
    with reserved_port() as port, pytest.raises(TimeoutError, match="ranks 1,2 did not come"):
        soon = datetime.timedelta(milliseconds=50)
        dist.init_process_group("tutti", f"tcp://127.0.0.1:{port}", soon, world_size=3, rank=0)


def test_the_environment_wins_over_arguments(monkeypatch):
    monkeypatch.setenv("PADDLE_TRAINER_ID", "0")
    monkeypatch.setenv("PADDLE_TRAINERS_NUM", "1")
    with pytest.warns(UserWarning) as caught:
        dist.init_process_group(rank=3, world_size=4)
    assert "rank=3, but PADDLE_TRAINER_ID=0" in str(caught.pop().message)
    assert "world_size=4, but PADDLE_TRAINERS_NUM=1" in str(caught.pop().message)
    assert (dist.get_rank(), dist.get_world_size()) == (0, 1)


def test_the_variables_of_torchrun_are_not_translated(monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    dist.init_process_group()
    assert dist.get_world_size() == 1 and paddle_variables() == [None] * 3


@pytest.mark.parametrize(
    "arguments",
    [
        {"backend": "nccl"},
        {"init_method": "file:///x"},
        {"rank": 2, "world_size": 2},
        {"rank": 0, "world_size": 2},
        {"rank": 0, "world_size": 1, "timeout": datetime.timedelta(seconds=-1)},
    ],
)
def test_a_refused_init_changes_nothing(arguments):
    with pytest.raises((ValueError, tutti_ccl.ConfigError)):
        dist.init_process_group(**arguments)
    assert dist.group.WORLD is None and paddle_variables() == [None] * 3


def test_the_timeout_bounds_the_wait_for_rank_0():
    with reserved_port() as port, pytest.raises(TimeoutError, match="rank 0 did not open"):
        soon = datetime.timedelta(milliseconds=50)
        dist.init_process_group("tutti", f"tcp://127.0.0.1:{port}", soon, world_size=2, rank=1)
    assert dist.group.WORLD is None and paddle_variables() == [None] * 3


def test_the_world_can_be_assigned_a_group_of_id_0_or_none():
    dist.init_process_group()
    world = dist.group.WORLD
    with pytest.raises(TypeError, match="str"):
        dist.group.WORLD = "world"
    with pytest.raises(ValueError, match="id is 0"):
        dist.group.WORLD = dist.new_group()
    assert dist.group.WORLD is world
    dist.group.WORLD = None
    assert not dist.is_initialized()
    for other in Group(0, 0, [0]), world:
        dist.group.WORLD = other
        assert dist.group.WORLD is other
    dist.barrier()


def test_destroying_a_subgroup_spares_the_world():
    dist.init_process_group()
    dist.destroy_process_group(part := dist.new_group())
    with pytest.raises(ValueError, match="not one of this world's"):
        dist.destroy_process_group(part)
    dist.barrier()
