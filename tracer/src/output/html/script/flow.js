// Calls and returns, a line for each.

/** @param {FlowData} data @param {SessionData} session @returns {HTMLElement} */
function flowView(data, session) {
  const origin = between(data.origin_ns, session.started_ns);
  return new Table("Calls and returns", [
    numberColumn("Time", ([ns]) => origin + ns, (ns) => `${(ns / 1e9).toFixed(6)} s`),
    { title: "Thread", value: ([, tid]) => tid },
    { title: "Call or return", value: ([, , isCall, place]) => `${isCall ? "->" : "<-"} ${data.places[place]}` },
  ], { ...allRows(data.lines), left_out_for_size: data.count - data.lines.length }).element;
}
