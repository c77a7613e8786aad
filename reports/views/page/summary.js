// The top of the page: the run, its events, and the choice of a process or thread.

function eventButton(event) {
  const made = button(`event-${event.index}`, () => go({event: event.index ? event.name : ""}),
                      element("b", {}, amount(costIn(view.scope.totals, event), event)),
                      element("small", {}, event.title));
  made.title = joined([event.name, event.meaning]);
  made.setAttribute("aria-pressed", event === view.event);
  return made;
}

function drawEvents() {
  const FEW_EVENTS = 8;
  const main = [...MAIN_EVENTS.keys()].flatMap(name => events.filter(event => event.name === name))
      .filter(event => event.name !== "SpinCycles" || costIn(scopes[0].totals, event));
  const shown = new Set([events[0], ...main, ...events.length <= FEW_EVENTS ? events : []]);
  const others = events.filter(event => !shown.has(event));
  replaceContent(byId("totals"), [...shown].map(eventButton));
  replaceContent(byId("other-totals"), others.map(eventButton));
  byId("more-events").hidden = !others.length;
  byId("more-events").open ||= others.includes(view.event);
}

function scopeOption(scope) {
  const WIDEST_NAME = 60;
  const name = scope.name.length > WIDEST_NAME ? scope.name.slice(0, WIDEST_NAME) + "…" : scope.name;
  const share = percent(rankingCost(scope.totals), rankingCost(scopes[0].totals));
  const text = scope.tid ? `\u2003${name} (thread ${scope.tid}), ${share}`
             : scope.pid ? `${name} (process ${scope.pid}), ${share}` : "All processes and threads";
  return element("option", {value: scope.id, selected: scope === view.scope}, text);
}

// The costliest come first, and threads follow their process.
function drawScopes() {
  const byProcess = new Map();
  for (const scope of scopes)
    byProcess.set(scope.pid, [...byProcess.get(scope.pid) || [], scope]);
  const ordered = [...byProcess.values()].flatMap(group => group.sort((a, b) => !b.tid - !a.tid));
  replaceContent(byId("thread"), ordered.map(scopeOption));
  byId("thread").hidden = scopes.length < 2;
  byId("thread-note").textContent =
      data.lacks_threads ? "Only the costliest threads are listed, and a process may lack its others."
      : data.mixes_threads ? "This profile mixes threads. To choose one, run with --separate=threads."
      : "";
}

function drawSummary() {
  const notes = Object.entries(data.notes).filter(([key]) => !["Run time", "Environment"].includes(key))
      .map(([key, value]) => `${key}: ${value}`);
  const run = data.run_time, share = part => `${Math.round(100 * part / run.Time)}%`;
  byId("command").textContent = data.command || "Profile";
  byId("notes").textContent = joined([data.creator, ...notes]);
  byId("run-time").textContent = run.Time ? `Estimated native run time ${duration(run.Time)}: ` +
      `${share(run.User)} user code, ${share(run.Kernel)} kernel, ${share(run.Wait)} waiting` : "";
  replaceContent(byId("notices"), data.notices.map(text => element("li", {}, text)));
  drawEvents();
  drawScopes();
}
