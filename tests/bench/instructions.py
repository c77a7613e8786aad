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

ROOT = FOLDER.parents[2]
SIMPROF = Path(os.environ.get("SIMPROF_BUILD", ROOT / "build")) / "bin/simprof"
CALLGRIND = ["valgrind", "--tool=callgrind", "--callgrind-out-file=out"]
# Each of simprof's models, and callgrind doing the same job.
PAIRS = {"count": CALLGRIND, "sim": [*CALLGRIND, "--cache-sim=yes", "--branch-sim=yes"]}


# These are smaller than the usual workloads, as callgrind needs minutes of emulation even for them.
SORT = """#include <stdio.h>
#include <stdlib.h>
static int compare(const void *a, const void *b) { return *(int *)a - *(int *)b; }
int main(void) {
    enum { COUNT = 30000 };
    int *numbers = malloc(COUNT * sizeof *numbers);
    for (int i = 0; i < COUNT; i++)
        numbers[i] = rand();
    qsort(numbers, COUNT, sizeof *numbers, compare);
    printf("%d\\n", numbers[COUNT / 2]);
}
"""
DICTIONARY = """d = {}
for i in range(8000):
    d[str(i % 500)] = d.get(str(i % 500), 0) + i * i
"""


def small_workloads(scratch):
    subprocess.run(["gcc", "-O2", "-xc", "-", "-o", scratch / "sort"], input=SORT, text=True,
                   check=True)
    pages = sorted((ROOT / "docs").glob("*.md"))
    (scratch / "text").write_bytes(b"".join(page.read_bytes() for page in pages)[:128 << 10])
    return {"qsort": ["./sort"], "gzip": ["gzip", "-c", "text"],
            "python": [PYTHON, "-S", "-c", DICTIONARY]}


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
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help="qsort, gzip or python")
    options = parser.parse_args()
    print("| Workload | Native, millions |", *(f"`{model}` | callgrind | Leaner by |"
                                               for model in PAIRS))
    print("|---|--:|" + "--:|--:|--:|" * len(PAIRS))
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        workloads = small_workloads(scratch)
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
