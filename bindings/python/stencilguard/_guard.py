"""The guard around a loop of one's own."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from . import _native
from ._arguments import (
    Array,
    Arrays,
    Boundary,
    Part,
    PointSource,
    Probes,
    Update,
    boundary_text,
    count,
    ghost_pairs,
    named,
    plain_source,
    update_text,
)
from ._results import Guarantee, Report, Verdict, read_report

State = TypeVar("State", bound=Arrays)


class Guard:
    """Checks a loop once per window of steps, and keeps one copy of its state.

    A state is an array, or a dict such as `{"u": u, "prev.u": prev}` whose entries the loop may
    swap. The first one that the guard sees settles the shape, the dtype and the plan.

    Args:
        update: The new value of `u`, or a dict of coupled fields and their updates.
        boundary: "zero", "fixed", "mirror", "odd" or "periodic"; or one or a pair for each axis.
            A loop over the interior only is "fixed".
        constants: Numbers that the update names.
        data: Its coefficients and sources. They are not copied, and must not change. One
            value that does is repaired in place, unless the array is read-only.
        sources: What the loop adds at points.
        roll_back: Other arrays of the state, which are rolled back, and checked between windows.
        ghosts: For each axis, the ghost cells on both sides or a pair. They are only rolled back.
        part: Where the arrays lie in a grid that several ranks share.
        bits: The least number of guaranteed bits.
        coverage: The least share of cells and steps on which they hold.
        lookahead: The steps that a probe looks ahead.
        probes: The shape of the probes.
        steps: The length of the run. `run` tells it too.
        window_ends_every: A window ends at each multiple of this many steps, for output.
        tolerance: The relative error of the loop's constants, if it rounds them. It costs bits.
        tripwire: Whether `run` replays a window whose rounding is unusual.
        threads: The guard's own; by default one for each processor.
        log: A file to which each detection is appended, as a line of JSON.
    """

    def __init__(
        self,
        update: Update,
        *,
        boundary: Boundary = "zero",
        constants: Mapping[str, float] | None = None,
        data: Mapping[str, Array] | None = None,
        sources: Sequence[PointSource] = (),
        roll_back: Sequence[str] = (),
        ghosts: Sequence[int | Sequence[int]] = (),
        part: Part | None = None,
        bits: int | None = None,
        coverage: float | None = None,
        lookahead: int | None = None,
        probes: Probes = "summed",
        steps: int | None = None,
        window_ends_every: int | None = None,
        tolerance: float = 0.0,
        tripwire: bool = True,
        threads: int | None = None,
        log: str | os.PathLike[str] | None = None,
    ) -> None:
        description = {
            "update": update_text(update),
            "boundary": boundary_text(boundary),
            "constants": list((constants or {}).items()),
            "sources": [plain_source(source) for source in sources],
            "roll_back": roll_back,
            "ghosts": ghost_pairs(ghosts),
            "log": log,
        }
        options = {
            "bits": bits,
            "coverage": coverage,
            "lookahead": lookahead,
            "probes": probes,
            "steps": steps,
            "window_ends_every": window_ends_every,
            "tolerance": tolerance,
            "tripwire": tripwire,
            "threads": threads,
        }
        self._native = _native.Guard(description, options)
        for name, array in (data or {}).items():
            self._native.set_data(name, array)
        if part:
            whole = [count("whole", length) for length in part.whole]
            offset = [count("offset", cells) for cells in part.offset]
            self._native.set_part(whole, offset, part.all_reduce)

    @property
    def guarantee(self) -> Guarantee:
        """What the guard promises, once it has planned."""
        return Guarantee(*self._native.guarantee())

    @property
    def report(self) -> Report:
        """What the last run or check has found. After an exception, `steps` dates the state."""
        return read_report(*self._native.report())

    def plan(self, state: Arrays) -> Guarantee:
        """Plans for a state like this one, unless the guard has. `run` and `arm` do it too."""
        return Guarantee(*self._native.plan(named(state)))

    def run(
        self,
        state: State | Callable[[int], State],
        steps: int | range,
        advance: Callable[[State, range], object],
        verified: Callable[[State, int], object] | None = None,
    ) -> Report:
        """Takes `state` through `steps` by calling `advance`, and repairs what goes wrong.

        `advance(state, steps)` steps the state in place. It may get the same steps again, so it
        must have no other effect. `verified(state, step)` is called once for each window that has
        passed, and ends the run by returning False. For a loop that picks its buffers by the step,
        `state` may be a function that gives the state after so many steps.

        An exception in either or in `all_reduce`, Ctrl-C too, is raised here with the last state
        that passed in place.

        Raises:
            WrongKernelError: The loop does not compute the update.
            CorruptionError: A fault came back on replay, or STENCILGUARD=observe has left one.
        """
        if not isinstance(steps, range):
            steps = range(count("steps", steps))
        if steps.step != 1:
            raise ValueError(f"`steps` is {steps}; it must not skip any")
        self._native.start_run(count("steps", steps.start), count("steps", steps.stop))
        self._take_turns(state, steps.start, advance, verified)
        return self.report

    def self_check(
        self,
        state: State | Callable[[int], State],
        step: int,
        advance: Callable[[State, range], object],
    ) -> None:
        """Compares four steps from `step` with the update on every cell, and takes them back.

        It does so from `state`, and from pseudo-random values that it writes into those arrays.
        `run` does this by itself. Do it before the first `arm`.
        """
        self._native.start_self_check(count("step", step))
        self._take_turns(state, step, advance, None)

    def arm(self, step: int, state: Arrays) -> None:
        """Trusts `state` as it is after `step` steps, and saves it."""
        self._native.arm(count("step", step), named(state))

    def check(self, step: int, state: Arrays) -> Verdict:
        """Judges `state` as it is after `step` steps, at most a lookahead after the last check.

        A clean state is saved, and the next window is armed. After any other verdict, `restore`
        and repeat the steps: a suspect state passes if it comes back with the same bits.
        """
        return Verdict(self._native.check(count("step", step), named(state)))

    def restore(self, state: Arrays) -> int:
        """Puts the last trusted state back into `state`, and returns its step."""
        return self._native.restore(named(state))

    def finish(self) -> None:
        """Ends a sequence of checks, and fails unless its last state can be trusted.

        Raises:
            CorruptionError: A corrupt or suspect state was not restored.
        """
        self._native.finish()

    def set_source(self, name: str, array: Array) -> None:
        """Replaces a source among the data, between runs or checks."""
        self._native.set_data(name, array)

    def _take_turns(
        self,
        state: State | Callable[[int], State],
        first: int,
        advance: Callable[[State, range], object],
        verified: Callable[[State, int], object] | None,
    ) -> None:
        def after(step: int) -> State:
            return state(step) if callable(state) else state

        try:
            turn = self._native.next(named(after(first)))
            while turn:
                kind, start, end = turn
                if kind == "advance":
                    advance(after(start), range(start, end))
                elif kind == "verified" and verified:
                    goes_on = verified(after(end), end)
                    if isinstance(goes_on, bool | np.bool_) and not goes_on:
                        break
                turn = self._native.next(named(after(end)))
        finally:
            try:
                rewind = self._native.break_off()
                while rewind:
                    rewind = self._native.next(named(after(rewind[1])))
            finally:
                self._native.abandon()


def check_kernel(
    update: Update,
    initial: State,
    steps: int,
    kernel: Callable[[State, range], object],
    *,
    boundary: Boundary = "zero",
    constants: Mapping[str, float] | None = None,
    data: Mapping[str, Array] | None = None,
    sources: Sequence[PointSource] = (),
) -> float:
    """Checks that `kernel` computes `update` on every cell, and returns the bound on its rounding.

    `kernel(state, range(k))` steps a copy of `initial` in place, for each k up to 64 and for
    `steps`. Start from random numbers: on smooth data a wrong offset makes little difference.

    Raises:
        WrongKernelError: With the place and the step at which the kernel first goes wrong.
    """
    guard = Guard(update, boundary=boundary, constants=constants, data=data, sources=sources)
    native, start = guard._native, copy.deepcopy(initial)
    native.start_kernel_check(count("steps", steps))
    try:
        turn = native.next(named(start))
        while turn:
            state = copy.deepcopy(start)
            kernel(state, range(turn[2]))
            turn = native.next(named(state))
    finally:
        native.abandon()
    return native.tolerance()
