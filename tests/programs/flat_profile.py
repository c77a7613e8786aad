"""The flat profile that KCachegrind shows with its default settings, worked out by its rules.

KCachegrind has no batch mode. It knows a function by its name and the base names of its file and
object. The inclusive cost is that of the calls from other functions, or if nothing calls it, its
own cost and that of its calls. Functions in a cycle lose theirs, so cycles are listed apart.
"""
import re
from collections import Counter, defaultdict, namedtuple
from os.path import basename

Function = namedtuple("Function", "name file object")
TABLES = {"ob": "ob", "cob": "ob", "fn": "fn", "cfn": "fn",
          "fl": "fl", "fi": "fl", "fe": "fl", "cfi": "fl"}


class FlatProfile:
    """Of one event, in files that are opened together.

    inclusive[function], called[function]
    rows        the functions' names, the costliest first
    cycles      a set of names for each
    """

    def __init__(self, *paths, event="Ir"):
        self.total, self.inclusive, self.called = 0, Counter(), Counter()
        self.callees = defaultdict(set)
        for path in paths:
            with open(path, errors="surrogateescape") as lines:
                self._add_part(lines, event)
        self.rows = [function.name for function, _ in self.inclusive.most_common()]
        self.cycles = [{function.name for function in cycle} for cycle in self._find_cycles()]

    def cost(self, name):
        (cost,) = (cost for function, cost in self.inclusive.items() if function.name == name)
        return cost

    def _add_part(self, lines, event):
        spent, entered, called = Counter(), Counter(), Counter()
        names, now, count = defaultdict(dict), {"ob": "???"}, None
        column = function = None
        for line in lines:
            if line[0] in "0123456789+-*":
                words = line.split(None, column + 1)
                cost = int(words[column]) if len(words) > column else 0
                if count is None:
                    spent[function] += cost
                    self.total += cost
                    continue
                callee = Function(now["cfn"], now.pop("cfi", now["fl"]), now.pop("cob", now["ob"]))
                called[callee] += count
                count = None
                if callee != function:
                    self.callees[function].add(callee)
                    spent[function] += cost
                    entered[callee] += cost
            elif line.startswith("events:"):
                column = 2 + line.split()[1:].index(event)
            elif line.startswith("calls="):
                count = int(line[len("calls="):].split()[0])
            elif match := re.fullmatch(r"(\w+)=(?:\((\d+)\) ?)?(.*)\n", line):
                key, number, name = match.groups()
                table = names[TABLES[key]]
                name = table[number] = name or table[number]
                now["fl" if key in ("fi", "fe") else key] = (
                    name if TABLES[key] == "fn" else basename(name))
                if key == "fn":
                    function = Function(name, now["fl"], now["ob"])
        self.called.update(called)
        for function in spent.keys() | called.keys():
            self.inclusive[function] += entered[function] if called[function] else spent[function]

    def _find_cycles(self):
        callers = defaultdict(set)
        for caller, callees in self.callees.items():
            for callee in callees:
                callers[callee].add(caller)
        seen = set()
        order = [node for start in list(self.callees) for node in leave(start, self.callees, seen)]
        seen = set()
        groups = [list(leave(start, callers, seen)) for start in reversed(order)]
        return [group for group in groups if len(group) > 1]


def leave(start, neighbours, seen):
    """Yields the unseen nodes that a depth-first search reaches, as it leaves each."""
    path = [] if start in seen else [(start, iter(neighbours.get(start, ())))]
    seen.add(start)
    while path:
        node = next((node for node in path[-1][1] if node not in seen), None)
        if node is None:
            yield path.pop()[0]
        else:
            seen.add(node)
            path.append((node, iter(neighbours.get(node, ()))))
