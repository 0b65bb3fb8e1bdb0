// Waits for input with a frame of each of V8's tiers on its stack. It needs --allow-natives-syntax.
"use strict";

const fs = require("fs");
const tell = (order, subject) => new Function("subject", `%${order}(subject)`)(subject);

const named = {};
named.byInference = function (waits) {
  return waits && fs.readSync(0, Buffer.alloc(1));
};

function inlined(waits) {
  const result = named.byInference(waits);
  return result;
}

function optimised(waits) {
  return inlined(waits) + 1;
}

function baseline(waits) {
  const wide = waits + 100000;
  return optimised(waits) + wide;
}

tell("NeverOptimizeFunction", named.byInference);
tell("PrepareFunctionForOptimization", inlined);
tell("PrepareFunctionForOptimization", optimised);
baseline(0);
baseline(0);
tell("OptimizeFunctionOnNextCall", optimised);
baseline(0);
tell("CompileBaseline", baseline);
fs.writeSync(1, "ready\n");
(() => {
  // Two bytes for each character: ☃
  baseline(1);
})();
