"""tutti_ccl's teams on NumPy arrays and other buffers."""

import array
import gc
import mmap
import os
import signal
import sys
import threading
import time
import typing
import weakref

import numpy as np
import pytest
import tutti_ccl
from ranks import run_command, run_ranks
from tutti_ccl import _binding, _errors, _library


def block(rank, count=4):
    return np.arange(count, dtype=np.int64) + 100 * rank


def call_each_collective(rank, size, form):
    world = tutti_ccl.init()
    ranks = range(size)

    def result(name, src, count, *arguments, **options):
        dst = np.full(count, -1)
        request = getattr(getattr(world, form, world), name)(src, dst, *arguments, **options)
        if form == "persistent":
            request.start()
        if form != "blocking":
            request.wait()
        return dst.tolist()

    def joined(blocks):
        return np.concatenate(list(blocks)).tolist()

    total = sum(block(r, 2 * size) for r in ranks)
    mine, wide, share = block(rank), block(rank, 2 * size), slice(2 * rank, 2 * rank + 2)
    untouched, counts = [-1] * 4, list(ranks)
    assert result("allreduce", mine, 4, "max") == block(size - 1).tolist()
    assert result("allgather", mine, 4 * size) == joined(map(block, ranks))
    assert result("reduce_scatter", wide, 2) == total[share].tolist()
    assert result("alltoall", wide, 2 * size) == joined(block(r, 2 * size)[share] for r in ranks)
    assert result("reduce", mine, 4, root=1) == (total[:4].tolist() if rank == 1 else untouched)
    gathered = joined(map(block, ranks)) if rank == 2 else untouched * size
    assert result("gather", mine, 4 * size, root=2) == gathered
    assert result("scatter", wide if rank == 1 else None, 2, 1) == block(1, 6)[share].tolist()
    assert result("allgatherv", mine[:rank], 3, counts) == [100, 200, 201]
    assert result("allgatherv", mine[:rank], 4, counts, [9, 3, 0]) == [200, 201, -1, 100]
    own = [[], [0], [1, 2]][rank]
    assert result("reduce_scatterv", mine[:3], rank, counts) == total[own].tolist()
    exchanged = result("alltoallv", mine[:3], rank * size, counts, [rank] * size)
    assert exchanged == joined(block(r)[own] for r in ranks)
    assert result("scan", mine, 4) == sum(map(block, range(rank + 1))).tolist()
    assert result("exscan", mine, 4, "max") == (block(rank - 1).tolist() if rank else untouched)
    gathered = [200, 201, -1, 100] if rank == 1 else untouched
    assert result("gatherv", mine[:rank], 4, counts, [9, 3, 0], 1) == gathered
    assert result("scatterv", mine[:3], rank, counts, root=2) == block(2)[own].tolist()
    world.bcast(mine, 2)
    assert mine.tolist() == block(2).tolist()
    world.barrier()
    tutti_ccl.finalize()


@pytest.mark.parametrize("form", ["blocking", "post", "persistent"])
def test_every_collective_gives_its_result(form):
    run_ranks(3, call_each_collective, form)


def add_each_kind_of_buffer(rank, size):
    with tutti_ccl.init() as world:
        for name in typing.get_args(tutti_ccl.Dtype):
            if hasattr(np, name):
                ours, theirs = (np.array([[-1.5, 0, 100]]) * (r + 1) for r in (rank, 1 - rank))
                ours, theirs = (x.astype(np.int64).astype(name) for x in (ours, theirs))
                expected = ours + theirs
                world.allreduce(ours)
                assert ours.tobytes() == expected.tobytes(), name
        scalar, numbers, mapped = np.array(1.5), array.array("l", [-2]), mmap.mmap(-1, 2)
        world.allreduce(scalar)
        world.allreduce(numbers)
        world.allgather(b"ab"[rank : rank + 1], mapped)
        assert (scalar, numbers[0], mapped[:]) == (3, -4, b"ab")
        ones = np.array([0x3F80], np.uint16)
        world.allreduce(ones, dtype="bfloat16")
        world.allreduce(ones, op="MEAN", dtype="bf16")
        assert ones[0] == 0x4000
        world.allreduce(np.empty((0, 3)))
        text = b"hi" if rank == 0 else bytearray(2)
        world.bcast(text)
        assert text == b"hi"


