// The timeline's lanes, one for each thread. Times count from the start of the session.

/** @typedef {{starts: number[], ends: number[], totals: number[]}} Bursts runs or transfers, with the amount up to the end of each */

/** @typedef {{start: number, woken: number, end: number, reason: WaitReason, beganEarlier: boolean, goesOn: boolean}} Wait */

/** @typedef {{title: string, pid: number, tid: number, runs: Bursts, transfers: Bursts, waits: Wait[], waitEnds: number[]}} Lane */

/** @param {number[]} numbers @param {number} time of the data's origin @returns {Bursts} */
function readBursts(numbers, time) {
  /** @type {Bursts} */
  const bursts = { starts: [], ends: [], totals: [] };
  let total = 0;
  for (let at = 0; at < numbers.length; at += 3) {
    bursts.starts.push((time += numbers[at]));
    bursts.ends.push((time += numbers[at + 1]));
    bursts.totals.push((total += numbers[at + 2]));
  }
  return bursts;
}

/** Cuts each wait at the ends of the session.
 * @param {number[]} numbers @param {number} time of the data's origin @param {WaitReason[]} reasons @param {number} length of the session
 * @returns {Wait[]} */
function readWaits(numbers, time, reasons, length) {
  const waits = [];
  for (let at = 0; at < numbers.length; at += 4) {
    const [step, blockedNs, runnableNs, reason] = numbers.slice(at, at + 4);
    time += step;
    const times = [time - runnableNs - blockedNs, time - runnableNs, time];
    const [start, woken, end] = times.map((one) => Math.min(length, Math.max(0, one)));
    const goesOn = reasons[reason].is_unfinished || time > length;
    if (end > start) waits.push({ start, woken, end, reason: reasons[reason], beganEarlier: times[0] <= 0, goesOn });
  }
  return waits;
}

/** @param {TimelineData} data @param {SessionData} session @returns {Lane[]} */
function readLanes(data, session) {
  const origin = between(data.origin_ns, session.started_ns);
  return data.lanes.map(({ pid, tid, process, name, ...marks }) => {
    const waits = readWaits(marks.waits, origin, data.reasons, session.duration_ns);
    const runs = readBursts(marks.runs, origin);
    // A thread that was blocked as it came under trace has a wait before its first run.
    const [first] = waits;
    if (first && first.woken > first.start && !(runs.ends[0] < first.woken)) first.beganEarlier = true;
    return {
      title: `${name} (${tid})${pid === tid ? "" : ` in ${process} (${pid})`}`,
      pid,
      tid,
      runs,
      transfers: readBursts(marks.transfers, origin),
      waits,
      waitEnds: waits.map((wait) => wait.end),
    };
  });
}

/** @param {number[]} times in order @param {number} time @returns {number} how many are before it */
function countBefore(times, time) {
  let low = 0;
  let high = times.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (times[middle] < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** @param {Bursts} bursts @param {number} time @returns {number} the CPU time or the bytes up to it */
function amountBefore({ starts, ends, totals }, time) {
  const next = countBefore(ends, time);
  const done = totals[next - 1] ?? 0;
  if (next === ends.length || time <= starts[next]) return done;
  return done + ((totals[next] - done) * (time - starts[next])) / (ends[next] - starts[next]);
}

/** @param {Lane} lane @param {number} time @returns {Wait | undefined} */
function waitAt(lane, time) {
  const wait = lane.waits[countBefore(lane.waitEnds, time)];
  return wait?.start <= time ? wait : undefined;
}

/** @param {Wait} wait @returns {string} its length, its call and peer, and its waker */
function waitText({ start, woken, end, reason, beganEarlier, goesOn }) {
  const waker = reason.woken_by ? `, woken by ${reason.woken_by}` : "";
  const behind = reason.behind ? `, behind ${reason.behind}` : "";
  const parts = [
    ...(woken > start ? [`${duration(woken - start)} in ${reason.on}${waker}`] : []),
    ...(end > woken ? [`${duration(end - woken)} waiting for a CPU${behind}`] : []),
  ];
  return (beganEarlier || goesOn ? "at least " : "") + parts.join("; then ") + (goesOn ? ", and still waiting at the end" : "");
}
