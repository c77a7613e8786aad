// Draws the page that --html writes, from the JSON that html_page.c puts beside this script.
// Text from the profile becomes text nodes and attribute values, and never markup.
"use strict";

const FRAME_HEIGHT = 18;
const NARROWEST_FRAME = 0.001;  // of the graph's width
const ROWS_AT_A_TIME = 50;
const FIRST_NEIGHBOURS = 8;
const CONTEXT_LINES = 3;

const byId = id => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const baseName = path => path.slice(path.lastIndexOf("/") + 1);
const named = ({strings, labels}, name, object) =>
    ({name: strings[name] || "???", label: labels[name], object: strings[object]});

const events = data.events.map(([name, meaning, total, isTime]) => ({name, meaning, total, isTime}));
const indexOfEvent = name => events.findIndex(event => event.name === name && event.isTime);
// Functions are ranked and drawn without idle time, so that an idle worker outranks no real work.
const WITHOUT_IDLE = new Map([["Time", "Active"], ["Wait", "Blocked"]]);
const functions = data.functions.map(([name, object, file, calls, approximate, self, inclusive]) => ({
  ...named(data, name, object), file: data.strings[file],
  calls, approximate, self, inclusive, callers: [], callees: [], lines: [],
}));
for (const [caller, callee, calls, inclusive] of data.calls) {
  functions[caller].callees.push({other: functions[callee], calls, inclusive});
  functions[callee].callers.push({other: functions[caller], calls, inclusive});
}
for (const [owner, file, line, self, inclusive] of data.lines)
  functions[owner].lines.push({file, line, self, inclusive});

// A parent comes before its children, and -1 stands for the root.
const root = {name: "all", object: "", depth: 0, children: []};
const frames = [];
for (const [parent, name, object] of data.stacks.nodes) {
  const above = frames[parent] || root;
  const frame = {...named(data.stacks, name, object),
                 parent: above, depth: above.depth + 1, children: []};
  above.children.push(frame);
  frames.push(frame);
}
const sampledEvents =
    data.stacks.events.map(([name, weights]) => ({name: data.stacks.strings[name], weights}));

const state = {event: 0, search: "", sortColumn: 0, descending: true, rows: ROWS_AT_A_TIME,
               chosen: null, zoom: root};

// Lists of costs leave out their trailing zeros.
const cost = costs => costs[state.event] || 0;
const count = number => number.toLocaleString("en-US");
function duration(nanoseconds) {
  const units = ["ns", "\u00b5s", "ms", "s"];
  let scaled = nanoseconds, unit = 0;
  for (; scaled >= 999.5 && unit + 1 < units.length; unit++)
    scaled /= 1000;
  return scaled ? `${scaled.toFixed(unit && (scaled < 99.95) + (scaled < 9.995))} ${units[unit]}` : "0";
}
const amount = (number, event = events[state.event]) => (event?.isTime ? duration : count)(number);
function rankingCost(costs) {
  const index = indexOfEvent(WITHOUT_IDLE.get(events[state.event].name));
  return index < 0 ? cost(costs) : costs[index] || 0;
}
const percent = (part, whole) => (whole ? 100 * part / whole : 0).toFixed(2) + "%";
const matches = item => item.name.toLowerCase().includes(state.search);
const placeOf = item => baseName(item.object || item.file);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function replaceContent(parent, children) {
  parent.replaceChildren();
  for (const child of children)
    parent.append(child);
}

const cell = (text, className = "") => element("td", {className}, text);
const heading = (text, className = "") => element("th", {className}, text);

function shareCell(part, whole, prefix = "") {
  const made = cell(part ? prefix + percent(part, whole) : "", "share");
  made.style.setProperty("--share", percent(part, whole));
  return made;
}

