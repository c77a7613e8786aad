// The table of functions.

// Computing and waiting are kept apart: a sum of both is followed by its parts.
function partColumns() {
  const isSum = view.event.isTime && ["Active", "Busy", "Time"].includes(view.event.name);
  return (isSum ? ["User", "Kernel", "Blocked"] : []).map(timeEvent).filter(Boolean).map(event => ({
    id: event.name, title: event.title, key: item => costIn(item.self, event),
    cell: item => cell(amount(costIn(item.self, event))),
  }));
}

// Columns of figures make their own cells and sort downwards. functionRow adds the rest.
function functionColumns() {
  const total = cost(view.scope.totals);
  return [
    {id: "self", title: "Self", key: item => rankingCost(item.self),
     cell: item => shareCell(cost(item.self), total)},
    {id: "amount", title: view.event.title, key: item => cost(item.self),
     cell: item => cell(amount(cost(item.self)))},
    ...partColumns(),
    {id: "inclusive", title: "Inclusive", key: item => rankingCost(item.inclusive),
     cell: item => shareCell(cost(item.inclusive), total, item.approximate ? "~" : "")},
    {id: "calls", title: "Calls", key: item => item.calls,
     cell: item => cell(item.calls ? count(item.calls) : "")},
    {id: "name", title: "Function", key: item => item.name},
    {id: "file", title: "File", key: item => baseName(item.file)},
    {id: "object", title: "Object", key: item => baseName(item.object)},
  ];
}

function sortingHeading(column, direction) {
  const sort = () => go({sort: column.id, reversed: direction && !view.fields.reversed ? 1 : ""});
  const made = heading(button(`sort-${column.id}`, sort, column.title), column.cell ? "" : column.id);
  if (direction)
    made.setAttribute("aria-sort", direction < 0 ? "descending" : "ascending");
  return made;
}

// Also settles which function is chosen: the address's if it ran in this scope, or else the first.
function drawFunctions() {
  const table = byId("functions"), ran = functionsOf(view.scope), columns = functionColumns();
  const sorted = columns.find(column => column.id === view.fields.sort) || columns[0];
  const direction = (sorted.cell ? -1 : 1) * (view.fields.reversed ? -1 : 1), key = sorted.key;
  const found = [...ran.values()].filter(matches)
      .sort((a, b) => direction * ((key(a) > key(b)) - (key(a) < key(b))));
  view.chosen = ran.get(view.functionId) || found[0];
  const figures = columns.filter(column => column.cell);
  const rows = found.slice(0, view.rows)
      .map(item => functionRow(table, item, figures.map(column => column.cell(item))));
  fillTable(table, columns.map(column => sortingHeading(column, column === sorted && direction)), rows);
  byId("meaning").textContent = view.event.meaning;
  byId("more").hidden = found.length <= view.rows;
  byId("more").textContent = `Show more (${count(found.length - rows.length)} left)`;
  const self = found.reduce((sum, item) => sum + cost(item.self), 0);
  byId("matched").textContent = view.words.length
      ? `${count(found.length)} found, with ${percent(self, cost(view.scope.totals))} of the self cost` : "";
}
