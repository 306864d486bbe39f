"""Times `stencilguard run`, with its guard on, beside plain C and Devito.

They take turns, with the same threads, and each ratio comes from one turn. Needs a C compiler with
OpenMP, and for the headline cases `pip install devito`. It builds the release binary itself.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import plain_c
from cases import HEADLINE, SWEEP, Case

HERE = Path(__file__).resolve().parent
Rate = Callable[[], float]


def settings(threads: int) -> dict[str, str]:
    quiet_openmp = {"DEVITO_LANGUAGE": "openmp", "DEVITO_LOGGING": "ERROR"}
    return os.environ | quiet_openmp | {"OMP_NUM_THREADS": str(threads)}


def build(is_narrow: bool) -> Path:
    target = HERE.parent.parent / ("target/avx2" if is_narrow else "target")
    flags = {"RUSTFLAGS": "--cfg disable_dispatch_avx512"} if is_narrow else {}
    command = ["cargo", "build", "--release", "--quiet", f"--target-dir={target}"]
    subprocess.run(command, cwd=HERE, env=os.environ | flags, check=True)
    return target / "release/stencilguard"


def compiled(case: Case, threads: int, is_narrow: bool, folder: Path) -> Rate:
    (folder / "plain.c").write_text(plain_c.program(case))
    options = ["-O3", "-march=native", "-fopenmp", *["-DTHREADS"] * (threads > 1)]
    options += ["-mno-avx512f"] * is_narrow
    subprocess.run(["cc", *options, "plain.c"], cwd=folder, check=True)
    program, environment = folder / "a.out", settings(threads)
    return lambda: float(subprocess.check_output(program, env=environment).split()[0])


@contextmanager
def devito(name: str, threads: int) -> Iterator[Rate]:
    server, pipe = [sys.executable, str(HERE / "by_devito.py"), name], subprocess.PIPE
    with subprocess.Popen(server, env=settings(threads), stdin=pipe, stdout=pipe) as process:

        def rate() -> float:
            assert process.stdin and process.stdout
            process.stdin.write(b"\n")
            process.stdin.flush()
            return float(process.stdout.readline())

        yield rate


def compare(name: str, threads: int, arguments: argparse.Namespace, folder: Path) -> str:
    case = (HEADLINE | SWEEP)[name]
    problem = folder / "problem.toml"
    problem.write_text(case.problem_file())
    planning = []

    def ours(*options: str) -> float:
        command = [arguments.binary, "run", problem, "--json", f"--threads={threads}", *options]
        result = json.loads(subprocess.check_output(command))
        planning.append(result["plan_seconds"])
        return float(result["points_per_second"])

    by_c, turns = compiled(case, threads, arguments.avx2, folder), range(arguments.turns)
    if name in HEADLINE:
        with devito(name, threads) as by_devito:
            rates = [(by_devito(), by_c(), ours()) for _ in turns]
        ratios = [guarded / max(peers) for *peers, guarded in rates]
    else:
        rates = [(ours("--guard=off"), by_c(), ours()) for _ in turns]
        ratios = [guarded / peer for _, peer, guarded in rates]
    columns = reversed(list(zip(*rates, strict=True)))
    medians = " | ".join(f"{statistics.median(column) / 1e9:.2f}" for column in columns)
    spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f}–{max(ratios):.2f})"
    return f"| {name} | {threads} | {medians} | {spread} | {max(planning):.2f} s |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join(HEADLINE | SWEEP))
    parser.add_argument("--sweep", action="store_true", help="other shapes and stencils, beside C")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--avx2", action="store_true", help="build both without AVX-512")
    parser.add_argument("--binary", help="time this build")
    arguments = parser.parse_args()
    arguments.binary = arguments.binary or build(arguments.avx2)
    third = "Unguarded | Ratio to C" if arguments.sweep else "Devito | Ratio to the faster"
    print(f"| Gpoints/s | Threads | Guarded | Plain C | {third} | Planning |\n{'|---' * 7}|")
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.cases or (SWEEP if arguments.sweep else HEADLINE):
            for threads in arguments.threads:
                print(compare(name, threads, arguments, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
