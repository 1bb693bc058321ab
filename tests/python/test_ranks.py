"""The runner of the other tests notices what goes wrong."""

import os
import time

import pytest
from ranks import run_ranks


def tell_place(rank, size):
    return rank, size, os.environ["RANK"]


def fail_on_one(rank, size):
    assert rank != 1


def hang(rank, size):
    time.sleep(600)


def test_results_come_in_rank_order():
    assert run_ranks(2, tell_place) == [(0, 2, "0"), (1, 2, "1")]


def test_a_failed_rank_fails_the_test():
    with pytest.raises(pytest.fail.Exception, match=r"ended with \[0, 1\]"):
        run_ranks(2, fail_on_one)


def test_a_hung_rank_fails_the_test():
    with pytest.raises(pytest.fail.Exception, match=r"ended with \[None\]"):
        run_ranks(1, hang, deadline=0.2)
