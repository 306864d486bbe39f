"""Catches silent data corruption in stencil codes, repairs it, and says what it guarantees.

    guard = Guard("u + 0.2*(u[-1,0] + u[1,0] + u[0,-1] + u[0,1] - 4*u)", boundary="fixed")
    report = guard.run(u, 1000, diffuse)  # diffuse(u, steps) is your loop

The guarantee speaks of one changed value above a stated size. Smaller changes, several that cancel,
and faults that reach only some readers of a value within a step may pass.
"""

from ._arguments import Part, PointSource
from ._engine import Solution, run
from ._guard import Guard, check_kernel
from ._native import CorruptionError, GuardError, WrongKernelError
from ._results import Detection, Guarantee, Report, Verdict, WidenedTripwire

__all__ = [
    "CorruptionError",
    "Detection",
    "Guarantee",
    "Guard",
    "GuardError",
    "Part",
    "PointSource",
    "Report",
    "Solution",
    "Verdict",
    "WidenedTripwire",
    "WrongKernelError",
    "check_kernel",
    "run",
]
