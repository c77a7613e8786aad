// The tree that the flame graph shows: a scope's stacks, weighed by one event, with the frames that
// only start a program or thread folded into one. Nothing here recurses, since stacks may be
// thousands of frames deep.

const STARTERS = new RegExp("^(_start|__libc_start_|_*clone3?$|start_thread|execute_native_thread_routine|" +
    "std::(thread::_|_+invoke|rt::|sys.*(backtrace|thread_start))|runtime\\.(main|goexit)$|" +
    "Py_(Bytes|Run)?Main$|pymain_(main|run_)|_?PyRun_|pyrun_|run_mod|run_eval_code_obj)");
const MOST_SELF_COST_FOLDED = 0.01;  // of the whole graph

// A profile may keep the copies of an inlined function apart by their host, which a stack does not.
function functionOf(frame, host) {
  const name = frame.name.replace(/ \(inlined\)$/, () => ` (inlined in ${host?.name})`);
  return functionsByIdentity.get(identity({...frame, name})) || functionsByIdentity.get(identity(frame));
}

// A parent comes before its children. A frame without an object is a thread or a kind of time.
function nodesOf(scope) {
  if (scope.nodes)
    return scope.nodes;
  const frames = scope.stacks.frames.map(fields => {
    const frame = named(scope.stacks, fields);
    return fields[3] ? {...frame, name: `${frame.name} (${fields[3]})`, label: undefined} : frame;
  });
  const nodes = [];
  for (const [parent, index] of scope.stacks.nodes) {
    const frame = frames[index], above = nodes[parent];
    const host = frame.name.endsWith(" (inlined)") ? above?.host : frame;
    nodes.push({id: nodes.length, frame, above, host, function: frame.object && functionOf(frame, host)});
  }
  return scope.nodes = nodes;
}

// Sums each node's weight with its callees', and how much of that is in or under a match, the
// user's script, or code outside the system's libraries.
function weigh(nodes, root, weights) {
  for (const node of [root, ...nodes])
    node.weight = node.matched = node.script = node.program = 0;
  for (const node of [...nodes].reverse()) {
    node.weight += node.self = weights[node.id] || 0;
    node.isMatch = view.words.length > 0 && matches(node.frame);
    node.matched = node.isMatch ? node.weight : node.matched;
    node.script = node.function?.owner === "script" ? node.weight : node.script;
    node.program = node.function?.owner === "system" ? node.program : node.weight;
    for (const sum of ["weight", "matched", "script", "program"])
      (node.above || root)[sum] += node[sum];
  }
}

// Such a frame is known by its name, or mostly leads to the user's code and does little itself.
function onlyStarts(node, root) {
  const owner = node.function?.owner;
  if (node.isMatch || owner === "script" || node.self > MOST_SELF_COST_FOLDED * root.weight)
    return false;
  const leadsOn = owner === "system" ? node.program : node.script;
  return 2 * leadsOn >= node.weight || STARTERS.test(node.frame.name) ||
      node.frame.name === "main" && /^python/.test(baseName(node.frame.object));
}

// Returns the root, with every box of the tree in `boxes`, by the IDs of their nodes.
function buildTree(weights) {
  const root = {id: "", frame: {name: "all", file: "", object: ""}, depth: 0, children: []};
  const nodes = nodesOf(view.scope), boxes = new Map();
  weigh(nodes, root, weights);
  for (const node of nodes.filter(node => node.weight)) {
    const parent = boxes.get(node.above?.id) || root;
    const folds = !view.fields.startup && node.frame.object && (parent.folded || !parent.frame.object) &&
        onlyStarts(node, root);
    if (folds && parent.folded) {
      parent.folded++;
      boxes.set(node.id, parent);
      continue;
    }
    const box = {...node, parent, depth: parent.depth + 1, children: [], folded: folds ? 1 : 0};
    parent.children.push(box);
    boxes.set(node.id, box);
  }
  for (const box of new Set([root, ...boxes.values()]))
    box.children.sort((a, b) => b.weight - a.weight);
  return Object.assign(root, {boxes});
}
