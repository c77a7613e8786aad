"""Includes point one way, and only isa/ knows the architecture."""
import re

import pytest

from harness import ROOT

# What each folder may include besides itself.
MAY_INCLUDE = {"isa": set(), "reports": set(), "vm": {"isa"}, "tools": {"vm", "isa", "reports"}}

ARCHITECTURE = re.compile(r"""
    (?i: zydis | x86[-_]64 | aarch64 | \b(amd64|arm64|i[36]86)\b ) | __i386__ | CS_ARCH_X86
    | \bREG_(R\w{1,2}|EFL)\b | \b(r[abcd]x|r[sd]i|r[sb]p|rip|[re]flags|e[abcd]x|[xyz]mm\d+)\b
    | \b(__asm__|asm)\b[ \w]*\(\s*"[^"] | <(\w*intrin|cpuid)\.h> | __builtin_ia32_ | \b_mm\d*_
    | \bARCH_[GS]ET_[FG]S | \#include\ "isa/(?!host/|models/)\w+/
""", re.VERBOSE)


def sources(folder):
    """Yields each file's name and its text without comments."""
    for path in sorted((ROOT / folder).rglob("*.[chS]")):
        yield path.relative_to(ROOT), re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.DOTALL)


@pytest.mark.parametrize("folder", MAY_INCLUDE)
def test_includes_point_one_way(folder):
    includes = [(name, header) for name, text in sources(folder)
                for header in re.findall(r'#include "(.*)"', text)]
    assert includes
    allowed = MAY_INCLUDE[folder] | {folder}
    assert [f"{name}: {header}" for name, header in includes
            if header.split("/")[0] not in allowed or ".." in header] == []


@pytest.mark.parametrize("folder", ["vm", "tools", "reports"])
def test_only_isa_knows_the_architecture(folder):
    assert [f"{name}: {match[0]}" for name, text in sources(folder)
            for match in ARCHITECTURE.finditer(text)] == []
    assert list((ROOT / folder).rglob("*.S")) == []


def scripts():
    """The build's files and the Python and other scripts that are shipped."""
    yield from (ROOT / "CMakeLists.txt", ROOT / "pyproject.toml")
    for folder in ("vm", "tools", "reports"):
        for pattern in ("CMakeLists.txt", "*.cmake", "*.py", "*.bash", "*.js"):
            yield from sorted((ROOT / folder).rglob(pattern))


def test_no_script_outside_isa_knows_the_architecture():
    assert {".cmake", ".py"} <= {path.suffix for path in scripts()}
    assert [f"{path.relative_to(ROOT)}: {match[0]}" for path in scripts()
            for match in ARCHITECTURE.finditer(path.read_text())] == []


@pytest.mark.parametrize("line", [
    'NUMBER = {"x86_64": 298}.get(os.uname().machine)', 'if machine == "aarch64":',
    "simprof_find(DECODER libzydis-dev)", "set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE amd64)",
    "#ifdef __x86_64__", "case R_X86_64_RELATIVE:"])
def test_the_pattern_recognises_a_named_architecture(line):
    assert ARCHITECTURE.search(line)


def test_the_pattern_recognises_the_real_thing():
    assert sum(bool(ARCHITECTURE.search(text)) for _, text in sources("isa/x86_64")) >= 5
