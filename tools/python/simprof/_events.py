"""perf's generic event names, and their codes for perf_event_open."""
import re

HARDWARE, SOFTWARE, CACHE, RAW = 0, 1, 3, 4

# In the order of their codes, with aliases after a space.
HARDWARE_NAMES = [
    "cycles cpu-cycles", "instructions", "cache-references", "cache-misses",
    "branches branch-instructions", "branch-misses", "bus-cycles",
    "stalled-cycles-frontend idle-cycles-frontend", "stalled-cycles-backend idle-cycles-backend",
    "ref-cycles"]
SOFTWARE_NAMES = ["cpu-clock", "task-clock", "page-faults faults", "context-switches cs",
                  "cpu-migrations migrations", "minor-faults", "major-faults"]
CACHES = ["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"]
OPERATIONS = [("loads", "load-misses"), ("stores", "store-misses"),
              ("prefetches", "prefetch-misses")]

EVENTS = {name: (kind, config)
          for kind, names in ((HARDWARE, HARDWARE_NAMES), (SOFTWARE, SOFTWARE_NAMES))
          for config, aliases in enumerate(names) for name in aliases.split()}
EVENTS.update({f"{cache}-{outcome}": (CACHE, level | operation << 8 | is_miss << 16)
               for level, cache in enumerate(CACHES)
               for operation, outcomes in enumerate(OPERATIONS)
               for is_miss, outcome in enumerate(outcomes)})


def find_event(name: str) -> tuple[int, int]:
    """The type and config of a generic event, or of a raw one such as r00c0."""
    bare = name.lower().removesuffix(":u")
    if re.fullmatch("r[0-9a-f]{1,16}", bare):
        return RAW, int(bare[1:], 16)
    spellings = {known.lower(): known for known in EVENTS}
    if bare in spellings:
        return EVENTS[spellings[bare]]
    import difflib  # slow to import, and only a mistake needs it
    nearest = difflib.get_close_matches(bare.replace("_", "-"), spellings, n=1, cutoff=0)[0]
    raise ValueError(f"unknown event {name!r}; did you mean {spellings[nearest]!r}?")