function functionRow(target, ...cells) {
  const row = element("tr", {tabIndex: 0, className: target === state.chosen ? "chosen" : ""}, ...cells,
                      element("td", {className: "name", title: target.name},
                              target.label || target.name),
                      element("td", {className: "place", title: target.object || target.file},
                              placeOf(target)));
  row.onclick = () => choose(target);
  row.onkeydown = key => key.key === "Enter" && choose(target);
  return row;
}

function drawSummary() {
  byId("command").textContent = data.command || "Profile";
  const notes = Object.entries(data.notes).filter(([key]) => key !== "Run time")
      .map(([key, value]) => `${key}: ${value}`);
  const run = data.run_time, share = part => `${Math.round(100 * part / run.Time)}%`;
  byId("run-time").textContent = run.Time ? `Estimated native run time ${duration(run.Time)}: ` +
      `${share(run.User)} user code, ${share(run.Kernel)} kernel, ${share(run.Wait)} waiting` : "";
  byId("notes").textContent = [data.creator, ...notes].filter(Boolean).join("  ·  ");
  replaceContent(byId("notices"), data.notices.map(text => element("li", {}, text)));
  byId("meaning").textContent = events[state.event].meaning;
  replaceContent(byId("totals"), events.map((event, index) => {
    const button = element("button", {type: "button", title: event.meaning},
                           element("b", {}, amount(event.total, event)), element("small", {}, event.name));
    button.setAttribute("aria-pressed", index === state.event);
    button.onclick = () => { state.event = index; draw(); };
    return button;
  }));
}

// Computing and waiting are kept apart: a sum of both is followed by its parts.
const partColumn = name => ({
  title: () => name, key: item => item.self[indexOfEvent(name)] || 0, isPart: true,
  isShown: () => ["Active", "Busy", "Time"].includes(events[state.event].name) && indexOfEvent(name) >= 0,
});

const COLUMNS = [
  {title: () => "Self", key: item => rankingCost(item.self)},
  {title: () => events[state.event].name, key: item => cost(item.self)},
  ...["User", "Kernel", "Blocked"].map(partColumn),
  {title: () => "Inclusive", key: item => rankingCost(item.inclusive)},
  {title: () => "Calls", key: item => item.calls},
  {title: () => "Function", key: item => item.name, className: "name"},
  {title: () => "In", key: placeOf, className: "place"},
];

function sortingHeading(column) {
  const index = COLUMNS.indexOf(column);
  const button = element("button", {type: "button"}, column.title());
  button.onclick = () => {
    state.descending = index === state.sortColumn ? !state.descending : !column.className;
    state.sortColumn = index;
    drawFunctions();
  };
  const made = heading(button, column.className);
  if (index === state.sortColumn)
    made.setAttribute("aria-sort", state.descending ? "descending" : "ascending");
  return made;
}

function drawFunctions() {
  const columns = COLUMNS.filter(column => !column.isPart || column.isShown());
  if (!columns.includes(COLUMNS[state.sortColumn]))
    state.sortColumn = 0;
  const total = events[state.event].total, key = COLUMNS[state.sortColumn].key;
  const order = (a, b) => (key(a) > key(b)) - (key(a) < key(b));
  const found = functions.filter(matches).sort((a, b) => state.descending ? order(b, a) : order(a, b));
  state.chosen ||= found[0];
  const rows = found.slice(0, state.rows).map(item => functionRow(
      item, shareCell(cost(item.self), total), cell(amount(cost(item.self))),
      ...columns.filter(column => column.isPart).map(column => cell(amount(column.key(item)))),
      shareCell(cost(item.inclusive), total, item.approximate ? "~" : ""),
      cell(item.calls ? count(item.calls) : "")));
  replaceContent(byId("functions"), [element("tr", {}, ...columns.map(sortingHeading)), ...rows]);
  byId("more").hidden = found.length <= state.rows;
  byId("more").textContent = `Show more (${count(found.length - rows.length)} left)`;
  const self = found.reduce((sum, item) => sum + cost(item.self), 0);
  byId("matched").textContent = state.search &&
      `${count(found.length)} found, with ${percent(self, total)} of the self cost`;
}

