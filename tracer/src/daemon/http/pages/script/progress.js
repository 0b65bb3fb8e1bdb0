// Asks for a profile. The browser keeps this page until the answer has come.

function showProgress() {
  const data = /** @type {{result: string, wait_ms: number, length_ms: number}} */ (embedded("progress"));
  const bar = /** @type {HTMLProgressElement} */ (document.getElementById("progress"));
  const stage = /** @type {HTMLElement} */ (document.getElementById("stage"));
  const began = performance.now();
  const seconds = (/** @type {number} */ ms) => counted(Math.ceil(ms / 1000), "second");
  bar.max = data.wait_ms + data.length_ms;
  const update = () => {
    const elapsed = performance.now() - began;
    bar.value = elapsed;
    if (elapsed < data.wait_ms) stage.textContent = `Another profile comes first; this one begins in about ${seconds(data.wait_ms - elapsed)}.`;
    else if (elapsed < bar.max) stage.textContent = `Sampling: about ${seconds(bar.max - elapsed)} to go.`;
    else stage.textContent = "Finding the names of the functions…";
  };
  update();
  setInterval(update, 200);
  // A page that is left before it has been painted would never be seen.
  addEventListener("load", () => setTimeout(() => location.replace(data.result), 100));
}

showProgress();
