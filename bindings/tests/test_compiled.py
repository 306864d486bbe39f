"""The C library and the Fortran module. The claims are the cases of `programs`."""

import os
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import pytest

Build = Callable[[str, str], Path]
BINDINGS = Path(__file__).parents[1]
C = "cc -std=c11 -Wall -Wpedantic -Werror"
MPIRUN = ["mpirun.openmpi", "--oversubscribe", "--mca", "btl", "self,vader", "-n"]
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


def output(*command: object, code: int = 0) -> str:
    words = ["timeout", "120", *map(str, command)]
    done = subprocess.run(
        words, check=False, env=os.environ | AS_ROOT, capture_output=True, text=True
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def cases(source: str) -> list[str]:
    found = re.findall(r'(?:CASE\(|case \(")(\w+)', (BINDINGS / source).read_text())
    assert found
    return found


LOOPS, MISUSE, FORTRAN = (f"tests/programs/{name}" for name in ("loops.c", "misuse.c", "loops.f90"))


@pytest.mark.parametrize("case", cases(LOOPS))
@pytest.mark.parametrize("flags", ["-O1", "-Ofast -march=native", "-Ofast -DSINGLE"])
def test_c_loop(build: Build, flags: str, case: str) -> None:
    output(build(f"{C} {flags}", LOOPS), case)


@pytest.mark.parametrize("case", cases(MISUSE))
def test_c_misuse(build: Build, case: str) -> None:
    output(build(C, MISUSE), case)


@pytest.mark.parametrize("case", cases(FORTRAN))
@pytest.mark.parametrize(
    "flags", ["-fcheck=bounds -ffpe-trap=invalid,zero,overflow", "-Ofast -march=native"]
)
def test_fortran_loop(build: Build, flags: str, case: str) -> None:
    output(build(f"gfortran -std=f2018 {flags}", FORTRAN), case)


def test_fortran_stops_on_an_error_that_no_stat_takes(build: Build) -> None:
    program = build("gfortran -std=f2018 -Ofast -march=native", FORTRAN)
    assert "stencilguard: `boundary`" in output(program, "unheeded", code=1)


def test_header_is_valid_cxx() -> None:
    output(
        "c++", "-fsyntax-only", "-Wall", "-Werror", "-xc++", BINDINGS / "c/include/stencilguard.h"
    )


@pytest.mark.parametrize("level", ["-O2", "-Ofast"])
@pytest.mark.parametrize(("compiler", "example"), [(C, "heat.c"), ("gfortran", "heat.f90")])
def test_example_repairs_its_fault(build: Build, compiler: str, example: str, level: str) -> None:
    lines = output(build(f"{compiler} {level}", f"examples/{example}")).splitlines()
    assert "bits on every cell and step" in lines[0]
    assert [line.split(":")[0] for line in lines[1:]] == ["repaired"]


@pytest.mark.parametrize("example", ["heat.py", "acoustic_devito.py"])
def test_python_example_repairs_its_fault(example: str) -> None:
    assert "repaired: steps" in output(sys.executable, BINDINGS / "examples" / example)


@pytest.mark.parametrize("ranks", [1, 3])
def test_mpi_example_repairs_a_fault_beside_a_cut(build: Build, ranks: int) -> None:
    text = output(*MPIRUN, ranks, build("mpicc.openmpi -Ofast", "examples/heat_mpi.c"))
    assert "bits on every cell and step" in text
    assert text.count("repaired") == 1 and "not repaired" not in text


def test_fortran_ranks_repair_a_fault_and_match_one_process(build: Build) -> None:
    output(*MPIRUN, 2, build("mpifort.openmpi -Ofast", "tests/programs/ranks.f90"))


def test_cmake_builds_the_examples_shared_and_static(tmp_path: Path) -> None:
    prefix = os.environ["STENCILGUARD_PREFIX"]
    output("cmake", "-S", BINDINGS / "examples", "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    output("cmake", "--build", tmp_path)
    for program in ("heat_c", "heat_static", "heat_fortran"):
        assert "\nrepaired: steps" in output(tmp_path / program)
        assert ("libstencilguard" in output("ldd", tmp_path / program)) == (
            program != "heat_static"
        )
