// The page: the answer first, and then each report.

/** @typedef {{name: string, title: string, data: SectionData}} Section */

/** @typedef {{content: HTMLElement[], finding?: string}} Drawn a finding is the answer where there is no diagnosis */

/** The sections are in this order on the page. A comparison is where its report would be. */
const VIEW_ORDER = ["requests", "flame", "timeline", "summary", "wakeup", "table", "flow"];

/** @param {Section} section @param {SessionData} session @param {Diagnosis | undefined} diagnosis @returns {Drawn} */
function drawSection({ name, title, data }, session, diagnosis) {
  switch (data.view) {
    case "requests":
      return { content: requestsView(data, diagnosis?.mentions.find(({ target }) => target.request)?.target ?? {}) };
    case "flame": {
      const graph = new FlameGraph(data, false);
      const hottest = diagnosis ? undefined : graph.hottest();
      return { content: [linkedFlame(graph, (target) => (target.in === name ? 2 : 0))], finding: hottest && `${title}: ${hottest}.` };
    }
    case "changes":
      return { content: changesView(data), finding: greatestChange(data, title) };
    case "timeline":
      return { content: [new Timeline(data, session).view()] };
    case "summary":
      return { content: summaryView(data) };
    case "wakeup":
      return { content: wakeupView(data, !diagnosis), finding: data.worst.rows[0]?.blame };
    case "table":
      return { content: [gridView(data, title)] };
    case "flow":
      return { content: [flowView(data, session)] };
  }
}

/** @param {string[]} findings @param {Section[]} sections @returns {HTMLElement[]} */
function findingsView(findings, sections) {
  const isComparison = sections.some(({ data }) => data.view === "changes");
  const [first = isComparison ? "Nothing has changed." : "Trace report", ...rest] = findings;
  return [make("h1", {}, first), ...rest.map((finding) => make("p", { className: "lead" }, finding))];
}

function drawPage() {
  const session = /** @type {SessionData} */ (embedded("session"));
  const rank = (/** @type {Section} */ { name, data }) => VIEW_ORDER.indexOf(data.view !== "changes" ? data.view : data.flame ? "flame" : VIEW_ORDER.includes(name) ? name : "table");
  const sections = session.sections.map((heading) => ({ ...heading, data: /** @type {SectionData} */ (embedded(heading.name)) }));
  sections.sort((a, b) => rank(a) - rank(b));
  const [diagnosis] = sections.flatMap(({ data }) => (data.view === "summary" ? [data.diagnosis] : []));
  // The timeline is drawn first, as the others link to it.
  const timelineFirst = sections.toSorted((a, b) => Number(b.data.view === "timeline") - Number(a.data.view === "timeline"));
  const drawn = new Map(timelineFirst.map((section) => [section, drawSection(section, session, diagnosis)]));
  const account = [session.losses.length > 0 ? "Events were lost, as listed at the top." : "Nothing was lost.", ...session.notes];
  const parts = [
    ...sections.map((section) => ({ ...section, content: drawn.get(section)?.content ?? [] })),
    { name: "quality", title: "Quality", content: account.map((note) => make("p", {}, note)) },
  ];
  const elements = parts.map(({ name, title, content }) => make("section", { id: name }, make("h2", {}, title), ...content));
  finders.push(({ section }) => elements.filter(({ id }) => id === section).map((element) => ({ element }))[0]);

  const findings = sections.flatMap((section) => drawn.get(section)?.finding ?? []);
  const answer = diagnosis ? answerView(diagnosis, session) : findingsView(findings, sections);
  document.title = `tracer: ${answer[0].textContent}`;
  const links = parts.map(({ name, title }) => make("a", { href: `#${name}` }, title));
  document.body.append(
    make("nav", { className: "sections", ariaLabel: "Sections" }, make("a", { href: "#answer" }, "Answer"), ...links),
    make("main", {}, make("header", { id: "answer" }, remark(sessionTimes(session)), ...answer, ...lossView(session.losses)), ...elements));
  addEventListener("hashchange", followAddress);
  followAddress();
}

drawPage();
