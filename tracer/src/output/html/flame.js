// A flame graph with its root at the top, so that what matters is in view first.

/** @typedef {{name: string, value: number, before: number, parent: Flame | null, children: Map<string, Flame>}} Flame */

const FLAME_ROW = 18;
// Stacks that have no more than this share of the width between them are thin towers. They get a
// few rows beyond the rest, and zooming in shows more.
const TOWERS_SHARE = 0.02;
const TOWER_ROWS = 8;
// A browser draws nothing on a canvas that is too tall.
const MAX_ROWS = 800;
const MAX_CALLERS = 100;

/** @typedef {{node: Flame, x: number, width: number, depth: number, isCut?: boolean}} Box */

/** @typedef {{frames: string[], value: number, before?: number, activity?: string}} Stack */

/** @type {Record<string, string>} */
const ACTIVITIES = { gc: "[garbage collection]", compiler: "[compiling]", lock: "[waiting for a lock]", idle: "[idle]" };

/** Puts a stack on the box of its activity, just after its process. @param {Stack} stack @returns {string[]} */
function withActivity({ frames, activity }) {
  return activity ? [...frames.slice(0, 1), ACTIVITIES[activity], ...frames.slice(1)] : frames;
}

/** @param {Stack[]} stacks @returns {Flame} */
function flameTree(stacks) {
  /** @type {Flame} */
  const root = { name: "all", value: 0, before: 0, parent: null, children: new Map() };
  for (const stack of stacks) {
    const { value, before = 0 } = stack;
    const frames = withActivity(stack);
    let node = root;
    root.before += before;
    root.value += value;
    for (const name of frames) {
      const child = node.children.get(name) ?? { name, value: 0, before: 0, parent: node, children: new Map() };
      node.children.set(name, child);
      child.value += value;
      child.before += before;
      node = child;
    }
  }
  return root;
}

/** The hue says what kind of code it is; the shade only tells neighbours apart.
 * @param {string} name @param {number} depth @returns {string} */
function flameColour(name, depth) {
  const shade = [...name].reduce((hash, letter) => (hash * 31 + letter.charCodeAt(0)) % 997, 0) % 12;
  if (depth < 2 || name.startsWith("[")) return "#ced3da";
  if (name.endsWith("_[k]")) return `hsl(213 75% ${72 + shade}%)`;
  return /:\d+\)$/.test(name) ? `hsl(140 45% ${66 + shade}%)` : `hsl(${26 + shade} 90% ${68 + shade / 2}%)`;
}

/** Red has grown and blue has shrunk, the more so the deeper the colour.
 * @param {Flame} node @returns {string} */
function changeColour({ value, before }) {
  const change = (value - before) / Math.max(value, before);
  return `hsl(${change > 0 ? 4 : 213} ${change === 0 ? 0 : 85}% ${90 - 26 * Math.abs(change)}%)`;
}

/** The boxes of what a box calls, as far as they are wide enough to draw.
 * @param {Box} box @returns {Box[]} */
function calleeBoxes({ node, x, width, depth }) {
  const boxes = [];
  for (const child of [...node.children.values()].sort((a, b) => b.value - a.value)) {
    const share = (width * child.value) / node.value;
    if (share >= 1) boxes.push({ node: child, x, width: share, depth: depth + 1 });
    x += share;
  }
  return boxes;
}

/** The boxes of a frame, of its callers, and of what it calls.
 * @param {Flame} focus @param {number} width @returns {Box[]} */
function flameBoxes(focus, width) {
  const path = [focus];
  while (path[0].parent && path.length <= MAX_CALLERS) path.unshift(path[0].parent);
  /** @type {Box[][]} */
  const rows = path.map((node, depth) => [{ node, x: 0, width, depth }]);
  let height = MAX_ROWS;
  for (;;) {
    const last = rows[rows.length - 1];
    const next = last.flatMap(calleeBoxes);
    if (next.length === 0) break;
    if (next.reduce((sum, box) => sum + box.width, 0) <= TOWERS_SHARE * width) height = Math.min(height, rows.length + TOWER_ROWS);
    if (rows.length >= height) {
      for (const box of last) box.isCut = calleeBoxes(box).length > 0;
      break;
    }
    rows.push(next);
  }
  return rows.flat();
}

