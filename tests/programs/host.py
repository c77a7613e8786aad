"""Skips a test for what the host lacks. Each check asks the host itself and never simprof, whose
own detection is under test: a mistake there must fail a test, not skip it."""
import functools
import re

import pytest

from harness import ARCH, HOST_FLAGS, ROOT, compile_guest, run

SPEED_HINTS = {"erms", "fsrm"}  # they name no instruction, so a host can do without them


def features_of(cpu):
    """The features that a built-in CPU file and its bases name."""
    [path] = ROOT.glob(f"isa/{ARCH}/cpus/{cpu}.cpu")
    features = set()
    for key, value in re.findall(r"(?m)^(base|features) = ([^#\n]*)", path.read_text()):
        for word in value.split():
            if key == "base":
                features = features_of(word)
            elif word.startswith("-"):
                features.discard(word[1:])
            else:
                features.add(word)
    return features


def need_cpu(cpu):
    """The host must have every instruction of the CPU, since programs run on the real one."""
    if missing := features_of(cpu) - SPEED_HINTS - HOST_FLAGS:
        pytest.skip(f"this CPU is no {cpu}: it lacks {' '.join(sorted(missing))}")


@functools.cache
def refusal(facility):
    return run(compile_guest("programs/host/probe.c"), facility).stdout.strip()


def need_kernel(facility):
    """The facility is ptrace, attaching, or a counter: breakpoints, cpu-clock, task-clock or
    page-faults."""
    if refusal(facility):
        pytest.skip(f"the kernel refuses {facility}: {refusal(facility)}")
