// The timeline, which zooms and tells of each wait, by mouse and by keyboard.

const VISIBLE_LANES = 20;
const TIMELINE_HINT =
  "Point at a wait. Drag to move; a double click, or Ctrl and the wheel, zooms. " +
  "Keys: ↑ ↓ pick a thread, ← → a wait, Enter zooms to it, W goes to its waker, + − zoom, Shift and ← → move, Escape resets.";
const SHORTEST_SPAN_NS = 1000;

class Timeline {
  /** @param {TimelineData} data @param {SessionData} session */
  constructor(data, session) {
    this.data = data;
    this.startedNs = session.started_ns;
    this.allLanes = readLanes(data, session);
    this.lanes = this.allLanes;
    this.length = Math.max(session.duration_ns, SHORTEST_SPAN_NS);
    this.from = 0;
    this.span = this.length;
    /** The lane and the wait that the keys act on. */
    this.row = 0;
    /** @type {Wait | undefined} */
    this.wait = undefined;
    /** The time that a link has led to. @type {number[]} */
    this.marked = [];
    this.canvas = make("canvas", { tabIndex: 0, role: "application", ariaLabel: `Timeline. ${TIMELINE_HINT}` });
    this.spacer = make("div", {});
    this.scroller = make("div", { className: "view", tabIndex: -1, onscroll: () => this.draw() }, this.canvas, this.spacer);
    this.status = make("p", { className: "status", ariaLive: "polite" }, TIMELINE_HINT);
    this.filter = make("input", { type: "search", placeholder: "Filter", ariaLabel: "Filter the threads", oninput: () => this.applyFilter() });
    this.shownTime = make("span", { className: "faint" });
    this.listenToPointer();
    this.listenToKeys();
  }

  /** @returns {HTMLElement} */
  view() {
    const { shortest_wait_ns: shortestNs, grain_ns: grainNs, left_out: leftOut } = this.data;
    const remarks = [
      shortestNs === null ? "This source does not tell what threads waited for." : `Waits shorter than ${duration(Math.max(shortestNs, grainNs))} are blank.`,
      grainNs > 0 ? `To keep the page small, runs within ${duration(grainNs)} are drawn as one.` : "",
      leftOut > 0 ? `It leaves out ${counted(leftOut, "thread")} with the least CPU time.` : "",
    ];
    const zoom = (/** @type {string} */ text, /** @type {number} */ factor) => button(text, () => this.zoom(factor, 0.5));
    const tools = make("div", { className: "tools" }, this.filter, zoom("Zoom in", 0.25), zoom("Zoom out", 4), zoom("Reset", Infinity), this.shownTime);
    const colours = legend([["On a CPU", "var(--user)"], ["Waiting for a CPU", "var(--runnable)"], ["Blocked", "var(--blocked)"], ["Socket bytes", "var(--kernel)"]]);
    const element = make("div", { className: "timeline" }, tools, this.status, this.scroller, colours, remark(remarks.join(" ")));
    keepDrawn(this.scroller, () => this.draw());
    finders.push(({ moment: at, length, thread }) =>
      /^\d+$/.test(at ?? "") && { element, show: () => this.reveal(between(at ?? "", this.startedNs), Number(length) || 0, Number(thread)) });
    return element;
  }

  /** @returns {Scale} */
  scale() {
    const left = Math.round(Math.min(240, 0.33 * this.canvas.clientWidth));
    return { from: this.from, span: this.span, left, width: Math.max(1, this.canvas.clientWidth - left) };
  }

  firstRow() {
    return Math.round(this.scroller.scrollTop / LANE_HEIGHT);
  }

  listenToPointer() {
    const { canvas } = this;
    const share = (/** @type {MouseEvent} */ event) => Math.max(0, event.offsetX - this.scale().left) / this.scale().width;
    const under = (/** @type {MouseEvent} */ event) => {
      const row = this.firstRow() + Math.floor(event.offsetY / LANE_HEIGHT) - 1;
      const isInTime = event.offsetX >= this.scale().left && row in this.lanes;
      return { row, wait: isInTime ? waitAt(this.lanes[row], this.from + share(event) * this.span) : undefined };
    };
    canvas.onwheel = (event) => {
      if (!event.ctrlKey) return;
      event.preventDefault();
      this.zoom(Math.exp(event.deltaY / 300), share(event));
    };
    canvas.ondblclick = (event) => this.zoom(0.25, share(event));
    canvas.onclick = (event) => this.select(under(event).row, under(event).wait);
    canvas.onpointermove = (event) => {
      if (event.buttons === 1) this.show(this.from - (event.movementX * this.span) / this.scale().width, this.span);
      else this.describe(this.lanes[under(event).row], under(event).wait);
    };
    canvas.onpointerleave = () => this.describe(this.wait && this.lanes[this.row], this.wait);
    canvas.onfocus = canvas.onblur = () => this.draw();
  }

  listenToKeys() {
    const sideways = (/** @type {number} */ step) => (/** @type {KeyboardEvent} */ event) =>
      event.shiftKey ? this.show(this.from + (step * this.span) / 4, this.span) : this.selectNextWait(step);
    const toRow = (/** @type {number} */ row) => this.select(row, row in this.lanes ? waitAt(this.lanes[row], this.cursorTime()) : undefined);
    const toWaker = () => toRow(this.lanes.findIndex((lane) => lane.tid === this.wait?.reason.waker_tid));
    bindKeys(this.canvas, {
      ArrowLeft: sideways(-1),
      ArrowRight: sideways(1),
      ArrowUp: () => toRow(this.row - 1),
      ArrowDown: () => toRow(this.row + 1),
      Enter: () => this.wait && this.showAround(this.wait.start, this.wait.end - this.wait.start),
      Escape: () => this.zoom(Infinity, 0),
      w: toWaker,
      W: toWaker,
      "+": () => this.zoom(0.5, (this.cursorTime() - this.from) / this.span),
      "=": () => this.zoom(0.5, (this.cursorTime() - this.from) / this.span),
      "-": () => this.zoom(2, 0.5),
      "/": () => this.filter.focus(),
    });
  }

