// Requests: their rows, how the slow ones differ, and each slow path as a waterfall.

/** @type {Record<string, string>} */
const STATE_COLOURS = { queued: "var(--queued)", running: "var(--user)", runnable: "var(--runnable)", blocked: "var(--waiting)" };
const COMPARED_NAMES = 10;
/** Steps with less of their request's time than this share a row with their neighbours. */
const SMALL_STEP = 0.002;

/** @param {string} comm @param {number | null} pid @returns {string} */
function processName(comm, pid) {
  return `${comm} (${pid ?? "?"})`;
}

/** @param {boolean} isInferred @returns {string} */
function guessMark(isInferred) {
  return isInferred ? " [inferred]" : "";
}

/** @param {any[]} rows @param {string} role @param {string} title @returns {Node[]} */
function requestTable(rows, role, title) {
  /** @param {string} title @param {string} key @returns {Column} */
  const number = (title, key) => ({ title, isNumber: true, value: (row) => row[key], show: (row) => count(row[key]) });
  /** @param {string} title @param {string} key @returns {Column} */
  const time = (title, key) => ({ ...timeColumn(title, key), show: (row) => (row.count > 0 ? duration(row[key]) : "–") });
  /** @param {string} title @param {(row: any) => string} value @returns {Column} */
  const unbroken = (title, value) => ({ title, value, show: (row) => make("span", { className: "unbroken" }, value(row)) });
  const own = rows.filter((row) => row.role === role);
  /** @type {Column[]} */
  const columns = [
    { title: "Name", value: (row) => row.name },
    unbroken("Process", (row) => processName(row.comm, row.pid)),
    unbroken(role === "server" ? "On" : "To", (row) => (row.peer_comm === null ? row.peer : processName(row.peer_comm, row.peer_pid))),
    unbroken("Protocol", (row) => row.protocol + (["tls", "unknown"].includes(row.protocol) ? ", by turns" : "")),
    number("Count", "count"),
    number("Errors", "errors"),
    ...(own.some((row) => row.unfinished > 0) ? [number("Unfinished", "unfinished")] : []),
    ...[["Median", "p50_ns"], ["99%", "p99_ns"], ["Longest", "max_ns"], ["Total", "total_ns"], ["Queued", "queued_ns"]].map(([title, key]) => time(title, key)),
  ];
  return own.length > 0 ? [make("h3", {}, title), sortableTable(columns, own)] : [];
}

/** @param {any} comparison @returns {HTMLElement} */
function comparisonView({ sentences, places, backends }) {
  /** @type {Column[]} */
  const placeColumns = [
    timeColumn("When slow", "slow_ns"),
    timeColumn("At the median", "median_ns"),
    { title: "Where a request's time goes", value: (place) => place.text + guessMark(place.inferred) },
  ];
  /** @type {Column[]} */
  const callColumns = [
    { title: "Calls per request", isNumber: true, value: (call) => call.calls_per_request, show: (call) => call.calls_per_request.toLocaleString("en-US", { maximumSignificantDigits: 3 }) },
    timeColumn("Their time", "ns_per_request"),
    { title: "To", value: (call) => call.to },
    { title: "Call", value: (call) => call.name + guessMark(call.inferred) },
  ];
  const calls = backends.flatMap((/** @type {any} */ backend) => backend.calls.map((/** @type {any} */ call) => ({ ...call, to: backend.peer_comm ?? backend.peer })));
  return make("details", {},
    make("summary", {}, sentences.join(" ")),
    ...(places.length > 0 ? [sortableTable(placeColumns, places)] : []),
    ...(calls.length > 0 ? [sortableTable(callColumns, calls)] : []));
}

/** Undoes the flattening of a path: a wait that steps are `via` becomes a step around them.
 * @param {any[]} steps @returns {any[]} */
function nestedSteps(steps) {
  /** @type {any[]} */
  const outermost = [];
  for (const step of steps) {
    let level = outermost;
    for (const wait of step.via) {
      const key = JSON.stringify(wait);
      if (level.at(-1)?.key !== key) level.push({ ...wait, key, ns: 0, inner: [] });
      level.at(-1).ns += step.ns;
      level = level.at(-1).inner;
    }
    level.push({ ...step, inner: nestedSteps(step.behind) });
  }
  return outermost;
}

