"""`plan` agrees with `run`, and a report tells of a tripwire that has widened."""

import numpy as np
import pytest

from stencilguard import Guard, PointSource

SOUND = {"v": "v + 0.5*(p - p[-1])", "p": "p + 0.5*(next.v[1] - next.v)"}
REJECTED = {
    "`p` has shape [32]": ({}, {"v": 33, "p": 32}),
    "`p` is missing": ({}, {"v": 32}),
    "the state holds `image`": ({}, {"v": 32, "p": 32, "image": 32}),
    "`image` is missing": ({"roll_back": ["image"]}, {"v": 32, "p": 32}),
    "too few for 10 steps": (
        {"steps": 10, "sources": [PointSource("p", [3], [0, 1])]},
        {"v": 32, "p": 32},
    ),
}


@pytest.mark.parametrize("message", REJECTED)
def test_plan_rejects_what_run_rejects(message):
    options, lengths = REJECTED[message]
    state = {name: np.ones(length) for name, length in lengths.items()}
    with pytest.raises(ValueError) as from_run:
        Guard(SOUND, **options).run(state, 10, lambda *_: None)
    with pytest.raises(ValueError) as from_plan:
        Guard(SOUND, **options).plan(state)
    assert message in str(from_run.value)
    assert str(from_plan.value) == str(from_run.value)


def test_report_has_the_sensitivity_of_a_widened_tripwire():
    def run(bias):
        def advance(u, steps):
            for step in steps:
                u += np.float32(0.2) * (np.roll(u, 1) + np.roll(u, -1) - 2 * u)
                u[9] -= bias * (step == 75)

        guard = Guard("u + 0.2*(u[-1] + u[1] - 2*u)", boundary="periodic", lookahead=20, bits=0)
        return guard.run(np.ones(64, np.float32), 100, advance)

    assert run(0).widened_tripwire is None
    widened = run(1e-4).widened_tripwire
    assert widened.field == "u" and widened.factor > 3
    assert 1e-4 < widened.sensitivity < 1e-2
    assert f"{widened.sensitivity:.1e}".replace("e-0", "e-") in str(widened)
