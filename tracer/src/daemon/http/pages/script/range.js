// The plot in which a range of the history is dragged. Times are Unix milliseconds.

/**
 * @typedef {object} RangeData
 * @property {number} now
 * @property {[number, number] | null} range
 * @property {number | null} compared the start of the other range
 * @property {[number, number][]} covered
 * @property {{time: number, text: string}[]} incidents
 * @property {[start: number, end: number, threads: number[]][]} load
 */

const MINUTE = 60000;
/** @type {[title: string, ms: number][]} */
const SPANS = [["5 minutes", 5 * MINUTE], ["15 minutes", 15 * MINUTE], ["hour", 60 * MINUTE], ["6 hours", 360 * MINUTE], ["day", 1440 * MINUTE], ["week", 10080 * MINUTE]];
/** @type {[title: string, colour: string][]} */
const LOAD_PARTS = [["On a CPU", "user"], ["Waiting for a CPU", "runnable"], ["Held up", "waiting"]];
const PLOT_HEIGHT = 64;
const AXIS_HEIGHT = 22;
/** The history has slices of this length. */
const SHORTEST_RANGE = 5000;
const RANGE_HINT = "Drag to pick a range. Keys: ← → move it, with Shift they resize it, and Enter shows it.";

/** @param {number} time @returns {string} as tracer reads it, in the reader's zone */
function fieldTime(time) {
  const offset = -new Date(time).getTimezoneOffset();
  const zone = (offset < 0 ? "-" : "+") + new Date(Math.abs(offset) * MINUTE).toISOString().slice(11, 16);
  return new Date(time + offset * MINUTE).toISOString().slice(0, 19).replace("T", " ") + zone;
}

class RangePicker {
  /** @param {RangeData} data @param {HTMLFormElement} form */
  constructor(data, form) {
    this.data = data;
    this.form = form;
    this.from = data.range?.[0] ?? data.now - 5 * MINUTE;
    this.to = data.range?.[1] ?? data.now;
    this.compared = data.compared;
    const age = data.now - Math.min(this.from, this.compared ?? Infinity);
    this.span = make("select", { ariaLabel: "The time that is plotted", onchange: () => this.draw() }, ...SPANS.map(([title]) => make("option", {}, `The last ${title}`)));
    const kept = data.now - (data.covered[0]?.[0] ?? data.now);
    const fitting = SPANS.findIndex(([, ms]) => ms >= Math.max(0.99 * age, Math.min(kept, 60 * MINUTE)));
    this.span.selectedIndex = fitting < 0 ? SPANS.length - 1 : fitting;
    this.picksCompared = make("input", { type: "checkbox" });
    this.canvas = make("canvas", { className: "overview", tabIndex: 0, role: "application", ariaLabel: `The groups' load. ${RANGE_HINT}` });
    this.status = make("p", { className: "status", ariaLive: "polite" }, RANGE_HINT);
    this.listenToPointer();
    this.listenToKeys();
  }

  /** @returns {HTMLElement} */
  view() {
    const plot = make("div", { className: "view" }, this.canvas);
    keepDrawn(plot, () => this.draw());
    const colours = [...LOAD_PARTS, ["Incidents", "queued"], ["History is kept", "kernel"]];
    const tools = make("div", { className: "tools" },
      this.span,
      make("label", {}, this.picksCompared, "Pick the range to compare with"),
      legend(colours.map(([title, colour]) => [title, `var(--${colour})`])));
    return make("div", {}, plot, tools, this.status);
  }

  spanMs() {
    return SPANS[this.span.selectedIndex][1];
  }

  /** @param {number} time @returns {number} */
  xOf(time) {
    return this.canvas.clientWidth * (1 - (this.data.now - time) / this.spanMs());
  }

  /** @param {number} x @returns {number} */
  timeAt(x) {
    return this.data.now - this.spanMs() * (1 - Math.min(1, Math.max(0, x / this.canvas.clientWidth)));
  }