  /** @returns {number} the middle of the chosen wait, or else of the view */
  cursorTime() {
    return this.wait ? (this.wait.start + this.wait.end) / 2 : this.from + this.span / 2;
  }

  applyFilter() {
    const test = matcher(this.filter.value);
    this.lanes = this.allLanes.filter((lane) => test(lane.title));
    Object.assign(this, { row: 0, wait: undefined });
    this.draw();
  }

  /** Chooses the next wait that is wide enough to see, to the left or to the right. @param {number} step */
  selectNextWait(step) {
    const { waits = [], waitEnds = [] } = this.lanes[this.row] ?? {};
    const leastNs = this.span / this.scale().width;
    let index = this.wait ? waits.indexOf(this.wait) + step : countBefore(waitEnds, step > 0 ? this.from : this.from + this.span) - Number(step < 0);
    while (index in waits && waits[index].end - waits[index].start < leastNs) index += step;
    if (!(index in waits)) return;
    const { start, end } = waits[index];
    if (end < this.from || start > this.from + this.span) this.show((start + end - this.span) / 2, this.span);
    this.select(this.row, waits[index]);
  }

  /** @param {number} row @param {Wait | undefined} wait */
  select(row, wait) {
    if (!(row in this.lanes)) return;
    Object.assign(this, { row, wait });
    const first = Math.min(row, Math.max(this.firstRow(), row + 1 - VISIBLE_LANES));
    this.scroller.scrollTop = first * LANE_HEIGHT;
    this.draw();
    this.describe(this.lanes[row], wait);
  }

  /** @param {Lane | undefined} lane @param {Wait | undefined} wait */
  describe(lane, wait) {
    if (!lane) return void (this.status.textContent = TIMELINE_HINT);
    const cpuNs = amountBefore(lane.runs, this.from + this.span) - amountBefore(lane.runs, this.from);
    const start = wait && this.startedNs !== "0" ? `, from ${moment(this.startedNs, wait.start)}` : "";
    this.status.textContent = `${lane.title}${start}: ${wait ? waitText(wait) : `${duration(cpuNs)} on a CPU in the time that is shown`}`;
  }

  /** @param {number} from @param {number} span */
  show(from, span) {
    this.span = Math.min(this.length, Math.max(SHORTEST_SPAN_NS, span));
    this.from = Math.min(this.length - this.span, Math.max(0, from));
    this.draw();
  }

  /** @param {number} start @param {number} ns */
  showAround(start, ns) {
    this.show(start - ns / 4, 1.5 * ns);
  }

  /** @param {number} factor @param {number} at the share of the width that stays in place */
  zoom(factor, at) {
    const span = Math.min(this.length, Math.max(SHORTEST_SPAN_NS, this.span * factor));
    this.show(this.from + (this.span - span) * at, span);
  }

  /** Zooms in on a time, and chooses a thread's longest wait in it. @param {number} start @param {number} ns @param {number} tid */
  reveal(start, ns, tid) {
    this.filter.value = "";
    this.applyFilter();
    this.marked = [start, start + ns];
    this.showAround(start, ns);
    const overlap = (/** @type {Wait} */ wait) => Math.min(wait.end, start + ns) - Math.max(wait.start, start);
    const row = this.lanes.findIndex((lane) => lane.tid === tid);
    const waits = this.lanes[row]?.waits.filter((wait) => overlap(wait) > 0) ?? [];
    this.canvas.focus({ preventScroll: true });
    this.select(row, waits.sort((a, b) => overlap(b) - overlap(a))[0]);
  }

  draw() {
    const { canvas, lanes, wait } = this;
    const height = LANE_HEIGHT * (1 + Math.min(lanes.length, VISIBLE_LANES));
    this.spacer.style.height = `${LANE_HEIGHT * Math.max(0, lanes.length - VISIBLE_LANES)}px`;
    this.scroller.style.maxHeight = `${height + 2}px`;
    const pen = prepare(canvas, height);
    const palette = timelinePalette(canvas);
    const scale = this.scale();
    const extent = (/** @type {number} */ start, /** @type {number} */ end) => [placeOf(scale, start), Math.max(2, placeOf(scale, end) - placeOf(scale, start))];
    pen.fillStyle = palette.ink;
    paintAxis(pen, scale, height);
    const first = this.firstRow();
    lanes.slice(first, first + VISIBLE_LANES).forEach((lane, index) => {
      const top = (index + 1) * LANE_HEIGHT;
      const isChosen = first + index === this.row && (wait || document.activeElement === canvas);
      pen.fillStyle = isChosen ? palette.accent : palette.ink;
      drawText(pen, `${isChosen ? "▸ " : ""}${lane.title}`, 8, top + 10, scale.left - 12);
      paintLane(pen, palette, scale, lane, top);
      if (!isChosen || !wait) return;
      const [x, width] = extent(wait.start, wait.end);
      Object.assign(pen, { strokeStyle: palette.accent, lineWidth: 2 });
      pen.strokeRect(x, top + 1, width, 17);
    });
    if (this.marked.length > 0) {
      const [x, width] = extent(this.marked[0], this.marked[1]);
      pen.fillStyle = palette.accent;
      pen.fillRect(x, LANE_HEIGHT - 4, width, 3);
    }
    this.shownTime.textContent = `${duration(this.span)} of ${counted(lanes.length, "thread")}`;
  }
}
