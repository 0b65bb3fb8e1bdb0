// Drawing on a canvas.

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

/** A canvas knows nothing of the style sheet, so this has the browser work out one of its colours.
 * @param {HTMLCanvasElement} canvas @param {string} name @returns {string} */
function themeColour(canvas, name) {
  canvas.style.color = `var(--${name})`;
  return getComputedStyle(canvas).color;
}

/** Calls `draw` at first, and whenever the element's width or the colour scheme has changed.
 * @param {HTMLElement} element @param {() => void} draw */
function keepDrawn(element, draw) {
  let width = -1;
  new ResizeObserver(() => {
    if (width === element.clientWidth) return;
    width = element.clientWidth;
    // Drawing changes the height, which an observer may not do.
    queueMicrotask(draw);
  }).observe(element);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
}

/** Draws as much of a text as fits.
 * @param {CanvasRenderingContext2D} pen @param {string} text @param {number} x @param {number} y @param {number} width */
function drawText(pen, text, x, y, width) {
  const full = pen.measureText(text).width;
  const characters = [...text];
  const fitting = Math.max(0, (characters.length * width) / full - 2);
  pen.fillText(full <= width ? text : `${characters.slice(0, fitting).join("")}…`, x, y, width);
}
