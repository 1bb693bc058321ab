"""The backend's CUDA tensors on the stand-in driver, through tests/mocks/torch_cuda.cpp.

PyTorch's own allocator, kernels and graphs are not there; test_backend_devices.py needs a GPU for
those.
"""

import ctypes
import os
import re
import subprocess
import time
from datetime import timedelta
from pathlib import Path

import pytest
import tutti_ccl.torch
from groups import announce, built, dist, hear, same, since, torch
from ranks import PATIENCE, eventually, run_ranks
from tutti_ccl.torch import _build

pytestmark = since("2.13", "only a CUDA build of PyTorch names a stream's handle")

NOT_READY = 600


class Device:
    """The driver, and a stream that is PyTorch's current one."""

    def __init__(self, driver, mock):
        self._driver, self._mock = ctypes.CDLL(driver), ctypes.CDLL(mock)
        self._mock.stand_in_use_new_stream.restype = ctypes.c_void_p
        self._mock.stand_in_is_recorded.restype = ctypes.c_bool
        self._stream = ctypes.c_void_p(self._mock.stand_in_use_new_stream())
        torch.cuda.current_device = lambda: 0
        torch.cuda.get_device_capability = lambda _: (9, 0)

    def ramp(self, first, count=5):
        on_host = torch.arange(first, first + count)
        made = torch.ops.aten.empty([count], dtype=on_host.dtype, device=torch.device("cuda", 0))
        return made.copy_(on_host)

    def is_busy(self):
        return self._driver.cuStreamQuery(self._stream) == NOT_READY

    def is_recorded(self, tensor):
        return self._mock.stand_in_is_recorded(ctypes.c_void_p(tensor.untyped_storage().data_ptr()))

    def capture(self, body):
        """Returns what launches the graph."""
        graph, executable = ctypes.c_void_p(), ctypes.c_void_p()
        assert self._driver.cuStreamBeginCapture_v2(self._stream, 0) == 0
        body()
        assert self._driver.cuStreamEndCapture(self._stream, ctypes.byref(graph)) == 0
        flags = ctypes.c_ulonglong()
        assert self._driver.cuGraphInstantiateWithFlags(ctypes.byref(executable), graph, flags) == 0
        return lambda: self._driver.cuGraphLaunch(executable, self._stream)


def expect(tensor, first, step=1):
    """As the current stream sees it."""
    count = tensor.numel()
    same(torch.empty(count, dtype=tensor.dtype).copy_(tensor), first + step * torch.arange(count))


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    build = Path(os.environ.get("TEST_BUILD_DIR", "."))
    driver = build.absolute() / "tests/mocks/cuda/.libs/libcuda.so.1"
    if not driver.exists() or torch.version.cuda:
        pytest.skip("it needs a build with the CUDA toolkit, and a PyTorch for CPUs")
    headers = re.search("^CUDA_CFLAGS =(.*)", (build / "Makefile").read_text(), re.MULTILINE)[1]
    mock = tmp_path_factory.mktemp("mock") / "torch_cuda.so"
    source = Path(__file__).parents[1] / "mocks/torch_cuda.cpp"
    command = [*_build.compiler(), *_build.flags(), *headers.split(), "-shared", "-fPIC", source]
    command += ["-o", mock, driver, f"-L{Path(torch.__file__).parent / 'lib'}"]
    subprocess.run([*command, "-lc10", "-ltorch_cpu"], check=True, timeout=600)
    built()
    return str(driver), str(mock)


def take_part(rank, size, body, libraries, ordered):
    device = Device(*libraries)
    tutti_ccl.torch.order_on_streams(ordered)
    dist.init_process_group("cpu:tutti,cuda:tutti", timeout=timedelta(seconds=PATIENCE))
    body(rank, size, device)
    if dist.is_initialized():
        dist.destroy_process_group()


