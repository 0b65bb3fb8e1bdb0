// Painting the timeline. A lane takes one search for each pixel, however many events it has.

const LANE_HEIGHT = 22;

/** The part of the session that is in view, and where it is on the canvas.
 * @typedef {{from: number, span: number, left: number, width: number}} Scale */

/** @typedef {Record<"ink" | "panel" | "user" | "kernel" | "runnable" | "blocked" | "accent", string>} Palette */

/** @param {HTMLCanvasElement} canvas @returns {Palette} */
function timelinePalette(canvas) {
  const names = ["ink", "panel", "user", "kernel", "runnable", "blocked", "accent"];
  return /** @type {Palette} */ (Object.fromEntries(names.map((name) => [name, themeColour(canvas, name)])));
}

/** @param {Scale} scale @param {number} time @returns {number} its x, or that of the nearer edge */
function placeOf({ from, span, left, width }, time) {
  return left + width * Math.min(1, Math.max(0, (time - from) / span));
}

/** @param {CanvasRenderingContext2D} pen @param {Scale} scale @param {number} height */
function paintAxis(pen, scale, height) {
  const least = (scale.span * 90) / scale.width;
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  const decimals = Math.max(0, 9 - Math.floor(Math.log10(step)));
  for (let time = Math.ceil(scale.from / step) * step; time < scale.from + scale.span; time += step) {
    const x = placeOf(scale, time);
    pen.globalAlpha = 0.15;
    pen.fillRect(x, 0, 1, height);
    pen.globalAlpha = 0.75;
    pen.fillText(`${(time / 1e9).toFixed(decimals)} s`, x + 4, LANE_HEIGHT / 2);
  }
  pen.globalAlpha = 1;
}

/** @param {CanvasRenderingContext2D} pen @param {Palette} palette @param {Scale} scale @param {Lane} lane @param {number} top */
function paintWaits(pen, palette, scale, lane, top) {
  const pixelNs = scale.span / scale.width;
  let index = countBefore(lane.waitEnds, scale.from);
  for (let wait; (wait = lane.waits[index]) && wait.start < scale.from + scale.span; ) {
    const [start, woken, end] = [wait.start, wait.woken, wait.end].map((time) => placeOf(scale, time));
    pen.fillStyle = palette.blocked;
    pen.fillRect(start, top + 2, woken - start > 3 ? woken - start - 1 : woken - start, 15);
    pen.fillStyle = palette.runnable;
    pen.fillRect(woken, top + 2, end - woken, 15);
    pen.fillStyle = palette.ink;
    if (end - start > 48) drawText(pen, waitText(wait), start + 4, top + 10, end - start - 8);
    index = Math.max(index + 1, countBefore(lane.waitEnds, wait.start + pixelNs));
  }
}

/** The height of a run says for how much of its pixel's time the thread was on a CPU.
 * @param {CanvasRenderingContext2D} pen @param {Palette} palette @param {Scale} scale @param {Lane} lane @param {number} top */
function paintLane(pen, palette, scale, lane, top) {
  paintWaits(pen, palette, scale, lane, top);
  const pixelNs = scale.span / scale.width;
  const eachPixel = (/** @type {Bursts} */ bursts, /** @type {(x: number, amount: number) => void} */ paint) => {
    let before = amountBefore(bursts, scale.from);
    for (let x = 0; x < scale.width; x++) {
      const after = amountBefore(bursts, scale.from + (x + 1) * pixelNs);
      if (after > before) paint(scale.left + x, after - before);
      before = after;
    }
  };
  pen.fillStyle = palette.user;
  eachPixel(lane.runs, (x, cpuNs) => {
    const height = 2 + 13 * Math.min(1, cpuNs / pixelNs);
    pen.fillRect(x, top + 17 - height, 1, height);
  });
  pen.fillStyle = palette.kernel;
  eachPixel(lane.transfers, (x) => pen.fillRect(x, top + 18, 1, 3));
}
