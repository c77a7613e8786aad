// The flame graph, with callers on top.

const FRAME_HEIGHT = 18;
const NARROWEST_FRAME = 0.001;  // of the graph's width
const NARROWEST_MATCH = 4;  // pixels
const FRAMES_ABOVE_FOUND = 3;

// A warm hue for each object, and a shade of it for each function.
function boxColour({frame, folded}) {
  const hash = text => [...text].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 9973, 7);
  return folded || !frame.object ? "#c9d1d9"
      : `hsl(${8 + hash(frame.object) % 47} 85% ${66 + hash(frame.name) % 14}%)`;
}

// An inlined frame that the table lacks opens the function around it.
function zoomTo(box) {
  let named = box;
  while (!named.function && named.frame.name.endsWith(" (inlined)") && named.parent)
    named = named.parent;
  go(box.folded ? {startup: 1} : {zoom: box.id, ...named.function && {function: named.function.id}});
}

function moveInGraph(event, box) {
  const drawn = (box.parent?.children || []).filter(other => other.element);
  const moveTo = other => moveTabStop(box.element, other?.element);
  handleKey(event, {
    "Enter": () => zoomTo(box),
    " ": () => zoomTo(box),
    "ArrowUp": () => moveTo(box.parent),
    "ArrowDown": () => moveTo(box.children.find(child => child.element)),
    "ArrowLeft": () => moveTo(drawn[drawn.indexOf(box) - 1]),
    "ArrowRight": () => moveTo(drawn[drawn.indexOf(box) + 1]),
  });
}

function boxElement(box, left, width, {root, zoom, event}) {
  const frame = !box.folded ? box.frame
      : {name: `start-up (${box.folded} frame${box.folded > 1 ? "s" : ""})`, file: "", object: ""};
  const title = joined([`${percent(box.weight, root.weight)}, ${amount(box.weight, event)}: ${frame.name}`,
                        baseName(frame.file), baseName(frame.object)]);
  const describe = () => { byId("flame-status").textContent = title; };
  box.element = element("div", {
    id: `frame-${box.id}`, title, role: "button", tabIndex: box === zoom ? 0 : -1,
    onmouseenter: describe, onfocus: describe,
    onclick: () => zoomTo(box), onkeydown: key => moveInGraph(key, box),
  }, frame.label || frame.name);
  box.element.classList.toggle("above", box.depth < zoom.depth);
  box.element.classList.toggle("match", Boolean(box.isMatch));
  Object.assign(box.element.style, {
    left: `min(${100 * left}%, 100% - ${box.isMatch ? NARROWEST_MATCH : 0}px)`, width: `${100 * width}%`,
    minWidth: box.isMatch ? `${NARROWEST_MATCH}px` : "",
    top: `${box.depth * FRAME_HEIGHT}px`, background: boxColour(box),
  });
  return box.element;
}

// Returns the boxes from the zoomed one down to its widest match, which is drawn however narrow.
function pathToMatch(zoom) {
  let widest;
  for (const pending = [zoom]; pending.length;) {
    const box = pending.pop();
    if (box.isMatch && box.weight > (widest?.weight || 0))
      widest = box;
    else if (box.matched > (widest?.weight || 0))
      box.children.forEach(child => pending.push(child));
  }
  const path = [];
  for (let box = widest; box && box !== zoom.parent; box = box.parent)
    path.push(box);
  return path.reverse();
}

function drawBoxes(graph, always) {
  const {root, zoom} = graph, elements = [], pending = root.weight ? [[zoom, 0]] : [];
  let deepest = 0;
  for (let box = zoom.parent; box; box = box.parent)
    elements.push(boxElement(box, 0, 1, graph));
  while (pending.length) {
    let [box, left] = pending.pop();
    elements.push(boxElement(box, left, box.weight / zoom.weight, graph));
    deepest = Math.max(deepest, box.depth);
    for (const child of box.children) {
      const width = child.weight / zoom.weight;
      if (width >= NARROWEST_FRAME || always.has(child))
        pending.push([child, left]);
      left += width;
    }
  }
  byId("flame").style.height = `${(deepest + 1) * FRAME_HEIGHT}px`;
  replaceContent(byId("flame"), elements);
}

function graphHint({root, zoom, event}) {
  const weighed = event.isTime ? event.title : `Sampled ${event.title.toLowerCase()}`;
  if (!root.weight)
    return event.isTime ? `${weighed}: none.` : "This ran too briefly for any sample.";
  if (view.words.length)
    return `${percent(root.matched, root.weight)} is in or under a match` +
        `${root.matched && !zoom.matched ? ", outside this zoom" : ""}. ${weighed}.`;
  return `${weighed}, callers on top. ` +
      (event.isTime ? "Kernel and waiting stacks are estimated from pairs of caller and callee. " : "") +
      "Click a frame to zoom in, and one above it or Esc to zoom out.";
}

// A box that is in the upper half of the unscrolled graph is shown with all its callers.
function scrollToBox(box) {
  const pane = byId("flame-window"), top = box.depth * FRAME_HEIGHT;
  pane.scrollTop = 2 * top < pane.clientHeight ? 0 : top - FRAMES_ABOVE_FOUND * FRAME_HEIGHT;
}

// The graph scrolls only when it has something new to show, and otherwise stays where it was left.
let scrolledFor;

function drawFlameGraph() {
  const {stacks} = view.scope, wanted = rankingEvent(view.event).name;
  const sampled = stacks.events.find(([name]) => stacks.strings[name] === wanted) || stacks.events[0];
  byId("flame-section").hidden = !sampled;
  byId("no-stacks").hidden = Boolean(sampled);
  if (!sampled)
    return;
  const name = stacks.strings[sampled[0]], root = buildTree(sampled[1]);
  const graph = {root, zoom: root.boxes.get(view.zoomId) || root,
                 event: events.find(event => event.name === name) || {title: name}};
  const path = pathToMatch(graph.zoom);
  drawBoxes(graph, new Set(path));
  byId("flame-hint").textContent = graphHint(graph);
  byId("startup").checked = Boolean(view.fields.startup);
  const shown = JSON.stringify([view.scope.id, name, view.words, view.zoomId, view.fields.startup]);
  if (shown !== scrolledFor)
    scrollToBox(path.at(-1) || graph.zoom);
  scrolledFor = shown;
}
