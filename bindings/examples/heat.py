"""A NumPy heat loop under guard. A bit flips in it once, and the guard repairs that."""

import numpy as np
from numpy.typing import NDArray

import stencilguard

flips = {300: 1 << 40}


def diffuse(u: NDArray[np.float64], steps: range) -> None:
    for step in steps:
        u.view(np.int64)[12, 7] ^= flips.pop(step, 0)
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        u[1:-1, 1:-1] += 0.2 * (around - 4 * u[1:-1, 1:-1])


u = 1 + np.random.default_rng(0).random((128, 128))

update = "u + 0.2*(u[-1,0] + u[1,0] + u[0,-1] + u[0,1] - 4*u)"
guard = stencilguard.Guard(update, boundary="fixed", bits=24)
report = guard.run(u, 500, diffuse)

print(guard.guarantee)
print("repaired:", report.detections[0])
