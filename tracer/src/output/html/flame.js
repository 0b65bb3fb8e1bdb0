// A flame graph with its root at the top, so that what matters is in view first.

/** @typedef {{name: string, value: number, before: number, parent: Flame | null, children: Map<string, Flame>}} Flame */

const FLAME_ROW = 18;

/** @typedef {{frames: string[], value: number, before?: number}} Stack */

/** @param {Stack[]} stacks @returns {Flame} */
function flameTree(stacks) {
  /** @type {Flame} */
  const root = { name: "all", value: 0, before: 0, parent: null, children: new Map() };
  for (const { frames, value, before = 0 } of stacks) {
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

/** @param {{unit: string, total: number, stacks: Stack[]}} profile @param {boolean} isChange @returns {HTMLElement} */
function flameGraph(profile, isChange) {
  // With --top, the stacks are only a part of the total.
  const rest = profile.stacks.reduce((left, stack) => left - stack.value, profile.total);
  const root = flameTree([...profile.stacks, { frames: ["[other stacks]"], value: rest }]);
  if (root.value === 0) return make("p", { className: "faint" }, "No stacks.");
  const amount = (/** @type {number} */ value) =>
    `${profile.unit === "microseconds" ? duration(value * 1000) : `${count(value)} ${profile.unit}`}, ${((100 * value) / root.value).toFixed(1)}%`;
  const canvas = make("canvas", {});
  const hint = `${isChange ? "Widths are those after; red has grown and blue has shrunk. " : ""}Click a frame to zoom in.`;
  const status = make("span", { className: "faint" }, hint);
  const search = make("input", { type: "search", placeholder: "Search", ariaLabel: "Search the frames" });
  let focus = root;
  /** @type {{node: Flame, x: number, width: number, depth: number}[]} */
  let boxes = [];

  const matches = (/** @type {Flame} */ node) => search.value !== "" && node.name.includes(search.value);
  /** @param {Flame} node @returns {number} */
  const matched = (node) => (matches(node) ? node.value : [...node.children.values()].reduce((sum, it) => sum + matched(it), 0));
  /** @param {Flame} node @param {number} x @param {number} width @param {number} depth */
  const place = (node, x, width, depth) => {
    boxes.push({ node, x, width, depth });
    for (const child of [...node.children.values()].sort((a, b) => b.value - a.value)) {
      const share = (width * child.value) / node.value;
      if (share >= 1) place(child, x, share, depth + 1);
      x += share;
    }
  };
  const draw = () => {
    const path = [];
    for (let node = focus.parent; node; node = node.parent) path.unshift(node);
    boxes = path.map((node, depth) => ({ node, x: 0, width: canvas.clientWidth, depth }));
    place(focus, 0, canvas.clientWidth, path.length);
    const pen = prepare(canvas, FLAME_ROW * (1 + boxes.reduce((deepest, box) => Math.max(deepest, box.depth), 0)));
    for (const { node, x, width, depth } of boxes) {
      pen.fillStyle = matches(node) ? "#e879e0" : isChange ? changeColour(node) : flameColour(node.name, depth);
      pen.fillRect(x, depth * FLAME_ROW, Math.max(width - 1, 0.5), FLAME_ROW - 1);
      pen.fillStyle = "#1c2430";
      // A Python frame's folders would fill its box.
      if (width > 28) label(pen, node.name.replace(/\(\/.*\//, "("), x + 4, (depth + 0.5) * FLAME_ROW, width - 8);
    }
    canvas.ariaLabel = `Flame graph of ${focus.name}`;
  };
  const under = (/** @type {MouseEvent} */ { offsetX, offsetY }) =>
    boxes.find(({ x, width, depth }) => depth === Math.floor(offsetY / FLAME_ROW) && x <= offsetX && offsetX < x + width)?.node;
  const zoom = (/** @type {Flame} */ node) => {
    focus = node;
    draw();
  };

  canvas.onmousemove = (event) => {
    const node = under(event);
    status.textContent = node ? `${amount(node.value)}${isChange ? `, before ${count(node.before)}` : ""}: ${node.name}` : hint;
  };
  canvas.onclick = (event) => zoom(under(event) ?? focus);
  search.oninput = () => {
    status.textContent = search.value ? `Matched ${amount(matched(root))}` : hint;
    draw();
  };
  const view = make("div", { className: "view" }, canvas);
  new ResizeObserver(draw).observe(view);
  return make("div", {}, make("div", { className: "tools" }, status, search, make("button", { onclick: () => zoom(root) }, "Reset")), view);
}