/** @param {{unit: string, total: number, stacks: Stack[]}} profile @param {boolean} isChange @returns {HTMLElement} */
function flameGraph(profile, isChange) {
  // With --top, the stacks are only a part of the total.
  const rest = profile.stacks.reduce((left, stack) => left - stack.value, profile.total);
  const root = flameTree([...profile.stacks, { frames: ["[other stacks]"], value: rest }]);
  if (root.value === 0) return make("p", { className: "faint" }, "No stacks.");
  const nanoseconds = { microseconds: 1000, nanoseconds: 1 }[profile.unit];
  const amount = (/** @type {number} */ value) =>
    `${nanoseconds ? duration(value * nanoseconds) : `${count(value)} ${profile.unit}`}, ${((100 * value) / root.value).toFixed(1)}%`;
  const canvas = make("canvas", {});
  const hint = `${isChange ? "Widths are those after; red has grown and blue has shrunk. " : ""}Click a frame to zoom in.`;
  const status = make("span", { className: "faint" }, hint);
  const search = make("input", { type: "search", placeholder: "Search", ariaLabel: "Search the frames" });
  let focus = root;
  /** @type {Box[]} */
  let boxes = [];

  const matches = (/** @type {Flame} */ node) => search.value !== "" && node.name.includes(search.value);
  const matched = () => {
    let sum = 0;
    // A stack can be deeper than the browser's own.
    const pending = [root];
    for (const node of pending) {
      if (matches(node)) sum += node.value;
      else for (const child of node.children.values()) pending.push(child);
    }
    return sum;
  };
  const draw = () => {
    boxes = flameBoxes(focus, canvas.clientWidth);
    const pen = prepare(canvas, FLAME_ROW * (1 + boxes.reduce((deepest, box) => Math.max(deepest, box.depth), 0)));
    for (const { node, x, width, depth, isCut } of boxes) {
      pen.fillStyle = matches(node) ? "#e879e0" : isChange ? changeColour(node) : flameColour(node.name, depth);
      pen.fillRect(x, depth * FLAME_ROW, Math.max(width - 1, 0.5), FLAME_ROW - 1);
      pen.fillStyle = "#1c2430";
      if (isCut) pen.fillRect(x, (depth + 1) * FLAME_ROW - 4, Math.max(width - 1, 2), 3);
      // The folders of a frame's file would fill its box.
      if (width > 28) label(pen, node.name.replace(/\(\/.*\//, "("), x + 4, (depth + 0.5) * FLAME_ROW, width - 8);
    }
    canvas.ariaLabel = `Flame graph of ${focus.name}`;
  };
  const under = (/** @type {MouseEvent} */ { offsetX, offsetY }) =>
    boxes.find(({ x, width, depth }) => depth === Math.floor(offsetY / FLAME_ROW) && x <= offsetX && offsetX < x + width);
  const zoom = (/** @type {Flame} */ node) => {
    focus = node;
    draw();
  };

  canvas.onmousemove = (event) => {
    const { node, isCut } = under(event) ?? {};
    const more = isCut ? " (click for its deeper frames)" : "";
    status.textContent = node ? `${amount(node.value)}${isChange ? `, before ${count(node.before)}` : ""}: ${node.name}${more}` : hint;
  };
  canvas.onclick = (event) => zoom(under(event)?.node ?? focus);
  search.oninput = () => {
    status.textContent = search.value ? `Matched ${amount(matched())}` : hint;
    draw();
  };
  const view = make("div", { className: "view" }, canvas);
  new ResizeObserver(draw).observe(view);
  return make("div", {}, make("div", { className: "tools" }, status, search, make("button", { onclick: () => zoom(root) }, "Reset")), view);
}
