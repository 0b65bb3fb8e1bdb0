// Where the time of each process and thread went.

/** @type {[title: string, part: TimePart][]} */
const TIME_PARTS = [["User", "user"], ["Kernel", "kernel"], ["Runnable", "runnable"], ["Stolen", "stolen"], ["Blocked", "blocked"]];

/** @param {Times} times @returns {HTMLElement} */
function splitBar(times) {
  const parts = TIME_PARTS.map(([title, part]) => {
    const width = percent(times[`${part}_ns`], times.lifetime_ns);
    return styled(make("span", { title: `${title} ${width}` }), { width, background: `var(--${part})` });
  });
  return make("div", { className: "bar" }, ...parts);
}

/** @param {SummaryData} summary @returns {HTMLElement[]} */
function summaryView(summary) {
  /** @type {Column<Times>[]} */
  const times = [
    { title: "Split", isNumber: true, value: (row) => 1 - row.blocked_ns / row.lifetime_ns, show: splitBar },
    numberColumn("Wall", (row) => row.lifetime_ns, duration),
    ...TIME_PARTS.map(([title, part]) => numberColumn(title, (/** @type {Times} */ row) => row[`${part}_ns`], duration)),
  ];
  const processes = new Table("Processes", [
    { title: "Process", value: (row) => `${row.comm} (${row.pid})` },
    numberColumn("Threads", (row) => row.threads, count),
    ...times,
    ...(summary.processes.rows.some((row) => row.command) ? [{ title: "Command", value: (/** @type {{command: string | null}} */ row) => row.command }] : []),
  ], summary.processes);
  const waits = new Table("Waits", [
    { title: "Wait", value: (row) => row.what + (row.idle ? " [idle]" : "") },
    numberColumn("Time", (row) => row.ns, duration),
    numberColumn("Threads", (row) => row.threads, count),
    numberColumn("Count", (row) => row.count, count),
    numberColumn("Longest", (row) => row.longest_ns, duration),
  ], summary.waits);
  const threads = new Table("Threads", [
    { title: "Thread", value: (row) => `${row.comm} (${row.tid})` },
    { title: "Process", value: (row) => row.pid },
    ...times,
    { title: "Blocked mostly in", value: (row) => row.mostly_in },
  ], summary.threads);
  finders.push(({ process }) => {
    const show = () => {
      processes.keepOnly(`\\(${process}\\)$`);
      threads.keepOnly(`^${process}$`);
    };
    return summary.processes.rows.some((row) => String(row.pid) === process) && { element: processes.element, show };
  });
  return [
    legend(TIME_PARTS.map(([title, part]) => [title, `var(--${part})`])),
    processes.element,
    make("h3", {}, "Waits"),
    waits.element,
    make("h3", {}, "Threads"),
    threads.element,
  ];
}
