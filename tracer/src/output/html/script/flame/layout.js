// Placing and painting a flame graph's boxes. The root is at the top, so that it is in view first.

/** @typedef {{node: Flame, x: number, width: number, depth: number, isCut?: boolean}} FlameBox */

const FLAME_ROW = 18;
// Stacks that have no more than this share of the width between them are thin towers. They get a
// few rows beyond the rest, and zooming in shows more.
const TOWERS_SHARE = 0.02;
const TOWER_ROWS = 8;
// A browser draws nothing on a canvas that is too tall.
const MAX_FLAME_ROWS = 400;
const MAX_CALLERS = 100;
const FLAME_INK = "#1c2430";
const FLAME_COLOURS = { own: "hsl(140 48% 70%)", library: "hsl(32 85% 78%)", kernel: "hsl(213 75% 80%)", heading: "#ced3da", match: "#ee8be6" };

/** @param {FlameBox} box @returns {FlameBox[]} those of its children that are wide enough to draw */
function childBoxes({ node, x, width, depth }) {
  const boxes = [];
  for (const child of flameChildren(node)) {
    const share = (width * child.value) / node.value;
    if (share >= 1) boxes.push({ node: child, x, width: share, depth: depth + 1 });
    x += share;
  }
  return boxes;
}

/** @param {Flame} focus @param {number} width @returns {FlameBox[]} a frame, its ancestors and its descendants, row by row */
function flameBoxes(focus, width) {
  const path = [focus];
  while (path[0].parent && path.length <= MAX_CALLERS) path.unshift(path[0].parent);
  /** @type {FlameBox[][]} */
  const rows = path.map((node, depth) => [{ node, x: 0, width, depth }]);
  let height = MAX_FLAME_ROWS;
  for (;;) {
    const last = rows[rows.length - 1];
    const next = last.flatMap(childBoxes);
    if (next.length === 0) break;
    if (next.reduce((sum, box) => sum + box.width, 0) <= TOWERS_SHARE * width) height = Math.min(height, rows.length + TOWER_ROWS);
    if (rows.length >= height) {
      for (const box of last) box.isCut = childBoxes(box).length > 0;
      break;
    }
    rows.push(next);
  }
  return rows.flat();
}

/** The hue says whose code it is, and the shade only tells neighbours apart. @param {Flame} node @returns {string} */
function codeColour({ label: { text, kind, isOwn } }) {
  if (kind === "heading" || text.startsWith("[") || kind === "remark") return FLAME_COLOURS.heading;
  const shade = [...text.slice(0, 40)].reduce((hash, letter) => (hash * 31 + letter.charCodeAt(0)) % 997, 0) % 10;
  const base = FLAME_COLOURS[isOwn ? "own" : kind === "kernel" ? "kernel" : "library"];
  return `color-mix(in srgb, ${base}, white ${3 * shade}%)`;
}

/** Red has grown and blue has shrunk, the more so the deeper the colour. @param {Flame} node @returns {string} */
function changeColour({ value, before }) {
  const change = (value - before) / Math.max(value, before);
  return `hsl(${change > 0 ? 4 : 213} ${change === 0 ? 0 : 85}% ${90 - 26 * Math.abs(change)}%)`;
}

/** A name that is too long loses its packages first, and only then its end.
 * @param {CanvasRenderingContext2D} pen @param {string} text @param {number} width @returns {string} */
function withoutPackages(pen, text, width) {
  return pen.measureText(text).width <= width ? text : text.replace(/^(?:[\w$-]+(?:[./]|::))+(?=[\w$]+(?:\.|::)[\w$<(])/, "");
}

/** @param {HTMLCanvasElement} canvas @param {FlameBox[]} boxes @param {(node: Flame) => string} colour @param {Flame | null} outlined */
function paintFlame(canvas, boxes, colour, outlined) {
  const pen = prepare(canvas, FLAME_ROW * (1 + boxes[boxes.length - 1].depth));
  for (const { node, x, width, depth, isCut } of boxes) {
    const top = depth * FLAME_ROW;
    pen.fillStyle = colour(node);
    pen.fillRect(x, top, Math.max(width - 1, 0.5), FLAME_ROW - 1);
    pen.fillStyle = FLAME_INK;
    if (isCut) pen.fillRect(x, top + FLAME_ROW - 4, Math.max(width - 1, 2), 3);
    if (width > 28) drawText(pen, withoutPackages(pen, node.label.drawn, width - 8), x + 4, top + FLAME_ROW / 2, width - 8);
    if (node === outlined) {
      Object.assign(pen, { strokeStyle: FLAME_INK, lineWidth: 2 });
      pen.strokeRect(x + 1, top + 1, Math.max(width - 3, 1), FLAME_ROW - 3);
    }
  }
}
