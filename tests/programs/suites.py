"""Runs CPython's own tests and stress-ng's stressors, natively and profiled."""
import functools
import os
import warnings
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import PYTHON, need, need_module, run

STRESSORS = {
    "cpu": "atomic branch context cpu fp-error funccall funcret goto icache longjmp misaligned "
           "nop priv-instr regs vdso vecfp vecmath vecshuf x86cpuid",
    "memory": "fault flushcache madvise malloc mincore mmap mmapaddr mmapfixed mprotect mremap "
              "msync munmap pagemove pkey remap shm-sysv stackmmap vm vm-rw vm-segv",
    "signal": "alarm bad-altstack itimer sigabrt sigchld sigfd sigfpe sigio signal signest "
              "sigpending sigpipe sigq sigrt sigsegv sigsuspend sigtrap timer timerfd",
    "process": "clone daemon exit-group fork futex membarrier mutex personality pidfd pthread "
               "rlimit session vfork vforkmany wait zombie",
}
CPYTHON_TRIES = 3
BOUNDS = ("--timeout 2 --oom-avoid --vm-bytes 16m --mmap-bytes 8m --mremap-bytes 4m "
          "--malloc-max 256 --clone-max 16 --pthread-max 32 --zombie-max 16").split()


def cpython_command(name, cases):
    """With no -u, the suite uses no network."""
    return [PYTHON, "-m", "test", "--junit-xml", "outcomes.xml",
            *(f"--match={case}" for case in cases), f"test_{name}"]


def cpython_outcomes():
    cases = ElementTree.parse("outcomes.xml").iter("testcase")
    outcomes = {case.get("name"): sorted({part.tag for part in case}
                                         & {"error", "failure", "skipped"}) for case in cases}
    os.remove("outcomes.xml")
    return outcomes


def cpython_natively(name, cases=()):
    result = run(*cpython_command(name, cases), check=False, timeout=1800)
    return result.returncode, cpython_outcomes()


@functools.cache
def whole_suite_natively(name):
    need_module(f"test.test_{name}")
    return cpython_natively(name)


def check_cpython(simprof, name, model):
    """Some cases time themselves and fail on a busy machine. So those that differ are run again
    on their own, as CPython's builders do, and a warning names them."""
    status, expected = whole_suite_natively(name)
    assert [] in expected.values(), "nothing passes natively"
    cases = []
    for tries_left in reversed(range(CPYTHON_TRIES)):
        result = simprof("run", "-q", f"--model={model}", "-o", "profile.out",
                         *cpython_command(name, cases), check=False, timeout=3000)
        outcomes, output = cpython_outcomes(), result.stdout + result.stderr
        assert outcomes.keys() == expected.keys(), output
        cases = [case for case in expected if outcomes[case] != expected[case]]
        if not cases:
            break
        assert tries_left and "internal failure" not in output, f"{cases} differ:\n{output}"
        warnings.warn(f"running {cases} again, after:\n{output[-2000:]}")
        status, expected = cpython_natively(name, cases)
        assert expected.keys() == set(cases)
    assert result.returncode == status, output
    assert Path("profile.out").stat().st_size > 0


def check_stressor(profile, name, model):
    command = [need("stress-ng"), f"--{name}", 1, f"--{name}-ops", 40, "--verify", *BOUNDS]
    if run(*command, check=False).returncode != 0:
        pytest.skip(f"the {name} stressor does not run on this host")
    result = profile(f"--model={model}", *command).result
    output = result.stdout + result.stderr
    assert "successful run completed" in output and "unsuccessful" not in output
    assert "internal failure" not in output
