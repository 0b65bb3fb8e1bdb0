// The trees that a flame graph can show of one profile.

/**
 * @typedef {object} FlameLabel
 * @property {string} text
 * @property {string} drawn without the folders of its file, which would fill its box
 * @property {FrameKind} kind
 * @property {boolean} isOwn it is of the program's own code
 */

/**
 * @typedef {object} Flame
 * @property {FlameLabel} label
 * @property {Flame | null} parent
 * @property {number} value of all stacks through it
 * @property {number} before the same in the earlier profile of a comparison
 * @property {Map<FlameLabel, Flame>} children
 * @property {Stub[]} stubs the stacks of a reversed tree that have not been followed beyond it yet
 */

/** @typedef {{next: Flame, value: number, before: number}} Stub */

/** @typedef {{root: Flame, nodes: Flame[], ends: Stub[]}} FlameTree */

/** @param {string} label of a frame @returns {string} the same with only the name of its file */
function withoutFolders(label) {
  return label.replace(/ \([^(]*\//, " (");
}

/** @param {FlameData} data @returns {FlameLabel[]} */
function flameLabels(data) {
  return data.labels.map(([text, kind, isOwn]) => ({ text, drawn: withoutFolders(text), kind, isOwn: isOwn === 1 }));
}

/** @param {FlameLabel} label @param {Flame | null} parent @returns {Flame} */
function newFlame(label, parent) {
  const node = { label, parent, value: 0, before: 0, children: new Map(), stubs: [] };
  parent?.children.set(label, node);
  return node;
}

/** Builds the tree whose root is the outermost caller. Without `hasLibraries`, it leaves out the frames
 * of libraries that lead to the program's own code, and keeps those that the innermost of that calls.
 * @param {FlameData} data @param {FlameLabel[]} labels @param {{hasIdle: boolean, hasLibraries: boolean}} options
 * @returns {FlameTree} */
function flameTree(data, labels, { hasIdle, hasLibraries }) {
  const root = newFlame(labels[0], null);
  const nodes = [root];
  const child = (/** @type {Flame} */ parent, /** @type {FlameLabel} */ label) =>
    parent.children.get(label) ?? nodes[nodes.push(newFlame(label, parent)) - 1];
  // For each node of the data: where it is drawn, and where own code that it calls is.
  const places = [{ drawn: root, anchor: root, isInOwn: false }];
  for (const [parent, number] of data.nodes.slice(1)) {
    const label = labels[number];
    const outer = places[parent];
    const isCode = label.kind !== "heading" && label.kind !== "remark";
    const anchor = hasLibraries || label.isOwn || !isCode ? child(outer.anchor, label) : outer.anchor;
    const skipsLibraries = label.isOwn || (!isCode && outer.isInOwn);
    places.push({ drawn: skipsLibraries ? anchor : child(outer.drawn, label), anchor, isInOwn: outer.isInOwn || label.isOwn });
  }
  /** @type {Stub[]} */
  const ends = [];
  data.nodes.forEach(([, , busy = 0, idle = 0, busyBefore = 0, idleBefore = 0], index) => {
    const before = busyBefore + (hasIdle ? idleBefore : 0);
    const end = { next: places[index].drawn, value: busy + (hasIdle ? idle : 0), before };
    end.next.value += end.value;
    end.next.before += before;
    if (end.value + before > 0) ends.push(end);
  });
  for (const { parent, value, before } of nodes.toReversed()) {
    if (parent) Object.assign(parent, { value: parent.value + value, before: parent.before + before });
  }
  return { root, nodes, ends };
}

/** Returns the root of the tree that has the innermost frames first, and below each its callers. Without
 * `hasLibraries` a stack begins at the program's own code, if it has any.
 * @param {FlameTree} tree @param {boolean} hasLibraries @returns {Flame} */
function reversedFlame({ root, nodes, ends }, hasLibraries) {
  /** @type {Map<Flame | null, Flame | undefined>} */
  const innermostOwn = new Map();
  if (!hasLibraries) nodes.forEach((node) => innermostOwn.set(node, node.label.isOwn ? node : innermostOwn.get(node.parent)));
  const stubs = ends.map((end) => ({ ...end, next: innermostOwn.get(end.next) ?? end.next }));
  return { ...newFlame(root.label, null), value: root.value, before: root.before, stubs };
}

/** A reversed tree can be far larger than its data, so its nodes are made only as they are drawn.
 * @param {Flame} node @returns {Flame[]} its children, the widest first */
function flameChildren(node) {
  for (const { next, value, before } of node.stubs.splice(0)) {
    if (!next.parent) continue;
    const child = node.children.get(next.label) ?? newFlame(next.label, node);
    child.value += value;
    child.before += before;
    child.stubs.push({ next: next.parent, value, before });
  }
  return [...node.children.values()].filter((child) => child.value > 0).sort((a, b) => b.value - a.value);
}

/** @param {FlameTree} tree @param {Set<FlameLabel>} labels
 * @returns {Flame[]} the nodes with these labels that are within no other such, the widest first */
function outermostMatches({ nodes }, labels) {
  /** @type {Set<Flame | null>} */
  const covered = new Set();
  const matches = [];
  for (const node of nodes) {
    const isOutermost = labels.has(node.label) && !covered.has(node.parent);
    if (isOutermost || covered.has(node.parent)) covered.add(node);
    if (isOutermost && node.value > 0) matches.push(node);
  }
  return matches.sort((a, b) => b.value - a.value);
}
