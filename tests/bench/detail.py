"""Compares the cycles of --model=sim with those of --model=detail on short runs, where they differ
most, and the time that detail takes with callgrind's. Prints a Markdown table."""
import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from accuracy import Bench, print_table
from accuracy_programs import COUNT_WORDS, write_words
from speed import MODES, SIMPROF, names_from
from workloads import PYTHON

PROGRAMS = {
    "python-start": [PYTHON, "-c", "pass"],
    "python-imports": [PYTHON, "-c", "import argparse, decimal, json, logging"],
    "perl-start": ["perl", "-Mstrict", "-MPOSIX", "-e", "1"],
    "cc1": ["COMPILER", "-quiet", "-O2", "sum.c", "-o", "sum.s"],
    "xz": ["xz", "-6", "-T1", "-c", "small.bin"],
    "zstd": ["zstd", "-12", "--single-thread", "--no-asyncio", "-c", "small.bin"],
    "gzip": ["gzip", "-c", "small.bin"],
    "sort": ["sort", "--parallel=1", "words.txt"],
    "gawk": ["gawk", COUNT_WORDS, "words.txt"],
    "objdump": ["objdump", "-d", "/usr/bin/env"],
}


def read_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-p", "--programs", type=names_from(PROGRAMS), default=list(PROGRAMS),
                        metavar="NAME,...", help=f"some of {', '.join(PROGRAMS)}")
    parser.add_argument("-r", "--runs", type=int, default=3,
                        help="runs of sim, which differ as addresses do (default: 3)")
    parser.add_argument("--cpu", default="host", help="simprof's option (default: host)")
    parser.add_argument("--no-callgrind", dest="callgrind", action="store_false",
                        help="leave the comparison of times out")
    arguments = parser.parse_args()
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    return arguments


def write_inputs(scratch):
    (scratch / "small.bin").write_bytes(Path(PYTHON).read_bytes()[-100_000:])
    (scratch / "sum.c").write_text("int f(int n) { int s = 0; while (n--) s += n * n; return s; }")
    write_words(scratch, 60_000)


def compare(bench, command, arguments):
    """Returns the cells of one row."""
    def simprof(model):
        return [SIMPROF, "run", "-q", f"--cpu={arguments.cpu}", f"--model={model}",
                "-o", "profile.out", "--", *command]

    def seconds(whole_command):
        usage = bench.run(whole_command)
        return usage.ru_utime + usage.ru_stime

    detail_seconds = seconds(simprof("detail"))
    detail = bench.last_totals()
    gaps = [bench.totals(simprof("sim"))["Cycles"] / detail["Cycles"] - 1
            for _ in range(arguments.runs)]
    cells = [f"{detail['Ir'] / 1e6:.0f}", f"{min(gaps):+.1%} to {max(gaps):+.1%}"]
    if arguments.callgrind:
        cells.append(f"{detail_seconds / seconds(MODES['sim'][2] + command):.2f}")
    return cells


def main():
    arguments = read_arguments()
    compiler = subprocess.check_output(["gcc", "-print-prog-name=cc1"], text=True).strip()
    rows = []
    with tempfile.TemporaryDirectory() as temporary:
        write_inputs(Path(temporary))
        for name in arguments.programs:
            command = [compiler if word == "COMPILER" else word for word in PROGRAMS[name]]
            rows.append([name, *compare(Bench(Path(temporary)), command, arguments)])
            print(*rows[-1], file=sys.stderr)
    print_table(["program", "million instructions", "sim against detail",
                 *["detail's time over callgrind's"] * arguments.callgrind], rows)


if __name__ == "__main__":
    main()
