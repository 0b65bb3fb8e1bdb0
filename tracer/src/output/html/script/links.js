// Links from a claim to its evidence. A target is kept in the address, so that it can be sent on and
// the browser's Back button leads to the claim again.

/**
 * @typedef {object} Destination
 * @property {HTMLElement} element what is scrolled into view
 * @property {() => void} [show] it comes first
 * @property {number} [rank] of several, the highest is taken
 */

/** Each says where a target is in one part of the page, if it is there.
 * @type {((target: Target) => Destination | false | undefined)[]} */
const finders = [];

/** @param {Target} target @returns {Destination | undefined} */
function destinationOf(target) {
  return finders.flatMap((find) => find(target) || []).sort((a, b) => (b.rank ?? 0) - (a.rank ?? 0))[0];
}

/** @param {Target} target */
function follow(target) {
  const destination = destinationOf(target);
  if (!destination) return;
  const { element, show } = destination;
  element.tabIndex = -1;
  element.focus({ preventScroll: true });
  show?.();
  element.scrollIntoView();
}

function followAddress() {
  follow(Object.fromEntries(new URLSearchParams(location.hash.slice(1))));
}

/** @param {Target} target @param {string} text @returns {HTMLElement[]} a link, unless the page lacks its target */
function linkTo(target, text) {
  const hash = `#${new URLSearchParams(Object.entries(target).map(([key, value]) => [key, value ?? ""]))}`;
  // The browser does nothing about a link to the address that it is at.
  const onclick = () => void (location.hash === hash && follow(target));
  return destinationOf(target) ? [make("a", { href: hash, onclick }, text)] : [];
}

/** @param {Target} target @param {string} text @returns {Content} */
function linkOrText(target, text) {
  return linkTo(target, text)[0] ?? text;
}

/** @param {string} startedNs @param {number} ns @param {number | null} tid @returns {Target} a time of one thread */
function momentTarget(startedNs, ns, tid) {
  return { moment: startedNs, length: String(ns), thread: String(tid ?? "") };
}

/** Draws a flame graph, to whose functions links can lead.
 * @param {FlameGraph} graph @param {(target: Target) => number} rank @returns {HTMLElement} */
function linkedFlame(graph, rank) {
  const element = graph.view();
  finders.push((target) => {
    const { function: name = "", file = "" } = target;
    return name !== "" && graph.labelsOf(name, file).length > 0 && { element, show: () => graph.reveal(name, file), rank: rank(target) };
  });
  return element;
}
