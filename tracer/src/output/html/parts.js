// What the page's parts are built of. Text from a report only ever becomes a text node.

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Partial<HTMLElementTagNameMap[K]>} properties
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[K]}
 */
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** @param {string} id @returns {any} */
function embedded(id) {
  return JSON.parse(document.getElementById(id)?.textContent ?? "null");
}

/** @param {number} ns @returns {string} */
function duration(ns) {
  const units = /** @type {const} */ ([[1e9, "s"], [1e6, "ms"], [1e3, "µs"]]);
  const [scale, unit] = units.find(([scale]) => ns >= scale * 0.9995) ?? [1, "ns"];
  const value = ns / scale;
  return `${scale === 1 || value >= 99.95 ? Math.round(value) : value.toPrecision(3)} ${unit}`;
}

/** @param {number} value @returns {string} */
function count(value) {
  return value.toLocaleString("en-US");
}

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: any) => string | number | null} value what it sorts by
 * @property {(row: any) => Node | string} [show]
 * @property {boolean} [isNumber]
 */

/** @param {string} title @param {string} key @returns {Column} */
function timeColumn(title, key) {
  return { title, isNumber: true, value: (row) => row[key], show: (row) => (row[key] === null ? "–" : duration(row[key])) };
}

/** A table that sorts at a click on a heading, and shows more rows on request.
 * @param {Column[]} columns @param {any[]} rows @returns {HTMLElement} */
function sortableTable(columns, rows) {
  let shown = 12;
  const body = make("tbody", {});
  const more = make("button", { className: "more" });
  const draw = () => {
    const cell = (/** @type {any} */ row, /** @type {Column} */ column) =>
      make("td", { className: column.isNumber ? "number" : "" }, column.show?.(row) ?? String(column.value(row) ?? "–"));
    body.replaceChildren(...rows.slice(0, shown).map((row) => make("tr", {}, ...columns.map((it) => cell(row, it)))));
    more.textContent = `Show more of ${count(rows.length)} rows`;
    more.hidden = shown >= rows.length;
  };
  const headings = columns.map((column) => {
    const heading = make("th", { className: column.isNumber ? "number" : "" }, make("button", {}, column.title));
    heading.onclick = () => {
      const descending = heading.ariaSort ? heading.ariaSort === "ascending" : Boolean(column.isNumber);
      headings.forEach((it) => (it.ariaSort = null));
      heading.ariaSort = descending ? "descending" : "ascending";
      const keyed = rows.map((row) => ({ key: column.value(row) ?? -1, row }));
      keyed.sort((a, b) => (a.key < b.key ? -1 : Number(a.key > b.key)) * (descending ? -1 : 1));
      rows = keyed.map((it) => it.row);
      draw();
    };
    return heading;
  });
  more.onclick = () => {
    shown *= 5;
    draw();
  };
  draw();
  return make("div", { className: "scrolls" }, make("table", {}, make("thead", {}, make("tr", {}, ...headings)), body), more);
}

/** Sizes a canvas for the screen's pixels, and clears it.
 * @param {HTMLCanvasElement} canvas @param {number} height @returns {CanvasRenderingContext2D} */
function prepare(canvas, height) {
  canvas.style.height = `${height}px`;
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "12px system-ui, sans-serif";
  pen.textBaseline = "middle";
  return pen;
}

/** @param {CanvasRenderingContext2D} pen @param {string} text
 * @param {number} x @param {number} y @param {number} width */
function label(pen, text, x, y, width) {
  const full = pen.measureText(text).width;
  const characters = [...text];
  const fitting = Math.max(0, (characters.length * width) / full - 2);
  pen.fillText(full <= width ? text : `${characters.slice(0, fitting).join("")}…`, x, y);
}

/** @param {[string, string][]} entries names and colours @returns {HTMLElement} */
function legend(entries) {
  const swatch = (/** @type {string} */ colour) => {
    const square = make("i", {});
    square.style.background = colour;
    return square;
  };
  return make("p", { className: "legend faint" }, ...entries.map(([name, colour]) => make("span", {}, swatch(colour), name)));
}
