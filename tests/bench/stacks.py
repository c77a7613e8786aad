"""Prints a Markdown table of what it costs to follow many goroutines, and deep ones."""
import argparse
import os
import resource
import subprocess
import tempfile

from speed import ROOT, SIMPROF, print_table

CASES = [*((f"{count:,} blocked goroutines", "blocked", count) for count in (20_000, 200_000)),
         *((f"A million switches, {levels:,} calls deep", "deep", levels)
           for levels in (10, 10_000))]


def cpu_seconds(command):
    def so_far():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime
    before = so_far()
    subprocess.run(command, check=True, env={**os.environ, "GOMAXPROCS": "1"})
    return so_far() - before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-r", "--runs", type=int, default=3, help="the least time is shown")
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        subprocess.run(["go", "build", ROOT / "tests/programs/stacks/goroutines.go"], check=True)
        rows = [["Program", "Native s", "`--model=count` s"]]
        for label, kind, size in CASES:
            native = ["./goroutines", kind, str(size)]
            profiled = [SIMPROF, "run", "-q", "--model=count", "-o", "profile.out", *native]
            rows.append([label, *(f"{min(cpu_seconds(command) for _ in range(runs)):.2f}"
                                  for command in (native, profiled))])
        print_table(rows)


if __name__ == "__main__":
    main()