def test_a_buffer_names_its_own_datatype():
    run_ranks(2, add_each_kind_of_buffer)


def pass_bad_arguments(rank, size):
    world, good = tutti_ccl.init(), np.ones(4)
    refusals = {
        "read-only": lambda: world.allreduce(b"abcd"),
        "dst is read-only": lambda: world.bcast(b"abcd", 1),
        "not contiguous": lambda: world.allreduce(np.ones((4, 4))[:, 0]),
        "C's order": lambda: world.allreduce(np.ones((4, 4), order="F")),
        "has 3 elements, but must have 4": lambda: world.allreduce(good, np.ones(3)),
        "has 4 elements, but must have 8": lambda: world.allgather(good, np.ones(4)),
        "cannot share": lambda: world.alltoall(np.ones(3)),
        "float64, the other int64": lambda: world.allreduce(good, np.ones(4, np.int64)),
        "byte order": lambda: world.allreduce(good.astype(good.dtype.newbyteorder())),
        "format 'O'": lambda: world.allreduce(good.astype(object)),
        "holds float64, not float32": lambda: world.allreduce(good, dtype="float32"),
        "no whole number": lambda: world.allreduce(bytearray(6), dtype="float32"),
        "'median' is no op": lambda: world.allreduce(good, op="median"),
        "band does not fit": lambda: world.allreduce(good, op="band"),
        "root 2 is out of range": lambda: world.bcast(good, 2),
        "peer 4294967297 is out of range": lambda: world.send(good, 2**32 + 1),
        "3 entries": lambda: world.allgatherv(good, np.ones(8), [4, 4, 0]),
        "negative": lambda: world.allgatherv(good, np.ones(8), [4, 4], [0, -4]),
        "block 1 ends at 9": lambda: world.allgatherv(good, np.ones(8), [4, 4], [0, 5]),
        "overlap": lambda: world.allreduce(good[:3], good[1:]),
        "timeout": lambda: world.barrier(timeout=0),
        "128 bytes": lambda: tutti_ccl.create_team(b"short", 0, 1),
    }
    if rank == 0:
        for text, call in refusals.items():
            with pytest.raises(tutti_ccl.InvalidError, match=text):
                call()
        with pytest.raises(TypeError, match="must be a buffer, not list"):
            world.allreduce([1.0])
    world.allreduce(good)
    assert good.tolist() == [2] * 4


def test_bad_arguments_are_refused_before_anything_is_sent():
    run_ranks(2, pass_bad_arguments)


def live_the_life_cycle(rank, size):
    assert tutti_ccl.world() is None
    with pytest.raises(tutti_ccl.ConfigError, match="soon"):
        tutti_ccl.init(settings={"timeout": "soon"})
    first = tutti_ccl.init()
    with pytest.raises(tutti_ccl.StateError, match="already"):
        tutti_ccl.init()
    assert tutti_ccl.world() is first
    tutti_ccl.finalize()
    world = tutti_ccl.init()
    with pytest.raises(tutti_ccl.StateError, match="destroyed"):
        first.barrier()

    part = world.split(None if rank == 1 else 0, key=-rank)
    assert (part and (part.rank, part.size)) == [(1, 2), None, (0, 2)][rank]
    identity = tutti_ccl.create_id() if rank == 0 else bytearray(128)
    world.bcast(identity)
    with tutti_ccl.create_team(identity, rank, size, name="by id") as team:
        count = np.ones(1)
        team.allreduce(count)
        assert count[0] == size


