"""A headline case in Devito, named by the first argument."""

import sys

import devito
import numpy
from cases import HEADLINE, PEER_SHARE, Case


def serve(case: Case) -> None:
    """Autotunes once, then prints the points per second of one run for each line of input."""
    is_wave = case.kind == "wave"
    real = numpy.float64 if case.precision == "f64" else numpy.float32
    grid = devito.Grid(shape=case.shape, dtype=real)
    order = {"space_order": 2 * case.radius, "grid": grid}
    u = devito.TimeFunction(name="u", time_order=1 + is_wave, **order)
    c = devito.Function(name="c", **order)
    u.data[:] = 1 + numpy.arange(case.shape[-1]) % 7
    c.data[:] = 0.05
    now = grid.stepping_dim
    total = sum(
        weight * u[(now, *(axis + d for axis, d in zip(grid.dimensions, offset, strict=True)))]
        for offset, weight in case.taps.items()
    )
    operator = devito.Operator(
        devito.Eq(u.forward, 2 * u - u.backward + c * total if is_wave else total)
    )
    steps = case.steps // PEER_SHARE
    operator.apply(time_m=1, time_M=steps, autotune=("aggressive", "preemptive"))
    tuned = operator._state.get("autotuning", [{}])[-1].get("tuned", {})
    for _ in sys.stdin:
        profile = operator.apply(time_m=1, time_M=steps, **tuned)
        print(case.cells * steps / sum(entry.time for entry in profile.values()), flush=True)


if __name__ == "__main__":
    serve(HEADLINE[sys.argv[1]])
