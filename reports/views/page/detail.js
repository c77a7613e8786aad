// The chosen function: its callers, its callees and its source.

const FIRST_NEIGHBOURS = 8;
const CONTEXT_LINES = 3;

function drawNeighbours(table, title, calls, limit) {
  const whole = cost(view.chosen.inclusive);
  const sorted = [...calls].sort((a, b) => rankingCost(b.inclusive) - rankingCost(a.inclusive));
  const rows = sorted.slice(0, limit).map(call => functionRow(table, call.other, [
    shareCell(Math.min(cost(call.inclusive), whole), whole),
    cell(amount(cost(call.inclusive))), cell(call.calls ? count(call.calls) : ""),
  ]));
  const showAll = () => {
    drawNeighbours(table, title, calls, Infinity);
    moveTabStop(table.querySelector("[tabindex='0']"), table.rows[limit + 1]);
  };
  if (calls.length > limit)
    rows.push(element("tr", {tabIndex: -1, onclick: showAll},
                      element("td", {colSpan: 6, className: "rest"}, `${calls.length - limit} more`)));
  table.hidden = !calls.length;
  fillTable(table, [heading("Share"), heading(view.event.title), heading("Calls"), heading(title, "name"),
                    heading("File", "file"), heading("Object", "object")], rows);
}

function sourceTable(file, lines) {
  const [problem, texts] = data.sources[file], {self, inclusive} = view.chosen;
  const costs = new Map(lines.map(line => [line.line, line])), numbers = new Set(costs.keys());
  for (const {line} of lines)
    for (let near = line - CONTEXT_LINES; line && near <= line + CONTEXT_LINES; near++)
      if (near in texts)
        numbers.add(near);
  const title = (data.strings[file] || "No source") + (problem ? ` (${problem})` : "");
  const table = element("table", {}, element("tr", {}, heading("Self"),
      heading(view.event.title, "amount"), heading("Inclusive"), heading("Line"), heading("", "code")));
  let previous = Infinity;
  for (const number of [...numbers].sort((a, b) => a - b)) {
    const line = costs.get(number) || {self: [], inclusive: []};
    if (number > previous + 1 && number in texts)
      table.append(element("tr", {}, element("td", {colSpan: 5, className: "rest"}, "⋮")));
    table.append(element("tr", {}, shareCell(cost(line.self), cost(self)),
                         cell(cost(line.self) ? amount(cost(line.self)) : "", "amount"),
                         shareCell(cost(line.inclusive), cost(inclusive)),
                         cell(number || "", "quiet"), cell(texts[number] || "", "code")));
    previous = number;
  }
  return element("div", {}, element("p", {className: "quiet"}, title), table);
}

function drawDetail() {
  const chosen = view.chosen;
  byId("detail").hidden = !chosen;
  if (!chosen)
    return;
  byId("detail-name").textContent = chosen.name;
  byId("detail-place").textContent = joined([
    chosen.file, chosen.object,
    chosen.approximate && "Part of a call cycle or a lost stack: the inclusive cost is approximate",
  ]);
  drawNeighbours(byId("callers"), "Called by", chosen.callers, FIRST_NEIGHBOURS);
  drawNeighbours(byId("callees"), "Calls to", chosen.callees, FIRST_NEIGHBOURS);
  const isOwn = file => data.strings[file] === chosen.file;
  const files = [...new Set(chosen.lines.map(line => line.file))].sort((a, b) => isOwn(b) - isOwn(a));
  replaceContent(byId("source"), files.length
      ? files.map(file => sourceTable(file, chosen.lines.filter(line => line.file === file)))
      : [element("p", {className: "quiet"},
                 "This page holds only the costliest functions' source; see simprof annotate.")]);
  byId("detail").scrollTop = 0;
}

// In a narrow window the detail is below the table, and may be out of sight.
function revealDetail() {
  const {top} = byId("detail-name").getBoundingClientRect();
  if (top < 0 || top > innerHeight)
    byId("detail-name").scrollIntoView();
}
