"""A chosen part of the distributed suite that ships inside PyTorch, in one job of four ranks."""

import importlib
import os
import sys

import pytest
from groups import built, dist
from ranks import run_ranks

pytest.importorskip("expecttest", reason="PyTorch's suite needs expecttest")

CHOSEN = """
    all_gather all_gather_complex all_gather_full_group all_gather_coalesced_with_empty
    all_gather_object_subgroup all_reduce_coalesced_max all_reduce_product all_reduce_sum_async
    all_reduce_sum_complex broadcast_full_group gather_checks gather_full_group
    gather_object irecv isend
    reduce_min reduce_sum_twice scatter_checks scatter_complex scatter_object_list send_recv
    send_recv_any_source send_recv_with_tag DistributedDataParallelCPU_grad_is_view
""".split()


def run_chosen(rank, size, folder):
    """The suite would start processes for each test. Here its bodies share a group."""
    os.environ.update(BACKEND="tutti", TEMP_DIR=str(folder))
    suite = importlib.import_module("torch.testing._internal.distributed.distributed_test")

    class Case(suite.TestDistBackend, suite.DistributedTest._DistTestBase):
        pass

    dist.init_process_group("tutti")
    for name in CHOSEN:
        print(name, file=sys.stderr)
        case = Case(f"test_{name}")
        case.rank, case.file_name = rank, str(folder / name)
        getattr(Case, f"test_{name}")(case)
    dist.destroy_process_group()


def test_pytorchs_own_tests_pass(tmp_path):
    built()
    (tmp_path / "barrier").mkdir()
    run_ranks(4, run_chosen, tmp_path)
