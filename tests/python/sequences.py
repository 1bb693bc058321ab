"""Draws sequences of calls on a group, from several threads and with Ctrl-C among them."""

import random
import signal
import threading
import time
from types import SimpleNamespace

PATIENCE = 60


def draw_sequences(seed, rounds, make, end, ordered, unordered, allowed):
    """Each round has a group of its own, which `end` ends while the threads may still use it.

    One thread draws from the `ordered` calls, which must match each other. Each call may succeed,
    or raise what is `allowed`. Returns how many calls ended in which way.
    """
    counts, surprises = SimpleNamespace(succeeded=0, refused=0, interrupted=0), []

    def run(group, steps):
        for pause, call in steps:
            time.sleep(pause)
            try:
                call(group)
                counts.succeeded += 1
            except allowed:
                counts.refused += 1
            except Exception as surprise:
                surprises.append(surprise)

    def draw_steps(calls):
        return [(draws.choice([0, 0, 0.001, 0.004]), draws.choice(calls)) for _ in range(3)]

    # A thread that is collected runs a callback in Python, which would swallow an interrupt.
    draws, kept = random.Random(seed), []
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for _ in range(rounds):
        group = make()
        lists = [draw_steps(ordered), draw_steps(unordered), draw_steps(unordered)]
        own = lists.pop(draws.randrange(len(lists)))
        threads = [threading.Thread(target=run, args=(group, steps)) for steps in lists]
        kept += threads
        for thread in threads:
            thread.start()
        try:
            signal.setitimer(signal.ITIMER_REAL, draws.uniform(0.0001, 0.02))
            run(group, own)
            # A signal that comes just before a sleep, or to another thread, does not end it.
            for _ in range(1000 * PATIENCE):
                time.sleep(0.001)
        except KeyboardInterrupt:
            counts.interrupted += 1
        try:
            end(group)
        except allowed:
            counts.refused += 1
        for thread in threads:
            thread.join(PATIENCE)
            assert not thread.is_alive()
        if surprises:
            raise surprises[0]
    assert counts.interrupted == rounds
    return counts
