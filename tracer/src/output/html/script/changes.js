// What has changed between two inputs.

/** @type {Record<string, string | undefined>} */
const MEASURE_TITLES = { p50_ns: "median", p99_ns: "99th percentile", total_ns: "total time", on_cpu_ns: "time on a CPU", runnable_ns: "time waiting for a CPU", blocked_ns: "time blocked", microseconds: "time", nanoseconds: "time" };

/** @param {string} measure @returns {string} */
function measureTitle(measure) {
  return MEASURE_TITLES[measure] ?? measure.replace(/_ns$/, "").replaceAll("_", " ");
}

/** @param {string} measure @returns {(value: number) => string} */
function measureFormat(measure) {
  if (measure.endsWith("_ns")) return duration;
  return NANOSECONDS_IN[measure] || measure === "bytes" ? (value) => amount(value, measure) : count;
}

/** @param {ChangesData["measures"]} measures @returns {[measure: string, row: Change] | undefined} the one that says most */
function tellingChange(measures) {
  const rowsOf = (/** @type {string} */ wanted) => measures.find(({ name }) => name === wanted)?.table.rows ?? [];
  // Of requests it is the median of those whose total time has changed most, as a rare one says little.
  const median = rowsOf("p50_ns").find((row) => row.name === rowsOf("total_ns")[0]?.name);
  if (median) return ["p50_ns", median];
  const times = measures.filter(({ name }) => name.endsWith("_ns") && name !== "blocked_ns");
  const size = (/** @type {Change} */ row) => Math.abs(row.after - row.before);
  /** @type {[string, Change][]} */
  const firsts = (times.length > 0 ? times : measures).flatMap(({ name, table: { rows: [row] } }) => (row ? [[name, row]] : []));
  return firsts.sort(([, a], [, b]) => size(b) - size(a))[0];
}

/** @param {ChangesData} data @param {string} title of its section @returns {string | undefined} a sentence on the greatest change */
function greatestChange({ measures, flame }, title) {
  const [measure, row] = flame ? [flame.unit, new FlameGraph(flame, true).mostChanged()] : (tellingChange(measures) ?? [""]);
  if (!row || row.before === row.after) return undefined;
  const [before, after] = [row.before, row.after].map(measureFormat(measure));
  return `${title}: the ${measureTitle(measure)} of ${row.name} went from ${before} to ${after}.`;
}

/** @param {ChangesData} data @returns {HTMLElement[]} */
function changesView({ measures, flame }) {
  const tables = measures.filter(({ table }) => table.rows.length > 0).flatMap(({ name, total, table }) => {
    const format = measureFormat(name);
    const sign = (/** @type {number} */ value) => (value < 0 ? "−" : value > 0 ? "+" : "");
    const title = measureTitle(name).replace(/^./, (letter) => letter.toUpperCase());
    const { element } = new Table(title, [
      { title: "Name", value: (row) => row.name },
      numberColumn("Before", (row) => row.before, format),
      numberColumn("After", (row) => row.after, format),
      numberColumn("Change", (row) => row.after - row.before, (change) => sign(change) + format(Math.abs(change))),
      numberColumn("%", (row) => row.after / row.before - 1, (share) => (share === Infinity ? "new" : sign(share) + percent(Math.abs(share), 1))),
    ], table);
    return [make("h3", {}, title + (total ? `: ${format(total.before)} before, ${format(total.after)} after` : "")), element];
  });
  return [...(flame ? [new FlameGraph(flame, true).view()] : []), ...(tables.length > 0 ? tables : [remark("None.")])];
}
