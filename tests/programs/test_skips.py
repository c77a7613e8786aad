"""In CI a skip fails unless it is listed, and the checks of the host give true answers."""
import os

import pytest

import harness
import host
from harness import PYTHON, ROOT, executable, only_on, run, write

LISTED = "CPython 3.9 is not installed"
WAYS = {
    "body": "def test_it(): pytest.skip({!r})",
    "mark": "@pytest.mark.skip({!r})\ndef test_it(): pass",
    "fixture": "@pytest.fixture\ndef thing(): pytest.skip({!r})\ndef test_it(thing): pass",
    "module": "pytest.skip({!r}, allow_module_level=True)",
    "xfail": "@pytest.mark.xfail(reason={!r})\ndef test_it(): assert False",
}


def run_pytest(ways, reason, *options, ci="true"):
    """Runs a test that passes and one for each way to skip, with this suite's own conftest.py."""
    write("test_passes.py", "def test_it(): pass\n")
    for way in ways:
        write(f"test_{way}.py", f"import pytest\n{WAYS[way].format(reason)}\n")
    result = run(PYTHON, "-m", "pytest", "-q", "-p", "conftest", *options, check=False,
                 env={**os.environ, "CI": ci, "PYTHONPATH": str(ROOT / "tests/programs")})
    return result.returncode, result.stdout


@pytest.mark.parametrize("way, workers", [*((way, 0) for way in WAYS), ("body", 1), ("module", 1)])
def test_an_unlisted_skip_fails_ci(way, workers):
    status, output = run_pytest([way], "valgrind is not installed", f"-n{workers}")
    assert status != 0 and "allowed-skips.txt does not list" in output, output
    assert "valgrind is not installed" in output


@pytest.mark.parametrize("reason, ci", [(LISTED, "true"), ("valgrind is not installed", "")])
def test_a_skip_stays_one_if_listed_or_outside_ci(reason, ci):
    status, output = run_pytest(["body", "mark", "fixture", "module"], reason, "-n1", ci=ci)
    assert status == 0 and "1 passed, 4 skipped" in output, output


@only_on("x86_64")
def test_a_cpu_is_needed_with_the_features_of_its_bases(monkeypatch):
    assert {"avx512_bf16", "avx512f", "aes", "avx2", "popcnt"} < host.features_of("goldencove")
    monkeypatch.setattr(host, "HOST_FLAGS", host.features_of("skylake") - {"popcnt", "erms"})
    with pytest.raises(pytest.skip.Exception, match="no skylake: it lacks popcnt$"):
        host.need_cpu("skylake")


def test_only_a_host_without_micromamba_may_lack_a_conda_program(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(pytest.skip.Exception, match="this host has no micromamba"):
        harness.need_from_conda("absent")
    executable("micromamba", "")
    with pytest.raises(pytest.skip.Exception, match="^absent is not installed$"):
        harness.need_from_conda("absent")
