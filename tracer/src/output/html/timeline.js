// A lane for each thread. A frame takes one search for each pixel, however many events there are.

/**
 * @typedef {object} Lane
 * @property {string} name
 * @property {number[]} ends when each slice ended
 * @property {number[]} totals the CPU time up to there
 * @property {number[]} transfers when bytes moved
 */

const LANE_HEIGHT = 20;
const LANE_LABEL = 190;
const VISIBLE_LANES = 20;

/** Calls `visit` with each event's time since `startedNs`, its name, and its two numbers.
 * @param {any[]} data @param {string} startedNs
 * @param {(time: number, name: any[], first: number, second: number) => void} visit */
function readStream(data, startedNs, visit) {
  const names = [];
  let time = 0;
  for (let at = 0; data[at] !== null; ) {
    if (Array.isArray(data[at])) {
      names.push(data[at++]);
      continue;
    }
    time = typeof data[at] === "string" ? Number(BigInt(data[at]) - BigInt(startedNs)) : time + data[at];
    visit(time, names[data[at + 1]], data[at + 2], data[at + 3]);
    at += 4;
  }
}

/** The busiest first. @param {any[]} data @param {string} startedNs @returns {Lane[]} */
function readLanes(data, startedNs) {
  const [sched, read] = [1, 3];
  /** @type {Map<string, Lane>} */
  const lanes = new Map();
  readStream(data, startedNs, (time, [tid, instance, comm], kind, amount) => {
    const key = `${tid} ${instance}`;
    const lane = lanes.get(key) ?? { name: "", ends: [], totals: [], transfers: [] };
    if (kind !== sched || lane.name === "") lanes.set(key, Object.assign(lane, { name: `${comm} (${tid})` }));
    if (kind >= read) lane.transfers.push(time);
    if (kind === sched) {
      lane.ends.push(time);
      lane.totals.push((lane.totals.at(-1) ?? 0) + amount);
    }
  });
  return [...lanes.values()].sort((a, b) => (b.totals.at(-1) ?? 0) - (a.totals.at(-1) ?? 0));
}

/** @param {number[]} times @param {number} time @returns {number} */
function countBefore(times, time) {
  let [low, high] = [0, times.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (times[middle] < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** @param {Lane} lane @param {number} time @returns {number} */
function cpuTimeBefore({ ends, totals }, time) {
  const next = countBefore(ends, time);
  const done = totals[next - 1] ?? 0;
  return next < ends.length ? Math.max(done, totals[next] - (ends[next] - time)) : done;
}

/** @param {Lane[]} lanes @param {number} length of the session @returns {HTMLElement} */
function timelineView(lanes, length) {
  const canvas = make("canvas", {});
  const status = make("span", { className: "faint" });
  const spacer = make("div", {});
  const view = make("div", { className: "view" }, canvas, spacer);
  const height = LANE_HEIGHT * (1 + Math.min(lanes.length, VISIBLE_LANES));
  Object.assign(canvas.style, { position: "sticky", top: "0", cursor: "grab" });
  spacer.style.height = `${LANE_HEIGHT * Math.max(0, lanes.length - VISIBLE_LANES)}px`;
  view.style.maxHeight = `${height + 2}px`;
  let [from, span] = [0, length];
  const width = () => canvas.clientWidth - LANE_LABEL;

  /** @param {CanvasRenderingContext2D} pen */
  const drawAxis = (pen) => {
    const power = 10 ** Math.floor(Math.log10(span / 6));
    const step = power * ([1, 2, 5].find((it) => it * power >= span / 8) ?? 10);
    const decimals = Math.max(0, 9 - Math.floor(Math.log10(step)));
    for (let time = Math.ceil(from / step) * step; time < from + span; time += step) {
      const x = LANE_LABEL + ((time - from) / span) * width();
      pen.globalAlpha = 0.15;
      pen.fillRect(x, 0, 1, height);
      pen.globalAlpha = 0.7;
      pen.fillText(`${(time / 1e9).toFixed(decimals)} s`, x + 4, LANE_HEIGHT / 2);
    }
  };
  /** @param {CanvasRenderingContext2D} pen @param {Lane} lane @param {number} top */
  const drawLane = (pen, lane, top) => {
    const [pixels, step] = [width(), span / width()];
    let [cpu, transfers] = [cpuTimeBefore(lane, from), countBefore(lane.transfers, from)];
    for (let x = 0; x < pixels; x++) {
      const [cpuBefore, transfersBefore] = [cpu, transfers];
      [cpu, transfers] = [cpuTimeBefore(lane, from + (x + 1) * step), countBefore(lane.transfers, from + (x + 1) * step)];
      const busy = cpu > cpuBefore ? 2 + 12 * Math.min(1, (cpu - cpuBefore) / step) : 0;
      pen.fillStyle = "#2f9e63";
      pen.fillRect(LANE_LABEL + x, top + 15 - busy, 1, busy);
      pen.fillStyle = "#4c8fe0";
      if (transfers > transfersBefore) pen.fillRect(LANE_LABEL + x, top + 16, 1, 3);
    }
  };
  const draw = () => {
    const [pen, ink] = [prepare(canvas, height), getComputedStyle(canvas).color];
    pen.fillStyle = ink;
    drawAxis(pen);
    pen.globalAlpha = 1;
    const first = Math.round(view.scrollTop / LANE_HEIGHT);
    lanes.slice(first, first + VISIBLE_LANES).forEach((lane, row) => {
      pen.fillStyle = ink;
      label(pen, lane.name, 8, (row + 1.5) * LANE_HEIGHT, LANE_LABEL - 16);
      drawLane(pen, lane, (row + 1) * LANE_HEIGHT);
    });
    status.textContent = `${duration(span)} shown. Drag to move; Ctrl and the wheel, or a double click, zooms.`;
  };
  /** @param {number} factor @param {number} at the share of the width that stays in place @param {number} shift */
  const move = (factor, at, shift = 0) => {
    const next = Math.min(length, Math.max(1000, span * factor));
    from = Math.min(length - next, Math.max(0, from + (span - next) * at + shift));
    span = next;
    draw();
  };
  const place = (/** @type {MouseEvent} */ event) => Math.max(0, event.offsetX - LANE_LABEL) / width();

  canvas.onwheel = (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    move(Math.exp(event.deltaY / 300), place(event));
  };
  canvas.ondblclick = (event) => move(0.25, place(event));
  canvas.onmousemove = (event) => event.buttons === 1 && move(1, 0, (-event.movementX * span) / width());
  view.onscroll = draw;
  new ResizeObserver(draw).observe(view);
  const button = (/** @type {string} */ text, /** @type {number} */ factor) => make("button", { onclick: () => move(factor, 0.5) }, text);
  const tools = make("div", { className: "tools" }, status, button("Zoom in", 0.25), button("Zoom out", 4), button("Reset", Infinity));
  return make("div", {}, legend([["On a CPU", "#2f9e63"], ["Socket bytes", "#4c8fe0"]]), tools, view);
}
