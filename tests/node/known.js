// Programs whose profiles are known: `node known.js NAME SECONDS`. Each first runs for a moment, so
// that its code is compiled before tracer comes. The tests find lines by their text.
"use strict";

const fs = require("fs");
const { Worker, isMainThread } = require("worker_threads");

// Each step waits for the last, so it takes the same time wherever it is inlined.
function spin(steps) {
  let value = 1;
  for (let step = 0; step < steps; step++) value = (value * 31 + step) % 65521;
  return value;
}

function half(steps) {
  return spin(5 * steps);
}

const shares = {};
shares.third = function (steps) {
  return spin(3 * steps);
};

class Share {
  fifth(steps) {
    return spin(2 * steps);
  }
}

// Rounds differ in length, because equal ones can keep step with the sampling and skew the shares.
let seed = 1;
function split() {
  seed = seed * 75 % 65537;
  const steps = 1000 + seed % 2000;
  let sum = half(steps);
  sum += shares.third(steps);
  return sum + new Share().fifth(steps);
}

function fibonacci(number) {
  return number < 2 ? number : fibonacci(number - 1) + fibonacci(number - 2);
}

function recurse() {
  return fibonacci(24);
}

function sort() {
  const numbers = Array.from({ length: 4000 }, (_, index) => index * 7919 % 4001);
  return numbers.sort((left, right) => left - right)[0];
}

function serialise() {
  const rows = Array.from({ length: 1000 }, (_, index) => ({ index, name: `row ${index}` }));
  return JSON.parse(JSON.stringify(rows), (key, value) => `${key}${typeof value}` && value).length;
}

const text = "ab".repeat(300);
function match() {
  return Number(/(?:a|b)*c\d/.test(text));
}

// A module whose function `count` counts its argument down to 0.
const counter = new WebAssembly.Instance(new WebAssembly.Module(Buffer.from(
  "0061736d0100000001060160017f017f0302010007090105636f756e7400000a12011000034020004101" +
  "6b22000d000b20000b", "hex"))).exports;
function count() {
  return counter.count(1000000);
}

function mixed() {
  return recurse() + sort() + serialise() + match() + count();
}

const kept = new Array(300000).fill(null);
function allocate() {
  for (let index = 0; index < 100000; index++) kept[index * 7 % 300000] = { index, list: [index] };
  return kept.length;
}

let compiled = 0;
function compile() {
  return new Function(`return ${"1 + Math.random() + ".repeat(300)}${compiled++}`)();
}

function churn() {
  for (let round = 0; round < 20; round++) compile();
  return allocate();
}

function wait() {
  return Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20); // waits
}

let result = 0;
// Work goes on until the process has had that much CPU time, so that load takes no samples away.
function repeat(work, seconds) {
  const before = process.cpuUsage();
  for (let left = 1000 * seconds; left > 0;) {
    const end = Date.now() + Math.max(left, 100);
    while (Date.now() < end) result ^= work();
    const { user, system } = process.cpuUsage(before);
    left = work === wait ? 0 : 1000 * seconds - (user + system) / 1000;
  }
  return result;
}

function gate() {
  if (process.env.GATED) {
    fs.writeSync(1, "ready\n");
    fs.readSync(0, Buffer.alloc(1));
  }
}

const [name, seconds] = process.argv.slice(2);
const work = { split, mixed, churn, wait }[name];
if (isMainThread && process.env.IN_WORKER) {
  new Worker(__filename, { argv: [name, seconds] });
} else {
  repeat(work, 0.3);
  gate();
  setTimeout(function main() {
    repeat(work, seconds); // repeats
    setTimeout(gate, 1);
  }, 1);
}
