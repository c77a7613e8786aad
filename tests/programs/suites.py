"""Runs CPython's own tests and stress-ng's stressors, natively and profiled."""
import functools
import os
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
# These cases of CPython's pass only if a thread or a child gets something done within a set time,
# so a busy machine fails them with or without simprof. They are left out of both runs.
CPYTHON_TIMED_CASES = [
    "*timeout*",  # most check that a wait took about as long as they asked
    "*.ConditionTests.test_notify",  # gives threads 10 ms to begin waiting
    "test_utime_current*",  # allows 50 ms between reading the clock and touching a file
    "test_*lock_acquire_interruption", "test_interrupted_timed_acquire",
    "test_wakeup_fd_early", "test_wakeup_fd_during",
]
BOUNDS = ("--timeout 2 --oom-avoid --vm-bytes 16m --mmap-bytes 8m --mremap-bytes 4m "
          "--malloc-max 256 --clone-max 16 --pthread-max 32 --zombie-max 16").split()


def cpython_command(name):
    """With no -u, the suite uses no network."""
    return [PYTHON, "-m", "test", "--junit-xml", "outcomes.xml",
            *(f"--ignore={case}" for case in CPYTHON_TIMED_CASES), f"test_{name}"]


def cpython_outcomes():
    cases = ElementTree.parse("outcomes.xml").iter("testcase")
    outcomes = {case.get("name"): sorted({part.tag for part in case}
                                         & {"error", "failure", "skipped"}) for case in cases}
    os.remove("outcomes.xml")
    return outcomes


@functools.cache
def cpython_natively(name):
    need_module(f"test.test_{name}")
    result = run(*cpython_command(name), check=False, timeout=1800)
    return result.returncode, cpython_outcomes()


def check_cpython(simprof, name, model):
    """Every case must end as it does natively."""
    status, expected = cpython_natively(name)
    assert [] in expected.values(), "nothing passes natively"
    result = simprof("run", "-q", f"--model={model}", "-o", "profile.out", *cpython_command(name),
                     check=False, timeout=3000)
    output = result.stdout + result.stderr
    assert cpython_outcomes() == expected, output
    assert "internal failure" not in output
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
