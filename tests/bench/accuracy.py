"""Compares simulated cycles with native user time, and prints Markdown tables."""
import argparse
import itertools
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from accuracy_programs import FOLDER, prepare
from speed import CALLGRIND, ROOT, SIMPROF
from workloads import ENVIRONMENT

# The first three need no simprof. Those that are not cycles get the scale that suits them best.
COLUMNS = ["CEst", "CEst scaled", "Ir scaled", "uncalibrated", "sim", "detail"]
DISTINCT = 1.1  # variants whose native cycles differ by less are not ranked
UNSTEADY = 0.2


def read_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-r", "--runs", type=int, default=7,
                        help="native runs of each program (default: 7)")
    parser.add_argument("-m", "--measure", default="uncalibrated,sim",
                        type=lambda text: set(text.split(",")), metavar="NAME,...",
                        help="some of callgrind, uncalibrated, sim, detail "
                             "(default: uncalibrated,sim)")
    parser.add_argument("-p", "--programs", type=lambda text: text.split(","), metavar="NAME,...",
                        help="only these programs")
    parser.add_argument("--tuning", action="store_true", help="leave the held-out programs out")
    parser.add_argument("--keep", type=Path, metavar="FOLDER",
                        help="keep inputs, the calibration and all figures here; a later call adds "
                             "native runs and replaces only what it measures")
    return parser.parse_args()


class Bench:
    def __init__(self, scratch):
        self.scratch = scratch
        self.store = scratch / "figures.json"
        self.figures = json.loads(self.store.read_text()) if self.store.exists() else {}

    def run(self, command, cache="calibrated", output=subprocess.DEVNULL):
        """Returns the command's resource usage."""
        environment = {**ENVIRONMENT, "LC_ALL": "C", "PERL_HASH_SEED": "0",
                       "XDG_CACHE_HOME": str(self.scratch / cache)}
        with tempfile.TemporaryFile() as errors:
            process = subprocess.Popen(command, cwd=self.scratch, env=environment, stderr=errors,
                                       stdin=subprocess.DEVNULL, stdout=output)
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = status
            errors.seek(0)
            if status:
                sys.exit(f"{command} failed:\n{errors.read().decode(errors='replace')[-2000:]}")
        return usage

    def keep(self, program, **figures):
        self.figures.setdefault(program.name, {}).update(figures)
        self.store.write_text(json.dumps(self.figures))

    def time_natively(self, programs, runs):
        """Takes turns, so that a busy spell on the machine spoils one run of each. Every other turn
        also finds the share of the time that is in user mode."""
        subprocess.run(["gcc", "-O2", "-D_GNU_SOURCE", f"-I{ROOT}", FOLDER / "native.c",
                        ROOT / "isa" / "host" / "clock.c",
                        ROOT / "isa" / platform.machine() / "host" / "clock.c",
                        "-o", self.scratch / "native"], check=True)
        for turn, program in itertools.product(range(runs), programs):
            for name, flags in [("native", []), ("user share", ["-u"])][:2 - turn % 2]:
                with tempfile.TemporaryFile() as output:
                    self.run(["./native", *flags, *program.command], output=output)
                    output.seek(0)
                    earlier = self.figures.get(program.name, {}).get(name, [])
                    self.keep(program, **{name: [*earlier, float(output.read())]})

    def totals(self, command, cache="calibrated", file="profile.out"):
        self.run(command, cache)
        return self.last_totals(file)

    def last_totals(self, file="profile.out"):
        lines = (self.scratch / file).read_text(errors="replace").splitlines()
        fields = dict(line.split(":", 1) for line in lines
                      if line.startswith(("events:", "summary:", "totals:")))
        costs = map(int, (fields.get("totals") or fields["summary"]).split())
        return dict(itertools.zip_longest(fields["events"].split(), costs, fillvalue=0))

    def simulate(self, program, name):
        print(f"{program.name}: {name}\n", end="", file=sys.stderr)
        file = f"{program.name}.out"
        if name == "callgrind":
            command = [*CALLGRIND, "--cache-sim=yes", "--branch-sim=yes",
                       f"--callgrind-out-file={file}"]
        else:
            model = "detail" if name == "detail" else "sim"
            command = [SIMPROF, "run", "-q", f"--model={model}", "-o", file, "--"]
        cache = "empty" if name == "uncalibrated" else "calibrated"
        return self.totals(command + program.command, cache, file)


