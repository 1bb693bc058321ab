"""PETSc's conjugate gradients on a Laplacian of 200 x 200. Prints its result and its seconds."""

import time

from petsc4py import PETSc

SIDE, SOLVES = 200, 10


def main() -> None:
    matrix = PETSc.Mat().createAIJ([SIDE * SIDE] * 2, nnz=(5, 2))
    for row in range(*matrix.getOwnershipRange()):
        y, x = divmod(row, SIDE)
        matrix[row, row] = 4
        for near_y, near_x in (y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1):
            if 0 <= near_y < SIDE and 0 <= near_x < SIDE:
                matrix[row, near_y * SIDE + near_x] = -1
    matrix.assemble()
    solution, right_side = matrix.createVecs()
    right_side.set(1)
    solver = PETSc.KSP().create()
    solver.setOperators(matrix)
    solver.setType("cg")
    solver.getPC().setType("jacobi")
    solver.setTolerances(rtol=1e-12)
    solver.solve(right_side, solution)
    start = time.perf_counter()
    for _ in range(SOLVES):
        solver.solve(right_side, solution)
    seconds = time.perf_counter() - start
    result = solver.getIterationNumber(), solver.getResidualNorm(), solution.norm()
    PETSc.Sys.Print(f"result {result}\nseconds {seconds}")


if __name__ == "__main__":
    main()
