"""Fixtures of the end-to-end tests. Every test runs in an empty folder of its own."""
import os
import signal
import sys

import pytest

from callgrind_file import Profile
from harness import ARCH, BUILD, ROOT, SIMPROF, compile_guest, run
from host import need_kernel
from skip_guard import pytest_make_collect_report, pytest_runtest_makereport  # noqa: F401

# The host's own folder comes first, since each has a random_program.
ARCHITECTURES = sorted(["x86_64", "aarch64"], key=lambda name: name != ARCH)
sys.path += [str(ROOT / "tests" / name) for name in ARCHITECTURES]
collect_ignore = ARCHITECTURES[1:]


def pytest_configure(config):
    """Keeps the caller's circumstances from the programs under test."""
    config.addinivalue_line("markers", "only_on(architecture): other hosts leave the test out")
    # A calibration would change the CPU, and the tests' programs would crowd the cache of names.
    os.environ["XDG_CACHE_HOME"] = str(BUILD / "cache")
    os.environ.pop("SIMPROF_CACHE_SIZE", None)
    # A background job or nohup ignores these.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler if number == signal.SIGINT
                          else signal.SIG_DFL)


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items
                if all(ARCH in mark.args for mark in item.iter_markers("only_on"))]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def simprof():
    """simprof(*arguments, check=True, ...) runs the command, as harness.run does."""
    assert SIMPROF.exists(), "build simprof first: ./dev build"
    return lambda *arguments, **options: run(SIMPROF, *arguments, **options)


@pytest.fixture
def profile(simprof, tmp_path):
    """profile(*options_and_command) runs simprof and parses the profile; .result is the run."""
    def profile_command(*arguments, **options):
        output = tmp_path / "profile.out"
        result = simprof("run", "-o", output, *arguments, **options)
        parsed = Profile(output)
        parsed.result = result
        return parsed
    return profile_command


@pytest.fixture(scope="session")
def build_guest():
    return compile_guest


@pytest.fixture(scope="session")
def may_attach():
    need_kernel("attaching")


@pytest.fixture
def workload(build_guest):
    """A program with known counts, for the tests of counting and sampling."""
    return build_guest("pmu/workload.c", "-pthread")
