"""Builds test programs against the installed tree that STENCILGUARD_PREFIX names."""

import os
import shlex
import signal
import subprocess
from collections.abc import Callable
from functools import cache
from pathlib import Path

import pytest

# A background job inherits an ignored Ctrl-C, and the run that it should stop would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def build(tmp_path_factory: pytest.TempPathFactory) -> Callable[[str, str], Path]:
    """`build(command, source)` compiles a file of `bindings` once, with pkg-config's flags."""
    search = {"PKG_CONFIG_PATH": os.environ["STENCILGUARD_PREFIX"] + "/lib/pkgconfig"}

    @cache
    def compiled(command: str, source: str) -> Path:
        package = "stencilguard-fortran" if source.endswith(".f90") else "stencilguard"
        query = ["pkg-config", "--cflags", "--libs", package]
        flags = shlex.split(subprocess.check_output(query, env=os.environ | search, text=True))
        folder, path = tmp_path_factory.mktemp("program"), Path(__file__).parents[1] / source
        subprocess.run([*command.split(), str(path), *flags, "-lm"], cwd=folder, check=True)
        return folder / "a.out"

    return compiled
