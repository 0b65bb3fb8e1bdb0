// The page: the diagnosis first, then each report.

const PARTS = [["User", "user"], ["Kernel", "kernel"], ["Runnable", "runnable"], ["Stolen", "stolen"], ["Blocked", "blocked"]];
const MAX_FLOW_LINES = 20000;

/** @param {any} times @returns {HTMLElement} */
function splitBar(times) {
  const part = (/** @type {string[]} */ [title, key]) => {
    const share = (100 * times[`${key}_ns`]) / times.lifetime_ns;
    const element = make("span", { title: `${title} ${share.toFixed(1)}%` });
    Object.assign(element.style, { width: `${share}%`, background: `var(--${key})` });
    return element;
  };
  return make("div", { className: "bar" }, ...PARTS.map(part));
}

/** @param {any} summary @returns {Node[]} */
function summaryView(summary) {
  const busy = (/** @type {any} */ row) => row.lifetime_ns - row.blocked_ns;
  /** @type {Column[]} */
  const times = [
    { title: "Split", value: (row) => -busy(row) / row.lifetime_ns, show: splitBar },
    timeColumn("Wall", "lifetime_ns"),
    ...PARTS.map(([title, key]) => timeColumn(title, `${key}_ns`)),
  ];
  /** @type {Column} */
  const threads = { title: "Threads", isNumber: true, value: (row) => row.threads };
  const processes = summary.processes.toSorted((/** @type {any} */ a, /** @type {any} */ b) => busy(b) - busy(a));
  return [
    legend(PARTS.map(([title, key]) => [title, `var(--${key})`])),
    sortableTable([{ title: "Process", value: (row) => `${row.comm} (${row.pid})` }, threads, ...times], processes),
    make("h3", {}, "Waits"),
    sortableTable(
      [
        timeColumn("Time", "ns"),
        threads,
        { title: "Wait", value: (row) => row.what + (row.idle ? " [idle]" : "") },
        { title: "Count", isNumber: true, value: (row) => row.count, show: (row) => (row.count === null ? "–" : count(row.count)) },
        timeColumn("Longest", "longest_ns"),
      ],
      summary.waits,
    ),
    make("h3", {}, "Threads"),
    sortableTable(
      [{ title: "Thread", value: (row) => `${row.comm} (${row.tid})` }, ...times, { title: "Mostly in", value: (row) => row.blocked[0]?.on ?? "" }],
      summary.threads,
    ),
  ];
}

/** Who had the CPU during a wait. @param {any} wait @returns {HTMLElement[]} */
function sharesView(wait) {
  /** @type {Column[]} */
  const columns = [
    { title: "Share", isNumber: true, value: (row) => row.ns, show: (row) => `${((100 * row.ns) / wait.delay_ns).toFixed(1)}%` },
    timeColumn("Time", "ns"),
    { title: "Had the CPU", value: (row) => row.who },
  ];
  return wait.shares.rows.length > 0 ? [sortableTable(columns, wait.shares.rows)] : [];
}

/** @param {any} wakeup @param {string} heading the page's @returns {Node[]} */
function wakeupView(wakeup, heading) {
  const tallest = Math.max(...wakeup.histogram.map((/** @type {any} */ row) => row.count));
  const row = (/** @type {any} */ bucket) => {
    const bar = make("div", {});
    bar.style.width = bucket.count > 0 ? `max(2px, ${(100 * bucket.count) / tallest}%)` : "0";
    return [make("span", { className: "number" }, `≥ ${duration(bucket.from_ns)}`), make("span", { className: "number" }, count(bucket.count)), bar];
  };
  const story = (/** @type {any} */ wait, /** @type {number} */ index) =>
    make("details", { open: index === 0 },
      make("summary", {}, `${wait.comm} (${wait.tid}) waited ${wait.unfinished ? "over " : ""}${duration(wait.delay_ns)} after it was ${wait.cause}`),
      ...sharesView(wait),
      make("pre", {}, wait.text));
  const blame = wakeup.worst[0]?.blame;
  const [median, tail, longest] = [wakeup.p50_ns, wakeup.p99_ns, wakeup.max_ns].map(duration);
  return [
    make("p", {}, `${count(wakeup.count)} ${wakeup.count === 1 ? "wait" : "waits"}: half took at most ${median}, 99% at most ${tail}, and the longest ${longest}.`),
    ...(blame && blame !== heading ? [make("p", {}, blame)] : []),
    make("div", { className: "histogram" }, ...wakeup.histogram.flatMap(row)),
    ...wakeup.worst.map(story),
  ];
}

/** Puts a function's qualified name in the place of its name. @param {any} row @returns {any} */
function withFullNames({ qualname, holder_qualname: holder, ...row }) {
  return { ...row, ...(qualname && { name: qualname }), ...(holder && { holder_function: holder }) };
}

/** Does the same for the frames of a profile. @param {any} report @returns {any[]} */
function stacksWithFullNames({ stacks, qualnames }) {
  const labels = new Map(Object.entries(qualnames).map(([label, qualname]) => [label, qualname + label.slice(label.indexOf(" ("))]));
  const rename = (/** @type {string} */ label) => labels.get(label) ?? label;
  return stacks.map((/** @type {any} */ stack) => ({ ...stack, frames: stack.frames.map(rename) }));
}

/** @param {any[]} rows @returns {HTMLElement} */
function tableView(rows) {
  /** @param {string} key @returns {Column} */
  const column = (key) => {
    const title = key[0].toUpperCase() + key.slice(1).replace(/_ns$/, "").replaceAll("_", " ");
    if (key.endsWith("_ns")) return timeColumn(title, key);
    const show = ["count", "errors", "returned"].includes(key) ? (/** @type {any} */ row) => count(row[key]) : undefined;
    return { title, isNumber: typeof rows[0][key] === "number", value: (row) => row[key], show };
  };
  return rows.length > 0 ? sortableTable(Object.keys(rows[0]).map(column), rows) : make("p", { className: "faint" }, "None.");
}