def test_teams_come_from_init_split_and_ids():
    run_ranks(3, live_the_life_cycle)


def meet_with_tokens(rank, size, folder):
    world = tutti_ccl.init()
    (file := folder / str(rank)).write_text("a token that both have\n")
    alike = {"token_file": file} if rank else {"token": "a token that both have"}
    for public in False, True:
        identity = bytearray(tutti_ccl.create_id(public=public))
        world.bcast(identity)
        if not public:
            with pytest.raises(tutti_ccl.InvalidError, match="public=True"):
                tutti_ccl.create_team(identity, rank, size, public=True)
        if rank == 1:
            with pytest.raises(tutti_ccl.ConfigError, match="share no secret"):
                tutti_ccl.create_team(identity, rank, size, settings={"token": "another"})
        tutti_ccl.create_team(identity, rank, size, public=public, settings=alike).barrier()


def test_an_id_of_either_kind_needs_the_token_too(tmp_path):
    run_ranks(2, meet_with_tokens, tmp_path)


def drop_a_running_send(rank, size):
    world = tutti_ccl.init()
    if rank == 0:
        message = np.arange(1_000_000)
        alive = weakref.ref(message)
        world.post.send(message, 1, tag=7)
        del message
        gc.collect()
        assert alive() is not None
    world.barrier()
    if rank == 1:
        room = np.zeros(1_000_001, np.int64)
        assert world.recv(room, tag=7) == (0, 1_000_000)
        assert (room[:-1] == np.arange(1_000_000)).all()
    world.barrier()
    world.barrier()
    assert rank == 1 or alive() is None

    growing = bytearray(1)
    request = world.post.recv(growing, rank)
    assert not request.test()
    with pytest.raises(BufferError):
        growing.append(0)
    world.send(b"x", rank)
    request.wait()
    growing.append(0)
    assert growing == b"x\0"


def test_buffers_live_just_as_long_as_their_call():
    run_ranks(2, drop_a_running_send)


def post_and_synchronize(rank, size):
    world = tutti_ccl.init()
    arrays = [np.full(100_000, step) for step in range(5)]
    for data in arrays:
        world.post.allreduce(data)
    world.synchronize()
    assert all((data == size * step).all() for step, data in enumerate(arrays))
    if rank == 0:
        world.recv(bytearray(1), 1)
        world.abort()
    else:
        world.post.recv(bytearray(1), 0)
        world.send(b"x", 0)  # only now may rank 0 abort
    with pytest.raises(tutti_ccl.AbortedError):
        world.synchronize()


def test_synchronize_waits_for_every_request():
    run_ranks(2, post_and_synchronize)


def fail_in_each_way(rank, size):
    world = tutti_ccl.init()
    unlike, slow, aborted = (world.split(0) for _ in range(3))
    with pytest.raises(tutti_ccl.MismatchError, match="5 float64"):
        unlike.allreduce(np.ones(5 if rank == 2 else 4))
    if rank == 0:
        with pytest.raises(tutti_ccl.TimedOutError):
            slow.barrier(timeout=0.1)
        threading.Timer(0.1, aborted.abort).start()
        with pytest.raises(tutti_ccl.AbortedError):
            aborted.barrier()
    world.barrier()
    survivors = world.split(None if rank == 2 else 0)
    if rank == 2:
        world.recv(bytearray(1), 0)
        os.kill(os.getpid(), signal.SIGKILL)
    survivors.barrier()
    with pytest.raises(tutti_ccl.PeerLostError, match="rank 2"):
        if rank == 0:
            world.send(b"x", 2)
        world.barrier()
    with world.shrink() as rest:
        count = np.ones(1)
        rest.allreduce(count)
        assert count[0] == 2


def test_failures_are_typed_and_the_survivors_go_on():
    run_ranks(3, fail_in_each_way, exits={2: -signal.SIGKILL})


def interrupt_once_waiting(caller):
    while sys._current_frames()[caller].f_code.co_name not in ("_wait_for", "has_ended"):
        time.sleep(0.05)
    os.kill(os.getpid(), signal.SIGINT)


