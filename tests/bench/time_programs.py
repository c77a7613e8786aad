"""The programs of the time benchmark. Each runs for between a third of a second and a second."""
import shutil
import subprocess
from pathlib import Path

from accuracy_programs import write_words
from speed import ROOT
from workloads import FOLDER as WORKLOADS
from workloads import PYTHON

FOLDER = Path(__file__).resolve().parent / "time"

IN_C = {"alone": ["sleeps", "calls", "files", "syncs", "faults", "mappings"],
        "together": ["locks", "queue", "pool", "openmp", "children", "sockets"]}
IN_PYTHON = ["waiting", "database", "numpy", "threads", "processes", "asyncio", "archive"]

MAKEFILE = """all: alone.o together.o memory.o
%.o: %.c
\tgcc -O2 -D_GNU_SOURCE -fopenmp -I$(ROOT) -c $<
"""

# These have a stopwatch of their own around each of their main functions.
TIMED = {**{name: [f"./{source}", name] for source, names in IN_C.items() for name in names},
         **{f"python-{name}": [PYTHON, str(FOLDER / "scripts.py"), name] for name in IN_PYTHON}}

# These run as they were installed.
INSTALLED = {
    "sqlite": ["sqlite3", "query.db", *["DROP TABLE IF EXISTS t", ".read query.sql"] * 2],
    "make": ["make", "-sBj2", f"ROOT={ROOT}", f"VPATH={FOLDER}:{FOLDER.parent / 'accuracy'}"],
    "tar": ["tar", "-czf", "words.tar.gz", "words.txt"],
    "pipeline": ["sh", "-c", r"tr ' ' '\n' <words.txt | sort --parallel=1 | uniq -c | sort -n"],
    "xz": ["xz", "-1", "-T2", "--block-size=1MiB", "-c", "words.txt"],
    "grep": ["grep", "-rc", "define", *["/usr/include/linux"] * 100],
    "dd": ["dd", "if=/dev/zero", "of=/dev/null", "bs=4k", "count=1500000"],
}

PROGRAMS = {**TIMED, **INSTALLED}


def prepare(scratch):
    """Builds the programs and their inputs in the folder, where the commands are to be run."""
    for source in IN_C:
        subprocess.run(["gcc", "-O2", "-g", "-D_GNU_SOURCE", "-fopenmp", "-Wl,--as-needed",
                        f"-I{ROOT}", FOLDER / f"{source}.c", "-o", scratch / source], check=True)
    write_words(scratch, 1_200_000)
    shutil.copy(WORKLOADS / "query.sql", scratch)
    (scratch / "Makefile").write_text(MAKEFILE)
