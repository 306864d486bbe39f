"""Times the guard around the same heat loops in C, Fortran and Python.

A timer within each run separates the steps that count from all else, the self-check and any replay
included. Needs the package, Numba, and the installed library on PKG_CONFIG_PATH.
"""

import argparse
import shlex
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter

import numba
import numpy as np
from numpy.typing import NDArray

from stencilguard import Guard

STEPS = 1000
# Axes, cells along each, the lookahead or 0 for the planner's, and runs for each of `--runs`.
GRIDS = [(2, 4096, 0, 1), (3, 256, 0, 1), (2, 1024, 0, 9), (2, 256, 0, 21)]
UPDATES = {
    2: "u + 0.2*(u[-1,0] + u[1,0] + u[0,-1] + u[0,1] - 4*u)",
    3: "u + 0.1*(u[-1,0,0] + u[1,0,0] + u[0,-1,0] + u[0,1,0] + u[0,0,-1] + u[0,0,1] - 6*u)",
}
Array = NDArray[np.float64]


@numba.njit(parallel=True)
def plate(u: Array, new: Array) -> None:
    for i in numba.prange(1, len(u) - 1):
        for j in range(1, len(u) - 1):
            around = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
            new[i, j] = u[i, j] + 0.2 * (around - 4 * u[i, j])


@numba.njit(parallel=True)
def cube(u: Array, new: Array) -> None:
    for i in numba.prange(1, len(u) - 1):
        for j in range(1, len(u) - 1):
            for k in range(1, len(u) - 1):
                around = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
                around += u[i, j, k - 1] + u[i, j, k + 1]
                new[i, j, k] = u[i, j, k] + 0.1 * (around - 6 * u[i, j, k])


KERNELS = {2: plate, 3: cube}


def in_python(axes: int, n: int, lookahead: int) -> list[float]:
    """The numbers that heat.c prints."""
    state = {"u": (1 + np.arange(n**axes) % 17 / 17).reshape((n,) * axes)}
    spare, stepping, taken = state["u"].copy(), 0.0, 0
    KERNELS[axes](state["u"], spare)

    def advance(state: dict[str, Array], steps: range) -> None:
        nonlocal spare, stepping, taken
        stepping -= perf_counter()
        for _ in steps:
            KERNELS[axes](state["u"], spare)
            state["u"], spare = spare, state["u"]
        stepping += perf_counter()
        taken += len(steps)

    guard = Guard(UPDATES[axes], boundary="fixed", steps=STEPS, lookahead=lookahead or None)
    began = perf_counter()
    guarantee = guard.plan(state)
    planned = perf_counter()
    guard.run(state, STEPS, advance)
    whole = perf_counter() - planned
    return [guarantee.bits, guarantee.lookahead, taken, planned - began, stepping, whole]


def compiled(compiler: str, source: str, folder: str) -> Callable[[int, int, int], list[float]]:
    query = ["pkg-config", "--cflags", "--libs", "stencilguard-fortran"]
    flags = shlex.split(subprocess.check_output(query, text=True))
    program, path = f"{folder}/{compiler}", Path(__file__).resolve().with_name(source)
    optimised = ["-O3", "-march=native", "-fopenmp"]
    subprocess.run([compiler, *optimised, path, *flags, "-o", program], cwd=folder, check=True)
    return partial(in_program, program)


def in_program(program: str, axes: int, n: int, lookahead: int) -> list[float]:
    command = [program, UPDATES[axes], str(axes), str(n), str(STEPS), str(lookahead)]
    return [float(word) for word in subprocess.check_output(command).split()]


def describe(runs: list[list[float]], cells: int) -> str:
    bits, lookahead, *_ = runs[0]
    counted = [stepping * STEPS / taken for _, _, taken, _, stepping, _ in runs]
    shares = sorted(run[-1] / seconds - 1 for run, seconds in zip(runs, counted, strict=True))
    return (
        f"{statistics.median(shares):.1%} ({shares[0]:.1%} to {shares[-1]:.1%}), {bits:.0f} bits, "
        f"lookahead {lookahead:.0f}, planned in {statistics.median(run[3] for run in runs):.2f} s, "
        f"loop at {cells * STEPS / statistics.median(counted) / 1e9:.1f} Gpoints/s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as folder:
        languages = {
            "C": compiled("cc", "heat.c", folder),
            "Fortran": compiled("gfortran", "heat.f90", folder),
            "Python": in_python,
        }
        for axes, n, lookahead, repeats in GRIDS:
            for name, run in languages.items():
                figures = describe(
                    [run(axes, n, lookahead) for _ in range(runs * repeats)], n**axes
                )
                print(f"{n}^{axes} {name}: {figures}", flush=True)


if __name__ == "__main__":
    main()
