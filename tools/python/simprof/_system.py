"""The system calls that Python's library lacks."""
import ctypes
import errno
import os
import struct
from importlib import import_module

libc = ctypes.CDLL(None, use_errno=True)

MACHINE = os.uname().machine
try:  # simprof._isa is the source tree's isa/
    PERF_EVENT_OPEN = import_module(
        f"simprof._isa.{MACHINE}.system_calls_{MACHINE}").PERF_EVENT_OPEN
except ImportError:
    PERF_EVENT_OPEN = None

FLAG_FD_CLOEXEC = 8
IOCTL_ENABLE, IOCTL_DISABLE = 0x2400, 0x2401
DISABLED, INHERIT, EXCLUDE_KERNEL, EXCLUDE_HYPERVISOR = 1 << 0, 1 << 1, 1 << 5, 1 << 6
READ_TIMES = 1 | 2  # each reading is followed by the time enabled and the time running

# The first version of struct perf_event_attr: type, size, config, period, sample type,
# read format and flags.
ATTR = struct.Struct("IIQQQQQ16x")


def perf_event_open(kind: int, config: int, flags: int, tid: int) -> int:
    """Opens a counter for a thread, or with tid 0 for the calling one."""
    if PERF_EVENT_OPEN is None:
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    attr = ctypes.create_string_buffer(ATTR.pack(kind, ATTR.size, config, 0, 0, READ_TIMES, flags))
    any_cpu = no_group = -1
    descriptor: int = libc.syscall(ctypes.c_long(PERF_EVENT_OPEN), attr,
                                   *map(ctypes.c_long, (tid, any_cpu, no_group, FLAG_FD_CLOEXEC)))
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor
