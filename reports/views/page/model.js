// The profile, read from the JSON that html_data.c puts beside this script. The script's files are
// joined in the order of tools/html_page.cmake, and this is the first.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const OWNERS = ["system", "other", "script"];  // enum code_owner

// The events that get a button of their own, in order. The rest are behind "More events".
const MAIN_EVENTS = new Map([
  ["Active", "Active time"], ["User", "User code"], ["Kernel", "Kernel"], ["Blocked", "Waiting"],
  ["Cycles", "Cycles"], ["SpinCycles", "Spin-waiting cycles"], ["Ir", "Instructions"],
  ["L1m", "L1 cache misses"], ["LLm", "Last-level cache misses"], ["Bm", "Mispredicted branches"],
]);
const TIME_TITLES = new Map([
  ["Busy", "Computing"], ["Time", "Time, with idle"], ["Wait", "Waiting, with idle"],
  ["Idle", "Idle"], ["SpinTime", "Spin-waiting time"],
]);
const events = data.events.map(([name, meaning, isTime], index) => ({
  name, meaning, isTime, index,
  title: MAIN_EVENTS.get(name) || isTime && TIME_TITLES.get(name) || meaning || name,
}));
const timeEvent = name => events.find(event => event.name === name && event.isTime);

// Functions are ranked and drawn without idle time, so that an idle worker outranks no real work.
const WITHOUT_IDLE = new Map([["Time", "Active"], ["Wait", "Blocked"]]);
const rankingEvent = event => timeEvent(WITHOUT_IDLE.get(event.name)) || event;

// Lists of numbers leave out their trailing zeros.
const costIn = (costs, event) => costs[event.index] || 0;
const named = ({strings, labels}, [name = 0, file = 0, object = 0]) =>
    ({name: strings[name] || "???", label: labels[name], file: strings[file], object: strings[object]});
const identity = ({name, file, object}) => [name, file, object].join("\0");

const functions = data.functions.map(
    (fields, id) => ({...named(data, fields), id, owner: OWNERS[fields[3] || 0]}));
const functionsByIdentity = new Map(functions.map(item => [identity(item), item]));

// A scope is the whole profile, a process or a thread. Each has its own costs and stacks.
const scopes = data.scopes.map(scope => ({
  ...scope, name: data.strings[scope.name],
  id: scope.tid ? `${scope.pid}.${scope.tid}` : scope.pid ? `${scope.pid}` : "",
}));

// Returns the functions that ran in a scope, with their costs there, by their IDs.
function functionsOf(scope) {
  if (scope.functions)
    return scope.functions;
  const ran = new Map(scope.costs.map(([id, calls, approximate, spinning, self, inclusive]) => [id, {
    ...functions[id], calls, approximate, spinning, self, inclusive,
    callers: [], callees: [], lines: [],
  }]));
  for (const [caller, callee, calls, inclusive] of scope.calls) {
    ran.get(caller).callees.push({other: ran.get(callee), calls, inclusive});
    ran.get(callee).callers.push({other: ran.get(caller), calls, inclusive});
  }
  for (const [owner, file, line, self, inclusive] of scope.lines)
    ran.get(owner).lines.push({file, line, self, inclusive});
  return scope.functions = ran;
}
