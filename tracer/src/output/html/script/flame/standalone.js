// In a browser, an SVG file's picture makes way for the flame graph of the page.

/** inferno has the file call this when it has loaded. */
function init() {
  const data = /** @type {StandaloneData} */ (embedded("flame"));
  const graph = new FlameGraph(data.flame, data.flame.nodes.some(([, , , , ...before]) => before.length > 0));
  const content = [make("h1", {}, data.title), remark(sessionTimes(data)), ...lossView(data.losses), graph.view()];
  const frame = document.createElementNS("http://www.w3.org/2000/svg", "foreignObject");
  const picture = document.documentElement;
  for (const element of [picture, frame]) {
    element.setAttribute("width", "100%");
    element.setAttribute("height", "100%");
  }
  picture.removeAttribute("viewBox");
  frame.append(make("body", { className: "standalone" }, make("style", {}, data.style), make("main", {}, ...content)));
  picture.replaceChildren(frame);
  document.title = `tracer: ${data.title}`;
}

Object.assign(window, { init });
