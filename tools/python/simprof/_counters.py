"""Counts events through perf_event_open: simulated under simprof, and real elsewhere."""
import errno
import fcntl
import os
import struct
import threading
import time
from typing import Iterable, Iterator, Mapping, Optional

from . import _system
from ._events import SOFTWARE, find_event

REMEDY = "run the program under simprof to get simulated counters"
READING = struct.Struct("QQQ")


class CountersUnavailable(OSError):
    """Neither the machine nor simprof offers a counter. The message says why."""


def explain(error: OSError, event: str, tid: int) -> OSError:
    if error.errno == errno.ESRCH:
        return ProcessLookupError(errno.ESRCH, f"there is no thread {tid}")
    if error.errno in (errno.EACCES, errno.EPERM):
        cause = "perf_event_paranoid, a seccomp profile or the thread's owner forbids it"
    elif error.errno in (errno.ENOENT, errno.ENODEV, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOSYS):
        cause = "there is no such counter here"
    else:
        return error
    return CountersUnavailable(error.errno, f"cannot count {event}: {cause}; {REMEDY}")


def open_counter(kind: int, config: int, tid: int, inherit: bool) -> int:
    flags = _system.DISABLED | (_system.INHERIT if inherit else 0)
    if kind == SOFTWARE:
        try:  # context switches happen in the kernel, so leave it in where that is allowed
            return _system.perf_event_open(kind, config, flags, tid)
        except PermissionError:
            pass
    return _system.perf_event_open(
        kind, config, flags | _system.EXCLUDE_KERNEL | _system.EXCLUDE_HYPERVISOR, tid)


def read_counter(descriptor: int) -> int:
    """Scales the count up if the counter had to share the hardware."""
    count, enabled, running = map(int, READING.unpack(os.read(descriptor, READING.size)))
    return count * enabled // running if 0 < running < enabled else count


def threads_of(pid: int) -> list[int]:
    try:
        return [int(name) for name in os.listdir(f"/proc/{pid}/task")]
    except FileNotFoundError:
        raise ProcessLookupError(errno.ESRCH, f"there is no process {pid}") from None


class Counters(Mapping[str, int]):
    """Counts events in user mode during a with block, and maps their names to the counts.

    It counts the thread that enters the block, unless pids or tids name others. A pid stands for
    all its threads, and for the threads and processes that they start; inherit=True adds those for
    single threads too. The counts can be read during the block and after it.
    """

    def __init__(self, *events: str, pids: Iterable[int] = (), tids: Iterable[int] = (),
                 inherit: bool = False) -> None:
        self._events = {name: find_event(name) for name in events or ("cycles", "instructions")}
        self._pids, self._tids, self._inherit = list(pids), list(tids), inherit
        if any(number <= 0 for number in self._pids + self._tids):
            raise ValueError("pids and tids must be positive")
        self._descriptors: dict[tuple[int, str], int] = {}
        self._final: dict[int, dict[str, int]] = {}
        self._last = dict.fromkeys(self._events, 0)
        self._is_counting = False

    def __enter__(self) -> "Counters":
        if self._is_counting:
            raise RuntimeError("these counters are counting already")
        self._final, self._last = {}, dict.fromkeys(self._events, 0)
        try:
            self._open_all()
            self._is_counting = True
            self._switch(_system.IOCTL_ENABLE)
        except BaseException:
            self._close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self._switch(_system.IOCTL_DISABLE)
            self._final = self.by_thread()
        finally:
            self._close()

    def _open_all(self) -> None:
        of_processes = {tid for pid in self._pids for tid in threads_of(pid)}
        for tid in sorted(of_processes.union(self._tids)) or [0]:
            for name, (kind, config) in self._events.items():
                try:
                    descriptor = open_counter(kind, config, tid,
                                              self._inherit or tid in of_processes)
                except OSError as error:
                    if error.errno == errno.ESRCH and tid not in self._tids:
                        continue  # it has ended since it was listed
                    raise explain(error, name, tid) from None
                self._descriptors[tid or threading.get_native_id(), name] = descriptor

    def _switch(self, request: int) -> None:
        for descriptor in self._descriptors.values():
            fcntl.ioctl(descriptor, request, 0)

    def _close(self) -> None:
        self._is_counting = False
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])

    def by_thread(self) -> dict[int, dict[str, int]]:
        """The counts so far by tid. What a thread has started is counted with it."""
        if not self._is_counting:
            return {tid: dict(counts) for tid, counts in self._final.items()}
        threads = {tid: dict.fromkeys(self._events, 0) for tid, _ in self._descriptors}
        for (tid, name), descriptor in self._descriptors.items():
            threads[tid][name] = read_counter(descriptor)
        return threads

    def read(self) -> dict[str, int]:
        """The counts so far, over all threads."""
        threads = self.by_thread().values()
        return {name: sum(counts[name] for counts in threads) for name in self._events}

    def interval(self) -> dict[str, int]:
        """The counts since the last interval, so that all intervals add up to the total."""
        before, self._last = self._last, self.read()
        return {name: count - before[name] for name, count in self._last.items()}

    def intervals(self, seconds: float, count: Optional[int] = None) -> Iterator[dict[str, int]]:
        """Sleeps and yields an interval, count times or for as long as the block lasts."""
        if not seconds > 0:
            raise ValueError("an interval must be longer than 0 seconds")
        start, done = time.monotonic(), 0
        while self._is_counting and (count is None or done < count):
            done += 1
            time.sleep(max(0, start + done * seconds - time.monotonic()))
            yield self.interval()

    def __getitem__(self, event: str) -> int:
        return self.read()[event]

    def __iter__(self) -> Iterator[str]:
        return iter(self._events)

    def __len__(self) -> int:
        return len(self._events)

    def __repr__(self) -> str:
        return f"Counters({self.read()})"
