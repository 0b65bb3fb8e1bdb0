// The diagnosis, with a link from each claim to its evidence.

/** The sections that bear each cause out. Any other is a kind of wait.
 * @type {Record<string, string[] | undefined>} */
const SECTIONS_OF_CAUSES = {
  cpu: ["cpu"],
  gc: ["cpu"],
  page_fault: ["faults", "cpu"],
  memory: ["memory"],
  runnable: ["wakeup", "cpu"],
  throttled: ["wakeup", "cpu"],
  none: [],
  idle: [],
};

/** @param {string} sentence @param {Diagnosis["mentions"]} mentions @returns {Content[]} */
function linkedSentence(sentence, mentions) {
  const longestFirst = mentions.filter(({ text }) => text !== "").sort((a, b) => b.text.length - a.text.length);
  const isInWord = (/** @type {number} */ index) => /\w/.test(sentence[index] ?? "");
  /** @type {Content[]} */
  const parts = [];
  let done = 0;
  for (let at = 0; at < sentence.length; at++) {
    const found = longestFirst.find(({ text }) => sentence.startsWith(text, at) && !isInWord(at - 1) && !isInWord(at + text.length));
    if (at < done || !found) continue;
    parts.push(sentence.slice(done, at), linkOrText(found.target, found.text));
    done = at + found.text.length;
  }
  return [...parts, sentence.slice(done)];
}

/** @param {Diagnosis} diagnosis @param {SessionData} session @returns {HTMLElement[]} */
function evidenceLinks({ cause, mentions }, session) {
  const { request, ...side } = mentions.find(({ target }) => target.request)?.target ?? {};
  const functions = new Map(mentions.flatMap(({ target }) => (target.function ? [[target.function, target]] : [])));
  const ofFunctions = [...functions].flatMap(([name, target]) => linkTo(target, `${name} in the flame graph`));
  const sections = session.sections.filter(({ name }) => (SECTIONS_OF_CAUSES[cause] ?? ["offcpu"]).includes(name));
  const isTold = (/** @type {string} */ name) => ofFunctions.length > 0 && name !== "wakeup";
  return [
    ...ofFunctions,
    ...(request ? linkTo({ request, ...side }, "How long these requests take") : []),
    ...(request ? linkTo({ slow: request, ...side }, "The path of a slow one") : []),
    ...linkTo(request ? { when: request, ...side } : { when: "", cause }, "That moment in the timeline"),
    ...sections.filter(({ name }) => !isTold(name)).flatMap(({ name, title }) => linkTo({ section: name }, title)),
    ...linkTo({ section: "summary" }, "Where each thread's time went"),
  ];
}

/** @param {Diagnosis} diagnosis @param {SessionData} session @returns {HTMLElement[]} */
function answerView(diagnosis, session) {
  const [first, ...rest] = diagnosis.sentences.map((sentence) => linkedSentence(sentence, diagnosis.mentions));
  const links = evidenceLinks(diagnosis, session).map((link) => make("li", {}, link));
  const commands = Object.entries({ Next: diagnosis.next, Then: diagnosis.then });
  return [
    make("h1", {}, ...first),
    ...rest.map((sentence) => make("p", { className: "lead" }, ...sentence)),
    make("ul", { className: "evidence", ariaLabel: "Evidence" }, ...links),
    ...commands.flatMap(([word, command]) => (command ? [make("p", {}, `${word}: `, make("code", {}, command))] : [])),
  ];
}
