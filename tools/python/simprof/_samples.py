"""The samples of a recording, read from the lines that tools/cli/script/feed.c writes."""
import json
import subprocess
import tempfile
from typing import Any, Iterator, NamedTuple, Optional

from ._command import SimprofError, failure

FEED_VERSION = 1
SAMPLE_CALLCHAIN, SAMPLE_CPU = 1 << 5, 1 << 7


class Frame(NamedTuple):
    """An instruction on a sample's stack. What is unknown is None or 0."""

    address: int  # in the process
    function: Optional[str]
    object: Optional[str]
    file: Optional[str]
    line: int
    object_address: int  # this and the next two are addresses in the ELF file
    function_start: int
    function_end: int
    build_id: Optional[str]
    mapping_start: int
    mapping_end: int


class Sample(NamedTuple):
    """One sample. Fields that were not recorded are None or 0."""

    event: str
    pid: int
    tid: int
    thread_name: str
    cpu: Optional[int]
    time: int  # in nanoseconds
    period: int  # the events that this sample stands for
    data_address: int
    data_symbol: Optional[str]
    weight: int  # cycles until the data came
    ins_lat: int  # cycles that the instruction took
    data_source: int
    data_source_text: str
    stack: tuple[Frame, ...]  # the sampled instruction, then its callers


class Event(NamedTuple):
    name: str
    sample_type: int
    attr: bytes  # struct perf_event_attr


class Recording:
    """A context manager. The file is checked on entry; iterating yields (event, sample) once."""

    def __init__(self, command: str, path: str) -> None:
        self._arguments = [command, "python_feed", path]
        self.events: list[Event] = []
        self.warnings = ""

    def __enter__(self) -> "Recording":
        self._errors = tempfile.TemporaryFile()
        self._process = subprocess.Popen(self._arguments, stdout=subprocess.PIPE,
                                         stderr=self._errors, encoding="utf-8")
        self._rows = self._read_rows()
        try:
            _, version, event_count = next(self._rows)
            if version != FEED_VERSION:
                raise SimprofError(f"{self._arguments[0]} and this package differ in version")
            for _, (_, name, sample_type, attr) in zip(range(event_count), self._rows):
                self.events.append(Event(name or "", sample_type, bytes.fromhex(attr)))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        with self._process, self._errors:
            self._process.kill()

    def _read_rows(self) -> Iterator[list[Any]]:
        for line in self._process.stdout or ():
            if line.endswith("\n"):
                yield json.loads(line)
        status = self._process.wait()
        self._errors.seek(0)
        self.warnings = self._errors.read().decode(errors="replace")
        if status:
            raise failure(self.warnings, status)

    def __iter__(self) -> Iterator[tuple[Event, Sample]]:
        frames: list[Frame] = []
        sources: dict[int, str] = {}
        for kind, *row in self._rows:
            if kind == "frame":
                frames.append(Frame(*row))
            elif kind == "source":
                sources[row[0]] = row[1]
            else:
                (index, pid, tid, name, cpu, time, period, address, symbol, weight, ins_lat,
                 source, chain) = row
                event = self.events[index]
                yield event, Sample(
                    event.name, pid, tid, name or "",
                    cpu if event.sample_type & SAMPLE_CPU else None, time, period, address,
                    symbol, weight, ins_lat, source, sources[source],
                    tuple([frames[number] for number in chain]))
