"""Problem files on the engine."""

import os
from dataclasses import dataclass

from . import _native
from ._arguments import DEFAULT_OPTIONS, Array, Probes, count
from ._results import Guarantee, Report, read_report


@dataclass(frozen=True)
class Solution:
    """What `run` gives."""

    arrays: dict[str, Array]
    """The updated fields and the receivers' traces, by name."""
    guarantee: Guarantee
    report: Report


def run(
    problem: str | os.PathLike[str],
    *,
    size: int | None = None,
    steps: int | None = None,
    bits: int | None = None,
    coverage: float | None = None,
    lookahead: int | None = None,
    probes: Probes = "summed",
    tripwire: bool = True,
    threads: int | None = None,
) -> Solution:
    """Steps a problem file, or a problem of the catalogue such as "heat-2d", under guard.

    The arguments are the options of `stencilguard run`. Other threads run meanwhile.
    """
    options = DEFAULT_OPTIONS | {
        "steps": steps,
        "bits": bits,
        "coverage": coverage,
        "lookahead": lookahead,
        "probes": probes,
        "tripwire": tripwire,
        "threads": threads,
    }
    size = None if size is None else count("size", size)
    arrays, guarantee, report = _native.solve(os.fspath(problem), size, options)
    return Solution(dict(arrays), Guarantee(*guarantee), read_report(*report))