  listenToPointer() {
    const { canvas } = this;
    /** @type {number | null} */
    let anchor = null;
    const drag = (/** @type {number} */ x) => {
      const time = this.timeAt(x);
      if (this.picksCompared.checked) this.compared = Math.min(time, this.data.now - (this.to - this.from));
      else [this.from, this.to] = [Math.min(anchor ?? time, time), Math.max(anchor ?? time, time)];
      this.update();
    };
    canvas.onpointerdown = (event) => {
      if (event.button !== 0) return;
      anchor = this.timeAt(event.offsetX);
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => (anchor === null ? this.describe(event.offsetX) : drag(event.offsetX));
    canvas.onpointercancel = () => (anchor = null);
    canvas.onpointerup = (event) => {
      if (anchor === null) return;
      drag(event.offsetX);
      // A click picks a little on each side of it.
      const least = Math.max(SHORTEST_RANGE, this.spanMs() / 200);
      if (this.to - this.from < least) [this.from, this.to] = [this.from - least, this.to + least];
      anchor = null;
      this.submit();
    };
  }

  listenToKeys() {
    const move = (/** @type {number} */ direction) => (/** @type {KeyboardEvent} */ event) => {
      const step = direction * Math.max(SHORTEST_RANGE, this.spanMs() / 60);
      const length = this.to - this.from;
      if (this.picksCompared.checked) this.compared = Math.min((this.compared ?? this.from) + step, this.data.now - length);
      else if (event.shiftKey) this.from = Math.min(this.from + step, this.to - SHORTEST_RANGE);
      else [this.from, this.to] = [-length, 0].map((offset) => Math.min(this.to + step, this.data.now) + offset);
      this.update();
    };
    bindKeys(this.canvas, { ArrowLeft: move(-1), ArrowRight: move(1), Enter: () => this.submit() });
  }

  /** Says what is at a place of the plot. @param {number} x */
  describe(x) {
    const incident = this.data.incidents.find(({ time }) => Math.abs(this.xOf(time) - x) < 5);
    this.status.textContent = `${clockTime(new Date(incident?.time ?? this.timeAt(x)), false)}. ${incident?.text ?? RANGE_HINT}`;
  }

  fillForm() {
    for (const [name, time] of Object.entries({ from: this.from, to: this.to, diff: this.compared })) {
      /** @type {HTMLInputElement} */ (this.form.elements.namedItem(name)).value = time === null ? "" : fieldTime(time);
    }
  }

  update() {
    this.fillForm();
    this.status.textContent = `${duration((this.to - this.from) * 1e6)} from ${clockTime(new Date(this.from), false)}`;
    this.draw();
  }

  submit() {
    this.update();
    this.form.requestSubmit();
  }

  /** @param {CanvasRenderingContext2D} pen @returns {number} how many threads the top stands for */
  paintLoad(pen) {
    const columns = Array.from({ length: this.canvas.clientWidth }, () => LOAD_PARTS.map(() => 0));
    for (const [start, end, threads] of this.data.load) {
      const [left, right] = [this.xOf(start), this.xOf(end)];
      for (let x = Math.max(0, Math.floor(left)); x < Math.min(right, columns.length); x++) {
        threads.forEach((number, part) => (columns[x][part] += number * (Math.min(right, x + 1) - Math.max(left, x))));
      }
    }
    const peak = Math.max(0.1, ...columns.map((column) => column.reduce((sum, number) => sum + number)));
    const colours = LOAD_PARTS.map(([, colour]) => themeColour(this.canvas, colour));
    columns.forEach((column, x) => {
      let bottom = PLOT_HEIGHT;
      column.forEach((number, part) => {
        const height = ((PLOT_HEIGHT - 10) * number) / peak;
        pen.fillStyle = colours[part];
        pen.fillRect(x, (bottom -= height), 1, height);
      });
    });
    return peak;
  }

  /** @param {CanvasRenderingContext2D} pen */
  paintAxis(pen) {
    const least = (this.spanMs() * 100) / this.canvas.clientWidth;
    const step = MINUTE * ([1, 2, 5, 10, 15, 30, 60, 120, 360, 720, 1440].find((minutes) => minutes * MINUTE >= least) ?? 2880);
    const offset = new Date(this.data.now).getTimezoneOffset() * MINUTE;
    for (let time = Math.ceil((this.timeAt(0) - offset) / step) * step + offset; time < this.data.now; time += step) {
      pen.fillRect(this.xOf(time), PLOT_HEIGHT + 4, 1, 6);
      pen.fillText(fieldTime(time).slice(this.spanMs() > 1440 * MINUTE ? 5 : 11, 16), this.xOf(time) + 3, PLOT_HEIGHT + 13);
    }
  }

  draw() {
    const { canvas, data } = this;
    const pen = prepare(canvas, PLOT_HEIGHT + AXIS_HEIGHT);
    const fill = (/** @type {number[]} */ [start, end], /** @type {number} */ top, /** @type {number} */ height) =>
      pen.fillRect(this.xOf(start), top, Math.max(3, this.xOf(end) - this.xOf(start)), height);
    const peak = this.paintLoad(pen);
    pen.fillStyle = themeColour(canvas, "kernel");
    data.covered.forEach((times) => fill(times, PLOT_HEIGHT + 1, 3));
    pen.fillStyle = themeColour(canvas, "queued");
    data.incidents.forEach(({ time }) => fill([time, time], 0, 9));
    for (const [start, colour] of /** @type {const} */ ([[this.from, "accent"], [this.compared, "stolen"]])) {
      if (start === null) continue;
      const end = start + this.to - this.from;
      pen.fillStyle = themeColour(canvas, colour);
      [start, end].forEach((edge) => pen.fillRect(this.xOf(edge) - 1, 0, 2, PLOT_HEIGHT));
      pen.globalAlpha = 0.18;
      fill([start, end], 0, PLOT_HEIGHT);
      pen.globalAlpha = 1;
    }
    pen.fillStyle = themeColour(canvas, "faint");
    pen.fillText(`up to ${peak.toFixed(1)} threads at work`, 4, 18);
    this.paintAxis(pen);
  }
}

function addRangePicker() {
  const data = /** @type {RangeData} */ (embedded("range"));
  const form = /** @type {HTMLFormElement} */ (document.getElementById("range"));
  const picker = new RangePicker(data, form);
  if (data.range) picker.fillForm();
  form.after(picker.view());
  form.onsubmit = () => void (picker.status.textContent = "Reading the history…");
}

addRangePicker();