function drawNeighbours(table, title, calls, limit) {
  const whole = cost(state.chosen.inclusive);
  const sorted = [...calls].sort((a, b) => rankingCost(b.inclusive) - rankingCost(a.inclusive));
  const rows = sorted.slice(0, limit).map(call => functionRow(
      call.other, shareCell(Math.min(cost(call.inclusive), whole), whole),
      cell(amount(cost(call.inclusive))), cell(call.calls ? count(call.calls) : "")));
  if (calls.length > limit) {
    const more = element("tr", {tabIndex: 0}, element("td", {colSpan: 3}),
                         cell(`${calls.length - limit} more`, "place"));
    more.onclick = () => drawNeighbours(table, title, calls, Infinity);
    more.onkeydown = key => key.key === "Enter" && more.click();
    rows.push(more);
  }
  table.hidden = !calls.length;
  replaceContent(table, [element("tr", {}, heading("Share"), heading(events[state.event].name),
                                 heading("Calls"), heading(title, "name"), heading("In", "place")),
                         ...rows]);
}

function sourceTable(file, lines) {
  const [problem, texts] = data.sources[file], {self, inclusive} = state.chosen;
  const costs = new Map(lines.map(line => [line.line, line])), numbers = new Set(costs.keys());
  for (const {line} of lines)
    for (let near = line - CONTEXT_LINES; line && near <= line + CONTEXT_LINES; near++)
      if (near in texts)
        numbers.add(near);
  const title = (data.strings[file] || "No source") + (problem ? ` (${problem})` : "");
  const table = element("table", {}, element("tr", {}, heading("Self"),
      heading(events[state.event].name), heading("Inclusive"), heading("Line"), heading("", "code")));
  let previous = Infinity;
  for (const number of [...numbers].sort((a, b) => a - b)) {
    const line = costs.get(number) || {self: [], inclusive: []};
    if (number > previous + 1 && number in texts)
      table.append(element("tr", {}, element("td", {colSpan: 4, className: "quiet"}, "⋮")));
    table.append(element("tr", {}, shareCell(cost(line.self), cost(self)),
                         cell(cost(line.self) ? amount(cost(line.self)) : ""),
                         shareCell(cost(line.inclusive), cost(inclusive)),
                         cell(number || "", "quiet"), cell(texts[number] || "", "code")));
    previous = number;
  }
  return element("div", {}, element("p", {className: "quiet"}, title), table);
}

function drawDetail() {
  const chosen = state.chosen;
  byId("detail").hidden = !chosen;
  if (!chosen)
    return;
  byId("detail-name").textContent = chosen.name;
  byId("detail-place").textContent = [
    chosen.object,
    chosen.approximate && "Part of a call cycle or a lost stack: the inclusive cost is approximate",
  ].filter(Boolean).join("  ·  ");
  drawNeighbours(byId("callers"), "Called by", chosen.callers, FIRST_NEIGHBOURS);
  drawNeighbours(byId("callees"), "Calls to", chosen.callees, FIRST_NEIGHBOURS);
  const isOwn = file => data.strings[file] === chosen.file;
  const files = [...new Set(chosen.lines.map(line => line.file))].sort((a, b) => isOwn(b) - isOwn(a));
  replaceContent(byId("source"), files.length
      ? files.map(file => sourceTable(file, chosen.lines.filter(line => line.file === file)))
      : [element("p", {className: "quiet"},
                 "This page holds only the costliest functions' source; see simprof annotate.")]);
}

// Sets each frame's weight, with its callees', and how much of that is in or under a match.
function weighFrames(weights) {
  for (const frame of [root, ...frames])
    frame.weight = frame.matched = 0;
  for (let index = frames.length - 1; index >= 0; index--) {
    const frame = frames[index];
    frame.weight += weights[index] || 0;
    frame.matched = matches(frame) ? frame.weight : frame.matched;
    frame.parent.weight += frame.weight;
    frame.parent.matched += frame.matched;
  }
}