/** @param {any[]} steps @param {number} leastNs @returns {any[]} */
function withSmallStepsJoined(steps, leastNs) {
  /** @type {any[][]} */
  const runs = [];
  for (const step of steps) {
    const run = runs.at(-1);
    if (run && run[0].ns < leastNs && step.ns < leastNs) run.push(step);
    else runs.push([step]);
  }
  const joined = (/** @type {any[]} */ run) => ({ text: `${run.length} shorter steps`, ns: run.reduce((sum, step) => sum + step.ns, 0), frames: [], inner: [] });
  return runs.map((run) => (run.length > 1 ? joined(run) : run[0]));
}

/** @param {any} request @returns {HTMLElement} */
function waterfall(request) {
  const grid = make("div", { className: "waterfall" });
  const percent = (/** @type {number} */ ns) => (100 * ns) / Math.max(request.duration_ns, 1);
  /** @param {any[]} steps @param {number} fromNs @param {number} depth @param {any} outer the step around them */
  const add = (steps, fromNs, depth, outer) => {
    for (const step of withSmallStepsJoined(steps, SMALL_STEP * request.duration_ns)) {
      const who = step.comm === undefined || step.pid === outer.pid ? "" : `${processName(step.comm, step.pid)} `;
      const title = `${who}${step.text}${step.call ? `: ${step.call}` : ""}${step.times > 1 ? ` ×${count(step.times)}` : ""}${guessMark(step.inferred && !outer.inferred)}`;
      const parts = [title, make("span", { className: "faint" }, step.function ? ` in ${step.function}` : ""), step.behind?.length > 0 ? "; meanwhile:" : ""];
      const label = step.frames.length > 0 ? make("details", {}, make("summary", {}, ...parts), make("pre", {}, step.frames.join("\n"))) : make("div", {}, ...parts);
      label.style.paddingLeft = `${18 * depth}px`;
      const span = make("span", {});
      Object.assign(span.style, { marginLeft: `min(${percent(fromNs)}%, 100% - 2px)`, flex: `0 0 max(2px, ${percent(step.ns)}%)`, background: STATE_COLOURS[step.state] ?? "var(--blocked)" });
      const figures = [duration(step.ns), `${percent(step.ns).toFixed(1)}%`].map((text) => make("span", { className: "number" }, text));
      grid.append(label, ...figures, make("div", { className: "bar" }, span));
      if (step.ns >= SMALL_STEP * request.duration_ns) add(step.inner, fromNs, depth + 1, step);
      fromNs += step.ns;
    }
  };
  add(nestedSteps(request.path), 0, 0, request);
  return grid;
}

/** Its waterfall is drawn when it is first opened. @param {any} request @param {number} index @returns {HTMLElement} */
function slowRequestView(request, index) {
  const verb = request.unfinished ? "was unfinished after" : request.error ? "failed after" : "took";
  const began = new Date(Number(BigInt(request.started_ns) / 1000000n)).toLocaleTimeString();
  const title = `${request.name} in ${processName(request.comm, request.pid)} ${verb} ${request.lower_bound ? "at least " : ""}${duration(request.duration_ns)}, from ${began}`;
  const view = make("details", { open: index === 0 }, make("summary", {}, title));
  const draw = () => view.append(waterfall(request));
  if (view.open) draw();
  else view.addEventListener("toggle", draw, { once: true });
  return view;
}

/** @param {any} report @returns {Node[]} */
function requestsView({ rows, slowest, comparisons }) {
  if (rows.length === 0 && slowest.length === 0) return [make("p", { className: "faint" }, "None.")];
  const compared = comparisons.filter((/** @type {any} */ comparison) => comparison.sentences.length > 0).slice(0, COMPARED_NAMES);
  return [
    ...requestTable(rows, "server", "Served"),
    ...requestTable(rows, "client", "Calls made"),
    ...(compared.length > 0 ? [make("h3", {}, "Slow and median requests"), ...compared.map(comparisonView)] : []),
    ...(slowest.length > 0 ? [make("h3", {}, "The slowest"), legend(Object.entries(STATE_COLOURS)), ...slowest.map(slowRequestView)] : []),
  ];
}
