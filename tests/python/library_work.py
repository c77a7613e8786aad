"""Runs a spread of the standard library inside the function `work`, in the main thread and then in
another. With an argument, it also writes what sys.monitoring sees there to that file: each
function's calls, and each file's lines and first lines of functions."""
import _thread
import argparse
import ast
import asyncio
import collections
import difflib
import fractions
import gc
import json
import pprint
import re
import string
import sys
import textwrap
import tomllib


async def produce(count):
    for number in range(count):
        await asyncio.sleep(0)
        yield number


async def consume():
    sleeper = asyncio.create_task(asyncio.Event().wait())
    total = sum([number async for number in produce(30)])
    sleeper.cancel()
    await asyncio.gather(sleeper, return_exceptions=True)
    return total


def work():
    source = ast.unparse(ast.parse(SOURCE))
    re.purge()
    words = collections.Counter(re.findall(r"(?i)\b([a-z]\w{2,})(?!\()|(\d+)", source))
    text = json.dumps(words.most_common(40), indent=1)
    textwrap.fill(pprint.pformat(json.loads(text)), 30)
    list(difflib.unified_diff(SOURCE.splitlines()[:80], source.splitlines()[:80]))
    sum(fractions.Fraction(1, n) for n in range(1, 60))
    tomllib.loads("".join(f"[t{n}]\nv = [{n}, 'a', 1.5]\n" for n in range(30)))
    parser = argparse.ArgumentParser(prog="work", exit_on_error=False)
    parser.add_argument("--number", type=int)
    try:
        parser.parse_args(["--number", "x"])
    except argparse.ArgumentError:
        pass
    asyncio.run(consume())


def monitored():
    calls = collections.Counter()
    lines, first_lines = collections.defaultdict(set), collections.defaultdict(set)
    monitoring, events = sys.monitoring, sys.monitoring.events
    depth = 0

    def on_call(code, *_):
        nonlocal depth
        depth += code is work.__code__
        if depth:
            calls[code.co_qualname] += 1
            first_lines[code.co_filename].add(code.co_firstlineno)

    def on_return(code, *_):
        nonlocal depth
        depth -= code is work.__code__

    def on_line(code, line):
        if depth:
            lines[code.co_filename].add(line)

    handlers = {events.PY_START: on_call, events.PY_RESUME: on_call, events.PY_THROW: on_call,
                events.PY_RETURN: on_return, events.LINE: on_line}
    monitoring.use_tool_id(monitoring.PROFILER_ID, "work")
    for event, handler in handlers.items():
        monitoring.register_callback(monitoring.PROFILER_ID, event, handler)
    monitoring.set_events(monitoring.PROFILER_ID, sum(handlers))
    in_two_threads()
    monitoring.set_events(monitoring.PROFILER_ID, 0)
    return {"calls": calls, "lines": lines, "first_lines": first_lines}


def in_two_threads():
    work()
    go.release()
    done.acquire()


def when_told():
    done.release()
    go.acquire()
    work()
    done.release()


with open(string.__file__) as file:
    SOURCE = file.read()
gc.disable()  # monitoring would change when it runs finalisers
go, done = _thread.allocate_lock(), _thread.allocate_lock()
go.acquire()
done.acquire()
_thread.start_new_thread(when_told, ())  # a Thread would run Python code beside `work`
done.acquire()
if sys.argv[1:]:
    with open(sys.argv[1], "w") as file:
        json.dump(monitored(), file, default=sorted)
else:
    in_two_threads()
