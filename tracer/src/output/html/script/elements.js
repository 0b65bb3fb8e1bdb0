// Making elements. Text from a report only ever becomes a text node.

/** @typedef {Node | string} Content */

/** It names the namespace, so that it works in an SVG file too.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...Content} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function make(tag, properties, ...children) {
  const element = /** @type {HTMLElementTagNameMap[Tag]} */ (document.createElementNS("http://www.w3.org/1999/xhtml", tag));
  element.append(...children);
  return Object.assign(element, properties);
}

/** @template {HTMLElement} Styled @param {Styled} element @param {Partial<CSSStyleDeclaration>} style @returns {Styled} */
function styled(element, style) {
  Object.assign(element.style, style);
  return element;
}

/** @param {string} name @returns {unknown} the data that tracer has written under this name */
function embedded(name) {
  return JSON.parse(document.getElementById(`${name}-data`)?.textContent ?? "null");
}

/** @param {...Content} content @returns {HTMLElement} */
function remark(...content) {
  return make("p", { className: "faint" }, ...content);
}

/** @param {string} text @param {() => void} act @returns {HTMLButtonElement} */
function button(text, act) {
  return make("button", { type: "button", onclick: act }, text);
}

/** @param {[name: string, colour: string][]} entries @returns {HTMLElement} */
function legend(entries) {
  const items = entries.map(([name, background]) => make("span", {}, styled(make("i", {}), { background }), name));
  return make("p", { className: "legend faint" }, ...items);
}

/** @param {string[]} losses @returns {HTMLElement[]} a warning, unless nothing was lost */
function lossView(losses) {
  const lines = losses.map((loss) => make("p", {}, loss));
  return lines.length > 0 ? [make("div", { className: "loss" }, make("b", {}, "This report is incomplete."), ...lines)] : [];
}

/** Makes the test of a search box, which ignores case. The text may be plain or a regular expression.
 * @param {string} query @returns {(text: string) => boolean} */
function matcher(query) {
  const plain = query.toLowerCase();
  const hasPlain = (/** @type {string} */ text) => text.toLowerCase().includes(plain);
  try {
    const pattern = new RegExp(query, "i");
    return (text) => hasPlain(text) || pattern.test(text);
  } catch {
    return hasPlain;
  }
}

/** Has an element act on some keys. Those with Ctrl, Alt or Meta stay the browser's.
 * @param {HTMLElement} element @param {Record<string, (event: KeyboardEvent) => void>} actions */
function bindKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    if (!Object.hasOwn(actions, event.key) || event.ctrlKey || event.altKey || event.metaKey) return;
    event.preventDefault();
    actions[event.key](event);
  });
}

/** Makes a part that opens, whose content is drawn when it first does.
 * @param {string} title @param {boolean} open @param {() => Content[]} content @returns {HTMLDetailsElement} */
function lazyDetails(title, open, content) {
  const details = make("details", { open }, make("summary", {}, title), ...(open ? content() : []));
  details.ontoggle = () => details.children.length === 1 && details.append(...content());
  return details;
}
