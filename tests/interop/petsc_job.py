"""A job for petsc4py: solves Poisson's equation for a known answer, and prints each solver's error."""

import re
from pathlib import Path

from petsc4py import PETSc

SIDE = 48
SOLVERS = {
    "gamg": {"ksp_type": "cg", "pc_type": "gamg"},
    "hypre": {"ksp_type": "cg", "pc_type": "hypre"},
    "mumps": {"ksp_type": "preonly", "pc_type": "lu", "pc_factor_mat_solver_type": "mumps"},
    "superlu_dist": {"ksp_type": "preonly", "pc_type": "lu", "pc_factor_mat_solver_type": "superlu_dist"},
}


def laplacian():
    matrix = PETSc.Mat().createAIJ((SIDE**2, SIDE**2), nnz=(5, 4))
    for row in range(*matrix.getOwnershipRange()):
        y, x = divmod(row, SIDE)
        matrix[row, row] = 4
        for near_y, near_x in (y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1):
            if 0 <= near_y < SIDE and 0 <= near_x < SIDE:
                matrix[row, near_y * SIDE + near_x] = -1
    matrix.assemble()
    return matrix


def error_of(name, matrix):
    wanted, given = matrix.createVecs()
    wanted.array = [1 + row % 7 for row in range(*wanted.getOwnershipRange())]
    matrix.mult(wanted, given)
    for option, value in {"ksp_rtol": 1e-12, "ksp_max_it": 40, **SOLVERS[name]}.items():
        PETSc.Options(name)[option] = value
    solver, found = PETSc.KSP().create(), wanted.duplicate()
    solver.setOptionsPrefix(name)
    solver.setOperators(matrix)
    solver.setFromOptions()
    solver.solve(given, found)
    preconditioner = solver.getPC()
    assert solver.getConvergedReason() > 0, (name, solver.getConvergedReason())
    assert name in (preconditioner.getType(), preconditioner.getFactorSolverType())
    return (found - wanted).norm(PETSc.NormType.INFINITY)


if __name__ == "__main__":
    poisson = laplacian()
    for each in SOLVERS:
        PETSc.Sys.Print("error", each, PETSc.COMM_WORLD.size, error_of(each, poisson))
    for path in sorted(set(re.findall(r"/.*/libmpi[^/]*\.so.*", Path("/proc/self/maps").read_text()))):
        print("library", path, flush=True)
