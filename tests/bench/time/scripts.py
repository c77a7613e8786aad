"""The time benchmark's Python programs. The argument names one, and each of its functions is called
under a stopwatch. Modules are imported where they are used, since importing is part of the work."""
import os
import sys
import time


def compute():
    return sum(i * i % 7 for i in range(2_500_000))


def nap():
    time.sleep(0.2)


def run_tools():
    import subprocess
    subprocess.check_call("sleep 0.1; seq 300000 | sort -r --parallel=1 >/dev/null", shell=True)


def connect():
    import sqlite3
    return sqlite3.connect("rows.db", isolation_level=None)


def insert_in_bulk():
    connect().executescript("DROP TABLE IF EXISTS t; CREATE TABLE t(k INTEGER, s TEXT)")
    database = connect()
    database.execute("BEGIN")
    database.executemany("INSERT INTO t VALUES (?, ?)",
                         ((i * 7919 % 10007, f"row {i}") for i in range(200_000)))
    database.execute("COMMIT")


def commit_each():
    database = connect()
    for i in range(40):
        database.execute("INSERT INTO t VALUES (?, 'alone')", (i,))


def query():
    for _ in range(2):
        connect().execute("SELECT k, max(s) FROM t GROUP BY k ORDER BY 2").fetchall()


def import_numpy():
    import numpy
    return numpy


def make_temporaries():
    values = import_numpy().arange(6_000_000.0)
    for _ in range(8):
        values = (values * 2 + 1) / (values + 3)


def sort_array():
    import_numpy().random.default_rng(1).random(1_500_000).sort()


def multiply_matrices():
    matrix = import_numpy().ones((700, 700))
    for _ in range(4):
        matrix @ matrix


def on_two_threads(function, arguments):
    from concurrent.futures import ThreadPoolExecutor
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(function, arguments))


def count_up(limit):
    return sum(i * i for i in range(limit))


def share_the_interpreter():
    on_two_threads(count_up, [2_000_000] * 2)


def compress_in_parallel():
    import zlib
    with open(sys.executable, "rb") as file:
        on_two_threads(zlib.compress, [file.read(3_000_000)] * 2)


def sleep_in_parallel():
    on_two_threads(time.sleep, [0.05] * 4)


def map_in_processes():
    import multiprocessing
    with multiprocessing.get_context("fork").Pool(2) as pool:
        pool.map(count_up, [500_000] * 16)


def start_interpreters():
    import subprocess
    for _ in range(10):
        subprocess.run([sys.executable, "-c", "import json"], check=True)


def await_timers():
    import asyncio

    async def all_timers():
        await asyncio.gather(*(asyncio.sleep(i / 1000) for i in range(150)))
    asyncio.run(all_timers())


def echo_lines():
    import asyncio
    import socket

    async def exchange():
        (_, writer), (reader, _) = streams = [await asyncio.open_connection(sock=end)
                                              for end in socket.socketpair()]
        for _ in range(10_000):
            writer.write(b"line\n")
            await reader.readline()
        return streams
    asyncio.run(exchange())


def write_files():
    os.makedirs("notes")
    for i in range(3000):
        with open(f"notes/{i}.txt", "w") as file:
            file.write(f"note {i}\n" * 200)


def archive_files():
    import tarfile
    with tarfile.open("notes.tar.gz", "w:gz") as archive:
        archive.add("notes")


def remove_files():
    import shutil
    shutil.rmtree("notes")


PROGRAMS = {
    "waiting": [compute, nap, run_tools],
    "database": [insert_in_bulk, commit_each, query],
    "numpy": [import_numpy, make_temporaries, sort_array, multiply_matrices],
    "threads": [compute, share_the_interpreter, compress_in_parallel, sleep_in_parallel],
    "processes": [compute, map_in_processes, start_interpreters],
    "asyncio": [compute, await_timers, echo_lines],
    "archive": [write_files, archive_files, remove_files],
}

if __name__ == "__main__":
    for function in PROGRAMS[sys.argv[1]]:
        start = time.perf_counter_ns()
        function()
        print("stopwatch", function.__name__, time.perf_counter_ns() - start, file=sys.stderr)
