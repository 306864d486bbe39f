"""Loops as Python programs have them."""

import itertools
import json
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numba
import numpy as np
import pytest
from numpy.typing import NDArray

import stencilguard
from stencilguard import CorruptionError, Guard, Part, Verdict, WrongKernelError, check_kernel

Array = NDArray[np.floating[Any]]
FLOW = "0.5*u + 0.25*u[0,-1] + 0.125*u[0,1] + 0.1*u[1,0] + 0.025*u[-1,0]"
SHAPE = (20, 27)


def flow(u: Array, steps: range) -> None:
    for _ in steps:
        along = 0.25 * u[1:-1, :-2] + 0.125 * u[1:-1, 2:]
        u[1:-1, 1:-1] = 0.5 * u[1:-1, 1:-1] + along + 0.1 * u[2:, 1:-1] + 0.025 * u[:-2, 1:-1]


def after(steps: int, dtype: type[np.floating[Any]] = np.float64) -> Array:
    u = (1 + np.random.default_rng(1).random(SHAPE)).astype(dtype)
    flow(u, range(steps))
    return u


def guard(boundary: Any = "fixed", lookahead: int = 10, **options: Any) -> Guard:
    return Guard(FLOW, boundary=boundary, lookahead=lookahead, **options)


def struck(step: int, strike: Callable[[Array], object], times: int = 1) -> Any:
    """`flow`, with `strike` called before `step`."""
    left = [strike] * times

    def advance(u: Array, steps: range) -> None:
        for now in steps:
            if now == step and left:
                left.pop()(u)
            flow(u, range(1))

    return advance


def nudge(u: Array) -> None:
    u[4, 22] += 1e-4 if u.dtype == np.float64 else 1e4


LAYOUTS: dict[str, Callable[[Array], Array]] = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "backwards": lambda u: u[::-1, ::-1].copy()[::-1, ::-1],
    "strided": lambda u: np.stack([u, u], axis=-1)[..., 0],
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("faults", [0, 1])
def test_fault_is_repaired_and_clean_loop_is_left_alone(
    faults: int, layout: str, dtype: Any
) -> None:
    u = LAYOUTS[layout](after(0, dtype))
    report = guard().run(u, 45, struck(25, nudge, faults))
    assert (report.steps, report.rollbacks, len(report.detections)) == (45, faults, faults)
    assert np.array_equal(u, after(45, dtype))
    for found in report.detections:
        assert found.repaired and found.window == range(20, 30) and found.field == "u"
        assert 4 in found.region[0] and 22 in found.region[1]


def test_numba_loop_with_fast_math_and_swapped_buffers_is_repaired() -> None:
    @numba.njit(fastmath=True)
    def step(u: Array, new: Array) -> None:
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                along = 0.25 * u[i, j - 1] + 0.125 * u[i, j + 1]
                new[i, j] = 0.5 * u[i, j] + along + 0.1 * u[i + 1, j] + 0.025 * u[i - 1, j]

    state, spare, faults = {"u": after(0)}, after(0), {25}

    def advance(state: dict[str, Array], steps: range) -> None:
        nonlocal spare
        for now in steps:
            if now in faults:
                faults.clear()
                nudge(state["u"])
            step(state["u"], spare)
            state["u"], spare = spare, state["u"]

    assert guard().run(state, 45, advance).rollbacks == 1
    assert np.abs(state["u"] - after(45)).max() < 1e-13


def test_coupled_fields_roll_back_an_image_and_give_output_once() -> None:
    def solve(faults: dict[int, float]) -> tuple[Array, list[int], int]:
        state = {"v": np.zeros(60), "p": np.sin(np.arange(60.0)), "image": np.zeros(60)}

        def advance(state: dict[str, Array], steps: range) -> None:
            v, p, image = state.values()
            for now in steps:
                p[30] += faults.pop(now, 0)
                v += 0.5 * (np.roll(p, -1) - p)
                p += 0.5 * (v - np.roll(v, 1))
                image += p**2

        sound = Guard(
            {"v": "v + r*(p[1] - p)", "p": "p + r*(next.v - next.v[-1])"},
            boundary="periodic",
            constants={"r": 0.5},
            roll_back=["image"],
            window_ends_every=10,
        )
        outputs: list[int] = []
        report = sound.run(state, 40, advance, lambda _, step: outputs.append(step))
        return state["image"], outputs, report.rollbacks

    (clean, outputs, none), (image, same_outputs, one) = solve({}), solve({25: 0.01})
    assert np.array_equal(image, clean) and (none, one) == (0, 1)
    assert same_outputs == outputs == sorted(set(outputs)) and {10, 20, 30, 40} <= set(outputs)


@pytest.mark.parametrize("truth", [bool, np.bool_])
def test_verified_ends_the_run_and_another_run_goes_on(truth: Any) -> None:
    u, own = after(0), guard()
    assert own.run(u, 45, flow, lambda _, step: truth(step < 20)).steps == 20
    assert own.run(u, range(20, 45), flow).steps == 45
    assert np.array_equal(u, after(45))