def native_cycles(figures):
    """Other work on the machine only ever adds time, so this takes a low quantile of the runs."""
    runs = sorted(figures["native"])
    return runs[len(runs) // 4] * statistics.median(figures["user share"])


def kcachegrind_estimate(events):
    def total(*names):
        return sum(events[name] for name in names)
    return (total("Ir") + 10 * total("Bcm", "Bim", "I1mr", "D1mr", "D1mw")
            + 100 * total("ILmr", "DLmr", "DLmw"))


def with_best_scale(estimates, truth):
    def mean_error(scale):
        return statistics.fmean(abs(scale * estimates[name] / truth[name] - 1) for name in truth)
    scale = min((truth[name] / estimates[name] for name in truth), key=mean_error)
    return {name: scale * estimates[name] for name in truth}


def gather_estimates(figures, truth):
    """Gives the columns that every program has."""
    columns = {}
    if all("callgrind" in figures[name] for name in truth):
        events = {name: figures[name]["callgrind"] for name in truth}
        columns["CEst"] = {name: kcachegrind_estimate(events[name]) for name in truth}
        columns["CEst scaled"] = with_best_scale(columns["CEst"], truth)
        columns["Ir scaled"] = with_best_scale({name: events[name]["Ir"] for name in truth}, truth)
    for column in COLUMNS[3:]:
        if all(column in figures[name] for name in truth):
            columns[column] = {name: figures[name][column]["Cycles"] for name in truth}
    return columns


def print_table(heading, rows):
    print("| " + " | ".join(heading) + " |\n|---|" + "--:|" * (len(heading) - 1))
    for row in rows:
        print("| " + " | ".join(row) + " |")
    print()


def summary_rows(programs, truth, columns, figures):
    for label, group in (("held-out", [p for p in programs if p.held_out]),
                         ("real tuning", [p for p in programs if p.real and not p.held_out]),
                         ("small tuning", [p for p in programs if not p.real])):
        errors = [[abs(column[p.name] / truth[p.name] - 1) for p in group]
                  for column in columns.values()]
        if group:
            yield [f"mean (worst) error, {len(group)} {label}",
                   *(f"{statistics.fmean(each):.0%} ({max(each):.0%})" for each in errors)]
            yield [f"median error, {len(group)} {label}",
                   *(f"{statistics.median(each):.0%}" for each in errors)]
    pairs = [(a.name, b.name) for a, b in itertools.permutations(programs, 2)
             if a.job == b.job and truth[a.name] * DISTINCT < truth[b.name]]
    counts = {name: next((each["Ir"] for each in figures[name].values() if "Ir" in each), 0)
              for name in truth}
    surprising = [(fast, slow) for fast, slow in pairs if counts[fast] > counts[slow]]
    for label, group in ("pairs", pairs), ("pairs whose faster runs more instructions", surprising):
        yield [f"ranked right, of {len(group)} {label}",
               *(str(sum(column[fast] < column[slow] for fast, slow in group))
                 for column in columns.values())]


def report(programs, figures):
    truth = {p.name: native_cycles(figures[p.name]) for p in programs}
    columns = gather_estimates(figures, truth)
    print_table(["program", "native Mcycles", *columns],
                ([p.name + " (held out)" * p.held_out, f"{truth[p.name] / 1e6:.0f}",
                  *(f"{column[p.name] / truth[p.name] - 1:+.0%}" for column in columns.values())]
                 for p in programs))
    print_table(["", *columns], summary_rows(programs, truth, columns, figures))
    spread = statistics.median(max(runs) / min(runs) - 1
                               for runs in (figures[name]["native"] for name in truth))
    print(f"A typical program's slowest native run took {spread:.0%} longer than its fastest.")
    if spread > UNSTEADY:
        print("The machine's load changed, so the calibration may not match the native runs.")
    if "sim" in columns and "detail" in columns:
        gaps = [abs(columns["sim"][name] / columns["detail"][name] - 1) for name in truth]
        print(f"sim differs from detail by {statistics.fmean(gaps):.1%} on average and "
              f"{max(gaps):.1%} at most.")


def main():
    arguments = read_arguments()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = (arguments.keep or Path(temporary)).resolve()
        scratch.mkdir(parents=True, exist_ok=True)
        programs = [p for p in prepare(scratch) if not (arguments.tuning and p.held_out)
                    and p.name in (arguments.programs or [p.name])]
        bench = Bench(scratch)
        # In the middle, the calibration is likeliest to meet the same load as the native runs.
        bench.time_natively(programs, arguments.runs // 2)
        if not (scratch / "calibrated").exists():
            bench.run([SIMPROF, "calibrate"])
        bench.time_natively(programs, arguments.runs - arguments.runs // 2)
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            for name in sorted(arguments.measure & {"callgrind", *COLUMNS[3:]}):
                results = pool.map(bench.simulate, programs, itertools.repeat(name))
                for program, totals in zip(programs, results):
                    bench.keep(program, **{name: totals})
        report(programs, bench.figures)


if __name__ == "__main__":
    main()
