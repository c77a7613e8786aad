#!/usr/bin/python3
"""How long programs take under simprof, on a first run and a second, against another build.

A first run starts with an empty cache folder, and a second with what the first left there.
This build's fast model is set against the other's sim.
"""
import argparse
import shutil
import statistics
import tempfile
from pathlib import Path

from long_workloads import HELD_OUT, LONG_WORKLOADS
from measure import children_seconds, wall_seconds
from speed import SIMPROF
from workloads import ENVIRONMENT, SHELL_LOOP, WORKLOADS

PROGRAMS = {**WORKLOADS, **HELD_OUT, "loop": lambda scratch: SHELL_LOOP,
            **{f"long-{name}": prepare for name, prepare in LONG_WORKLOADS.items()}}
GROUPS = {"small": ["start", "loop"], "nine": list(WORKLOADS), "held-out": list(HELD_OUT),
          "long": [f"long-{name}" for name in LONG_WORKLOADS]}


def seconds(simprof, model, command, scratch):
    """Wall and CPU time."""
    before = children_seconds()
    wall = wall_seconds([str(simprof), "-q", "-o", "out", f"--model={model}", "--", *command],
                        cwd=scratch, env={**ENVIRONMENT, "XDG_CACHE_HOME": str(scratch / "cache")})
    (scratch / "out").unlink()
    return wall, children_seconds() - before


def one_round(other, model, command, scratch):
    """The other build's run, then this build's first and second."""
    shutil.rmtree(scratch / "cache", ignore_errors=True)
    theirs = seconds(other, "sim" if model == "fast" else model, command, scratch)
    shutil.rmtree(scratch / "cache", ignore_errors=True)
    return [theirs] + [seconds(SIMPROF, model, command, scratch) for _ in range(2)]


def show(name, model, clock, times):
    other, first, second = times
    print(f"| {name:11} | {model:5} | {clock:5} | {other * 1000:8.1f} | {first * 1000:8.1f} "
          f"| {second * 1000:9.1f} | {other / first:12.2f} | {other / second:13.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", metavar="PATH", type=Path, required=True,
                        help="the other build's simprof")
    parser.add_argument("-m", "--model", action="append", help="default: count and sim")
    parser.add_argument("-w", "--workload", action="append", choices=[*PROGRAMS, *GROUPS],
                        help="a program or a group of them; default: small")
    parser.add_argument("-r", "--rounds", type=int, default=9, help="the least time counts")
    options = parser.parse_args()
    print("| Workload | Model | Clock | Other ms | First ms | Second ms | First faster "
          "| Second faster |\n|---|---|---|--:|--:|--:|--:|--:|")
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        for name in [name for given in options.workload or ["small"]
                     for name in GROUPS.get(given, [given])]:
            command = PROGRAMS[name](Path(folder))
            for model in options.model or ["count", "sim"]:
                rounds = [one_round(options.against.resolve(), model, command, Path(folder))
                          for _ in range(options.rounds)]
                for index, clock in enumerate(["wall", "CPU"]):
                    times = [min(run[index] for run in kind) for kind in zip(*rounds)]
                    results.setdefault((model, clock), []).append(times)
                    show(name, model, clock, times)
    for (model, clock), rows in results.items():
        show("geom. mean", model, clock, map(statistics.geometric_mean, zip(*rows)))


main()
