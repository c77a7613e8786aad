"""Finds the CPython interpreters that are installed, for tests that run on each of them."""
import os
import re
from pathlib import Path

import pytest

from harness import CONDA

VERSIONS = range(9, 14)


def installed():
    """Maps (source, minor version) to a path. SIMPROF_PYTHONS may list more prefixes, such as
    conda environments, separated by colons."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    sources = {"system": [Path("/usr")], "pyenv": sorted(pyenv.glob("versions/*")),
               "conda": sorted(CONDA.glob("python3.*")),
               "extra": map(Path, filter(None, os.environ.get("SIMPROF_PYTHONS", "").split(":")))}
    return {(source, int(match[1])): path
            for source, prefixes in sources.items() for prefix in prefixes
            for path in prefix.glob("bin/python3.*")
            if (match := re.fullmatch(r"python3\.(\d+)", path.name))}


def each_version(only=VERSIONS):
    """Parameters for a test: every supported interpreter, and a skip for each missing version."""
    found = installed()
    for minor in only:
        sources = [source for source, version in found if version == minor]
        for source in sources:
            yield pytest.param(found[source, minor], id=f"{source}-3.{minor}")
        if not sources:
            yield pytest.param(None, id=f"3.{minor}",
                               marks=pytest.mark.skip(f"CPython 3.{minor} is not installed"))


def minor_version(python):
    return int(python.name.split(".")[1])
