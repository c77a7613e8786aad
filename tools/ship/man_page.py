"""Writes the man page from simprof's own help texts: man_page.py OUTPUT [EMULATOR...] SIMPROF."""
import re
import subprocess
import sys
from pathlib import Path
from typing import Iterator

CONCLUSION = r""".SH EXIT STATUS
A verb that runs a command ends as the command did: with its status, or by its fatal signal.
.TP
.B 125
simprof itself failed, or was used wrongly.
.TP
.B 126
The command exists but cannot be run.
.TP
.B 127
The command or its interpreter was not found.
.SH SEE ALSO
.BR kcachegrind (1),
.BR callgrind_annotate (1),
.BR perf (1)
.PP
The manual is installed in
.IR share/doc/simprof ."""


def escape(text: str) -> str:
    for plain, spelled in [("\\", r"\e"), ("-", r"\-"), ("'", r"\(aq"), ("`", r"\(ga")]:
        text = text.replace(plain, spelled)
    return r"\&" + re.sub(r"[^\x00-\x7f]", lambda match: rf"\[u{ord(match[0]):04X}]", text)


def verbatim(lines: list[str]) -> Iterator[str]:
    yield from [".PP", ".nf", *map(escape, lines), ".fi"]


def definitions(lines: list[str]) -> Iterator[str]:
    """A term and its meaning are two spaces apart, and a meaning may go on in deeper lines."""
    for line in lines:
        if re.match(r" {2,6}-|  \w", line):
            term, *meaning = re.split(r"  +", line.strip(), maxsplit=1)
            yield from [".TP", rf"\fB{escape(term)}\fR", *map(escape, meaning)]
        else:
            yield escape(line.strip())


def paragraphs(help_text: str) -> Iterator[str]:
    for block in help_text.strip().split("\n\n"):
        first, *rest = lines = block.splitlines()
        if first.startswith("usage:"):
            yield from verbatim([line[len("usage: "):] for line in lines])
        elif first.endswith(":") and rest:
            yield f".SS {escape(first[:-1])}"
            is_list = first == "Verbs:" or rest[0].lstrip().startswith("-")
            yield from definitions(rest) if is_list else verbatim(rest)
        elif any(line.startswith(" ") for line in lines):
            yield from verbatim(lines)
        else:
            yield from [".PP", *map(escape, lines)]


def page(simprof: list[str]) -> Iterator[str]:
    def ask(*arguments: str) -> str:
        return subprocess.check_output([*simprof, *arguments], encoding="utf-8")

    overview = ask("--help")
    usage, _, description = overview.partition("\n\n")
    yield f'.TH SIMPROF 1 "" "{ask("--version").strip()}" "User Commands"'
    yield from [".nh", ".ad l", ".SH NAME"]
    yield r"simprof \- profile a program with simulated cycle, cache and branch counters"
    yield from [".SH SYNOPSIS", *paragraphs(usage), ".SH DESCRIPTION", *paragraphs(description)]
    listing = overview.partition("Verbs:\n")[2].partition("\n\n")[0]
    verbs = [line.split()[0] for line in listing.splitlines()]
    for verb in sorted(verbs, key=lambda name: name != "run"):
        yield from [f".SH SIMPROF {verb.upper()}", *paragraphs(ask("help", verb))]
    yield CONCLUSION


if __name__ == "__main__":
    output = Path(sys.argv[1])
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text("\n".join(page(sys.argv[2:])) + "\n")
