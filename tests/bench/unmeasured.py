#!/usr/bin/python3
"""How fast programs run while they are not measured, as a multiple of their native time.

The workloads are lengthened, so that translating them is a small part of the time.
"""
import argparse
import os
import tempfile
from pathlib import Path

from measure import wall_seconds
from workloads import ENVIRONMENT, FOLDER, PYTHON

ROOT = Path(__file__).resolve().parents[2]
SIMPROF = Path(os.environ.get("SIMPROF_BUILD", ROOT / "build")) / "bin/simprof"
REPEATS = 20
SCRIPT = f"import runpy\nfor _ in range({REPEATS}): runpy.run_path({str(FOLDER / 'interp.py')!r})"
WORKLOADS = {
    "xz": ([], ["xz", "-6", "-T1", "-c", "/usr/bin/perl"]),
    "sqlite": ([], ["sqlite3", ":memory:", *[".open :memory:", ".read query.sql"] * REPEATS]),
    "interp": ([], [PYTHON, "-c", SCRIPT]),
    "interp, --python=no": (["--python=no"], [PYTHON, "-c", SCRIPT]),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-r", "--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        for name, (options, command) in WORKLOADS.items():
            stopped = [str(SIMPROF), "-q", "-o", f"{folder}/out", "--instr-atstart=no", *options]
            pairs = [[wall_seconds([*prefix, *command], cwd=FOLDER, env=ENVIRONMENT)
                      for prefix in ([], stopped)] for _ in range(rounds)]
            native, ours = map(min, zip(*pairs))
            print(f"{name:20} {native:6.2f} s {ours:6.2f} s {ours / native:5.2f}x", flush=True)


main()
