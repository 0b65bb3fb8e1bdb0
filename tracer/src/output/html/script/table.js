// Tables that sort and filter.

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => string | number | null} value what it sorts and filters by
 * @property {(row: Row) => Content} [show]
 * @property {boolean} [isNumber]
 */

const FIRST_ROWS = 12;
/** A table with fewer rows has no filter. */
const FILTERED_ROWS = 3;

/** @template Row @param {string} title @param {(row: Row) => number | null} value @param {(value: number) => string} format
 * @returns {Column<Row>} */
function numberColumn(title, value, format) {
  const show = (/** @type {Row} */ row) => {
    const number = value(row);
    return number === null ? "–" : format(number);
  };
  return { title, isNumber: true, value, show };
}

/** @template Row @param {Row[]} rows @returns {Rows<Row>} */
function allRows(rows) {
  return { rows, left_out_by_top: 0, left_out_for_size: 0 };
}

/** @param {Rows<unknown>} table @param {string} noun in the singular @returns {HTMLElement[]} a remark, if any are left out */
function leftOutView({ left_out_by_top: byTop, left_out_for_size: forSize }, noun) {
  return [
    ...(byTop > 0 ? [remark(`--top has cut off ${counted(byTop, `more ${noun}`)}.`)] : []),
    ...(forSize > 0 ? [remark(`To keep the page small, it leaves out ${counted(forSize, `more ${noun}`)}. JSON has them.`)] : []),
  ];
}

/** @template Row */
class Table {
  /** @param {string} name @param {Column<Row>[]} columns @param {Rows<Row>} data */
  constructor(name, columns, data) {
    this.columns = columns;
    this.rows = data.rows;
    this.shown = FIRST_ROWS;
    this.body = make("tbody", {});
    this.status = make("span", { className: "faint", ariaLive: "polite" });
    this.filter = make("input", { type: "search", placeholder: "Filter", ariaLabel: `Filter: ${name}`, oninput: () => this.draw() });
    this.more = button("Show more", () => {
      this.shown *= 5;
      this.draw();
    });
    this.headings = columns.map((column, index) =>
      make("th", { className: column.isNumber ? "number" : "", scope: "col" }, button(column.title, () => this.sort(index))));
    const table = make("table", { ariaLabel: name }, make("thead", {}, make("tr", {}, ...this.headings)), this.body);
    const tools = make("div", { className: "tools", hidden: this.rows.length < FILTERED_ROWS }, this.filter, this.status);
    const content = this.rows.length > 0 ? [tools, make("div", { className: "scrolls" }, table), this.more] : [remark("None.")];
    this.element = make("div", { className: "table" }, ...content, ...leftOutView(data, "row"));
    this.draw();
  }

  /** @param {number} index of the column */
  sort(index) {
    const { value, isNumber } = this.columns[index];
    const heading = this.headings[index];
    const isDescending = heading.ariaSort ? heading.ariaSort === "ascending" : Boolean(isNumber);
    this.headings.forEach((other) => (other.ariaSort = null));
    heading.ariaSort = isDescending ? "descending" : "ascending";
    const keyed = this.rows.map((row) => ({ key: value(row) ?? (isNumber ? -Infinity : ""), row }));
    keyed.sort((a, b) => (a.key < b.key ? -1 : Number(a.key > b.key)) * (isDescending ? -1 : 1));
    this.rows = keyed.map(({ row }) => row);
    this.draw();
  }

  draw() {
    const { columns, filter } = this;
    const test = matcher(filter.value);
    const texts = columns.filter((column) => !column.isNumber);
    const rows = filter.value ? this.rows.filter((row) => texts.some((column) => test(String(column.value(row) ?? "")))) : this.rows;
    const cell = (/** @type {Row} */ row, /** @type {Column<Row>} */ column) =>
      make("td", { className: column.isNumber ? "number" : "" }, column.show?.(row) ?? String(column.value(row) ?? "–"));
    this.body.replaceChildren(...rows.slice(0, this.shown).map((row) => make("tr", {}, ...columns.map((column) => cell(row, column)))));
    const all = filter.value ? `${count(rows.length)} that match, among ${counted(this.rows.length, "row")}` : counted(rows.length, "row");
    this.status.textContent = this.shown < rows.length ? `${this.shown} of ${all}` : all;
    this.more.hidden = this.shown >= rows.length;
  }

  /** @param {string} text */
  keepOnly(text) {
    this.filter.value = text;
    this.draw();
  }
}

/** Draws the rows of any collector, by the names of their keys. @param {TableData} data @param {string} title @returns {HTMLElement} */
function gridView({ table }, title) {
  /** @type {Record<string, string | number | null>[]} */
  const rows = table.rows.map(({ qualname, holder_qualname: holder, ...row }) =>
    ({ ...row, ...(qualname && { name: qualname }), ...(holder && { holder_function: holder }) }));
  /** @param {string} key @returns {Column<Record<string, string | number | null>>} */
  const column = (key) => {
    const heading = key[0].toUpperCase() + key.slice(1).replace(/_ns$/, "").replaceAll("_", " ");
    const format = key.endsWith("_ns") ? duration : ["count", "errors", "returned"].includes(key) ? count : undefined;
    if (!format) return { title: heading, value: (row) => row[key] };
    return numberColumn(heading, (row) => (row[key] === null ? null : Number(row[key])), format);
  };
  return new Table(title, Object.keys(rows[0] ?? {}).map(column), { ...table, rows }).element;
}
