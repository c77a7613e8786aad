"""Measures speed as instructions executed, for a machine whose time means nothing.

    ./dev arm64 python3 tests/bench/instructions.py

Each figure is the user-mode instructions of a whole command, with all its processes, start-up and
report, for each one that the program executes natively. perf counts them with the kernel's PMU.
"""
import argparse
import math
import os
import subprocess
import tempfile
from pathlib import Path

from workloads import ENVIRONMENT, FOLDER, PYTHON

SIMPROF = Path(os.environ.get("SIMPROF_BUILD", FOLDER.parents[2] / "build")) / "bin/simprof"
CALLGRIND = ["valgrind", "--tool=callgrind", "--callgrind-out-file=out"]
# Each of simprof's models, and callgrind doing the same job.
PAIRS = {"count": CALLGRIND, "sim": [*CALLGRIND, "--cache-sim=yes", "--branch-sim=yes"]}


def shrunk_workloads(scratch, scale):
    """Three programs of workloads.py, with this part of their input."""
    script = (FOLDER / "interp.py").read_text()
    for old, new in [(25000, 25000 * scale), (60000, 60000 * scale),
                     (28, 28 + math.log(scale, 1.618))]:
        script = script.replace(str(old), str(round(new)))
    query = (FOLDER / "query.sql").read_text().replace("< 100000", f"< {100000 * scale:.0f}")
    (scratch / "xz.in").write_bytes(Path(PYTHON).read_bytes()[:round(1_000_000 * scale)])
    return {"interp": [PYTHON, "-c", script], "sqlite": ["sqlite3", ":memory:", query],
            "xz": ["xz", "-6", "-T1", "-c", "xz.in"]}


def instructions(command, scratch):
    subprocess.run(["perf", "stat", "-x,", "-o", "count", "-e", "instructions:u", *command],
                   cwd=scratch, env=ENVIRONMENT, stdin=subprocess.DEVNULL, capture_output=True,
                   check=True)
    count = (scratch / "count").read_text().splitlines()[-1].partition(",")[0]
    if not count.isdigit():
        raise SystemExit("this machine has no counter of instructions")
    return int(count)


def print_row(name, native, ratios):
    cells = [f"{ours:.1f} | {theirs:.1f} | {theirs / ours:.1f}"
             for ours, theirs in zip(ratios[::2], ratios[1::2])]
    print(f"| {name} | {native} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scale", type=float, default=0.03,
                        help="the part of each workload's usual input to take (default 0.03)")
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help="interp, sqlite or xz")
    options = parser.parse_args()
    print("| Workload | Native, millions |", *(f"`{model}` | callgrind | Leaner by |"
                                               for model in PAIRS))
    print("|---|--:|" + "--:|--:|--:|" * len(PAIRS))
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        workloads = shrunk_workloads(scratch, options.scale)
        if unknown := set(options.names) - set(workloads):
            parser.error(f"there is no workload {unknown.pop()}")
        for name in options.names or workloads:
            native = instructions(workloads[name], scratch)
            rows.append([instructions([*tool, *workloads[name]], scratch) / native
                         for model, callgrind in PAIRS.items()
                         for tool in ([SIMPROF, f"--model={model}", "-o", "out"], callgrind)])
            print_row(f"`{name}`", round(native / 1e6), rows[-1])
    print_row("Geometric mean", "", [math.prod(column) ** (1 / len(rows)) for column in zip(*rows)])


if __name__ == "__main__":
    main()