// A warm hue for each object, and a shade of it for each function.
function frameColour(frame) {
  const hash = text => [...text].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 9973, 7);
  return frame.depth < 2 ? "#c9d1d9"
      : `hsl(${8 + hash(frame.object) % 47} 85% ${66 + hash(frame.name) % 14}%)`;
}

const isTimeStacks = name => indexOfEvent(name) >= 0;

function frameBox(frame, left, width, eventName) {
  const where = frame.object ? ` (${baseName(frame.object)})` : "";
  const weight = (isTimeStacks(eventName) ? duration : count)(frame.weight);
  const title = `${percent(frame.weight, root.weight)}, ${weight} ${eventName}: ${frame.name}${where}`;
  const box = element("div", {title}, frame.label || frame.name);
  box.classList.toggle("above", frame.depth < state.zoom.depth);
  box.classList.toggle("match", state.search !== "" && frame !== root && matches(frame));
  Object.assign(box.style, {left: `${100 * left}%`, width: `${100 * width}%`,
                            top: `${frame.depth * FRAME_HEIGHT}px`, background: frameColour(frame)});
  box.onmouseenter = () => { byId("flame-status").textContent = title; };
  box.onclick = () => zoom(frame);
  return box;
}

// Without recursion, since stacks may be thousands of frames deep.
function drawFlameGraph() {
  const wanted = WITHOUT_IDLE.get(events[state.event].name) || events[state.event].name;
  const sampled = sampledEvents.find(event => event.name === wanted) || sampledEvents[0];
  byId("flame-section").hidden = !sampled;
  byId("no-stacks").hidden = Boolean(sampled);
  if (!sampled)
    return;
  weighFrames(sampled.weights);
  if (!state.zoom.weight)
    state.zoom = root;
  const boxes = [], pending = root.weight ? [[state.zoom, 0]] : [];
  let deepest = 0;
  for (let frame = state.zoom.parent; frame; frame = frame.parent)
    boxes.push(frameBox(frame, 0, 1, sampled.name));
  while (pending.length) {
    let [frame, left] = pending.pop();
    boxes.push(frameBox(frame, left, frame.weight / state.zoom.weight, sampled.name));
    deepest = Math.max(deepest, frame.depth);
    for (const child of frame.children.sort((a, b) => b.weight - a.weight)) {
      const width = child.weight / state.zoom.weight;
      if (width >= NARROWEST_FRAME)
        pending.push([child, left]);
      left += width;
    }
  }
  byId("flame").style.height = `${(deepest + 1) * FRAME_HEIGHT}px`;
  replaceContent(byId("flame"), boxes);
  byId("flame-hint").textContent =
      !root.weight ? "The run was too short for any sample."
      : state.search ? `${percent(root.matched, root.weight)} of sampled ${sampled.name} is in or under a match.`
      : (isTimeStacks(sampled.name) ? `${sampled.name} time, callers on top. Kernel and waiting ` +
             "stacks are estimated from pairs of caller and callee. "
           : `Sampled ${sampled.name}, callers on top. `) +
        `Click a frame to zoom in, and one above it or Esc to zoom out.`;
}

function choose(target) {
  state.chosen = target;
  drawFunctions();
  drawDetail();
  byId("detail").scrollTop = 0;
}

function zoom(frame) {
  state.zoom = frame;
  drawFlameGraph();
  const target = functions.find(item => item.name === frame.name && item.object === frame.object);
  if (target)
    choose(target);
}

function draw() {
  drawSummary();
  drawFlameGraph();
  drawFunctions();
  drawDetail();
}

byId("search").oninput = () => {
  state.search = byId("search").value.trim().toLowerCase();
  state.rows = ROWS_AT_A_TIME;
  drawFlameGraph();
  drawFunctions();
};
byId("more").onclick = () => {
  state.rows *= 4;
  drawFunctions();
};
document.onkeydown = key => {
  if (key.key === "Escape")
    zoom(root);
};
draw();