def fail(_: object) -> None:
    raise ZeroDivisionError


def press_ctrl_c(_: object) -> None:
    signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize(("step", "passed"), [(1, 0), (7, 0), (25, 20)])
@pytest.mark.parametrize(
    ("strike", "raised"), [(fail, ZeroDivisionError), (press_ctrl_c, KeyboardInterrupt)]
)
def test_exception_in_the_loop_leaves_the_last_state_that_passed(
    strike: Callable[[object], None], raised: type[BaseException], step: int, passed: int
) -> None:
    u, own = after(0), guard()
    with pytest.raises(raised):
        own.run(u, 45, struck(step, strike))
    assert own.report.steps == passed and np.array_equal(u, after(passed))
    own.run(u, range(passed, 45), flow)
    assert np.array_equal(u, after(45))


def test_exception_in_verified_leaves_the_state_that_it_was_shown() -> None:
    u, own = after(0), guard()
    with pytest.raises(ZeroDivisionError):
        own.run(u, 45, flow, lambda _, step: 1 / (step - 20))
    assert own.report.steps == 20 and np.array_equal(u, after(20))


def test_fault_that_comes_back_is_raised_and_logged(tmp_path: Path) -> None:
    u, own = after(0), guard(log=tmp_path / "log")
    with pytest.raises(CorruptionError, match="steps 20..30"):
        own.run(u, 45, struck(25, nudge, times=99))
    assert np.array_equal(u, after(20)) and not own.report.detections[-1].repaired
    assert json.loads((tmp_path / "log").read_text().splitlines()[0])["window"] == [20, 30]


def test_two_calls_catch_a_fault_and_take_a_new_source() -> None:
    def heated(u: Array, steps: range, f: float) -> None:
        for _ in steps:
            flow(u, range(1))
            u[1:-1, 1:-1] += f

    u, own = after(0), Guard(FLOW + " + f", boundary="fixed", data={"f": np.full(SHAPE, 0.5)})
    own.self_check(u, 0, lambda u, steps: heated(u, steps, 0.5))
    own.arm(0, u)
    heated(u, range(1), 0.5)
    assert own.check(1, u) is Verdict.CLEAN
    saved = u.copy()
    heated(u, range(1), 0.25)
    assert own.check(2, u) is Verdict.CORRUPT
    assert own.restore(u) == 1 and np.array_equal(u, saved)
    own.set_source("f", np.full(SHAPE, 0.25))
    heated(u, range(1), 0.25)
    assert own.check(2, u) is Verdict.CLEAN


def test_wrong_loop_is_no_soft_error() -> None:
    with pytest.raises(WrongKernelError, match=r"within \[2..7, 20..25\]"):
        guard().run(np.asfortranarray(after(0)), 45, struck(2, nudge, times=99))


def test_kernel_check_passes_a_right_kernel_and_places_a_late_bug() -> None:
    initial = after(0)
    assert 0 < check_kernel(FLOW, initial, 12, flow, boundary="fixed") < 1e-12
    with pytest.raises(WrongKernelError, match="after steps 0..8"):
        check_kernel(FLOW, initial, 12, struck(7, nudge, times=99), boundary="fixed")
    with pytest.raises(ZeroDivisionError):
        check_kernel(FLOW, initial, 12, struck(7, fail), boundary="fixed")
    assert np.array_equal(initial, after(0))


def on_two_ranks(rank: Callable[[int, Part], str]) -> list[str]:
    """Calls `rank` on a thread for each half of 16 cells."""
    meeting, slots = threading.Barrier(2, timeout=30), [np.zeros(0, np.int64)] * 2

    def join(index: int) -> str:
        def all_reduce(values: NDArray[np.int64], how: str) -> None:
            slots[index] = values.copy()
            meeting.wait()
            values[:] = getattr(np, how)(slots, axis=0)
            meeting.wait()

        return rank(index, Part([16], [8 * index], all_reduce))

    return list(ThreadPoolExecutor(2).map(join, range(2)))


MISFITS: dict[str, dict[str, Any]] = {
    "`ghosts`": {"ghosts": [4]},
    "`f` holds f32": {"data": {"f": np.ones(8, np.float32)}},
    "`u` holds an infinity or a NaN": {"state": np.full(8, np.nan)},
    "has dtype int64": {"state": np.ones(8, np.int64)},
    "`series` has 2 values": {"sources": [stencilguard.PointSource("u", [1], [0, 1])]},
}


@pytest.mark.parametrize("words", MISFITS)
def test_bad_input_on_one_rank_stops_both(words: str) -> None:
    def rank(index: int, part: Part) -> str:
        given: dict[str, Any] = {"state": np.ones(8), "data": {"f": np.ones(8)}}
        given |= MISFITS[words] if index else {}
        state = given.pop("state")
        with pytest.raises((TypeError, ValueError, stencilguard.GuardError)) as error:
            Guard("0.5*u + f", part=part, **given).run(state, 9, lambda *_: None)
        return str(error.value)

    first, second = on_two_ranks(rank)
    assert "failed on another rank" in first and words in second


