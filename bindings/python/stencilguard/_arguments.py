"""What users pass, and the plain forms in which the compiled part takes it."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[np.floating[Any]]
Arrays: TypeAlias = Array | Mapping[str, Array]
Update: TypeAlias = str | Mapping[str, str]
Boundary: TypeAlias = str | Sequence[str | Sequence[str]]
Probes: TypeAlias = Literal["summed", "point", "both"]

DEFAULT_OPTIONS = {"window_ends_every": None, "tolerance": 0.0}


@dataclass(frozen=True)
class PointSource:
    """The loop adds `series[n]` to `field` after the update of step `n`.

    `at` is in cells from 0. A point between cells is shared among them linearly.
    """

    field: str
    at: Sequence[float]
    series: ArrayLike


@dataclass(frozen=True)
class Part:
    """The arrays are one rank's part of a grid of shape `whole`.

    `offset` is where their first cell that is no ghost lies in it. `all_reduce(values, how)`
    replaces `values` in place with their "sum" or "max" over all ranks.
    """

    whole: Sequence[int]
    offset: Sequence[int]
    all_reduce: Callable[[NDArray[np.int64], Literal["sum", "max"]], object]


def named(state: Arrays) -> list[tuple[str, Array]]:
    """The empty name stands for the first field."""
    return list(state.items()) if isinstance(state, Mapping) else [("", state)]


def count(name: str, value: int) -> int:
    try:
        value = operator.index(value)
    except TypeError:
        raise TypeError(f"`{name}` is {value!r}; give an integer") from None
    if not 0 <= value < 2**63:
        raise ValueError(f"`{name}` is {value}; it must be from 0 to 2**63 - 1")
    return value


def update_text(update: Update) -> str:
    if isinstance(update, Mapping):
        return "; ".join(f"{name} = {text}" for name, text in update.items())
    return update


def boundary_text(boundary: Boundary) -> str:
    if isinstance(boundary, str):
        return boundary
    try:
        return ", ".join(axis if isinstance(axis, str) else "/".join(axis) for axis in boundary)
    except TypeError:
        raise TypeError(f"`boundary` is {boundary!r}; give a rule, or one for each axis") from None


def ghost_pairs(ghosts: Sequence[int | Sequence[int]]) -> list[list[int]]:
    if not isinstance(ghosts, Sequence):
        raise TypeError(f"`ghosts` is {ghosts!r}; give a number or a pair for each axis")
    pairs = (axis if isinstance(axis, Sequence) else (axis, axis) for axis in ghosts)
    return [[count("ghosts", cells) for cells in pair] for pair in pairs]


def plain_source(source: PointSource) -> tuple[str, list[float], list[float]]:
    series = np.asarray(source.series, dtype=np.float64)
    if series.ndim != 1:
        raise ValueError(f"a source's `series` has shape {series.shape}; give one value per step")
    return source.field, [float(x) for x in source.at], series.tolist()
