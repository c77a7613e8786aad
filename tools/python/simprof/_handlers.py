"""Runs a script written for perf script, calling trace_begin, process_event and trace_end."""
import os
import sys
import types
from pathlib import Path
from typing import Any

from ._command import SimprofError
from ._samples import SAMPLE_CALLCHAIN, Event, Frame, Recording, Sample

HANDLERS = ("trace_begin", "process_event", "trace_end")
NO_CPU = 0xFFFFFFFF
CPUMODE_KERNEL, CPUMODE_USER = 1, 2
BINDING_GLOBAL = 1


def chain_entry(frame: Frame) -> dict[str, Any]:
    entry: dict[str, Any] = {"ip": frame.address}
    if frame.function:
        entry["sym"] = {"start": frame.function_start, "end": frame.function_end,
                        "binding": BINDING_GLOBAL, "name": frame.function}
        entry["sym_off"] = frame.object_address - frame.function_start
    if frame.object:
        entry["dso"] = frame.object
    return entry


def perf_dictionary(event: Event, sample: Sample) -> dict[str, Any]:
    """What perf passes to process_event. As there, a key is left out if its value is unknown."""
    leaf = sample.stack[0]
    has_chain = event.sample_type & SAMPLE_CALLCHAIN
    result: dict[str, Any] = {
        "ev_name": event.name, "attr": event.attr, "raw_buf": b"", "comm": sample.thread_name,
        "sample": {
            "pid": sample.pid, "tid": sample.tid,
            "cpu": NO_CPU if sample.cpu is None else sample.cpu,
            "ip": leaf.address, "time": sample.time, "period": sample.period,
            "phys_addr": 0, "addr": sample.data_address, "values": [(0, 0, 0)],
            "weight": sample.weight, "ins_lat": sample.ins_lat, "transaction": 0,
            "datasrc": sample.data_source, "datasrc_decode": sample.data_source_text,
            "cpumode": CPUMODE_KERNEL if leaf.address >> 63 else CPUMODE_USER,
        },
        "callchain": [chain_entry(frame) for frame in sample.stack] if has_chain else [],
        "brstack": [], "brstacksym": [], "iregs": "", "uregs": "",
    }
    if leaf.object:
        result.update(dso=leaf.object, dso_bid=leaf.build_id or "",
                      dso_map_start=leaf.mapping_start, dso_map_end=leaf.mapping_end)
    if leaf.function:
        result.update(symbol=leaf.function, symoff=leaf.object_address - leaf.function_start)
    if sample.data_symbol:
        result["addr_symbol"] = sample.data_symbol
    return result


def run_handlers(recording: Recording, script: str, arguments: list[str]) -> None:
    """Runs the script as the main module, as perf does, and then calls its handlers."""
    try:
        source = Path(script).read_bytes()
    except OSError as error:
        raise SimprofError(f"cannot read {script}: {error.strerror}") from None
    modules = Path(__file__).resolve().parents[1] / "perf_modules"
    os.environ.setdefault("PERF_EXEC_PATH", str(modules))
    sys.path[:0] = [os.path.dirname(os.path.abspath(script)), str(modules)]
    sys.argv = [script, *arguments]
    context = types.SimpleNamespace(frame=None)
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(main).update(__file__=script, perf_script_context=context)
    exec(compile(source, script, "exec"), vars(main))

    if not any(hasattr(main, name) for name in HANDLERS):
        raise SimprofError(f"{script} defines none of {', '.join(HANDLERS)}")
    getattr(main, "trace_begin", lambda: None)()
    if hasattr(main, "process_event"):
        for event, sample in recording:
            context.frame = sample.stack[0]
            main.process_event(perf_dictionary(event, sample))
    else:
        print(f"simprof: {script} has no process_event, so it sees no samples", file=sys.stderr)
    getattr(main, "trace_end", lambda: None)()
