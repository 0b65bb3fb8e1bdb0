// The path of one request, as a waterfall.

/** @type {Record<string, string>} */
const STATE_COLOURS = { queued: "var(--queued)", running: "var(--user)", runnable: "var(--runnable)", blocked: "var(--waiting)" };
/** Steps with less of their request's time than this share a row with their neighbours. */
const SMALL_STEP = 0.01;
/** Steps with this much of it show the steps within them. */
const LARGE_STEP = 0.05;

/** @param {{comm: string, pid: number | null}} process @returns {string} */
function processName({ comm, pid }) {
  return `${comm} (${pid ?? "?"})`;
}

/** @param {boolean} isInferred @returns {string} */
function guessMark(isInferred) {
  return isInferred ? " [inferred]" : "";
}

/** Each sample of a run can have another leaf, so neighbours that do the same in one function become one
 * step. Where tracer has merged steps their order is lost anyway, and so there all such do.
 * @param {Step[]} steps @param {boolean} isInMerged the step around them is such @returns {Step[]} */
function withLikeStepsJoined(steps, isInMerged) {
  const isMerged = isInMerged || steps.some((step) => step.times > 1);
  /** @type {Step[]} */
  const joined = [];
  for (const step of steps) {
    const isLike = (/** @type {Step} */ other) =>
      other.pid === step.pid && other.text === step.text && other.call === step.call && other.function === step.function;
    const like = (isMerged ? joined : step.state === "running" ? joined.slice(-1) : []).find(isLike);
    if (!like) {
      joined.push({ ...step });
      continue;
    }
    // The steps within must still add up, so one that has none stands for itself.
    const parts = (/** @type {Step} */ one) => (one.inner.length > 0 ? one.inner : [{ ...one }]);
    if (like.inner.length + step.inner.length > 0) like.inner = [...parts(like), ...parts(step)];
    like.ns += step.ns;
    like.times += isMerged ? step.times : 0;
    like.inferred ||= step.inferred;
  }
  return joined;
}

/** @param {Step[]} steps @param {number} leastNs @returns {Step[][]} each long step alone, and the short ones between them together */
function inRows(steps, leastNs) {
  /** @type {Step[][]} */
  const rows = [];
  for (const step of steps) {
    const row = rows.at(-1);
    if (row && row[0].ns < leastNs && step.ns < leastNs) row.push(step);
    else rows.push([step]);
  }
  return rows;
}

/** @param {Step} step @param {{pid: number | null, inferred?: boolean}} outer the step around it
 * @param {boolean} isOpened the steps within it follow @returns {HTMLElement} */
function stepLabel(step, outer, isOpened) {
  const who = step.pid === outer.pid ? "" : `${processName(step)} `;
  const times = step.times > 1 ? ` ×${count(step.times)}` : "";
  const parts = [
    who,
    // After the text, it would read as the function of whoever the text names last.
    make("span", { className: "faint" }, step.function ? `in ${withoutFolders(step.function)}: ` : ""),
    `${step.text}${step.call ? `: ${step.call}` : ""}${times}${guessMark(step.inferred && !outer.inferred)}`,
    step.is_behind_others && isOpened ? "; meanwhile:" : "",
  ];
  if (step.frames.length === 0) return make("div", {}, ...parts);
  return make("details", {}, make("summary", {}, ...parts), make("pre", { tabIndex: 0 }, step.frames.toReversed().join("\n")));
}

/** @param {SlowRequest} request @returns {HTMLElement[]} */
function waterfall(request) {
  const grid = make("div", { className: "waterfall" });
  const share = (/** @type {number} */ ns) => `${(100 * ns) / Math.max(request.duration_ns, 1)}%`;
  const leastNs = SMALL_STEP * request.duration_ns;
  let hasMerged = false;
  /** @param {Step[]} steps @param {number} fromNs @param {number} depth @param {Step | SlowRequest} outer */
  const add = (steps, fromNs, depth, outer) => {
    for (const row of inRows(withLikeStepsJoined(steps, "times" in outer && outer.times > 1), leastNs)) {
      const [step] = row;
      const ns = row.reduce((sum, one) => sum + one.ns, 0);
      const isOpened = step.inner.length > 0 && step.ns >= LARGE_STEP * request.duration_ns;
      const label = row.length > 1 ? make("div", { className: "faint" }, `${row.length} shorter steps`) : stepLabel(step, outer, isOpened);
      const background = row.length > 1 ? "var(--blocked)" : STATE_COLOURS[step.state];
      const span = styled(make("span", {}), { marginLeft: `min(${share(fromNs)}, 100% - 2px)`, flex: `0 0 max(2px, ${share(ns)})`, background });
      const figures = [duration(ns), percent(ns, request.duration_ns)].map((text) => make("span", { className: "number" }, text));
      grid.append(styled(label, { paddingLeft: `${depth}em` }), ...figures, make("div", { className: "bar" }, span));
      hasMerged ||= row.length === 1 && step.times > 1;
      if (isOpened) add(step.inner, fromNs, depth + 1, step);
      fromNs += ns;
    }
  };
  add(request.path, 0, 0, request);
  return [grid, ...(hasMerged ? [remark("A step with × stands for so many, and is drawn in one piece where the first began.")] : [])];
}

/** @param {SlowRequest} request @returns {Target} */
function requestMoment(request) {
  return momentTarget(request.started_ns, request.duration_ns, request.path.find((step) => step.tid)?.tid ?? null);
}

/** @param {SlowRequest} request @param {boolean} isOpen @returns {HTMLElement} */
function slowRequestView(request, isOpen) {
  const verb = request.unfinished ? "was unfinished after" : request.error ? "failed after" : "took";
  const length = `${request.lower_bound ? "at least " : ""}${duration(request.duration_ns)}`;
  const title = `${request.name} in ${processName(request)} ${verb} ${length}, from ${moment(request.started_ns)}`;
  return lazyDetails(title, isOpen, () => [...waterfall(request), make("p", {}, ...linkTo(requestMoment(request), "Show it in the timeline"))]);
}