def test_source_that_changes_on_one_rank_stops_both() -> None:
    def rank(index: int, part: Part) -> str:
        def advance(u: Array, steps: range) -> None:
            for now in steps:
                u[:] = 0.5 * u + 1
                f[3] += index * (now == 5)

        f = np.ones(8)
        with pytest.raises(CorruptionError) as error:
            Guard("0.5*u + f", data={"f": f}, part=part).run(np.ones(8), 9, advance)
        return str(error.value)

    first, second = on_two_ranks(rank)
    assert "failed on another rank" in first and "`f` changed at index [11]" in second


def test_exception_in_all_reduce_reaches_the_caller() -> None:
    with pytest.raises(ZeroDivisionError):
        guard(part=Part(SHAPE, (0, 0), lambda *_: 1 / 0)).plan(after(0))


def test_ctrl_c_in_any_all_reduce_leaves_the_last_state_that_passed() -> None:
    def interrupted(call: int) -> int | None:
        calls = itertools.count()
        part = Part(SHAPE, (0, 0), lambda *_: press_ctrl_c(0) if next(calls) == call else None)
        u, own = after(0), guard(part=part)
        try:
            own.run(u, 20, struck(15, nudge))
        except KeyboardInterrupt:
            assert np.array_equal(u, after(own.report.steps)), call
            return own.report.steps
        return None

    reached = itertools.takewhile(lambda step: step is not None, map(interrupted, range(999)))
    assert set(reached) == {0, 10}


def test_guard_from_before_a_fork_is_refused_in_the_child() -> None:
    own = armed()
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
        return
    try:
        signal.alarm(60)
        own.check(1, after(1))
    except ValueError as error:
        os._exit("`fork`" not in str(error))
    finally:
        os._exit(1)


def read_only(u: Array) -> Array:
    u.flags.writeable = False
    return u


def run(state: Any, **options: Any) -> None:
    guard(**options).run(state, 5, lambda *_: None)


def armed() -> Guard:
    own = guard()
    own.arm(0, after(0))
    return own


def reenter() -> None:
    own = guard()
    own.run(after(0), 5, lambda u, _: own.arm(0, u))


ONES = np.ones(SHAPE)
BAD_INPUT: dict[str, Callable[[], object]] = {
    "`state` is a NoneType": lambda: run(None),
    "`u` is a list": lambda: run({"u": [1.0]}),
    "`state` has dtype int64": lambda: run(np.ones(SHAPE, np.int64)),
    "`u` has dtype >f8": lambda: run({"u": np.ones(SHAPE, ">f8")}),
    "`u` holds f32": lambda: armed().check(1, after(0, np.float32)),
    "`f` holds f32": lambda: Guard("u + f", data={"f": after(0, np.float32)}).plan(ONES),
    "`state` is read-only": lambda: run(read_only(after(0))),
    "`state` has shape [0, 4]": lambda: run(np.ones((0, 4))),
    "`u` lies on a grid of shape [2, 2, 2, 2]": lambda: run(np.ones((2, 2, 2, 2))),
    "`u` has shape [27, 20]": lambda: armed().check(1, after(0).T),
    "`f` has shape [3]": lambda: Guard("u + f", data={"f": np.ones(3)}).plan(ONES),
    "`state` has strides [0, 1]": lambda: run(np.lib.stride_tricks.as_strided(ONES, SHAPE, (0, 8))),
    "`state` has strides of": lambda: run(np.ones(SHAPE, [("u", "f8"), ("tag", "i4")])["u"]),
    "`state` is not aligned": lambda: run(np.ones(33, np.uint8)[1:].view(np.float64).reshape(2, 2)),
    "`u` and `prev.u` have one name or one address": lambda: run({"u": ONES, "prev.u": ONES}),
    "the state holds `image`": lambda: run({"u": after(0), "image": ONES}),
    "`update`": lambda: Guard("u*u").plan(ONES),
    "`boundary`": lambda: run(ONES, boundary=[["periodic", "zero"], "zero"]),
    "`ghosts`": lambda: run(ONES, ghosts=1),
    "`probes`": lambda: run(ONES, probes="all"),
    "lookahead": lambda: run(ONES, lookahead=-1),
    "`steps` is -1": lambda: guard().run(ONES, -1, flow),
    "`steps` is 1.5": lambda: guard().run(ONES, 1.5, flow),  # type: ignore[arg-type]
    "`series` has 2 values": lambda: run(
        ONES, sources=[stencilguard.PointSource("u", (1, 1), [0, 1])]
    ),
    "`offset`": lambda: run(ONES, part=Part(SHAPE, (1, 0), lambda *_: None)),
    "call `plan` or `arm`": lambda: guard().check(1, ONES),
    "1 to 10, not 11": lambda: armed().check(11, ONES),
    "`arm` came during a run": reenter,
}


@pytest.mark.parametrize("words", BAD_INPUT)
def test_bad_input_is_named(words: str) -> None:
    with pytest.raises((TypeError, ValueError)) as error:
        BAD_INPUT[words]()
    assert words in str(error.value)
