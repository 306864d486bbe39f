"""Problems on the engine, from Python."""

import signal
import threading
from pathlib import Path

import numpy as np
import pytest

import stencilguard

PROBLEM = """
shape = [40]
steps = 30
precision = "{}"
boundary = "periodic"
[[field]]
name = "u"
initial = "sin(i)"
update = "0.75*u + 0.25*u[-1]"
[[receiver]]
name = "trace"
field = "u"
at = [[7]]
"""


@pytest.mark.parametrize(("precision", "dtype"), [("f32", np.float32), ("f64", np.float64)])
def test_problem_file_gives_what_numpy_does(tmp_path: Path, precision: str, dtype: type) -> None:
    (tmp_path / "drift.toml").write_text(PROBLEM.format(precision))
    solution = stencilguard.run(tmp_path / "drift.toml")
    u = np.sin(np.arange(40))
    for _ in range(30):
        u = 0.75 * u + 0.25 * np.roll(u, 1)
    assert solution.arrays["u"].dtype == dtype and solution.report.steps == 30
    assert np.abs(solution.arrays["u"] - u).max() < 30 * np.finfo(solution.arrays["u"].dtype).eps
    assert solution.arrays["trace"][-1, 0] == solution.arrays["u"][7]


def test_catalogue_problem_takes_the_options_of_the_command_line() -> None:
    solution = stencilguard.run("heat-2d", size=24, steps=16, bits=30, lookahead=4)
    assert solution.arrays["u"].shape == (24, 24) and solution.guarantee.bits >= 30
    assert (solution.report.windows, solution.report.detections) == (4, ())


def test_ctrl_c_ends_a_run_during_which_other_threads_go_on() -> None:
    # The timer's thread needs the GIL, and without its signal the run would take days.
    threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        stencilguard.run("heat-1d", size=100, steps=10**12, lookahead=8)


def test_unknown_problem_is_named() -> None:
    with pytest.raises(ValueError, match="heat-9d"):
        stencilguard.run("heat-9d")
