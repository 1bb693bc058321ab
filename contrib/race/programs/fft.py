"""Transforms a cube of SIDE^3 and back with mpi4py-fft, which transposes by MPI_Alltoallw on
subarrays. Prints a digest of its result, and its seconds. The arguments are SIDE and ROUNDS."""

import hashlib
import sys
import time

import numpy as np
from mpi4py import MPI
from mpi4py_fft import PFFT, newDistArray


def main() -> None:
    side, rounds = map(int, sys.argv[1:])
    world = MPI.COMM_WORLD
    # FFTW's measured plans would differ from run to run, and so would the last bits.
    fft = PFFT(world, (side,) * 3, dtype=complex, grid=(-1,), planner_effort="FFTW_ESTIMATE")
    cube = newDistArray(fft, False)
    cube[:] = np.random.default_rng(world.rank).random(cube.shape)
    fft.forward(cube)
    fft.backward()
    world.Barrier()
    start = time.perf_counter()
    for _ in range(rounds):
        fft.forward()
        cube = fft.backward()
    seconds = time.perf_counter() - start
    digests = world.gather(hashlib.sha256(np.asarray(cube).tobytes()).hexdigest())
    if world.rank == 0:
        print(f"result {digests}\nseconds {seconds}")


if __name__ == "__main__":
    main()
