"""Runs a command under simprof and reads the result."""
import os
import subprocess
import tempfile
from typing import Any, Optional, Sequence

from ._command import AnyPath, failure, find_command
from ._profile import Profile, load


def signature(path: str) -> Optional[tuple[int, int]]:
    """Changes when the file is written anew."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


def run(command: Sequence[AnyPath], *, model: Optional[str] = None, cpu: Optional[str] = None,
        sample: Optional[str] = None, period: Optional[int] = None,
        output: Optional[AnyPath] = None, options: Sequence[str] = (), check: bool = False,
        **popen: Any) -> Profile:
    """Profiles a command, or with sample="cycles" records samples with their stacks.

    The file is kept only if output names it. options are further flags for simprof. Other keywords
    are subprocess.run's, whose result becomes Profile.result.
    """
    if isinstance(command, (str, bytes)) or not command:
        raise ValueError("the command must be a list of its words")
    if period is not None and not sample:
        raise ValueError("a period needs an event to sample")
    settings = {"--model": model, "--cpu": cpu, "-e": sample, "-c": period}
    flags = [word for flag, value in settings.items() if value is not None
             for word in (flag, str(value))]
    verb = ["record", "-g"] if sample else ["run"]
    with tempfile.TemporaryDirectory(prefix="simprof-") as folder:
        path = os.path.abspath(os.path.join(folder, "profile") if output is None else output)
        before = signature(path)
        result = subprocess.run([find_command(), *verb, "-q", "-o", path.replace("%", "%%"),
                                 *flags, *options, "--", *command], **popen)
        if signature(path) in (None, before):
            raise failure(result.stderr, result.returncode)
        result.args = command
        if check:
            result.check_returncode()
        profile = load(path)
    profile.result = result
    return profile
