"""Runs the cmocka programs, so that one report covers every test."""
import pytest

from harness import BUILD, ROOT, run

NAMES = sorted(path.stem for path in (ROOT / "tests").glob("**/unit/*_test.c"))


@pytest.mark.parametrize("name", NAMES)
def test_unit(name):
    result = run(BUILD / "tests" / name, check=False, timeout=280)
    assert result.returncode == 0, result.stdout + result.stderr
