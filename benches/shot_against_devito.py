"""Compares the traces of `stencilguard run shot-2d` with Devito's for the same scheme.

Devito gets the free surface by the method of images: a grid mirrored about the surface, with a
source of the opposite sign above it. It rounds its weights to nine digits, so the traces drift
apart slowly with the number of steps. Needs a C compiler and `pip install devito`.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import devito
import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parent.parent
TOLERANCE = 1e-6
# As in the catalogue: metres, seconds and hertz.
H, DT, PEAK = 10.0, 0.001, 15.0
Array = NDArray[np.float64]


def our_traces(binary: Path, size: int, steps: int, guard: str) -> Array:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "shot.npz"
        options = [f"--size={size}", f"--steps={steps}", f"--guard={guard}", f"--output={output}"]
        subprocess.run([str(binary), "run", "shot-2d", *options], check=True)
        with np.load(output) as arrays:
            return np.array(arrays["traces"])


def medium(size: int) -> tuple[Array, Array]:
    """The velocity and the damping, on the mirrored grid."""
    i, j = np.meshgrid(np.arange(size), np.abs(np.arange(1 - size, size)), indexing="ij")
    border = min(40, size / 4)
    from_wall = np.minimum(np.minimum(i, size - 1 - i), size - 1 - j)
    damping = 0.04 * (np.maximum(0, border - from_wall) / border) ** 2
    return 1500 + 700 * np.floor(4 * j / size), damping


def devito_traces(size: int, steps: int) -> Array:
    last = size - 1
    grid = devito.Grid(
        (size, 2 * last + 1), extent=(last, 2 * last), origin=(0, -last), dtype=np.float64
    )
    u = devito.TimeFunction(name="u", grid=grid, time_order=2, space_order=8)
    c, d = (devito.Function(name=name, grid=grid) for name in "cd")
    c.data[:], d.data[:] = medium(size)

    source = devito.SparseTimeFunction(name="source", grid=grid, npoint=2, nt=steps)
    source.coordinates.data[:] = [[last / 2, 4.5], [last / 2, -4.5]]
    phase = (np.pi * (PEAK * DT * np.arange(steps) - 1)) ** 2
    source.data[:] = np.outer((1 - 2 * phase) * np.exp(-phase), [1, -1])
    line = devito.SparseTimeFunction(name="line", grid=grid, npoint=size, nt=steps)
    line.coordinates.data[:] = [[i, 2.5] for i in range(size)]

    scale = (DT / H) ** 2 * c**2
    update = devito.Eq(u.forward, (2 * u - (1 - d) * u.backward + scale * u.laplace) / (1 + d))
    emit, record = source.inject(u.forward, expr=scale * source), line.interpolate(u.forward)
    devito.Operator([update, emit, record]).apply(time_m=0, time_M=steps - 1)
    return np.array(line.data)


def release_binary() -> Path:
    subprocess.run(["cargo", "build", "--release"], cwd=ROOT, check=True)
    return ROOT / "target/release/stencilguard"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", nargs="?", type=Path, help="default: build the release binary")
    parser.add_argument("--size", type=int, default=160)
    parser.add_argument("--steps", type=int, default=800)
    parser.add_argument("--guard", choices=["data", "off"], default="data")
    arguments = parser.parse_args()
    if arguments.size < 8:
        parser.error("--size must be at least 8, to hold the source")
    devito.configuration["log-level"] = "WARNING"

    binary = arguments.binary or release_binary()
    ours = our_traces(binary.resolve(), arguments.size, arguments.steps, arguments.guard)
    theirs = devito_traces(arguments.size, arguments.steps)
    difference = np.abs(ours - theirs).max() / np.abs(theirs).max()
    print(f"the traces differ by {difference:.1e} of their largest value (limit {TOLERANCE:.0e})")
    return 0 if difference <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
