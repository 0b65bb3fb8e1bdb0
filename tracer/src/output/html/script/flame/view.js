// A flame graph that zooms, searches and turns round, by mouse and by keyboard.

const FLAME_HINT = "Click a frame to zoom in. Keys: the arrows move, Enter zooms in, Escape zooms out, and / searches.";
/** A link zooms in on a function that has less of the width than this. */
const NARROW_SHARE = 0.1;

/** @param {Flame} node @returns {boolean} */
function isFunction({ label }) {
  return label.kind !== "heading" && !label.text.startsWith("[");
}

class FlameGraph {
  /** @param {FlameData} data @param {boolean} isChange it compares two profiles */
  constructor(data, isChange) {
    this.data = data;
    this.isChange = isChange;
    this.labels = flameLabels(data);
    this.idleValue = data.nodes.reduce((sum, [, , , idle = 0]) => sum + idle, 0);
    const checkbox = (/** @type {boolean} */ checked) => make("input", { type: "checkbox", checked, onchange: () => this.rebuild() });
    this.hasLibraries = checkbox(false);
    this.hasIdle = checkbox(data.nodes.every(([, , busy]) => !busy));
    this.isReversed = checkbox(false);
    this.search = make("input", { type: "search", placeholder: "Search", ariaLabel: "Search the frames, by text or regular expression" });
    this.canvas = make("canvas", { tabIndex: 0, role: "application", ariaLabel: `Flame graph. ${FLAME_HINT}` });
    this.scroller = make("div", { className: "view", tabIndex: -1 }, this.canvas);
    this.status = make("p", { className: "status", ariaLive: "polite" });
    this.leftOut = remark();
    this.tree = this.build();
    this.root = this.tree.root;
    this.focus = this.root;
    /** The frame that the keys act on. */
    this.cursor = this.root;
    /** @type {FlameBox[]} */
    this.boxes = [];
    /** @type {Set<FlameLabel>} */
    this.matches = new Set();
    this.nextMatch = 0;
    this.listen();
  }

  /** @returns {HTMLElement} */
  view() {
    if (this.root.value === 0) return remark("No stacks.");
    const option = (/** @type {HTMLElement} */ box, /** @type {string} */ text) => make("label", {}, box, text);
    const tools = make("div", { className: "tools" }, this.search, option(this.isReversed, "Reversed"));
    if (this.labels.some((label) => label.isOwn)) tools.append(option(this.hasLibraries, "Frameworks"));
    if (this.idleValue > 0) tools.append(option(this.hasIdle, "Idle waits"));
    tools.append(button("Reset", () => this.zoom(this.root)));
    const { own, library, kernel } = FLAME_COLOURS;
    const colours = this.isChange
      ? remark("Widths are those of the later profile. Red has grown and blue has shrunk.")
      : legend([["Own code", own], ["Libraries", library], ["Kernel", kernel]]);
    keepDrawn(this.scroller, () => this.draw());
    this.describe(null);
    return make("div", { className: "flame" }, tools, this.status, this.scroller, colours, this.leftOut);
  }

  listen() {
    const { canvas, search } = this;
    const under = (/** @type {MouseEvent} */ { offsetX, offsetY }) =>
      this.boxes.find(({ x, width, depth }) => depth === Math.floor(offsetY / FLAME_ROW) && x <= offsetX && offsetX < x + width)?.node;
    canvas.onmousemove = (event) => this.describe(under(event) ?? null);
    canvas.onmouseleave = () => this.describe(null);
    canvas.onclick = (event) => this.zoom(under(event) ?? this.focus);
    canvas.onfocus = canvas.onblur = () => this.draw();
    const beside = (/** @type {number} */ step) => {
      const at = this.boxes.findIndex((box) => box.node === this.cursor);
      if (this.boxes[at + step]?.depth === this.boxes[at]?.depth) this.point(this.boxes[at + step]?.node);
    };
    bindKeys(canvas, {
      ArrowLeft: () => beside(-1),
      ArrowRight: () => beside(1),
      ArrowUp: () => this.point(this.cursor.parent),
      ArrowDown: () => this.point(flameChildren(this.cursor)[0]),
      Enter: () => this.zoom(this.cursor),
      Escape: () => this.zoom(this.root),
      "/": () => search.focus(),
    });
    search.oninput = () => {
      const test = matcher(search.value);
      this.mark(search.value ? this.labels.slice(1).filter((label) => test(label.drawn) || test(label.text)) : []);
    };
    bindKeys(search, { Enter: () => this.zoomToNextMatch() });
  }

