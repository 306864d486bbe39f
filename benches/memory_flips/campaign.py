"""Flips one bit of a running shot's memory per trial, from outside the process.

The shot reads a velocity model and a wavelet from files, and records traces. Each flip comes at a
uniform time between the end of loading and the exit, in a uniform bit of the resident, private,
writable memory. It needs NumPy, Linux, and for the C forms the library on PKG_CONFIG_PATH.
"""

import argparse
import json
import mmap
import os
import random
import re
import signal
import statistics
import subprocess
import tempfile
import time
import zipfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Arrays = list[NDArray[np.float64]]

N, STEP_COUNT = 160, 600
SOURCE_ROW, SOURCE_COLUMN, RECEIVER_COLUMN = 80, 12, 5
UPDATE = "2*u - prev.u + c^2*(u[-1,0] + u[1,0] + u[0,-1] + u[0,1] - 4*u)"
PROBLEM = f"""shape = [{N}, {N}]
steps = {STEP_COUNT}
boundary = "fixed"
[[field]]
name = "u"
update = "{UPDATE}"
[[field]]
name = "c"
initial = {{ file = "velocity.npy" }}
[[source]]
field = "u"
at = [[{SOURCE_ROW}, {SOURCE_COLUMN}]]
series = {{ file = "wavelet.npy" }}
[[receiver]]
name = "traces"
field = "u"
at = {{ from = [0, {RECEIVER_COLUMN}], to = [{N - 1}, {RECEIVER_COLUMN}], count = {N} }}
"""
FORMS = ["cli", "cli-off", "run+rows", "two-calls+rows", "run", "two-calls", "off"]
OUTCOMES = ["masked", "repaired", "detected", "crashed", "silent"]


