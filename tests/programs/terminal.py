"""Pseudo-terminals, and an interactive shell on one for the tests of job control."""
import contextlib
import fcntl
import os
import re
import select
import struct
import termios

from harness import need, started


def open_terminal(columns):
    """Returns our end and the program's."""
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    return ours, theirs


def controlled_by(terminal):
    """Popen options that make it the terminal of a child that leads a session."""
    return {"stdin": terminal, "stderr": terminal,
            "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}


@contextlib.contextmanager
def interactive_bash(*wrapper):
    """Yields bash at its prompt, "status $? ". Its .type(keys, reply) waits for that pattern."""
    terminal, far_end = open_terminal(500)
    heard = ""

    def type_keys(keys, reply):
        nonlocal heard
        os.write(terminal, keys.encode())
        while not (found := re.search(reply, heard, re.DOTALL)):
            assert select.select([terminal], [], [], 60)[0], f"no {reply!r} in {heard!r}"
            heard += os.read(terminal, 4096).decode(errors="replace")
        heard = heard[found.end():]

    environment = {"PS1": "status $? ", "PATH": os.defpath, "TERM": "dumb", "HISTFILE": "",
                   "HOME": os.getcwd()}
    try:
        with started(*wrapper, need("bash"), "--norc", "-i", env=environment,
                     **controlled_by(far_end), stdout=far_end) as shell:
            shell.type = type_keys
            shell.type("", "status 0")
            yield shell
    finally:
        os.close(terminal)
        os.close(far_end)
