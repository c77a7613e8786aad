"""Observes what users rely on in a build: what it reads from old files, and the names it offers.

Run as a script, it prints the observations of the build in $SIMPROF_BUILD. That is how
tests/compatibility/expected.json was made, to which test_compatibility.py holds later builds."""
import inspect
import json
import re
import shutil
import sqlite3
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

from harness import BUILD, PACKAGE, ROOT, SIMPROF, run, write

sys.path.insert(0, str(PACKAGE))
import simprof as package  # noqa: E402

FILES = ROOT / "tests" / "compatibility"
PROFILES = ["python.out-01", "python.out-02", "parts.out", "cachegrind.out"]


def copy_files():
    """Copies the old files here. A recording takes its names from the program at the recorded path,
    so moved.data is perf.data with that path changed to one of the same length."""
    for name in [*PROFILES, "perf.data"]:
        shutil.copy(FILES / name, name)
    shutil.copy(FILES / "walk", "w")
    write("moved.data", Path("perf.data").read_bytes().replace(b"/tmp/sample/walk",
                                                               b"/proc/self/cwd/w"))


def report(*arguments):
    result = run(SIMPROF, "report", "--json", "--limit=0", *arguments)
    assert result.stderr == ""
    return json.loads(result.stdout)


def samples(name, has_names):
    """Keyed by position, since the order of samples and of frames matters."""
    lines = run(SIMPROF, "script", "-i", name).stdout.strip().split("\n\n")
    found = {}
    for index, (text, sample) in enumerate(zip(lines, package.load(name).samples)):
        stack = [f"{frame.address:x} {frame.function}:{frame.line}" if has_names
                 else f"{frame.address:x}" for frame in sample.stack]
        found[str(index)] = f"{text.splitlines()[0]}{sample.time} {' < '.join(stack)}"
    return {"count": len(lines), **found}


def field_names(value, prefix=""):
    """The paths of all fields in some JSON, such as rows.self.Ir."""
    if isinstance(value, list):
        return {name for item in value for name in field_names(item, prefix)}
    if isinstance(value, dict):
        return {name for key, item in value.items()
                for name in (prefix + key, *field_names(item, f"{prefix}{key}."))}
    return set()


def json_fields(command):
    result = run(SIMPROF, *command.split(), check=False)
    assert result.returncode in (0, 1, 2), result.stderr  # diff and validate give verdicts
    if command.startswith("stat"):
        return sorted(field_names([json.loads(line) for line in result.stderr.splitlines()
                                   if line.startswith("{")]))
    return sorted(field_names(json.loads(result.stdout)))


def listed_names():
    rows = json.loads(run(SIMPROF, "list", "--json").stdout)
    return [row[key] for row in rows for key in ("name", "alias") if row.get(key)]


def database_columns():
    run(SIMPROF, "script", "-i", "moved.data", "--sqlite", "samples.db")
    with closing(sqlite3.connect("samples.db")) as database:
        return [name for name, in database.execute("""
            SELECT t.name || '.' || c.name FROM sqlite_master t, pragma_table_info(t.name) c""")]


def python_names():
    """Public names, with the attributes of classes and the parameters of whatever is called."""
    profile = package.load("parts.out")
    instances = {"Profile": profile, "Function": profile.functions[0],
                 "Counters": package.Counters("cycles")}
    names = []
    for name in package.__all__:
        thing = getattr(package, name)
        members = [member for member in dir(instances.get(name, thing))
                   if not member.startswith("_") and not hasattr(OSError, member)]
        names += [name, *(f"{name}.{member}" for member in members)]
        names += [f"{name}[{index}] is {field}"
                  for index, field in enumerate(getattr(thing, "_fields", []))]
    callables = [package.run, package.load, package.region, package.Counters,
                 package.Counters.intervals, package.Profile.function]
    return names + [f"{each.__qualname__}({parameter})" for each in callables
                    for parameter in inspect.signature(each).parameters]


def macros():
    defined = run("gcc", "-E", "-dM", BUILD / "include/simprof.h").stdout
    return sorted(re.findall(r"#define (SIMPROF_\w+\()", defined))


JSON_COMMANDS = [
    *(f"report --json -e Ir --sort={key} parts.out"
      for key in "object file line block instruction thread process".split()),
    "report --json -e Ir --callers --callees parts.out",
    "diff --json -e Ir --fail-above=Ir=1 python.out-02 python.out-01",
    "list --json",
    *(f"stat -j -e task-clock,instructions {flag} true"
      for flag in ["-r2", "-I9999", "--per-thread", "--compare"]),
    "validate --json -r1 --step-limit=0 --call-limit=0 true",
    "validate --json -r1",
]
OBSERVATIONS = {
    "python functions": partial(report, "--callees", "-e", "Ir,Cycles", *PROFILES[:2]),
    "python lines": partial(report, "--sort=line", "--object=[python]", *PROFILES[:2]),
    "python threads": partial(report, "--sort=thread", *PROFILES[:2]),
    "parts": partial(report, "--callees", "parts.out"),
    "parts by instruction": partial(report, "--sort=instruction", "-e", "Ir", "parts.out"),
    "cachegrind": partial(report, "cachegrind.out"),
    "recording": partial(report, "--callees", "moved.data"),
    "samples": partial(samples, "moved.data", has_names=True),
    "samples without the program": partial(samples, "perf.data", has_names=False),
    "events and metrics": listed_names,
    "database columns": database_columns,
    "python names": python_names,
    "macros": macros,
    **{command: partial(json_fields, command) for command in JSON_COMMANDS},
}

if __name__ == "__main__":
    copy_files()
    entries = (f"{json.dumps(name)}: {json.dumps(observe())}"
               for name, observe in OBSERVATIONS.items())
    print("{\n" + ",\n".join(entries).replace("}, {", "},\n  {") + "\n}")
