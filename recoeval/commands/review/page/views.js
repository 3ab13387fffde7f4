// One query: what was asked, the responses, and the questions about them.

import { choice, counted, make, question, textOf, tick } from "./controls.js";
import { about, passage, rankedList } from "./items.js";

const isPair = (task) => Object.keys(task.responses).length > 1;

export function briefing({ tasks }) {
  const queries = counted(tasks.length, "query", "queries");
  const work = isPair(tasks[0])
    ? `Two systems answered ${queries}. Rate both responses, then say which is better and why. ` +
      "The letters A and B are drawn anew for each query."
    : `One system answered ${queries}. Rate what it gave, then accept or reject it.`;
  return make("p", { class: "briefing quiet" }, `${work} Each answer is saved at once.`);
}

const folded = (summary, content) => make("details", {}, make("summary", {}, summary), content);
const plainList = (kind, parts) =>
  make("ul", { class: kind }, parts.map((part) => make("li", {}, part)));

function writtenAnswer({ text, abstained }) {
  if (text === null) return false;
  const remark = abstained ? "The system abstained: it declined to answer." : !text && "No text.";
  return [
    remark && make("p", { class: "text abstention" }, remark),
    text && make("p", { class: "text answer", dir: "auto" }, text),
  ];
}

function sources({ citations, passages }, titles) {
  return [
    citations.length > 0 && [make("h3", {}, titles[0]), plainList("sources", citations.map((item) => about(item)))],
    passages.length > 0 && folded(`${titles[1]} (${passages.length})`, plainList("sources", passages.map(passage))),
  ].filter(Boolean);
}

// Sources that both responses have are shown once. The server pools those that would tell a system.
function sourcesOf(task, { shared }, shown = task.responses.A) {
  const { A, B } = task.responses;
  const kept = (key) => ((JSON.stringify(A[key]) === JSON.stringify(B?.[key])) === shared ? shown[key] : []);
  const titles = shared
    ? ["Cited by one response or both", "Passages that one system or both read"]
    : ["Cited", "Passages that it read"];
  return sources({ citations: kept("citations"), passages: kept("passages") }, titles);
}

function content(form, label, task, marks, toQuestions) {
  const shown = task.responses[label];
  const { items, citations } = shown;
  const skip = make("button", { class: "skip", click: toQuestions }, "Skip to the questions");
  const list = items.length > 0 && [
    marks.length > 0 && items.length > 1 && skip,
    rankedList(form, label, items, marks),
  ];
  // Under a written answer, a list of documents is only its background.
  const isBackground = shown.text !== null && (items.some((i) => i.passage) || citations.length > 0);
  const isPick = items.length === 1 && !isBackground;
  return [
    isPick && list,
    writtenAnswer(shown),
    sourcesOf(task, { shared: false }, shown),
    list && !isPick && (isBackground ? folded(`Retrieved documents (${items.length})`, list) : list),
  ];
}

function response(form, label, task, { questions, marks }, title) {
  const field = `${label}.decision`;
  const options = [["accept", "Accept"], ["reject", "Reject"]];
  const decision = form.required.includes(field)
    ? choice(form, field, "Your decision", options)
    : choice(form, field, "Your decision (optional)", [...options, [null, "Undecided"]]);
  const asked = make(
    "div",
    { class: "questions" },
    questions.map((entry, index) => question(form, `${label}.question.${index}`, entry)),
    decision,
  );
  const toQuestions = () => asked.querySelector("input").focus();
  return make(
    "section",
    { class: "card response", "data-label": label, "aria-labelledby": `heading-${label}` },
    make("h2", { id: `heading-${label}` }, title),
    make("div", { class: "content" }, content(form, label, task, marks, toQuestions)),
    asked,
  );
}

function request(task) {
  const text = task.question || (task.seeds.length === 0 && `Query id: ${task.query}`);
  const isShort = text && text.length < 200 && !text.includes("\n");
  const section = (title, kind, parts) =>
    parts.length > 0 && [make("h2", { class: "label" }, title), plainList(kind, parts)];
  const references = task.unanswerable ? ["None: the documents do not answer this."] : task.reference_answers;
  const named = (item) => about(item, { withId: false });
  return make(
    "section",
    { class: "card request" },
    task.history.length > 0 && make("h2", { class: "label" }, "The conversation so far"),
    task.history.map(({ role, content }) => make("p", { class: "text", dir: "auto" }, `${role}: ${content}`)),
    text && make("h2", { class: "label" }, "The request"),
    text && make("p", { class: isShort ? "text short" : "text", dir: "auto" }, text),
    section("Starting from", "chips", task.seeds.map(named)),
    section("Reference answer", "chips", references.map((one) => make("bdi", {}, one))),
  );
}

function candidates(task) {
  const described = task.candidates.map((item) => about(item, { withId: false }));
  return make(
    "section",
    { class: "card candidates" },
    make("h2", { class: "label" }, `All ${counted(described.length, "candidate")}`),
    plainList("sources", described),
  );
}

export function taskView(state, task, form) {
  const pair = isPair(task);
  const responses = Object.keys(task.responses).map((label) =>
    response(form, label, task, state.questionnaire, pair ? `Response ${label}` : "Response"),
  );
  const shared = sourcesOf(task, { shared: true });
  const reason = make("textarea", {
    name: "reason",
    rows: 2,
    dir: "auto",
    maxlength: state.longest_reason,
    input: () => form.set("reason", textOf(reason)),
  });
  const options = [["A", "A"], ["tie", "Tie"], ["B", "B"]];
  const why = make("span", {}, pair ? "Why?" : "Why? (optional)");
  return [
    make(
      "div",
      { class: task.candidates.length > 0 && !pair && "beside" },
      request(task),
      shared.length > 0 && make("section", { class: "card shared" }, shared),
      make("div", { class: pair ? "responses pair" : "responses" }, responses),
    ),
    task.candidates.length > 0 && candidates(task),
    make(
      "section",
      { class: "card" },
      pair && choice(form, "preference", state.questionnaire.preference, options),
      make("label", { class: "reason", "data-field": "reason" }, why, reason),
    ),
  ];
}
