// For the benchmark: each line on standard input starts a round, and gets the nanoseconds that it
// took for each microsecond that it ran. What is taken from a loop shows as gaps in its clock.

const { performance } = require("node:perf_hooks");
const readline = require("node:readline");

function interruptions(depth) {
  if (depth > 0) return interruptions(depth - 1);
  const began = performance.now();
  let last = began;
  let ran = 0;
  while (ran < 200) {
    const now = performance.now();
    if (now - last < 0.002) ran += now - last;
    last = now;
  }
  return (1000 * (last - began)) / ran;
}

readline.createInterface({ input: process.stdin }).on("line", () => console.log(interruptions(20)));
