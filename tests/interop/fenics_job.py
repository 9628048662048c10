"""Builds meshes and solves Poisson's equation with FEniCSx. test_fenics.py reads what it prints."""

import sys
from pathlib import Path

import ufl
from dolfinx import fem, mesh
from dolfinx.fem.petsc import LinearProblem
from mpi4py import MPI

WORLD = MPI.COMM_WORLD


def report(kind, value):
    for each in WORLD.gather(value) or ():
        print(kind, each, flush=True)


def poisson_error(cube, cache):
    """The solution is quadratic, so quadratic elements give it exactly."""
    space = fem.functionspace(cube, ("Lagrange", 2))
    exact = fem.Function(space)
    exact.interpolate(lambda x: 1 + x[0] ** 2 + 2 * x[1] ** 2 + 3 * x[2] ** 2)
    cube.topology.create_connectivity(2, 3)
    boundary = fem.locate_dofs_topological(space, 2, mesh.exterior_facet_indices(cube.topology))
    trial, test = ufl.TrialFunction(space), ufl.TestFunction(space)
    solution = LinearProblem(
        ufl.inner(ufl.grad(trial), ufl.grad(test)) * ufl.dx,
        ufl.inner(fem.Constant(cube, -12.0), test) * ufl.dx,
        bcs=[fem.dirichletbc(exact, boundary)],
        petsc_options_prefix="poisson_",
        petsc_options={"ksp_type": "cg", "pc_type": "hypre", "ksp_rtol": 1e-12},
        jit_options={"cache_dir": cache, "timeout": 300},
    ).solve()
    return abs(solution.x.array - exact.x.array).max()


for _ in range(10):
    cube = mesh.create_unit_cube(WORLD, 6, 6, 6)
    report("cells", WORLD.allreduce(cube.topology.index_map(3).size_local))
report("error", poisson_error(cube, Path(sys.argv[1])))
mapped = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
report("library", " ".join(sorted(path for path in mapped if "/libmpi" in path)))
