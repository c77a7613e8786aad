"""The manual's links lead somewhere, and the files that pages and comments cite exist."""
import re

import pytest

from harness import ROOT

FOLDERS = ["isa", "vm", "tools", "reports", "tests", "docs", ".ci"]
FILES = sorted(path for folder in FOLDERS for path in (ROOT / folder).rglob("*")
               if path.is_file() and "__pycache__" not in path.parts)
PAGES = [ROOT / "README.md", *(path for path in FILES if path.suffix == ".md")]

FROM_THE_ROOT = re.compile(rf"(?<![\w/.-])(?:{'|'.join(map(re.escape, FOLDERS))})/[\w/.-]*")
# A comment may also cite a source file by the end of its path, as in "see calls/arcs.h".
BY_ITS_END = re.compile(r"(?<![\w/.<*-])\w[\w/]*\.(?:[chS]|inc)\b(?![\w>])")
# Valgrind's header, and the made-up sources of a test.
NOT_OURS = {"callgrind.h", "a.c", "b.h"}


def prose(page):
    """The page without its code blocks."""
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """The names that GitHub gives to the page's headings."""
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)}


def links(page):
    """Yields each relative link, the file that it leads to, and its anchor."""
    for link in re.findall(r"\]\((?!\w+:)([^)]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        yield link, (page.parent / name).resolve() if name else page, anchor


def comments(path):
    if path.suffix in {".c", ".h", ".S", ".inc", ".cpp"}:
        pattern = r"/\*.*?\*/"
    elif path.suffix in {".py", ".cmake", ".cpu", ".txt"}:
        pattern = r'""".*?"""|(?<!\S)# [^\n]*'
    else:
        return ""
    text = "\n".join(re.findall(pattern, path.read_text(), re.DOTALL))
    return re.sub(r"\S*NAME\S*", "", text)  # a pattern, such as NAME_test.c


def missing_paths(text):
    return [path for path in FROM_THE_ROOT.findall(text) if not (ROOT / path.rstrip(".")).exists()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_page_cites_only_what_exists(page):
    assert [link for link, target, anchor in links(page)
            if not target.exists() or (anchor and anchor not in anchors(target))] == []
    assert missing_paths(page.read_text()) == []


def test_every_page_can_be_reached_from_the_readme():
    reached = [ROOT / "README.md"]
    for page in reached:
        reached += {target for _, target, _ in links(page) if target in PAGES} - set(reached)
    assert sorted(reached) == sorted(PAGES)


def test_comments_cite_only_files_that_exist():
    endings = {"/".join(path.parts[start:]) for path in FILES for start in range(len(path.parts))}
    known = endings | NOT_OURS
    cited, missing = 0, []
    for path in FILES:
        text = comments(path)
        names = BY_ITS_END.findall(text)
        cited += len(names)
        missing += [f"{path.relative_to(ROOT)}: {name}"
                    for name in {*missing_paths(text), *set(names) - known}]
    assert cited > 0
    assert not missing, "\n".join(missing)
