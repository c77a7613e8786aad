"""A strict reader of callgrind files that shares no code with simprof's own."""
import re
from collections import Counter, defaultdict
from functools import cache, cached_property
from itertools import zip_longest
from pathlib import Path

NAME_TABLES = {"ob": "ob", "cob": "ob", "fn": "fn", "cfn": "fn",
               "fl": "fl", "fi": "fl", "fe": "fl", "cfi": "fl", "cfl": "fl"}


@cache
def true_name(name):
    name = name.removesuffix(" [cut]")
    return "<module>" if name.endswith(" [module]") else re.sub(r" \[in [^[]*\]$", "", name)


class Profile:
    """Costs are Counters by event name, and functions are known by name alone.

    totals                  sum of all self costs
    self_cost[function]
    line_cost[file, line], address_cost[object, address]
    calls[caller, callee]   number of calls; call_cost[caller, callee] is their inclusive cost
    call_sites              (callee, object, address, file, line, cost) for each call
    objects[function]       the set of objects with a function of that name
    headers[key]            the last value of each header; descriptions holds every "desc:"

    Calls and names are the true ones: what a file changes for viewers is undone.
    """

    def __init__(self, path):
        self._is_cut = False
        self.path = Path(path)
        self.text = self.path.read_text(errors="surrogateescape")
        self.headers, self.descriptions, self.events = {}, [], []
        self.calls, self.objects = Counter(), defaultdict(set)
        # Profiles have up to a million lines, so their costs are added up only on demand.
        self._own_rows, self._call_rows, self._values = [], [], {}
        self._sites = []
        self._names, self._current = defaultdict(dict), defaultdict(str)
        self._position, self._pending = {"line": 0}, None
        self._declared = Counter()
        for line in self.text.split("\n"):
            if not line or line[0] == "#":
                continue
            if line[0] in "0123456789+-*":
                self._read_costs(line)
            else:
                self._read_line(line)
        assert self.events, f"{path} has no events line"
        assert self._pending is None, f"{path} ends in the middle of a call"
        self.totals = self._sum(row[-1] for row in self._own_rows)
        if "totals" in self.headers:
            assert +self._declared == +self.totals, "self costs do not sum to the totals"

    @cached_property
    def self_cost(self):
        return self._sum_by((row[0], row[-1]) for row in self._own_rows)

    @cached_property
    def line_cost(self):
        return self._sum_by((row[1:3], row[-1]) for row in self._own_rows)

    @cached_property
    def address_cost(self):
        return self._sum_by((row[3:5], row[-1]) for row in self._own_rows)

    @cached_property
    def call_cost(self):
        return self._sum_by(self._call_rows)

    @cached_property
    def call_sites(self):
        return [(functions[1], *site, self._sum([values]))
                for (functions, values), site in zip(self._call_rows, self._sites)]

    def calls_to(self, function):
        return sum(count for (_, callee), count in self.calls.items() if callee == function)

    def incoming(self, function):
        """The cost of all calls to it."""
        return sum((cost for (_, callee), cost in self.call_cost.items() if callee == function),
                   Counter())

    def callers(self, function):
        """The number of calls from each."""
        return {caller: count for (caller, callee), count in self.calls.items()
                if callee == function}

    def inclusive(self, function):
        """Own cost plus that of calls to other functions."""
        costs = (cost for (caller, callee), cost in self.call_cost.items()
                 if caller == function != callee)
        return sum(costs, Counter(self.self_cost.get(function)))

    def _sum(self, rows):
        return Counter(dict(zip(self.events, map(sum, zip_longest(*rows, fillvalue=0)))))

    def _sum_by(self, pairs):
        groups = defaultdict(list)
        for key, values in pairs:
            groups[key].append(values)
        return defaultdict(Counter, {key: self._sum(rows) for key, rows in groups.items()})

    def _read_line(self, line):
        match = re.fullmatch(r"(\w+)([=:]) *(.*)", line, re.DOTALL)
        assert match, f"malformed line {line!r}"
        key, separator, value = match.groups()
        if separator == ":":
            self._read_header(key, value)
        elif key == "calls":
            self._pending = int(value.split()[0])
        elif key not in ("jump", "jcnd", "jfi", "jfn"):
            self._read_name(key, value)

    def _read_header(self, key, value):
        self.headers[key] = value
        if key == "events":
            self.events = value.split()
        elif key == "positions":
            self._position = dict.fromkeys(value.split(), 0)
        elif key == "desc":
            self.descriptions.append(value)
            self._is_cut |= value == "Call graph: cut for viewers"
        elif key == "totals":
            self._declared.update(dict(zip(self.events, map(int, value.split()))))

    def _read_name(self, key, value):
        table = self._names[NAME_TABLES[key]]
        if match := re.fullmatch(r"\((\d+)\)(?: (.*))?", value, re.DOTALL):
            if match[2] is not None:
                table[match[1]] = match[2]
            value = table[match[1]]
        if key in ("fn", "cfn") and self._is_cut:
            value = true_name(value)
        self._current["fl" if key in ("fi", "fe") else key] = value

    def _read_costs(self, line):
        position, current = self._position, self._current
        words = line.split(None, len(position))
        for kind, word in zip(position, words):
            if word != "*":
                base = position[kind] if word[0] in "+-" else 0
                position[kind] = base + int(word, 16 if "x" in word else 10)
        costs = words[-1] if len(words) > len(position) else ""
        if (values := self._values.get(costs)) is None:
            values = self._values[costs] = tuple(map(int, costs.split()))
            assert len(values) <= len(self.events), "more costs than events"
        if current["ob"] == "[simprof]" and self._is_cut:
            self._pending = None
            return
        self.objects[current["fn"]].add(current["ob"])
        if self._pending is not None:
            self.calls[current["fn"], current["cfn"]] += self._pending
            self._call_rows.append(((current["fn"], current["cfn"]), values))
            self._sites.append((current["ob"], position.get("instr"), current["fl"],
                                position.get("line")))
            self._pending = None
            return
        self._own_rows.append((current["fn"], current["fl"], position.get("line"),
                               current["ob"], position.get("instr"), values))
