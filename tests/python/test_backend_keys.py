"""Who can join a group: only ranks of its job that have its key, whatever its store shows."""

import os
import re
import struct
from datetime import timedelta
from pathlib import Path

import pytest
import tutti_ccl
from groups import SHRINKS, built, dist, on_ranks, torch
from hosts import enter, two_hosts
from ranks import DEADLINE, eventually, run_ranks
from tutti_ccl import _binding, _job_name, _rendezvous
from tutti_ccl.torch import _groups

CURE = "share no secret; set TUTTI_TOKEN to the same random text"
# A rank that waited for this would fail the test.
NEVER = timedelta(seconds=2 * DEADLINE)
TOKEN = "the token of this job"


@pytest.fixture
def hosts():
    built()
    with two_hosts() as pids:
        yield pids


def threads_and_descriptors():
    return len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))


def use_key(variable, name, folder):
    """A token of that name, or a token file that has it, or a home."""
    path = folder / f"{variable} {name}"
    if variable == "TUTTI_TOKEN_FILE":
        path = path.with_suffix(f".{os.getpid()}")
        path.write_text(f"{TOKEN} {name}\n")
    os.environ[variable] = str(path)


def join_with_each_key(rank, size, hosts, folder):
    enter(hosts[rank == 2])
    store = dist.TCPStore("10.0.0.1", 29500, size, rank == 0)
    before = threads_and_descriptors()
    for variable in "XDG_CONFIG_HOME", "TUTTI_TOKEN_FILE", "TUTTI_TOKEN":  # each outranks the last
        use_key(variable, "other" if rank == 2 else "ours", folder)
        with pytest.raises(dist.DistBackendError, match=f"rank 2 and rank 0 {CURE}"):
            dist.init_process_group("tutti", None, NEVER, size, rank, store)
        use_key(variable, "ours", folder)
        dist.init_process_group("tutti", None, NEVER, size, rank, store)
        dist.all_reduce(count := torch.ones(1))
        assert count == size
        dist.destroy_process_group()
    eventually(lambda: all(map(int.__le__, threads_and_descriptors(), before)))


def test_unlike_keys_fail_on_every_rank_at_once_and_leave_nothing(hosts, tmp_path):
    run_ranks(3, join_with_each_key, hosts, tmp_path)


@SHRINKS
@on_ranks(3)
def test_subgroups_and_shrunk_groups_need_the_token_too(rank, size):
    part = dist.new_group(timeout=NEVER)
    os.environ["TUTTI_TOKEN"] = f"{TOKEN} {rank == 1}"
    with pytest.raises(dist.DistBackendError, match=CURE):
        dist.new_group(timeout=NEVER)
    if rank < 2:
        with pytest.raises(dist.DistBackendError, match=CURE):
            dist.shrink_group([2], part)
    dist.barrier()


@on_ranks(3, joined=False)
def test_a_rank_of_another_job_is_refused_and_the_job_goes_on(rank, size, folder):
    store = dist.TCPStore("127.0.0.1", int(os.environ["MASTER_PORT"]), size, rank == 0)
    os.environ.update(WORLD_SIZE="2", SLURM_JOB_ID="8" if rank == 2 else "7")
    if rank == 2:
        with pytest.raises(dist.DistBackendError, match="SLURM_JOB_ID=8; .* set TUTTI_JOB"):
            dist.init_process_group("tutti", None, NEVER, 2, 1, store)
        return store.set("refused", "")
    if rank == 1:
        store.wait(["refused"])
    dist.init_process_group("tutti", None, NEVER, 2, rank, store)
    dist.barrier()


@on_ranks(3, joined=False)
def test_ranks_that_a_world_has_admitted_make_any_group(rank, size, folder):
    """Rank 0 has no name to tell the others' apart by."""
    if rank > 0:
        os.environ.update(SLURM_JOB_ID=str(rank), SLURM_STEP_NUM_TASKS=str(size))
    dist.init_process_group("tutti", timeout=NEVER)
    part = dist.new_group([1, 2], timeout=NEVER)
    if rank > 0:
        dist.barrier(part)
    dist.barrier()


