// Numbers, durations and times as people read them.

/** @type {Record<string, number | undefined>} */
const NANOSECONDS_IN = { nanoseconds: 1, microseconds: 1000 };

/** @param {number} value @param {[scale: number, unit: string][]} units the largest first @returns {string} */
function scaled(value, units) {
  const [scale, unit] = units.find(([scale]) => value >= scale * 0.9995) ?? units[units.length - 1];
  const number = value / scale;
  return `${scale === 1 || number >= 99.95 ? Math.round(number) : number.toPrecision(3)} ${unit}`;
}

/** @param {number} ns @returns {string} */
function duration(ns) {
  if (ns >= 600e9) return scaled(ns, [[86400e9, "days"], [3600e9, "h"], [60e9, "min"]]);
  return scaled(ns, [[1e9, "s"], [1e6, "ms"], [1e3, "µs"], [1, "ns"]]);
}

/** @param {number} value @returns {string} */
function count(value) {
  return value.toLocaleString("en-US");
}

/** @param {number} value @param {string} noun in the singular @returns {string} */
function counted(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** @param {number} part @param {number} whole @returns {string} */
function percent(part, whole) {
  return `${((100 * part) / (whole || 1)).toFixed(1)}%`;
}

/** @param {number} value @param {string} unit in the plural @returns {string} */
function amount(value, unit) {
  const scale = NANOSECONDS_IN[unit];
  if (scale) return duration(value * scale);
  if (unit === "bytes") return scaled(value, [[1e9, "GB"], [1e6, "MB"], [1e3, "kB"], [1, "B"]]);
  return `${count(value)} ${unit}`;
}

/** @param {string} laterNs @param {string} earlierNs @returns {number} the nanoseconds between two Unix times */
function between(laterNs, earlierNs) {
  return Number(BigInt(laterNs) - BigInt(earlierNs));
}

/** Formats a time in the reader's zone, with the name of that.
 * @param {Date} date @param {boolean} hasMilliseconds @returns {string} */
function clockTime(date, hasMilliseconds) {
  const local = new Date(date.getTime() - date.getTimezoneOffset() * 60000).toISOString();
  const parts = new Intl.DateTimeFormat("en-US", { timeZoneName: "short" }).formatToParts(date);
  const zone = parts.find((part) => part.type === "timeZoneName")?.value;
  return `${local.slice(0, 10)} ${local.slice(11, hasMilliseconds ? 23 : 19)} ${zone}`;
}

/** @param {string} unixNs @param {number} [laterByNs] @returns {string} */
function moment(unixNs, laterByNs = 0) {
  return clockTime(new Date((Number(unixNs) + laterByNs) / 1e6), true);
}

/** @param {{started_ns: string, duration_ns: number}} session @returns {string} as much as its source tells */
function sessionTimes({ started_ns, duration_ns }) {
  const start = started_ns === "0" ? "" : ` from ${clockTime(new Date(Number(started_ns) / 1e6), false)}`;
  return duration_ns > 0 ? duration(duration_ns) + start : "";
}
