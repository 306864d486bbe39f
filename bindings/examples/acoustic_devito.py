"""A shot in a layered, damped medium, which Devito computes and the guard checks from outside.

The operator is as Devito's users write it. A value changes once in the wavefield, and the traces
come out as they do without the fault. Needs `pip install devito` and a C compiler.
"""

import devito
import numpy as np
from numpy.typing import NDArray

import stencilguard

SHAPE, STEPS, H, DT = (120, 100), 400, 10.0, 0.001
SOURCE = (59.5, 12.0)  # in cells
Array = NDArray[np.float64]

devito.configuration["log-level"] = "WARNING"
grid = devito.Grid(SHAPE, extent=tuple(H * (n - 1) for n in SHAPE), dtype=np.float64)
u = devito.TimeFunction(name="u", grid=grid, time_order=2, space_order=8)
c, d = (devito.Function(name=name, grid=grid) for name in "cd")
i, j = np.indices(SHAPE)
from_wall = np.minimum(np.minimum(i, SHAPE[0] - 1 - i), SHAPE[1] - 1 - j)
c.data[:], d.data[:] = 1500 + 700 * (j // 30), 0.04 * (np.maximum(0, 20 - from_wall) / 20) ** 2

phase = (np.pi * (15 * DT * np.arange(STEPS) - 1)) ** 2
source = devito.SparseTimeFunction(name="source", grid=grid, npoint=1, nt=STEPS)
source.coordinates.data[0], source.data[:, 0] = H * np.array(SOURCE), (1 - 2 * phase) / np.e**phase
line = devito.SparseTimeFunction(name="line", grid=grid, npoint=SHAPE[0], nt=STEPS)
line.coordinates.data[:] = [[H * x, 25.0] for x in range(SHAPE[0])]

update = devito.Eq(u.forward, (2 * u - (1 - d) * u.backward + DT**2 * c**2 * u.laplace) / (1 + d))
emit = source.inject(u.forward, expr=DT**2 * c**2 * source)
operator = devito.Operator([update, emit, line.interpolate(u.forward)])

# Devito rounds its weights to nine digits. To say so here saves the bits that `tolerance` costs.
WEIGHTS = [-2.84722222, 1.6, -0.2, 2.53968254e-2, -1.78571429e-3]
LAPLACIAN = " + ".join(f"{WEIGHTS[abs(k)]}*(u[{k},0] + u[0,{k}])" for k in range(-4, 5))
guard = stencilguard.Guard(
    f"(2*u - (1 - d)*prev.u + (dt/h)^2 * c^2 * ({LAPLACIAN})) / (1 + d)",
    constants={"dt": DT, "h": H},
    data={"c": c.data, "d": d.data},
    sources=[stencilguard.PointSource("u", SOURCE, DT**2 * 1500**2 * source.data[:, 0])],
)


def levels(step: int) -> dict[str, Array]:
    """Devito keeps three time levels in a ring."""
    return {"u": u.data[step % 3], "prev.u": u.data[(step - 1) % 3]}


def shoot(faults: dict[int, float]) -> tuple[Array, stencilguard.Report]:
    def advance(state: dict[str, Array], steps: range) -> None:
        state["u"][60, 30] += sum(faults.pop(step, 0) for step in steps)
        # A replay writes the same rows of the traces again, so they need no rolling back.
        operator.apply(time_m=steps.start, time_M=steps.stop - 1)

    u.data[:] = 0
    report = guard.run(levels, STEPS, advance)
    return np.array(line.data), report


clean_traces, clean = shoot({})
traces, faulty = shoot({250: 1e-2})
print(guard.guarantee)
print("repaired:", faulty.detections[0])
assert not clean.detections and clean_traces.any() and np.array_equal(traces, clean_traces)
print("with the fault and without it, the traces are the same")
