"""Trains while processes die and arrive. Start one with --first, and then any number, at any time:

    python elastic.py job.id --first &
    python elastic.py job.id &

Kill any of them, as long as one is left. Rank 0 keeps a public id in the file, so processes on
other hosts need to see that file, and to have the same key.
"""

import argparse
import contextlib
import os
import time
from pathlib import Path
from typing import Any

import numpy as np
import tutti_ccl

SAMPLES, FEATURES = 512, 64
INPUTS = np.random.default_rng(0).normal(size=(SAMPLES, FEATURES))
TARGETS = INPUTS @ np.linspace(-1, 1, FEATURES)


class Trainer:
    def __init__(self, team: tutti_ccl.Team, id_file: Path) -> None:
        self.team, self.id_file = team, id_file
        self.id: bytes | None = None
        self.step, self.weights = -1, np.zeros(FEATURES)

    def move_to(self, team: tutti_ccl.Team) -> None:
        self.team.destroy()
        self.team = team

    def share_state(self) -> None:
        """Newcomers have none, and survivors may be a step apart. So all take rank 0's."""
        if self.team.rank == 0 and self.id is None:
            self.id = tutti_ccl.create_id(public=True)
            draft = self.id_file.with_suffix(f".{os.getpid()}")
            draft.write_bytes(self.id)
            draft.replace(self.id_file)
        state: Any = np.append(self.weights, self.step)  # a call that fails may write part of it
        self.team.bcast(state, root=0)
        self.step, self.weights = int(state[-1]), state[:-1]
        if self.step < 0:
            raise SystemExit("all that had the state were lost before they had sent it")
        if self.team.rank == 0:
            print(f"step {self.step}: {self.team.size} ranks", flush=True)

    def train(self) -> None:
        """The samples are dealt out over the ranks that the team has now."""
        own = slice(self.team.rank, None, self.team.size)
        gradient = INPUTS[own].T @ (INPUTS[own] @ self.weights - TARGETS[own]) / SAMPLES
        self.team.allreduce(gradient)
        self.weights = self.weights - 0.1 * gradient
        self.step += 1

    def take_in_newcomers(self) -> None:
        if not (newcomers := self.team.waiting(self.id)):
            return
        try:
            larger = self.team.grow(self.id, newcomers)
        except tutti_ccl.Error as error:
            print(error, flush=True)  # if a member was lost, the next call says so too
            return
        self.move_to(larger)
        self.share_state()

    def run(self, steps: int, pause: float) -> None:
        has_state = False
        while not has_state or self.step < steps:
            try:
                if not has_state:
                    self.share_state()
                    has_state = True
                    continue
                self.train()
                time.sleep(pause)
                self.take_in_newcomers()
            except tutti_ccl.PeerLostError:
                self.move_to(self.team.shrink())
                has_state = False


def join(id_file: Path) -> tutti_ccl.Team:
    """The file may be missing yet, or be that of a rank 0 that has just died."""
    for _ in range(100):
        with contextlib.suppress(
            FileNotFoundError, tutti_ccl.PeerLostError, tutti_ccl.InvalidError
        ):
            return tutti_ccl.join(id_file.read_bytes(), public=True)
        time.sleep(0.1)
    return tutti_ccl.join(id_file.read_bytes(), public=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("id_file", type=Path)
    parser.add_argument("--first", action="store_true", help="start the job")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--pause", type=float, default=0.05, help="seconds after each step")
    given = parser.parse_args()
    first = given.first and tutti_ccl.create_team(tutti_ccl.create_id(), 0, 1)
    trainer = Trainer(first or join(given.id_file), given.id_file)
    if first:
        trainer.step = 0
    trainer.run(given.steps, given.pause)
    print(f"step {trainer.step}: loss {np.mean((INPUTS @ trainer.weights - TARGETS) ** 2):.6e}")
    trainer.team.destroy()


if __name__ == "__main__":
    main()