  /** @returns {FlameTree} the tree that the options ask for, of which it says what is left out */
  build() {
    const { data, hasIdle, hasLibraries } = this;
    const tree = flameTree(data, this.labels, { hasIdle: hasIdle.checked, hasLibraries: hasLibraries.checked });
    const hidesIdle = this.idleValue > 0 && !hasIdle.checked;
    const hidesLibraries = !hasLibraries.checked && this.labels.some((label) => label.isOwn);
    this.leftOut.textContent = [
      `${amount(tree.root.value, data.unit)} in all.`,
      hidesIdle ? `Waits for work took ${amount(this.idleValue, data.unit)} more; “Idle waits” shows them.` : "",
      hidesLibraries ? "“Frameworks” shows the library frames that lead to your own code." : "",
      data.left_out > 0 ? `To keep the page small, ${counted(data.left_out, "narrow frame")} are drawn as [smaller frames].` : "",
    ].join(" ");
    return tree;
  }

  rebuild() {
    this.tree = this.build();
    this.root = this.isReversed.checked ? reversedFlame(this.tree, this.hasLibraries.checked) : this.tree.root;
    this.zoom(this.root);
    this.describe(null);
  }

  draw() {
    const { canvas, matches } = this;
    this.boxes = flameBoxes(this.focus, canvas.clientWidth);
    const colour = this.isChange ? changeColour : codeColour;
    const outlined = document.activeElement === canvas ? this.cursor : null;
    paintFlame(canvas, this.boxes, (node) => (matches.has(node.label) ? FLAME_COLOURS.match : colour(node)), outlined);
  }

  /** @param {Flame} node */
  zoom(node) {
    this.focus = node;
    this.point(node);
  }

  /** Moves the cursor to a frame, and zooms in on it if it is not drawn. @param {Flame | null | undefined} node */
  point(node) {
    if (!node) return;
    this.cursor = node;
    this.draw();
    const box = this.boxes.find((box) => box.node === node);
    if (!box) return void (node !== this.focus && this.zoom(node));
    const { scroller } = this;
    const top = box.depth * FLAME_ROW;
    scroller.scrollTop = Math.min(top, Math.max(scroller.scrollTop, top + 4 * FLAME_ROW - scroller.clientHeight));
    this.describe(node);
  }

  /** Says what a frame has, or without one what the search has found. @param {Flame | null} node */
  describe(node) {
    const share = (/** @type {number} */ value) => `${amount(value, this.data.unit)}, ${percent(value, this.root.value)}`;
    if (node) {
      const before = this.isChange ? `; before, ${amount(node.before, this.data.unit)}` : "";
      this.status.textContent = `${share(node.value)}${before}: ${node.label.text}`;
    } else if (this.search.value) {
      const value = outermostMatches(this.tree, this.matches).reduce((sum, match) => sum + match.value, 0);
      const isHidden = this.matches.size > 0;
      const none = isHidden ? "Only frames that are left out match; tick a box to show them." : "No frame matches.";
      this.status.textContent = value > 0 ? `Matched ${share(value)}${this.data.left_out > 0 ? ", outside of [smaller frames]" : ""}. Enter zooms in on each match.` : none;
    } else {
      this.status.textContent = FLAME_HINT;
    }
  }

  /** @param {FlameLabel[]} labels */
  mark(labels) {
    this.matches = new Set(labels);
    this.nextMatch = 0;
    this.draw();
    this.describe(null);
  }

  zoomToNextMatch() {
    const isMatch = (/** @type {Flame} */ node) => this.matches.has(node.label);
    const found = this.isReversed.checked ? flameChildren(this.root).filter(isMatch) : outermostMatches(this.tree, this.matches);
    if (found.length > 0) this.zoom(found[this.nextMatch++ % found.length]);
  }

  /** @param {string} name @param {string} file empty if it is not known @returns {FlameLabel[]} */
  labelsOf(name, file) {
    return this.labels.filter(({ text }) => text === name || text.startsWith(`${name} (${file}`));
  }

  /** Marks a function and moves the cursor to it, with the idle waits if it is only in those.
   * @param {string} name @param {string} file */
  reveal(name, file) {
    const labels = this.labelsOf(name, file);
    const widest = () => outermostMatches(this.tree, new Set(labels))[0];
    this.isReversed.checked = false;
    this.rebuild();
    for (const option of [this.hasIdle, this.hasLibraries].filter((option) => option.isConnected)) {
      option.checked ||= !widest();
      this.rebuild();
    }
    this.search.value = name;
    this.mark(labels);
    this.canvas.focus({ preventScroll: true });
    const node = widest();
    if (node && node.value < NARROW_SHARE * this.root.value) this.zoom(node);
    else this.point(node);
  }

  /** @returns {Change | undefined} the function whose own value has changed most, with the libraries that it calls */
  mostChanged() {
    const root = reversedFlame(this.tree, false);
    flameChildren(root);
    const changes = [...root.children.values()].filter(isFunction).map(({ label, before, value }) => ({ name: label.text, before, after: value }));
    return changes.sort((a, b) => Math.abs(b.after - b.before) - Math.abs(a.after - a.before))[0];
  }

  /** @returns {string | undefined} a clause on the function that has the most of its own */
  hottest() {
    const [first] = flameChildren(reversedFlame(this.tree, false)).filter(isFunction);
    return first && `${percent(first.value, this.tree.root.value)} is in ${first.label.text}`;
  }
}
