"""Runs each job at one size and at ten times that, and prints how its time and memory grow.

The time is that of the whole process: reading, planning, stepping and writing.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from array import array
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COLUMNS = 1000
Job = Callable[[int], str]


def side(length: int, axes: int, factor: int) -> int:
    return round(length * float(factor ** (1 / axes)))


def from_file(suffix: str, factor: int) -> str:
    """A step of heat on a million values, times `factor`, that are read from a file."""
    rows, row = 1000 * factor, [1 + column / 7 for column in range(COLUMNS)]
    if suffix == "npy":
        header = f"{{'descr': '<f8', 'fortran_order': False, 'shape': ({rows}, {COLUMNS})}}"
        first = b"\x93NUMPY\x01\x00\x76\x00" + f"{header:117}\n".encode()
        line = array("d", row).tobytes()
    else:
        first, line = b"", f"{','.join(map(repr, row))}\n".encode()
    with open(f"u.{suffix}", "wb") as file:
        file.writelines([first, *[line] * rows])
    Path("read.toml").write_text(
        f'shape = [{rows}, {COLUMNS}]\nsteps = 1\n[[field]]\nname = "u"\n'
        f'initial = {{ file = "u.{suffix}" }}\nupdate = "(u[-1,0] + u[0,1]) / 2"\n'
    )
    return "run read.toml"


JOBS: dict[str, Job] = {
    "Cells, heat-1d": lambda k: f"run heat-1d --steps 1000 --size {3_000_000 * k}",
    "Cells, heat-2d": lambda k: f"run heat-2d --steps 1000 --size {side(2000, 2, k)}",
    "Cells, heat-3d": lambda k: f"run heat-3d --steps 300 --size {side(160, 3, k)}",
    "Cells, wave-2d": lambda k: f"run wave-2d --steps 500 --size {side(1400, 2, k)}",
    "Cells, fdtd-2d": lambda k: f"run fdtd-2d --steps 200 --size {side(1000, 2, k)}",
    "Cells read from text": lambda k: from_file("csv", k),
    "Cells read from .npy": lambda k: from_file("npy", k),
    "Cells written to .npz": lambda k: f"run heat-2d --steps 1 --size {side(2000, 2, k)} -o u.npz",
    "Steps, heat-2d": lambda k: f"run heat-2d --size 500 --steps {10_000 * k}",
    "Steps, shot-2d": lambda k: f"run shot-2d --size 300 --steps {2000 * k}",
    "Zones, LULESH": lambda k: f"lulesh --guard standard -q -i 50 -s {side(45, 3, k)}",
    "Cycles, LULESH": lambda k: f"lulesh --guard standard -q -s 30 -i {90 * k}",
    "Trials": lambda k: f"campaign heat-2d --size 128 --trials {1000 * k}",
}


def measure(command: list[str]) -> tuple[float, float]:
    """The seconds, and the most megabytes in use."""
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/stencilguard")
    binary = str(parser.parse_args().binary.resolve())
    print(f"| Ten times the | Seconds | Ratio | MB | Ratio |\n{'|---' * 5}|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name, job in JOBS.items():
            sizes = []
            for factor in (1, 10):
                command = [binary, *job(factor).split()]
                runs = [measure(command) for _ in range(3)]
                sizes.append([statistics.median(column) for column in zip(*runs, strict=True)])
            cells = [f"{a:.3g} to {b:.4g} | {b / a:.1f}" for a, b in zip(*sizes, strict=True)]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
