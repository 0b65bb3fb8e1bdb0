// Waits for a CPU: their distribution, and who had the CPU during the worst.

/** @param {CpuWait} wait @returns {Target} */
function cpuWaitMoment(wait) {
  return momentTarget(wait.woken_ns, wait.delay_ns, wait.tid);
}

/** @param {CpuWait} wait @param {boolean} isAnswer the page begins with its blame @returns {HTMLElement[]} */
function cpuWaitView(wait, isAnswer) {
  const shares = new Table("Who had the CPU", [
    { title: "Had the CPU", value: (row) => row.who },
    numberColumn("Time", (row) => row.ns, duration),
    numberColumn("Share", (row) => row.ns, (ns) => percent(ns, wait.delay_ns)),
  ], wait.shares);
  return [
    make("p", {}, isAnswer ? "" : `${wait.blame} `, ...linkTo(cpuWaitMoment(wait), "Show it in the timeline")),
    ...(wait.shares.rows.length > 0 ? [shares.element] : []),
    make("details", {}, make("summary", {}, `Switch by switch, from ${wait.local_time}`), make("pre", { tabIndex: 0 }, wait.text)),
  ];
}

/** @param {WakeupData} wakeup @param {boolean} isAnswer the page has no diagnosis @returns {HTMLElement[]} */
function wakeupView(wakeup, isAnswer) {
  const [worst] = wakeup.worst.rows;
  finders.push(({ cause }) => worst && ["runnable", "throttled"].includes(cause ?? "") && destinationOf(cpuWaitMoment(worst)));
  const stories = wakeup.worst.rows.map((wait, index) => {
    const title = `${wait.thread} waited ${wait.unfinished ? "over " : ""}${duration(wait.delay_ns)} after it was ${wait.cause}, from ${moment(wait.woken_ns)}`;
    return lazyDetails(title, index === 0, () => cpuWaitView(wait, isAnswer && index === 0));
  });
  return [
    make("p", {}, `${counted(wakeup.count, "wait")}${wakeup.count > 0 ? `: ${percentilesText(wakeup)}` : ""}.`),
    histogramView(wakeup.histogram, wakeup),
    ...stories,
    ...leftOutView(wakeup.worst, "wait"),
  ];
}
