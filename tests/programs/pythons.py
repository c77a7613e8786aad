"""Finds the CPython interpreters that are installed, for tests that run on each of them."""
import os
import re
from pathlib import Path

import pytest

from harness import CONDA, need_from_conda, run

# A version that ends in t has no GIL. conda.txt lists the second group.
OLDER = ["3.9", "3.10", "3.11", "3.12", "3.13"]
FROM_CONDA = ["3.14", "3.14t", "3.15"]


def installed():
    """Maps (source, version) to a path. SIMPROF_PYTHONS may list more prefixes, such as conda
    environments, separated by colons."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    sources = {"system": [Path("/usr")], "pyenv": sorted(pyenv.glob("versions/*")),
               "conda": sorted(CONDA.glob("python3.*")),
               "extra": map(Path, filter(None, os.environ.get("SIMPROF_PYTHONS", "").split(":")))}
    return {(source, match[1]): path
            for source, prefixes in sources.items() for prefix in prefixes
            for path in prefix.glob("bin/python3.*")
            if (match := re.fullmatch(r"python(3\.\d\d?t?)", path.name))
            and (prefix / "lib" / path.name / "os.py").is_file()
            and path.name == (prefix / "lib" / path.name).resolve().name}


def why_missing(version):
    try:
        if version in FROM_CONDA:
            need_from_conda(f"python{version}")
    except pytest.skip.Exception as skip:
        return skip.msg
    return f"CPython {version} is not installed"


def each_version(only=None):
    """Parameters for a test: every interpreter of these versions, or else of all that simprof
    follows, and a skip for each that is expected but missing."""
    found = installed()
    versions = only or sorted({*OLDER, *FROM_CONDA, *(version for _, version in found)})
    for version in (version for version in versions if minor_of(version) >= 9):
        sources = [source for source, its_version in found if its_version == version]
        for source in sources:
            yield pytest.param(found[source, version], id=f"{source}-{version}")
        if not sources:
            yield pytest.param(None, id=version, marks=pytest.mark.skip(why_missing(version)))


def minor_of(version):
    """Takes a version, or the name of an interpreter's file."""
    return int(version.split(".")[1].rstrip("t"))


def headers_of(python):
    folder = run(python, "-c", "import sysconfig; print(sysconfig.get_path('include'))").stdout
    if not Path(folder.strip(), "Python.h").exists():
        pytest.skip(f"the headers of {python} are not installed")
    return folder.strip()


def python_functions(profile):
    return {name for name, objects in profile.objects.items() if "[python]" in objects}
