"""Runs a test's body on the ranks of a process group of the backend."""

import functools
import importlib
import os
import warnings
from datetime import timedelta

import pytest
from ranks import PATIENCE, eventually, run_ranks

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
dist = torch.distributed

# Runs the tests of Gloo's behaviour on Gloo itself, which shows that they expect the truth.
REAL_GLOO = bool(os.environ.get("TEST_REAL_GLOO"))


def replace_gloo():
    """As `tutti exec` does, which a rank that is forked with PyTorch loaded would not notice."""
    importlib.import_module("tutti_ccl._autoload").replace_gloo()


def forget_plugins():
    """Before 2.14, one that some import has registered takes the name from a "cpu:gloo" group."""
    if torch.__version__ < "2.14":
        dist.Backend._plugins.pop("FAKE", None)


def _be_member(rank, size, module, name, backend, joined, arguments):
    warnings.simplefilter("ignore", FutureWarning)  # some collectives have newer names
    body = getattr(importlib.import_module(module), name).body
    if backend == "gloo" and not REAL_GLOO:
        replace_gloo()
    if joined:
        dist.init_process_group(backend, timeout=timedelta(seconds=PATIENCE))
    body(rank, size, *arguments)
    if dist.is_initialized():
        dist.destroy_process_group()


def on_ranks(size, joined=True, names=("tutti",), **options):
    """Makes a test of body(rank, size). If not `joined`, it gets a folder and no group.

    It runs once for each of the backend's `names`.
    """

    def decorate(body):
        def test(tmp_path):
            built()
            arguments = () if joined else (tmp_path,)
            for backend in names:
                member = body.__module__, body.__name__, backend, joined, arguments
                run_ranks(size, _be_member, *member, **options)

        test.body = body
        test.__name__ = body.__name__
        return test

    return decorate


@functools.cache
def built():
    """Compiles the backend before any rank's deadline starts."""
    return importlib.import_module("tutti_ccl.torch").build()


def since(release, reason):
    """Marks a test that older releases of PyTorch cannot run."""
    return pytest.mark.skipif(torch.__version__ < release, reason=f"before {release}, {reason}")


SHRINKS = since("2.10", "PyTorch shrinks no group")
SETS_TIMEOUTS = since("2.13", "PyTorch's barrier may take no timeout")


def world_store():
    return dist.distributed_c10d._get_default_store()


def announce(event):
    """Orders the ranks of a test without a call on the group."""
    world_store().set(event, "")


def hear(event):
    eventually(lambda: world_store().check([event]))


def same(actual, wanted):
    torch.testing.assert_close(actual, wanted, rtol=0, atol=0)
