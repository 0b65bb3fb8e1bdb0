// Requests: their rows, one name in detail, and where the time of all went.

/** @param {Rows<RequestRow>} table @param {Role} role @param {string} title @returns {HTMLElement[]} */
function requestTable(table, role, title) {
  const rows = table.rows.filter((row) => row.role === role);
  /** @type {[title: string, key: "p50_ns" | "p99_ns" | "max_ns" | "total_ns" | "queued_ns"][]} */
  const times = [["Median", "p50_ns"], ["99%", "p99_ns"], ["Longest", "max_ns"], ["Total", "total_ns"], ["Queued", "queued_ns"]];
  /** @type {Column<RequestRow>[]} */
  const columns = [
    { title: "Name", value: (row) => row.name, show: (row) => linkOrText({ request: row.name, role, comm: row.comm }, row.name) },
    numberColumn("Count", (row) => row.count, count),
    numberColumn("Errors", (row) => row.errors, count),
    ...(rows.some((row) => row.unfinished > 0) ? [numberColumn("Unfinished", (/** @type {RequestRow} */ row) => row.unfinished, count)] : []),
    ...times.map(([heading, key]) => numberColumn(heading, (/** @type {RequestRow} */ row) => (row.count > 0 ? row[key] : null), duration)),
    { title: "Process", value: processName },
    { title: role === "server" ? "On" : "To", value: (row) => (row.peer_comm === null ? row.peer : processName({ comm: row.peer_comm, pid: row.peer_pid })) },
    { title: "Protocol", value: (row) => row.protocol + (["tls", "unknown"].includes(row.protocol) ? ", by turns" : "") },
  ];
  return rows.length > 0 ? [make("h3", {}, title), new Table(title, columns, allRows(rows)).element] : [];
}

/** @param {Comparison} comparison @returns {HTMLElement[]} */
function comparisonView({ sentences, places, backends }) {
  const placeTable = () => new Table("Slow and median requests", [
    { title: "Where a request's time goes", value: (place) => place.text + guessMark(place.inferred) },
    numberColumn("When slow", (place) => place.slow_ns, duration),
    numberColumn("At the median", (place) => place.median_ns, duration),
  ], allRows(places)).element;
  const calls = backends.flatMap((backend) => backend.calls.map((call) => ({ ...call, to: backend.peer_comm ?? backend.peer })));
  const callTable = () => new Table("Calls of a request", [
    { title: "Call", value: (call) => call.name + guessMark(call.inferred) },
    { title: "To", value: (call) => call.to },
    numberColumn("Calls per request", (call) => call.calls_per_request, (value) => value.toLocaleString("en-US", { maximumSignificantDigits: 3 })),
    numberColumn("Their time", (call) => call.ns_per_request, duration),
  ], allRows(calls)).element;
  return [
    ...sentences.map((sentence) => make("p", {}, sentence)),
    ...(places.length > 0 ? [lazyDetails("How the slow ones differ from the median ones", false, () => [placeTable()])] : []),
    ...(calls.length > 0 ? [lazyDetails("The calls that a request makes", false, () => [callTable()])] : []),
  ];
}

/** @param {Target} target @param {string | undefined} name @returns {(one: {name: string, role: Role, comm: string}) => boolean} */
function isNamed({ role, comm }, name) {
  return (one) => one.name === name && one.role === (role ?? one.role) && one.comm === (comm ?? one.comm);
}

/** Shows the distribution and the slowest of one name, which a list or a link chooses.
 * @param {RequestsData} data @param {Target} first the requests that the diagnosis is of @returns {HTMLElement} */
function requestNameView({ names, slowest }, first) {
  const options = names.rows.map(({ name, role, comm }) => make("option", {}, `${name.slice(0, 120)} (${role === "server" ? "served" : "called"} by ${comm})`));
  const choice = make("select", { ariaLabel: "The name of the requests" }, ...options);
  const distribution = make("div", {});
  const paths = make("div", { className: "paths" });
  const choose = (/** @type {number} */ index) => {
    const one = names.rows[index];
    const own = slowest.rows.filter(isNamed({ role: one.role, comm: one.comm }, one.name));
    choice.selectedIndex = index;
    distribution.replaceChildren(
      make("p", {}, one.count > 0 ? `${counted(one.count, "request")}: ${percentilesText(one)}.` : "None has finished."),
      histogramView(one.histogram, one),
      ...(one.comparison ? comparisonView(one.comparison) : []));
    paths.replaceChildren(
      make("h3", {}, "The path of a slow one"),
      own.length > 0 ? legend(Object.entries(STATE_COLOURS)) : remark("No path of this name was kept; --explain or --threshold keeps more."),
      ...own.map((request, place) => slowRequestView(request, place === 0)),
      ...leftOutView(slowest, "path"));
  };
  choice.onchange = () => choose(choice.selectedIndex);
  const element = make("div", {}, make("h3", {}, "How long they take"), make("div", { className: "tools" }, choice), ...leftOutView(names, "name"), distribution, paths);
  finders.push((target) => {
    const index = names.rows.findIndex(isNamed(target, target.request ?? target.slow));
    const isThere = index >= 0 && (!target.slow || slowest.rows.some(isNamed(target, target.slow)));
    return isThere && { element: target.slow ? paths : element, show: () => choose(index) };
  });
  finders.push((target) => {
    const request = slowest.rows.find(isNamed(target, target.when));
    return request && destinationOf(requestMoment(request));
  });
  choose(Math.max(0, names.rows.findIndex(isNamed(first, first.request))));
  return element;
}

/** @param {RequestsData} data @param {Target} first the requests that the diagnosis is of @returns {HTMLElement[]} */
function requestsView(data, first) {
  // This comes first, as the tables link to it.
  const names = data.names.rows.length > 0 ? [requestNameView(data, first)] : [];
  const graph = new FlameGraph(data.flame, false);
  const flame = graph.root.value > 0 ? [make("h3", {}, "Where their time went"), remark("It is scaled up from a sample of the finished requests."), linkedFlame(graph, () => 1)] : [];
  return [
    ...requestTable(data.table, "server", "Served"),
    ...requestTable(data.table, "client", "Calls made"),
    ...(data.table.rows.length > 0 ? [] : [remark("None.")]),
    ...leftOutView(data.table, "row"),
    ...names,
    ...flame,
  ];
}
