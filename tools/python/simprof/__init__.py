"""simprof from Python: profile a command, read results, count events, and mark regions.

    profile = simprof.run(["./app", "input.txt"])
    print(profile.totals["Cycles"], profile.functions[0].name)

    with simprof.Counters("cycles", "instructions") as counters:
        work()
    print(counters["instructions"])
"""
from ._command import SimprofError
from ._counters import Counters, CountersUnavailable
from ._profile import Call, Function, Process, Profile, Thread, load
from ._region import region
from ._run import run
from ._samples import Frame, Sample

__all__ = ["Call", "Counters", "CountersUnavailable", "Frame", "Function", "Process", "Profile",
           "Sample", "SimprofError", "Thread", "load", "region", "run"]
