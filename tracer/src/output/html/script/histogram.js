// A distribution of durations.

/** @param {Bin[]} bins @param {{p50_ns: number, p99_ns: number}} percentiles @returns {HTMLElement} */
function histogramView(bins, { p50_ns, p99_ns }) {
  const tallest = Math.max(...bins.map((bin) => bin.count));
  const rows = bins.flatMap((bin, index) => {
    const endNs = bins[index + 1]?.from_ns ?? 2 * bin.from_ns;
    // A run of empty bins is one row, and there is none at the end.
    if (bin.count === 0) {
      const isFirst = bins[index - 1]?.count > 0 && index + 1 < bins.length;
      return isFirst ? [make("span", { className: "gap faint" }, "⋮")] : [];
    }
    const marks = Object.entries({ median: p50_ns, "99%": p99_ns }).filter(([, ns]) => bin.from_ns <= ns && ns < endNs);
    return [
      make("span", { className: "number" }, `${duration(bin.from_ns)} – ${duration(endNs)}`),
      make("span", { className: "number" }, count(bin.count)),
      styled(make("div", {}), { width: `max(2px, ${(100 * bin.count) / tallest}%)` }),
      make("span", { className: "faint" }, marks.map(([name]) => name).join(", ")),
    ];
  });
  return make("div", { className: "histogram" }, ...rows);
}

/** @param {{p50_ns: number, p99_ns: number, max_ns: number}} figures @returns {string} */
function percentilesText({ p50_ns, p99_ns, max_ns }) {
  return `half took at most ${duration(p50_ns)}, 99% at most ${duration(p99_ns)}, and the longest ${duration(max_ns)}`;
}
