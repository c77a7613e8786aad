"""Writes a starter script with a handler for each event of a recording, for the user to edit."""
from pathlib import Path

from ._command import SimprofError
from ._samples import Recording

SCRIPT = '''\
"""Handlers for simprof script -s, or for perf script -s."""
from collections import Counter

periods = Counter()


def trace_begin():
    print("thread, event, time in ns, period, symbol")


def show(event):
    sample = event["sample"]  # also pid, tid, ip, addr, weight, ins_lat and datasrc_decode
    symbol = event.get("symbol", "[unknown]")  # its callers are in event["callchain"]
    print(repr(event["comm"]), event["ev_name"], sample["time"], sample["period"], repr(symbol))
    periods[event["ev_name"]] += sample["period"]


# Give an event a function of its own to treat it differently.
HANDLERS = {{
{handlers}}}


def process_event(event):
    HANDLERS.get(event["ev_name"], show)(event)


def trace_end():
    for name, total in periods.items():
        print("total", name, total)
'''


def generate_script(recording: Recording, path: str) -> None:
    names = dict.fromkeys(event.name for event in recording.events)
    text = SCRIPT.format(handlers="".join(f"    {name!a}: show,\n" for name in names))
    try:
        with open(path, "x") as script:
            script.write(text)
    except FileExistsError:
        if Path(path).read_bytes() != text.encode():
            raise SimprofError(f"{path} exists and differs; move it away first") from None
