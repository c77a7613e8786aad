// Numbers as text, and the elements that the tables share. Text from the profile becomes text nodes
// and attribute values, and never markup.

const byId = id => document.getElementById(id);
const baseName = path => path.slice(path.lastIndexOf("/") + 1);
const joined = parts => parts.filter(Boolean).join("  ·  ");
const count = number => number.toLocaleString("en-US");
const percent = (part, whole) => (whole ? 100 * part / whole : 0).toFixed(2) + "%";
const amount = (number, event = view.event) => (event?.isTime ? duration : count)(number);

function duration(nanoseconds) {
  const units = ["ns", "\u00b5s", "ms", "s"];
  let scaled = nanoseconds, unit = 0;
  for (; scaled >= 999.5 && unit + 1 < units.length; unit++)
    scaled /= 1000;
  return scaled ? `${scaled.toFixed(unit && (scaled < 99.95) + (scaled < 9.995))} ${units[unit]}` : "0";
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// There may be more children than a call can have arguments.
function replaceContent(parent, children) {
  parent.replaceChildren();
  for (const child of children)
    parent.append(child);
}

// Drawing replaces elements. The focus then goes to the one that has the same ID.
const button = (id, onclick, ...children) =>
    element("button", {id, type: "button", onclick}, ...children);

const cell = (text, className = "") => element("td", {className}, text);
const heading = (text, className = "") => element("th", {className}, text);

function shareCell(part, whole, prefix = "") {
  const made = cell(part ? prefix + percent(part, whole) : "", "share");
  made.style.setProperty("--share", percent(part, whole));
  return made;
}

// Calls the handler for the key, if there is one, and leaves every other key to the browser.
function handleKey(event, handlers) {
  if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(handlers, event.key))
    return;
  event.preventDefault();
  handlers[event.key]();
}

// A table or the graph is one stop for Tab, and arrows move within it.
function moveTabStop(from, to) {
  if (!to)
    return;
  from.tabIndex = -1;
  to.tabIndex = 0;
  to.focus();
}

function fitTable(table) {
  const NARROWEST_NAME = 150;  // pixels
  table.className = "";
  table.className = table.querySelector(".name")?.offsetWidth < NARROWEST_NAME ? "stacked" : "";
}

function fillTable(table, headings, rows) {
  replaceContent(table, [element("tr", {}, ...headings), ...rows]);
  fitTable(table);
  rows.forEach((row, index) => row.onkeydown = event => handleKey(event, {
    "Enter": () => row.click(),
    " ": () => row.click(),
    "ArrowUp": () => moveTabStop(row, rows[index - 1]),
    "ArrowDown": () => moveTabStop(row, rows[index + 1]),
    "Home": () => moveTabStop(row, rows[0]),
    "End": () => moveTabStop(row, rows.at(-1)),
  }));
  if (rows.length)
    (rows.find(row => row.className === "chosen") || rows[0]).tabIndex = 0;
}

const LEAST_SPINNING_SHOWN = 5;  // percent

function functionRow(table, target, cells) {
  const name = element("td", {className: "name", title: target.name}, target.label || target.name);
  if (target.spinning >= LEAST_SPINNING_SHOWN)
    name.dataset.mark = `${target.spinning}% spin-waiting`;
  const place = (className, path) => element("td", {className, title: path}, baseName(path));
  const row = element("tr", {id: `${table.id}-${target.id}`, tabIndex: -1}, ...cells, name,
                      place("file", target.file), place("object", target.object));
  row.classList.toggle("chosen", target === view.chosen);
  row.onclick = () => {
    go({function: target.id});
    revealDetail();
  };
  return row;
}
