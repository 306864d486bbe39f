"""Faults in the caller's own arrays, and runs that must not end as a success."""

import numpy as np
import pytest

import stencilguard
from stencilguard import CorruptionError, Guard, Verdict, WrongKernelError

SHAPE = (24, 30)
COEFFICIENTS = {"c": lambda c: c, "c^2": lambda c: c * c}


def compute_laplacian(u):
    return sum(np.roll(u, shift, axis) for shift in (1, -1) for axis in (0, 1)) - 4 * u


def flip_bit(array, index, bit):
    array.view(f"u{array.itemsize}")[index] ^= 1 << bit


def run_diffusion(spelling, c, fault_step=None, bit=0, passed_array=None):
    """Flips `bit` of `c[7, 9]` before `fault_step`. The guard gets `passed_array` or `c`."""
    u, pending = np.random.default_rng(0).random(SHAPE).astype(c.dtype), {fault_step}

    def advance(u, steps):
        for step in steps:
            if step in pending:
                pending.clear()
                flip_bit(c, (7, 9), bit)
            u += COEFFICIENTS[spelling](c) * compute_laplacian(u)

    update = f"u + {spelling}*(u[-1,0] + u[1,0] + u[0,-1] + u[0,1] - 4*u)"
    data = {"c": c if passed_array is None else passed_array}
    return u, Guard(update, boundary="periodic", data=data, lookahead=10).run(u, 40, advance)


