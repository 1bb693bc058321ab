"""Runs a function on several ranks, or a command, with a deadline and leaving no process behind."""

import contextlib
import faulthandler
import gc
import itertools
import multiprocessing
import multiprocessing.connection
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

# Each rank is a fork of a server that has imported these once; it passes over any that is missing.
SERVER = multiprocessing.get_context("forkserver")
TORCH = ["_dynamo", *(f"distributed.{part}" for part in ("checkpoint", "fsdp", "pipelining"))]
SERVER.set_forkserver_preload(["ranks", "numpy", *(f"torch.{part}" for part in TORCH)])

DEADLINE = 180
PATIENCE = 60
# After one rank fails, the others get this many seconds to say what they saw.
GRACE = 3


@contextlib.contextmanager
def reserved_port():
    """A port that the kernel gives to nobody else, but a server with SO_REUSEADDR can bind it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def _kill_group(pid):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)


def _be_rank(function, rank, size, arguments, environment, stem):
    gc.freeze()  # a collection would copy every page of what the server has imported
    os.setpgid(0, 0)
    with open(f"{stem}.log", "w") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    sys.stdout.reconfigure(line_buffering=True)
    faulthandler.enable()
    faulthandler.register(signal.SIGQUIT)
    os.environ.clear()
    os.environ.update(environment, RANK=str(rank), LOCAL_RANK=str(rank))
    Path(f"{stem}.result").write_bytes(pickle.dumps(function(rank, size, *arguments)))


def _await(processes, expected, deadline):
    end = time.monotonic() + deadline
    while (running := [p for p in processes if p.is_alive()]) and time.monotonic() < end:
        if any(p.exitcode not in (None, code) for p, code in zip(processes, expected, strict=True)):
            end = min(end, time.monotonic() + GRACE)
        multiprocessing.connection.wait([p.sentinel for p in running], end - time.monotonic())
    for process in running:
        with contextlib.suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGQUIT)
        process.join(0.2)


def run_ranks(size, function, *arguments, environment=None, deadline=DEADLINE, exits=None):
    """Calls function(rank, size, *arguments) in `size` processes, and returns their results.

    The function is one of a module's top level. Its environment is as under torchrun. `exits` maps
    the ranks that are meant to die to their exit codes, negative for a signal.
    """
    __tracebackhide__ = True
    expected = [(exits or {}).get(rank, 0) for rank in range(size)]
    with tempfile.TemporaryDirectory() as folder, reserved_port() as port:
        launcher = {
            "WORLD_SIZE": size,
            "LOCAL_WORLD_SIZE": size,
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": port,
        }
        variables = {k: str(v) for k, v in (os.environ | launcher | (environment or {})).items()}
        stems = [Path(folder, str(rank)) for rank in range(size)]
        processes = []
        try:
            for rank, stem in enumerate(stems):
                stem.with_suffix(".log").touch()
                stem.with_suffix(".result").write_bytes(pickle.dumps(None))
                process = SERVER.Process(
                    target=_be_rank, args=(function, rank, size, arguments, variables, stem)
                )
                process.start()
                processes.append(process)
            _await(processes, expected, deadline)
            codes = [process.exitcode for process in processes]
        finally:
            for process in processes:
                process.kill()
                _kill_group(process.pid)
                process.join()
        for rank, stem in enumerate(stems):
            state = "still running" if codes[rank] is None else f"exit code {codes[rank]}"
            print(f"---- rank {rank}: {state}\n{stem.with_suffix('.log').read_text('latin-1')}")
        if codes != expected:
            pytest.fail(f"the ranks ended with {codes}, not {expected}", pytrace=False)
        return [pickle.loads(stem.with_suffix(".result").read_bytes()) for stem in stems]


def run_command(*command, environment=None, deadline=DEADLINE, status=0, cwd=None):
    """Returns the command's output, both streams together. A `status` of None takes any."""
    __tracebackhide__ = True
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(
            [str(word) for word in command],
            env=os.environ | (environment or {}),
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(deadline)
            code = process.returncode
        finally:
            # A launcher's ranks may have sessions of their own, so it gets to stop them first.
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(GRACE)
            _kill_group(process.pid)
            process.wait()
        log.seek(0)
        output = log.read()
    if code is None or status not in (None, code):
        state = "ran past its deadline" if code is None else f"ended with {code}, not {status}"
        pytest.fail(f"{command} {state}:\n{output}", pytrace=False)
    return output


def count_calls(function):
    """How many functions, Python's and C's, it calls on this thread."""
    events = itertools.count()
    sys.setprofile(lambda *_: next(events))
    try:
        function()
    finally:
        sys.setprofile(None)
    return next(events) // 2