@on_ranks(2, joined=False)
def test_two_worlds_make_a_group_at_a_store_of_its_own(rank, size, folder):
    """As a trainer does with the servers that it sends its weights to."""
    os.environ.update(WORLD_SIZE="1", TORCHELASTIC_RUN_ID=str(rank), SLURM_JOB_ID=str(rank))
    dist.init_process_group("tutti", f"file://{folder}/world{rank}", NEVER, 1, 0)
    store = dist.FileStore(f"{folder}/both", size)
    backend = _groups.join(_groups.Membership(store, rank, size, NEVER.total_seconds(), "both"))
    backend.allreduce([count := torch.ones(1)]).wait()
    assert count == size
    backend.shutdown()


def stay_on_one_host(rank, size, host, folder):
    def make_id_and_look(*arguments):
        identity = _binding.make_public_id(*arguments)
        tables = [Path("/proc/net", table).read_text().splitlines() for table in ("tcp", "tcp6")]
        assert list(map(len, tables)) == [1, 1]
        return identity

    enter(host)
    _rendezvous.make_public_id = make_id_and_look
    dist.init_process_group("tutti", f"file://{folder}/store", NEVER, size, rank)
    dist.destroy_process_group()


def test_a_group_on_one_host_opens_no_port_and_makes_no_key(hosts, tmp_path):
    home = tmp_path / "home"
    run_ranks(2, stay_on_one_host, hosts[0], tmp_path, environment={"XDG_CONFIG_HOME": home})
    assert not home.exists()


def values_in(file):
    """A FileStore logs each key and value that is written, both after their lengths."""
    rest, fields = file.read_bytes() if file.exists() else b"", []
    while len(rest) >= 4:
        (length,) = struct.unpack_from("I", rest)
        fields.append(rest[4 : 4 + length])
        rest = rest[4 + length :]
    return fields[1::2]


def ids_in(values):
    return [end for value in values if _binding.is_public_id(end := value[-_binding.ID_BYTES :])]


def job_in(values):
    (job,) = (value[4:] for value in values if value.startswith(b"1 2 "))
    return job


def read_the_store_and_try(file):
    """As rank 1, whose place is still free, and with all that is no secret."""
    eventually(lambda: ids_in(values_in(file)))
    (identity,) = ids_in(values_in(file))
    job = _job_name.setting("0", job_in(values_in(file)))
    keys = [{}, {"trust_network": "y"}, *({"token": value.hex()} for value in values_in(file))]
    for key in keys:
        with pytest.raises(tutti_ccl.ConfigError, match="share no secret"):
            tutti_ccl.create_team(identity, 1, 2, settings={"job": job, **key})


def be_rank_or_stranger(rank, size, hosts, folder):
    def join_late(*arguments):
        eventually((folder / "refused").exists)
        return join(*arguments)

    enter(hosts[rank > 0])
    if rank == 2:
        read_the_store_and_try(folder / "store")
        return (folder / "refused").touch()
    if rank == 1:
        join, _rendezvous.Rendezvous._join = _rendezvous.Rendezvous._join, join_late
    os.environ["TUTTI_TOKEN"] = TOKEN
    dist.init_process_group("tutti", None, NEVER, 2, rank, dist.FileStore(f"{folder}/store", -1))
    dist.barrier()
    return values_in(folder / "store")


def test_all_that_a_store_holds_admits_nobody_without_the_key(hosts, tmp_path):
    values = run_ranks(3, be_rank_or_stranger, hosts, tmp_path)[0]
    (identity,) = ids_in(values)
    assert not any(TOKEN.encode() in value for value in values)
    for value in values:
        rest = value.removesuffix(identity).removesuffix(job_in(values))
        assert re.fullmatch(rb"[0-9 ]*|fine ([0-9a-f]{1,16} )?", rest)
