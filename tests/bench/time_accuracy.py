"""Compares Time with a stopwatch, and prints Markdown tables. It needs an idle machine.

Each program's estimated run time is compared with its native elapsed time. So is each function's
share of them: its inclusive Time over the estimated run time, against the time that a stopwatch in
the program gave it natively over the elapsed time. An installed program has no such stopwatch, so
the own shares of its hottest functions come from the native samples of `simprof validate`.
"""
import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from accuracy import print_table
from speed import ROOT, SIMPROF
from time_programs import INSTALLED, PROGRAMS, prepare
from workloads import ENVIRONMENT

sys.path.insert(0, str(ROOT / "tools" / "python"))
import simprof  # noqa: E402

RUN_TIME_BOUND = 0.25
SHARE_BOUND = 8  # percentage points


def read_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", metavar="PROGRAM",
                        help=f"only these, of: {', '.join(PROGRAMS)}")
    parser.add_argument("-r", "--runs", type=int, default=5,
                        help="native runs of each program (default: 5)")
    parser.add_argument("--model", choices=["sim", "detail"], default="sim")
    parser.add_argument("--keep", type=Path, metavar="FOLDER",
                        help="keep the programs, the calibration and the profiles here")
    arguments = parser.parse_args()
    if unknown := set(arguments.programs) - set(PROGRAMS):
        parser.error(f"there is no program {', '.join(sorted(unknown))}")
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    return arguments


@dataclass
class Run:
    """A native run or an estimate of one, in seconds."""
    elapsed: float
    user: float  # these two are summed over threads and processes
    kernel: float
    faults: int
    functions: dict[str, float]

    def share(self, function):
        return 100 * self.functions[function] / self.elapsed


def environment(scratch):
    return {**ENVIRONMENT, "LC_ALL": "C", "XDG_CACHE_HOME": str(scratch / "cache")}


def run(command, scratch):
    with tempfile.TemporaryFile("w+", errors="replace") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=scratch, env=environment(scratch), stderr=errors,
                                   stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        elapsed = time.perf_counter() - start
        errors.seek(0)
        said = errors.read()
    if process.returncode:
        sys.exit(f"{command} failed:\n{said[-2000:]}")
    readings = re.findall(r"^stopwatch (\w+) (\d+)$", said, re.MULTILINE)
    return Run(elapsed, usage.ru_utime, usage.ru_stime, usage.ru_minflt + usage.ru_majflt,
               {name: int(nanoseconds) / 1e9 for name, nanoseconds in readings})


def estimate(name, functions, model, scratch):
    """A forked child adds to the calls that were open at the fork, which the stopwatch does not.
    So functions are read from the first process alone, which lasts the longest."""
    path = scratch / f"{name}.out"
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir()
    run([SIMPROF, "run", "-q", f"--model={model}", "--separate=processes", "-o", path / "process",
         "--", *PROGRAMS[name]], scratch)
    profiles = [simprof.load(file) for file in path.iterdir()]
    profile = max(profiles, key=lambda each: each.totals["Time"] - each.totals["Idle"])
    if "Run time" not in profile.notes:
        sys.exit(f"{path} gives no run time")
    run_time = dict(field.split("=") for field in profile.notes["Run time"].split())
    totals = {event: sum(each.totals[event] for each in profiles)
              for event in ("Time", "Kernel", "Wait", "Faults")}
    return Run(int(run_time["Time"]) / 1e9,
               (totals["Time"] - totals["Kernel"] - totals["Wait"]) / 1e9, totals["Kernel"] / 1e9,
               totals["Faults"],
               {each: profile.function(each).inclusive_cost["Time"] / 1e9 for each in functions})


def sampled_shares(name, arguments, scratch):
    command = [SIMPROF, "validate", "--json", "--step-limit=0", "--call-limit=0", "--repeat=2",
               f"--model={arguments.model}", "--", *PROGRAMS[name]]
    result = subprocess.run(command, cwd=scratch, env=environment(scratch), capture_output=True,
                            stdin=subprocess.DEVNULL)
    if result.returncode not in (0, 1, 2):  # which are verdicts
        sys.exit(f"{command} failed:\n{result.stderr.decode(errors='replace')[-2000:]}")
    shares = []
    for row in json.loads(result.stdout)["events"]:
        event, _, function = row["name"].partition(":")
        if event == "time-share" and row["reference"] is None:
            print(f"{name} has no shares: {row['note']}", file=sys.stderr)
        elif event == "time-share":
            shares.append((function, row["reference"], row["simulated"]))
    return shares