@dataclass
class Program:
    command: list[str]
    output: Path

    def start(self) -> subprocess.Popen[bytes]:
        """Returns once the program has loaded its inputs."""
        self.output.unlink(missing_ok=True)
        child = subprocess.Popen(
            self.command, bufsize=0, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        assert child.stdout
        child.stdout.readline()
        return child

    def read_output(self) -> Arrays:
        if self.output.suffix == ".npz":
            with np.load(self.output) as archive:
                return [archive["u"].ravel(), archive["traces"].ravel()]
        return np.split(np.fromfile(self.output), [N * N])


def write_inputs() -> None:
    depth = np.indices((N, N))[1]
    velocity = 0.3 + 0.1 * (depth // 40) + 0.02 * np.random.default_rng(0).random((N, N))
    phase = (np.pi * (0.02 * np.arange(STEP_COUNT) - 1.5)) ** 2
    for name, values in {"velocity": velocity, "wavelet": (1 - 2 * phase) * np.exp(-phase)}.items():
        np.save(name, values)
        values.tofile(f"{name}.bin")
    Path("shot.toml").write_text(PROBLEM)


def build_program(form: str, binary: str) -> Program:
    if form.startswith("cli"):
        guard = "off" if form == "cli-off" else "data"
        options = ["--threads", "1", "--guard", guard, "-o", "out.npz"]
        return Program([binary, "run", "shot.toml", *options], Path("out.npz"))
    query = ["pkg-config", "--cflags", "--libs", "stencilguard"]
    macros = {
        "N": N,
        "STEP_COUNT": STEP_COUNT,
        "SOURCE_ROW": SOURCE_ROW,
        "SOURCE_COLUMN": SOURCE_COLUMN,
        "RECEIVER_COLUMN": RECEIVER_COLUMN,
        "UPDATE": json.dumps(UPDATE),
    }
    flags = [f"-D{name}={value}" for name, value in macros.items()]
    flags += subprocess.check_output(query, text=True).split()
    subprocess.run(["cc", "-O2", Path(__file__).with_name("shot.c"), *flags], check=True)
    return Program(["./a.out", form], Path("out.bin"))


def list_resident_pages(pid: int) -> list[int]:
    pages: list[int] = []
    maps = Path(f"/proc/{pid}/maps").read_text()
    with open(f"/proc/{pid}/pagemap", "rb", buffering=0) as pagemap:
        for bounds in re.findall(r"^(\w+)-(\w+) rw-p", maps, re.MULTILINE):
            first, end = (int(bound, 16) // mmap.PAGESIZE for bound in bounds)
            entries = np.frombuffer(os.pread(pagemap.fileno(), 8 * (end - first), 8 * first), "u8")
            pages.extend(first + int(index) for index in np.flatnonzero(entries >> np.uint64(63)))
    return pages


def flip_random_bit(pid: int, rng: random.Random) -> bool:
    """Returns False if the process has already exited."""
    os.kill(pid, signal.SIGSTOP)
    status = os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    if not status or status.si_code != os.CLD_STOPPED:
        return False
    address = rng.choice(list_resident_pages(pid)) * mmap.PAGESIZE + rng.randrange(mmap.PAGESIZE)
    with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
        [byte] = os.pread(memory.fileno(), 1, address)
        os.pwrite(memory.fileno(), bytes([byte ^ 1 << rng.randrange(8)]), address)
    os.kill(pid, signal.SIGCONT)
    return True


def measure_error(program: Program, clean: Arrays) -> float:
    """Returns the largest error of any output, relative to that output's peak."""
    try:
        pairs = zip(program.read_output(), clean, strict=True)
        errors = [np.abs(own - right).max() / np.abs(right).max() for own, right in pairs]
    except (OSError, ValueError, KeyError, zipfile.BadZipFile):
        return np.inf
    return float(np.nan_to_num(errors, nan=np.inf).max())


def run_clean(program: Program) -> tuple[float, bytes]:
    """Returns the seconds after loading, and what the program prints in them."""
    child = program.start()
    started = time.perf_counter()
    text, _ = child.communicate()
    if child.returncode:
        raise SystemExit(f"{program.command} exits with {child.returncode} without a fault")
    return time.perf_counter() - started, text


def run_campaign(program: Program, trial_count: int, bits: int, seed: int) -> None:
    clean_runs = [run_clean(program) for _ in range(9)]
    seconds, clean = statistics.median(run[0] for run in clean_runs), program.read_output()
    stated_bits = re.search(rb"(\d+) bits", clean_runs[0][1])
    bits = int(stated_bits[1]) if stated_bits else bits
    rng, outcomes, largest_passed = random.Random(seed), Counter[str](), 0.0
    while outcomes.total() < trial_count:
        child = program.start()
        # The margin lets flips reach the end of a run that is slower than the median.
        time.sleep(rng.uniform(0, 1.25 * seconds))
        is_flipped = flip_random_bit(child.pid, rng)
        try:
            text, _ = child.communicate(timeout=10 + 100 * seconds)
        except subprocess.TimeoutExpired:
            child.kill()
            text, _ = child.communicate()
        if not is_flipped:
            continue
        if child.returncode:
            outcomes["detected" if child.returncode in (3, 4) else "crashed"] += 1
        elif (error := measure_error(program, clean)) > 2.0**-bits:
            outcomes["silent"] += 1
        else:
            outcomes["repaired" if b"repaired" in text else "masked"] += 1
            largest_passed = max(largest_passed, error)
    counts = " | ".join(str(outcomes[outcome]) for outcome in OUTCOMES)
    print(f"{bits} | {counts} | {largest_passed:.1e} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--bits", type=int, default=15, help="the tolerance of unguarded forms")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--binary", default="target/release/stencilguard", type=os.path.abspath)
    arguments = parser.parse_args()
    print("| form | bits |", " | ".join(OUTCOMES), "| largest error that is not silent |")
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        write_inputs()
        for form in arguments.forms:
            program = build_program(form, arguments.binary)
            print(f"| {form} | ", end="")
            run_campaign(program, arguments.trials, arguments.bits, arguments.seed)


if __name__ == "__main__":
    main()