@pytest.mark.parametrize("spelling", COEFFICIENTS)
@pytest.mark.parametrize(("dtype", "bit"), [("f4", 3), ("f4", 22), ("f8", 50), ("f8", 62)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("fault_step", [1, 25])
def test_flip_in_writable_data_is_repaired_in_place(spelling, dtype, bit, order, fault_step):
    original = np.full(SHAPE, 0.2, dtype, order)
    c = original.copy(order)
    with np.errstate(all="ignore"):
        u, report = run_diffusion(spelling, c, fault_step, bit)
    assert np.array_equal(c, original) and np.array_equal(u, run_diffusion(spelling, c)[0])
    [found] = report.detections
    assert found.repaired and (found.field, found.region) == ("c", (range(7, 8), range(9, 10)))


@pytest.mark.parametrize("spelling", COEFFICIENTS)
def test_flip_in_read_only_data_names_the_array_and_the_index(spelling):
    c = np.full(SHAPE, 0.2)
    read_only = c.view()
    read_only.flags.writeable = False
    with pytest.raises(CorruptionError, match=r"`c` changed at index \[7, 9\]") as error:
        run_diffusion(spelling, c, 25, 50, read_only)
    assert "kernel" not in str(error.value) and c[7, 9] != 0.2


def diffuse(u, steps):
    for _ in steps:
        u += 0.2 * compute_laplacian(u)


def create_guard(**options):
    update = "u + 0.2*(u[-1,0] + u[1,0] + u[0,-1] + u[0,1] - 4*u)"
    return Guard(update, boundary="periodic", lookahead=10, **options)


def run_imaging(verified):
    state = {"u": np.random.default_rng(0).random(SHAPE), "image": np.zeros(SHAPE)}

    def advance(state, steps):
        for _ in steps:
            diffuse(state["u"], range(1))
            state["image"] += state["u"]

    return state, create_guard(roll_back=["image"]).run(state, 30, advance, verified)


@pytest.mark.parametrize(("name", "fault_step"), [("image", 10), ("image", 30), ("u", 30)])
def test_flip_between_windows_is_repaired(name, fault_step):
    def flip_once(state, step):
        if step == fault_step:
            flip_bit(state[name], (3, 4), 55)

    (state, report), (clean, _) = run_imaging(flip_once), run_imaging(None)
    assert np.array_equal(state[name], clean[name])
    assert [(found.field, found.repaired) for found in report.detections] == [(name, True)]


def test_image_that_the_program_resets_between_windows_is_no_fault():
    state, report = run_imaging(lambda state, _: state["image"].fill(0))
    assert not state["image"].any() and not report.detections


@pytest.mark.parametrize("update", [lambda _: 0, lambda count: count + 1, lambda count: count / 3])
def test_single_value_that_the_program_changes_between_windows_is_kept(update):
    def advance(state, steps):
        diffuse(state["u"], steps)

    def change_count(state, _):
        state["count"][0] = update(state["count"][0])

    state = {"u": np.ones(SHAPE), "count": np.array([2.0])}
    report = create_guard(roll_back=["count"]).run(state, 20, advance, change_count)
    assert state["count"][0] == update(update(2.0)) and not report.detections


def test_loop_that_counts_its_steps_in_a_roll_back_array_passes_the_self_check():
    wavelet = np.arange(1.0, 21.0)

    def advance(state, steps):
        for _ in steps:
            diffuse(state["u"], range(1))
            state["u"][5, 5] += wavelet[int(state["count"][0])]
            state["count"] += 1

    sources = [stencilguard.PointSource("u", (5, 5), wavelet)]
    state = {"u": np.zeros(SHAPE), "count": np.zeros(1)}
    assert create_guard(roll_back=["count"], sources=sources).run(state, 20, advance).steps == 20


def test_loop_that_is_right_only_on_its_own_data_can_skip_the_test_data(monkeypatch):
    def advance(u, steps):
        for _ in steps:
            u[:14] += 0.2 * compute_laplacian(u)[:14]

    u = np.zeros(SHAPE)
    u[7, 7] = 1
    with pytest.raises(WrongKernelError, match="STENCILGUARD_SELF_CHECK=state"):
        create_guard().run(u, 6, advance)
    monkeypatch.setenv("STENCILGUARD_SELF_CHECK", "state")
    assert create_guard().run(u, 6, advance).steps == 6


def test_flip_in_data_before_planning_is_repaired():
    c, u = np.full(SHAPE, 0.3), np.ones(SHAPE)
    guard = Guard("c*u", data={"c": c})
    flip_bit(c, (7, 9), 53)
    report = guard.run(u, 6, lambda u, steps: [np.multiply(u, c, out=u) for _ in steps])
    assert np.ptp(u) == 0 and [found.field for found in report.detections] == ["c"]


def test_flip_in_the_state_during_planning_is_repaired():
    u, calls = np.random.default_rng(0).random(SHAPE), []
    expected = u.copy()
    diffuse(expected, range(20))

    def flip_in_third_call(*_):
        # The guard reduces over its single rank while it plans.
        calls.append(None)
        if len(calls) == 3:
            flip_bit(u, (3, 4), 55)

    guard = create_guard(part=stencilguard.Part(SHAPE, (0, 0), flip_in_third_call))
    assert len(guard.run(u, 20, diffuse).detections) == 1 and np.array_equal(u, expected)


@pytest.mark.parametrize(("dtype", "change"), [("f8", 1e30), ("f4", 0.05)])
def test_observer_shows_only_verified_states(monkeypatch, dtype, change):
    monkeypatch.setenv("STENCILGUARD", "observe")
    u, seen, pending = np.ones(SHAPE, dtype), [], {15}

    def advance(u, steps):
        for step in steps:
            u[5, 5] += change * (step in pending)
            pending.discard(step)
            diffuse(u, range(1))

    try:
        create_guard().run(u, 30, advance, lambda u, step: seen.append(float(u.max())))
        assert (u == 1).all()
    except CorruptionError as error:
        assert "observe" in str(error) and u.max() > 1
    assert set(seen) == {1.0}


def test_observer_reports_a_wrong_loop_that_keeps_every_sum(monkeypatch):
    monkeypatch.setenv("STENCILGUARD", "observe")
    u = np.tile([1.0, 2.0], 4)
    with pytest.raises(WrongKernelError):
        Guard("0.5*u + 0.25*(u[-1] + u[1])", boundary="periodic").run(u, 20, lambda *_: None)


def test_finish_fails_until_a_suspect_state_is_restored():
    guard = Guard("2*u - prev.u + 0.75*(u[-1] + u[1] - 2*u)", boundary="periodic", lookahead=50)
    u = np.sin(np.arange(200) * np.pi / 100).astype("f4")
    state = {"u": u, "prev.u": u.copy()}
    guard.arm(0, state)
    for step in range(50):
        u = state["u"]
        u[100] += 0.02 * (step == 25)
        state["u"] = 2 * u - state["prev.u"] + 0.75 * (np.roll(u, 1) + np.roll(u, -1) - 2 * u)
        state["prev.u"] = u
    assert guard.check(50, state) is Verdict.SUSPECT
    with pytest.raises(CorruptionError, match="suspect"):
        guard.finish()
    assert guard.restore(state) == 0
    guard.finish()
