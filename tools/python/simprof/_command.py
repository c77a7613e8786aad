"""Finds the simprof command, which does all the reading and profiling for this package."""
import os
import shutil
from pathlib import Path
from typing import Union

AnyPath = Union[str, "os.PathLike[str]"]


class SimprofError(Exception):
    """simprof is missing, could not run a command, or could not read a file."""


def find_command() -> str:
    """$SIMPROF, else the command that this package was installed with, else the one on PATH."""
    chosen = os.environ.get("SIMPROF")
    if chosen:
        found = shutil.which(chosen)
        if not found:
            raise SimprofError(f"SIMPROF is set to {chosen}, which cannot be run")
        return os.path.abspath(found)
    folders = Path(__file__).resolve().parents
    found = shutil.which(str(folders[4] / "bin" / "simprof")) if is_beside_command() else None
    found = found or shutil.which("simprof")
    if not found:
        raise SimprofError("the simprof command is not on PATH: install it, or set SIMPROF to it")
    return os.path.abspath(found)


def is_beside_command() -> bool:
    return Path(__file__).resolve().parts[-5:-2] == ("share", "simprof", "python")


def failure(stderr: Union[str, bytes, None], status: int) -> SimprofError:
    """An exception with the last thing that simprof said."""
    text = stderr.decode(errors="replace") if isinstance(stderr, bytes) else stderr or ""
    said = [line[len("simprof: "):] for line in text.splitlines() if line.startswith("simprof: ")]
    return SimprofError(said[-1] if said else f"simprof ended with status {status}")
