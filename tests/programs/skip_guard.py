"""A pytest plugin. With CI=true, a skip fails unless .ci/allowed-skips.txt lists its reason.

Otherwise a package that failed to install would switch its tests off and leave CI green. Reports
are changed where they are made, so this works in xdist's workers too."""
import os
from fnmatch import fnmatchcase

import pytest

from harness import ROOT

LIST = ".ci/allowed-skips.txt"
ALLOWED = [line for line in (ROOT / LIST).read_text().splitlines()
           if line and not line.startswith("#")]


def judge(report):
    if not report.skipped or os.environ.get("CI") != "true":
        return
    if hasattr(report, "wasxfail"):
        reason = f"expected to fail: {report.wasxfail}"
        del report.wasxfail  # pytest would not count the failure otherwise
    else:
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if any(fnmatchcase(reason, pattern) for pattern in ALLOWED):
            return
    report.outcome = "failed"
    report.longrepr = f"skipped for a reason that {LIST} does not list: {reason}"


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    judge((yield).get_result())


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_make_collect_report():
    judge((yield).get_result())
