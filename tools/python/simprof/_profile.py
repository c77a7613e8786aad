"""Reads results, through simprof report."""
import json
import os
import subprocess
import warnings
from typing import Any, NamedTuple, Optional

from ._command import AnyPath, failure, find_command
from ._samples import Recording, Sample

Costs = dict[str, int]


class Call(NamedTuple):
    """All calls between two functions. A recording knows their cost but not their count."""

    caller: "Function"
    callee: "Function"
    calls: int
    cost: Costs


class Function:
    """Costs are by event name. The file or the object is None if it is unknown.

    The name of an inlined function ends in a mark such as " (inlined)", and its calls are 0.
    """

    def __init__(self, row: dict[str, Any]) -> None:
        self.name: str = row["function"]
        self.file: Optional[str] = row["file"] or None
        self.object: Optional[str] = row["object"] or None
        self.inlined: bool = row.get("inlined", False)
        self.calls: int = row["calls"]
        self.self_cost: Costs = row["self"]
        self.inclusive_cost: Costs = row["inclusive"]
        self.callers: list[Call] = []
        self.callees: list[Call] = []

    def __repr__(self) -> str:
        return f"<Function {self.name!r} in {self.object!r}>"


class Thread(NamedTuple):
    """The totals of one thread."""

    pid: int
    tid: int
    name: str
    cost: Costs


class Process(NamedTuple):
    """The totals of one program that a process ran. The program's path is None if it is unknown."""

    pid: int
    program: Optional[str]
    command: str
    cost: Costs


def identity(row: dict[str, Any]) -> tuple[str, str, str]:
    return row["function"], row["file"], row["object"]


def link_functions(rows: list[dict[str, Any]]) -> list[Function]:
    functions = {identity(row): Function(row) for row in rows}
    for row in rows:
        caller = functions[identity(row)]
        for edge in row["callees"]:
            if identity(edge) not in functions:  # it has no cost of its own
                nothing = dict.fromkeys(edge["inclusive"], 0)
                functions[identity(edge)] = Function({**edge, "self": nothing})
            call = Call(caller, functions[identity(edge)], edge["calls"], edge["inclusive"])
            caller.callees.append(call)
            call.callee.callers.append(call)
    return list(functions.values())


class Profile:
    """What run and load return. Functions come in order of self cost, the highest first."""

    def __init__(self, report: dict[str, Any], samples: list[Sample]) -> None:
        self.command: str = report["command"]
        self.notes: dict[str, str] = report["notes"]
        self.notices: list[str] = report["notices"]  # the run's warnings
        self.totals: Costs = report["totals"]
        self.functions = link_functions(report["rows"])
        # Time, User, Kernel and Wait of a native run, in nanoseconds; empty if they are unknown.
        self.run_time: Costs = report["run_time"]
        self.threads = [Thread(row["pid"], row["tid"], row["thread"], row["inclusive"])
                        for row in report["threads"]]
        self.processes = [Process(row["pid"], row["program"] or None, row["command"],
                                  row["inclusive"]) for row in report["processes"]]
        self.syscalls: dict[str, Costs] = {row["syscall"]: row["inclusive"]
                                           for row in report["syscalls"]}
        self.samples = samples  # only a recording has any
        self.result: Optional["subprocess.CompletedProcess[Any]"] = None  # set by run

    def function(self, name: str) -> Function:
        """The costliest function of that name, and an inlined one only if there is no real one.

        The name may lack its parameters and its mark.
        """
        for function in sorted(self.functions, key=lambda each: each.inlined):
            if function.name == name or function.name.startswith((name + "(", name + " (inlined")):
                return function
        raise KeyError(name)

    def computing(self) -> list[tuple[Function, int]]:
        """Functions with their own nanoseconds in user code and the kernel, the highest first."""
        return self._ranked("Time", less="Wait")

    def waiting(self) -> list[tuple[Function, int]]:
        """Functions with their own nanoseconds blocked and not idle, the highest first."""
        return self._ranked("Wait", less="Idle")

    def _ranked(self, event: str, less: str) -> list[tuple[Function, int]]:
        if not {event, less} <= self.totals.keys():
            raise ValueError("this profile has no time events")
        times = [(each, each.self_cost[event] - each.self_cost[less]) for each in self.functions]
        return sorted((pair for pair in times if pair[1] > 0), key=lambda pair: -pair[1])

    def __repr__(self) -> str:
        return f"<Profile of {self.command!r}: {self.totals}>"


def read_samples(command: str, path: str) -> list[Sample]:
    with open(path, "rb") as file:
        if file.read(8) != b"PERFILE2":
            return []
    with Recording(command, path) as recording:
        return [sample for _, sample in recording]


def load(path: AnyPath, *more: AnyPath) -> Profile:
    """Reads a callgrind or cachegrind file or a perf.data. Several files are added up."""
    command, paths = find_command(), [os.path.abspath(each) for each in (path, *more)]
    result = subprocess.run([command, "report", "--json", "--callees", "--subtotals", *paths],
                            stdin=subprocess.DEVNULL, capture_output=True)
    if result.returncode:
        raise failure(result.stderr, result.returncode)
    for line in result.stderr.decode(errors="replace").splitlines():
        warnings.warn(line, stacklevel=2)
    samples = [sample for each in paths if os.path.isfile(each)
               for sample in read_samples(command, each)]
    return Profile(json.loads(result.stdout), samples)
