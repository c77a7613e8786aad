"""Stands in for perf's module of this name. Samples have no raw data here, so all are generic."""
from dataclasses import dataclass

EVTYPE_GENERIC, EVTYPE_PEBS, EVTYPE_PEBS_LL, EVTYPE_IBS = range(4)


@dataclass
class PerfEvent:
    name: str
    comm: str
    dso: str
    symbol: str
    raw_buf: bytes
    ev_type: int = EVTYPE_GENERIC

    def show(self) -> None:
        print(self)


create_event = PerfEvent
