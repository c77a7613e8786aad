"""Marks a part of a program for simprof to measure on its own."""
import contextlib
import ctypes
from typing import Iterator

from ._system import libc

# Python cannot issue the instructions of simprof.h, so it makes the same requests through prctl,
# with an option that the kernel refuses and the runtime answers.
PRCTL_REQUEST = 0x53494D50
REGION_BEGIN, REGION_END = 0x53500000, 0x53500001


def request(code: int, text: bytes) -> None:
    libc.prctl(PRCTL_REQUEST, ctypes.c_ulong(code), text, ctypes.c_ulong(0), ctypes.c_ulong(0))


@contextlib.contextmanager
def region(name: str) -> Iterator[None]:
    """Measures a with block, or a decorated function. Outside simprof it does nothing."""
    if not name or "\0" in name:
        raise ValueError("a region's name must not be empty or hold a zero byte")
    text = name.encode(errors="backslashreplace")
    request(REGION_BEGIN, text)
    try:
        yield
    finally:
        request(REGION_END, text)