def interrupted(call, *arguments):
    """The signal comes from a thread, which needs the GIL while the call waits."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, interrupt_once_waiting, [threading.get_ident()]).start()
        call(*arguments)


def interrupt_each_wait(rank, size):
    world = tutti_ccl.init()
    blocked, splitting, shrinking, allocating = (world.split(0) for _ in range(4))
    request = world.post.barrier() if rank == 0 else None
    if rank == 0:
        interrupted(request.wait)
        interrupted(world.synchronize)
        interrupted(blocked.barrier)
        interrupted(splitting.split, 0)
        interrupted(shrinking.shrink)
        interrupted(allocating.allocate, 8)
        interrupted(tutti_ccl.create_team, tutti_ccl.create_id(), 0, 2)
        world.send(b"x", 1)
        request.wait()
    else:
        world.recv(bytearray(1), 0)
        world.barrier()
        for team in blocked, splitting, shrinking, allocating:
            with pytest.raises(tutti_ccl.AbortedError, match="rank 0"):
                team.recv(bytearray(1), 0)
    world.barrier()


def test_ctrl_c_interrupts_every_wait():
    run_ranks(2, interrupt_each_wait)


def test_the_interpreter_exits_cleanly_with_calls_in_flight():
    program = """if True:
        import os, sys, threading, tutti_ccl
        world = tutti_ccl.init(settings={"progress_thread": True})
        assert "numpy" not in sys.modules
        world.barrier()
        kept = world.post.recv(bytearray(1 << 20), world.rank)
        world.post.recv(bytearray(1 << 20), world.rank)
        if os.fork() == 0:
            sys.exit()
        assert os.wait()[1] == 0
        world.barrier()
    """
    quiet = "-W", "ignore::DeprecationWarning"
    assert run_command("tutti", "run", "-n", 2, sys.executable, *quiet, "-c", program) == ""


def test_the_binding_agrees_with_the_header_and_with_a_rank_in_c(tmp_path):
    assert typing.get_args(tutti_ccl.Dtype) == tuple(_binding.enumeration("dtype"))
    assert typing.get_args(tutti_ccl.Op) == tuple(_binding.enumeration("op"))
    claims = [f"sizeof(tutti_id_t) == {_binding.ID_BYTES}"]
    claims += [f"sizeof(tutti_job_name_t) == {_binding.JOB_NAME_BYTES}"]
    claims += [f"TUTTI_MEMORY_HOST == {_binding.MEMORY_HOST}"]
    claims += [f"TUTTI_ERR_SYSTEM == {min(_errors.BY_STATUS)}"]
    layouts = {"call": _binding.Call, "config": _binding.Config}
    layouts |= {"description": _binding.Description, "user_op": _binding.UserOpDescriptor}
    for short, layout in layouts.items():
        name = f"tutti_{short}_t"
        claims += [
            f"offsetof({name}, {f}) == {getattr(layout, f).offset}" for f, _ in layout._fields_
        ]
    source, prefix = tmp_path / "claims.c", _library.prefix()
    source.write_text(
        "#include <stdio.h>\n#include <tutti/job_name.h>\n#include <tutti/terms.h>\n"
        "int main(void) { puts(tutti_version());\n"
        "return tutti_init(NULL) || tutti_barrier(tutti_world()) || tutti_finalize(); }\n"
        + "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims)
    )
    flags = f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-ltutti"
    run_command("cc", source, *flags, "-o", tmp_path / "claims")
    either = '[ "$TUTTI_RANK" = 0 ] && exec "$0"; exec "$@"'
    python = sys.executable, "-c", "import tutti_ccl; tutti_ccl.init().barrier()"
    output = run_command("tutti", "run", "-n", 2, "sh", "-c", either, tmp_path / "claims", *python)
    assert output == tutti_ccl.version() + "\n"