@dataclass
class Comparison:
    name: str
    native: Run
    spread: float  # of the native runs' elapsed times
    estimated: Run
    shares: list[tuple[str, float, float]]  # a function, and its native and estimated percentage

    def run_time_error(self):
        return self.estimated.elapsed / self.native.elapsed - 1

    def share_errors(self):
        return [estimated - native for _, native, estimated in self.shares]


def compare(names, arguments, scratch):
    """Native runs take turns, so that a busy spell spoils one run of each program. Interference
    only adds time, so the run at the lower quartile stands for them."""
    rounds = [[run(PROGRAMS[name], scratch) for name in names] for _ in range(arguments.runs)]
    for name, runs in zip(names, zip(*rounds)):
        print(name, file=sys.stderr)
        in_order = sorted(runs, key=lambda each: each.elapsed)
        native = in_order[(len(runs) - 1) // 4]
        estimated = estimate(name, native.functions, arguments.model, scratch)
        shares = (sampled_shares(name, arguments, scratch) if name in INSTALLED else
                  [(each, native.share(each), estimated.share(each)) for each in native.functions])
        yield Comparison(name, native, in_order[len(runs) // 2].elapsed / in_order[0].elapsed - 1,
                         estimated, shares)


def marked(text, error, bound):
    return f"**{text}**" if abs(error) > bound else text


def milliseconds(*seconds):
    return " / ".join(f"{1000 * each:.0f}" for each in seconds)


def function_rows(each):
    for function, native, estimated in each.shares:
        seconds = [run.functions[function] for run in (each.native, each.estimated)
                   if run.functions]
        yield [f"{each.name}: {function}", milliseconds(*seconds) or "-",
               f"{native:.1f}% / {estimated:.1f}%",
               marked(f"{estimated - native:+.1f}", estimated - native, SHARE_BOUND)]


def program_row(each):
    native, estimated, error = each.native, each.estimated, each.run_time_error()
    worst = max(each.share_errors(), key=abs, default=None)
    return [each.name, milliseconds(native.elapsed, estimated.elapsed),
            marked(f"{error:+.0%}", error, RUN_TIME_BOUND), f"{each.spread:.0%}",
            "-" if worst is None else marked(f"{worst:+.1f}", worst, SHARE_BOUND),
            milliseconds(native.user, estimated.user),
            milliseconds(native.kernel, estimated.kernel),
            f"{native.faults:,} / {estimated.faults:,}"]


def report(comparisons):
    print("Pairs are native / estimated. Errors beyond the bounds are bold.\n")
    print_table(["function", "ms", "share", "error, points"],
                (row for each in comparisons for row in function_rows(each)))
    print_table(["program", "run time, ms", "error", "noise", "worst share, points", "user, ms",
                 "kernel, ms", "faults"], map(program_row, comparisons))
    run_times = [abs(each.run_time_error()) for each in comparisons]
    print(f"Run time: {sum(error <= RUN_TIME_BOUND for error in run_times)} of {len(run_times)} "
          f"programs within {RUN_TIME_BOUND:.0%}; mean error {statistics.fmean(run_times):.0%}, "
          f"worst {max(run_times):.0%}.")
    if shares := [abs(error) for each in comparisons for error in each.share_errors()]:
        print(f"Shares: {sum(error <= SHARE_BOUND for error in shares)} of {len(shares)} functions "
              f"within {SHARE_BOUND} points; mean error {statistics.fmean(shares):.1f}, "
              f"worst {max(shares):.1f}.")


def main():
    arguments = read_arguments()
    os.environ["SIMPROF"] = SIMPROF
    with tempfile.TemporaryDirectory() as temporary:
        scratch = (arguments.keep or Path(temporary)).resolve()
        scratch.mkdir(parents=True, exist_ok=True)
        prepare(scratch)
        if not (scratch / "cache").exists():
            run([SIMPROF, "calibrate"], scratch)
        report(list(compare(arguments.programs or list(PROGRAMS), arguments, scratch)))


if __name__ == "__main__":
    main()
