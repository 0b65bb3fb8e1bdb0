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

/** @param {ChangesData} data @param {string} title of its section @returns {string | undefined} a sentence on the greatest change */
function greatestChange({ measures }, title) {
  const measure = measures.find(({ name }) => name === "p50_ns") ?? measures[0];
  const [row] = measure?.table.rows ?? [];
  if (!row || row.before === row.after) return undefined;
  const [before, after] = [row.before, row.after].map(measureFormat(measure.name));
  return `${title}: the ${measureTitle(measure.name)} of ${row.name} went from ${before} to ${after}.`;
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
