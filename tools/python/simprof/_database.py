"""Exports a recording to SQLite. docs/scripting.md describes the tables."""
import contextlib
import os
import sqlite3
import tempfile
from typing import Iterator, Optional, Union

from ._command import SimprofError
from ._samples import Frame, Recording

Value = Union[int, str, None]

SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE events (id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE threads (id INTEGER PRIMARY KEY, pid INTEGER, tid INTEGER, name TEXT);
CREATE TABLE objects (id INTEGER PRIMARY KEY, path TEXT, build_id TEXT);
CREATE TABLE symbols (id INTEGER PRIMARY KEY, name TEXT, object_id INTEGER REFERENCES objects,
                      address INTEGER);
CREATE TABLE call_paths (id INTEGER PRIMARY KEY, parent_id INTEGER REFERENCES call_paths,
                         symbol_id INTEGER REFERENCES symbols, ip INTEGER, file TEXT, line INTEGER);
CREATE TABLE data_sources (id INTEGER PRIMARY KEY, code INTEGER, description TEXT);
CREATE TABLE samples (id INTEGER PRIMARY KEY, event_id INTEGER REFERENCES events,
                      thread_id INTEGER REFERENCES threads, cpu INTEGER, time INTEGER,
                      period INTEGER, symbol_id INTEGER REFERENCES symbols,
                      call_path_id INTEGER REFERENCES call_paths, addr INTEGER, data_symbol TEXT,
                      weight INTEGER, ins_lat INTEGER,
                      data_source_id INTEGER REFERENCES data_sources);
CREATE VIEW samples_view AS
    SELECT samples.id, events.name AS event, pid, tid, threads.name AS thread, cpu, time, period,
           symbols.name AS symbol, objects.path AS object, ip, file, line, call_path_id, addr,
           data_symbol, weight, ins_lat, data_sources.description AS data_source
    FROM samples
    JOIN events ON events.id = event_id
    JOIN threads ON threads.id = thread_id
    JOIN call_paths ON call_paths.id = call_path_id
    JOIN symbols ON symbols.id = samples.symbol_id
    JOIN data_sources ON data_sources.id = data_source_id
    LEFT JOIN objects ON objects.id = object_id;
"""


class Table(dict[tuple[Value, ...], int]):
    """Looking a row up gives it an id."""

    def __missing__(self, row: tuple[Value, ...]) -> int:
        self[row] = len(self) + 1
        return len(self)


def signed(number: int) -> int:
    """SQLite's integers have a sign, so a kernel's addresses come out negative."""
    return number - (number >> 63 << 64)


class Export:
    def __init__(self) -> None:
        self.tables = {name: Table() for name in (
            "events", "threads", "objects", "symbols", "call_paths", "data_sources")}
        self._symbols: dict[Frame, int] = {}

    def symbol(self, frame: Frame) -> int:
        if frame not in self._symbols:
            object_id = frame.object and self.tables["objects"][frame.object, frame.build_id]
            address = signed(frame.function_start) if frame.function else None
            self._symbols[frame] = self.tables["symbols"][
                frame.function or "[unknown]", object_id, address]
        return self._symbols[frame]

    def call_path(self, stack: tuple[Frame, ...]) -> Optional[int]:
        paths, path = self.tables["call_paths"], None
        for frame in reversed(stack):
            path = paths[path, self.symbol(frame), signed(frame.address), frame.file,
                         frame.line or None]
        return path

    def sample_rows(self, recording: Recording) -> Iterator[tuple[Value, ...]]:
        for _, sample in recording:
            yield (self.tables["events"][sample.event, ],
                   self.tables["threads"][sample.pid, sample.tid, sample.thread_name],
                   sample.cpu, signed(sample.time), signed(sample.period),
                   self.symbol(sample.stack[0]), self.call_path(sample.stack),
                   signed(sample.data_address), sample.data_symbol, sample.weight, sample.ins_lat,
                   self.tables["data_sources"][signed(sample.data_source), sample.data_source_text])

    def write(self, recording: Recording, database: sqlite3.Connection) -> None:
        database.executescript(SCHEMA)
        database.executemany(f"INSERT INTO samples VALUES (NULL{', ?' * 12})",
                             self.sample_rows(recording))
        for name, table in self.tables.items():
            columns = len(next(iter(table), ()))
            if columns:
                database.executemany(f"INSERT INTO {name} VALUES (?{', ?' * columns})",
                                     ((number, *row) for row, number in table.items()))
        database.commit()


def is_replaceable(path: str) -> bool:
    if not os.path.exists(path):
        return True
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as existing:
        return existing.read(16) in (b"", b"SQLite format 3\0")


def export(recording: Recording, path: str) -> None:
    """Replaces an earlier database only once the new one is whole."""
    try:
        if not is_replaceable(path):
            raise SimprofError(f"{path} exists and is not a database")
        target = os.path.realpath(path)
        with tempfile.TemporaryDirectory(prefix=".simprof-", dir=os.path.dirname(target)) as folder:
            partial = os.path.join(folder, "samples.db")
            with contextlib.closing(sqlite3.connect(partial)) as database:
                Export().write(recording, database)
            os.replace(partial, target)
    except (OSError, sqlite3.Error) as error:
        raise SimprofError(f"cannot write {path}: {getattr(error, 'strerror', error)}") from None