def collectives(rank, size, device):
    dist.all_reduce(data := device.ramp(rank))
    expect(data, 1, size)
    dist.all_reduce(strided := device.ramp(rank, 10)[::2])
    expect(strided, 1, 2 * size)
    dist.all_gather(gathered := [device.ramp(-9) for _ in range(size)], device.ramp(10 * rank))
    for peer, block in enumerate(gathered):
        expect(block, 10 * peer)

    # The second reads what the first has yet to copy back, and a barrier stands for both waits.
    dist.all_reduce(strided, async_op=True)
    dist.all_gather(gathered, strided, async_op=True)
    dist.all_reduce(on_host := torch.ones(4)[::2], async_op=True)
    dist.all_reduce(device.ramp(0, 0), async_op=True)
    dist.barrier()
    expect(gathered[0], size, 2 * size * size)
    same(on_host, torch.full((2,), float(size)))

    sent, got = device.ramp(rank, 1 << 17), device.ramp(-1, 1 << 17)
    exchange = [dist.P2POp(dist.irecv, got, 1 - rank), dist.P2POp(dist.isend, sent, 1 - rank)]
    for work in dist.batch_isend_irecv(exchange):
        work.wait()
    expect(got, 1 - rank)
    with dist._coalescing_manager(device=got.device):
        dist.broadcast(got, 1)
    expect(got, 0)


@pytest.mark.parametrize("ordered", [False, True])
def test_collectives_give_their_results(libraries, ordered):
    run_ranks(2, take_part, collectives, libraries, ordered)


def waits(rank, size, device):
    data, strided = device.ramp(rank), device.ramp(rank, 10)[::2]
    if rank == 1:
        hear("returned")
    work = dist.all_reduce(data, async_op=True)
    assert work.wait() and work.get_future().done()
    dist.all_reduce(strided)
    if rank == 0:
        assert device.is_busy() and not work.is_completed()
        barrier = dist.barrier(async_op=True)
        with pytest.raises(dist.DistBackendError, match="timed out after 200 ms.*rank 1"):
            work.wait(timedelta(milliseconds=200))
        announce("returned")
    (barrier if rank == 0 else dist.barrier(async_op=True)).wait()
    assert device.is_recorded(data) and device.is_recorded(strided)
    expect(strided, 1, 2 * size)
    expect(data, 1, size)
    eventually(work.is_completed)


def test_a_wait_orders_streams_and_does_not_block(libraries):
    run_ranks(2, take_part, waits, libraries, True)


def replays(rank, size, device):
    given, data = device.ramp(0), device.ramp(0, 10)[::2]

    def step():
        data.copy_(given)
        dist.all_reduce(data, async_op=True).wait()
        dist.all_reduce(data, dist.ReduceOp.MAX)

    launch = device.capture(step)
    for number in range(3):
        given.copy_(device.ramp(rank + number))
        assert launch() == 0
        expect(data, 1 + size * number, size)


def test_calls_are_captured_and_replayed(libraries):
    run_ranks(2, take_part, replays, libraries, True)


def mismatch(rank, size, device):
    data = device.ramp(0, 5 + rank)
    work = dist.all_reduce(data, async_op=True)
    work.synchronize()
    eventually(lambda: not device.is_busy())
    with pytest.raises(dist.DistBackendError, match="TUTTI_ERR_MISMATCH"):
        work.wait()
    with pytest.raises(dist.DistBackendError, match="TUTTI_ERR_MISMATCH"):
        dist.all_reduce(data, async_op=True)


def test_a_failure_frees_the_stream_and_comes_from_the_next_wait_or_call(libraries):
    run_ranks(2, take_part, mismatch, libraries, True)


def last_recv(rank, size, device):
    data = device.ramp(10 * rank)
    if rank == 0:
        hear("received")
        time.sleep(0.2)  # so that the peer is in its destroy
        dist.send(data, 1)
    else:
        dist.recv(data, 0)
        announce("received")
    dist.destroy_process_group()
    expect(data, 0)


def test_a_destroy_waits_for_what_a_stream_follows(libraries):
    run_ranks(2, take_part, last_recv, libraries, True)


def last_call_fails(rank, size, device):
    if rank == 1:
        hear("returned")
        os._exit(3)
    dist.all_reduce(device.ramp(0))
    announce("returned")
    with pytest.raises(dist.DistBackendError, match=r"rank 1.*TUTTI_ERR_PEER_LOST"):
        dist.destroy_process_group()


def test_a_destroy_raises_what_no_wait_or_call_has(libraries):
    run_ranks(2, take_part, last_call_fails, libraries, True, exits={1: 3})