/** @param {any[]} data @param {string} startedNs @returns {HTMLElement} */
function flowView(data, startedNs) {
  /** @type {string[]} */
  const lines = [];
  readStream(data, startedNs, (time, [place], isCall, tid) => lines.push(`${(time / 1e9).toFixed(6)} ${tid} ${isCall ? "->" : "<-"} ${place}`));
  const [text, more] = [make("pre", {}), make("button", { className: "more" }, `Show more of ${count(lines.length)} lines`)];
  let shown = 0;
  const extend = () => {
    text.append(`${lines.slice(shown, (shown += MAX_FLOW_LINES)).join("\n")}\n`);
    more.hidden = shown >= lines.length;
  };
  more.onclick = extend;
  extend();
  return make("div", {}, text, more);
}

/** @param {any} report @returns {Node[]} */
function changesView(report) {
  const { rows, unit, totals } = report;
  const table = (/** @type {string} */ measure) => {
    const show = measure.endsWith("_ns") ? duration : count;
    /** @param {string} title @param {string} key @returns {Column} */
    const column = (title, key) => {
      const sign = (/** @type {number} */ value) => (value < 0 ? "−" : key === "change" && value > 0 ? "+" : "");
      return { title, isNumber: true, value: (row) => row[key], show: (row) => sign(row[key]) + show(Math.abs(row[key])) };
    };
    /** @type {Column} */
    const share = {
      title: "%",
      isNumber: true,
      value: (row) => row.change / row.before,
      show: (row) => (row.before === 0 ? "new" : `${((100 * row.change) / row.before).toFixed(1)}%`),
    };
    const columns = [column("Before", "before"), column("After", "after"), column("Change", "change"), share, { title: "Name", value: (/** @type {any} */ row) => row.name }];
    const total = totals[measure] ? `: ${show(totals[measure].before)} before, ${show(totals[measure].after)} after` : "";
    const title = make("h3", {}, measure.replace(/_ns$/, "").replaceAll("_", " ") + total);
    return [title, sortableTable(columns, rows.filter((/** @type {any} */ row) => row.measure === measure))];
  };
  const after = report.stacks && stacksWithFullNames(report).map((/** @type {any} */ stack) => ({ ...stack, value: stack.after }));
  const picture = after ? [flameGraph({ unit, total: totals[unit].after, stacks: after }, true)] : [];
  return [...picture, ...[...new Set(rows.map((/** @type {any} */ row) => row.measure))].flatMap(table)];
}

/** @param {string} name @param {any} report @param {any} session @param {string} heading @returns {Node[]} */
function reportView(name, report, session, heading) {
  if (report.totals) return changesView(report);
  if (name === "summary") return summaryView(report);
  if (name === "requests") return requestsView(report);
  if (name === "wakeup") return wakeupView(report, heading);
  if (name === "timeline") return [timelineView(readLanes(report, session.started_ns), session.duration_ns)];
  if (Array.isArray(report)) return [flowView(report, session.started_ns)];
  return [report.stacks ? flameGraph({ ...report, stacks: stacksWithFullNames(report) }, false) : tableView(report.rows.map(withFullNames))];
}

function drawPage() {
  const { session, quality, reports } = embedded("report-data");
  /** @type {{name: string, title: string, is_flow: boolean}[]} */
  const sections = embedded("section-data");
  const titles = new Map(sections.map(({ name, title }) => [name, title]));
  const flows = sections.filter((section) => section.is_flow).map(({ name }) => [name, embedded("flow-data")]);
  const all = { summary: reports.summary, timeline: embedded("timeline-data"), ...reports, ...Object.fromEntries(flows) };
  const shown = Object.entries(all).filter(([name, report]) => report && titles.has(name));
  const title = shown.some(([, report]) => report.totals) ? "What has changed" : (reports.wakeup?.worst[0]?.blame ?? "Trace report");
  const diagnosis = reports.summary?.diagnosis ?? { sentences: [title] };
  const began = new Date(Number(BigInt(session.started_ns) / 1000000n)).toLocaleString();
  const paragraph = (/** @type {string} */ text) => make("p", {}, text);

  document.title = `tracer: ${diagnosis.sentences[0]}`;
  const main = make("main", {}, make("h1", {}, diagnosis.sentences[0]), ...diagnosis.sentences.slice(1).map(paragraph));
  if (diagnosis.next) main.append(make("p", {}, "Next: ", make("code", {}, diagnosis.next)));
  if (diagnosis.then) main.append(make("p", {}, "Then: ", make("code", {}, diagnosis.then)));
  if (!quality.complete) main.append(make("div", { className: "loss" }, make("b", {}, "This report is incomplete."), ...embedded("loss-data").map(paragraph)));
  for (const [name, report] of shown) {
    main.append(make("section", { id: name }, make("h2", {}, titles.get(name) ?? name), ...reportView(name, report, session, diagnosis.sentences[0])));
  }
  const account = [quality.complete ? "Nothing was lost." : "Events were lost, as listed at the top.", ...quality.notes];
  main.append(make("section", { id: "quality" }, make("h2", {}, "Quality"), ...account.map(paragraph)));
  const links = shown.map(([name]) => make("a", { href: `#${name}` }, titles.get(name) ?? name));
  document.body.append(make("nav", {}, make("b", {}, "tracer"), ...links, make("span", { className: "faint" }, session.started_ns === "0" ? "" : `${duration(session.duration_ns)} from ${began}`)), main);
}

drawPage();
