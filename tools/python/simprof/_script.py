"""The Python half of simprof script. tools/cli/script/script.c has read the options."""
import io
import os
import signal
import sys
import traceback

from ._command import SimprofError
from ._generate import generate_script
from ._handlers import run_handlers
from ._samples import Recording

GENERATED = "simprof-script.py"
STATUS_SCRIPT_FAILED, STATUS_FAILED = 1, 125


def act(recording: Recording, action: str, target: str, arguments: list[str]) -> None:
    if action == "script":
        run_handlers(recording, target, arguments)
    elif action == "sqlite":
        from ._database import export  # not every Python has sqlite3
        export(recording, target)
    else:
        try:
            generate_script(recording, GENERATED)
        except OSError as error:
            raise SimprofError(f"cannot write {GENERATED}: {error.strerror}") from None
        print(f"simprof: wrote {GENERATED}; run it with simprof script -s {GENERATED}",
              file=sys.stderr)


def show_exception(error: Exception) -> None:
    """Starts the traceback in the user's script."""
    package, trace = os.path.dirname(__file__), error.__traceback__
    while trace and os.path.dirname(trace.tb_frame.f_code.co_filename) == package:
        trace = trace.tb_next
    traceback.print_exception(type(error), error, trace)


def main(command: str, action: str, path: str, target: str, *arguments: str) -> int:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # end quietly in a pipeline with head
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names need not fit the locale
    try:
        with Recording(command, path) as recording:
            act(recording, action, target, list(arguments))
            sys.stderr.write(recording.warnings)
    except SimprofError as error:
        print(f"simprof: {error}", file=sys.stderr)
        return STATUS_FAILED
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except Exception as error:
        show_exception(error)
        return STATUS_SCRIPT_FAILED
    return 0
