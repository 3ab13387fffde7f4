// Builds the page's parts. Whatever came from a run is added as a text node, never as markup.

export function make(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(2).filter(Boolean));
  return element;
}

// A form has the `answers` to one query, and `set(field, value)`.
function choice(form, field, legend, options, ends) {
  const buttons = options.map(([value, words, spoken]) => {
    const input = make("input", {
      type: "radio",
      name: field,
      value,
      checked: form.answers[field] === value,
      "aria-label": spoken ?? false,
      change: () => form.set(field, value),
    });
    return make("label", {}, input, make("span", {}, words));
  });
  return make(
    "fieldset",
    { "data-field": field },
    make("legend", {}, legend),
    make("div", { class: "options" }, buttons),
    ends && make("div", { class: "ends quiet", "aria-hidden": "true" }, ends),
  );
}

function question(form, field, { ask, low, high }) {
  if (!low) return choice(form, field, ask, [["yes", "Yes"], ["no", "No"]]);
  const spoken = { 1: `1, ${low}`, 5: `5, ${high}` };
  const points = [1, 2, 3, 4, 5].map((point) => [point, String(point), spoken[point]]);
  return choice(form, field, ask, points, [make("span", {}, low), make("span", {}, high)]);
}

function tick(form, field, value, words, spoken = false) {
  const input = make("input", {
    type: "checkbox",
    name: field,
    checked: field in form.answers,
    "aria-label": spoken,
    change: () => form.set(field, input.checked ? value : null),
  });
  return make("label", { class: "tick" }, input, make("span", {}, words));
}

const nameOf = (item) => item.title || item.id;

function entries(form, label, items, marks) {
  const marksOn = (kind, position, about) =>
    marks.map((mark, index) => {
      const field = `${label}.mark.${index}.${position}`;
      return mark.on === kind && tick(form, field, true, mark.label, `${mark.label}: ${about}`);
    });
  const rows = items.map((item, position) => {
    const step = position && `${nameOf(items[position - 1])} to ${nameOf(item)}`;
    const stepMarks = step ? marksOn("step", position, step).filter(Boolean) : [];
    const about = make(
      "div",
      { class: "about" },
      make("bdi", { class: "title" }, nameOf(item)),
      item.title && item.id && item.id !== item.title && make("bdi", { class: "id quiet" }, item.id),
      item.passage && make("p", { class: "quiet", dir: "auto" }, item.passage),
    );
    const rank = items.length > 1 && make("span", { class: "rank quiet" }, String(position + 1));
    return make(
      "li",
      {},
      position > 0 && make("div", { class: "step" }, stepMarks),
      make("div", { class: "item" }, rank, about, marksOn("item", position, nameOf(item))),
    );
  });
  return make("ol", { class: items.length > 1 ? "items" : "items lone" }, rows);
}

function response(form, label, shown, { questions, marks }, isPair) {
  const field = `${label}.decision`;
  const decision = form.required.includes(field)
    ? choice(form, field, "Your decision", [["accept", "Accept"], ["reject", "Reject"]])
    : shown.items.length > 0 && tick(form, field, "accept", `Approve ${label} for export`);
  const asked = make(
    "div",
    { class: "questions" },
    questions.map((entry, index) => question(form, `${label}.question.${index}`, entry)),
    decision,
  );
  const toQuestions = () => asked.querySelector("input").focus();
  const canSkip = marks.length > 0 && shown.items.length > 1;
  const list = shown.items.length > 0 && entries(form, label, shown.items, marks);
  const text =
    shown.text !== null &&
    make("p", { class: shown.text ? "text" : "text quiet", dir: "auto" }, shown.text || "(no text)");
  return make(
    "section",
    { class: "card response", "data-label": label, "aria-labelledby": `heading-${label}` },
    make("h2", { id: `heading-${label}` }, isPair ? `Response ${label}` : "Response"),
    make(
      "div",
      {},
      canSkip && make("button", { class: "skip", click: toQuestions }, "Skip to the questions"),
      shown.items.length === 1 ? [list, text] : [text, list],
    ),
    asked,
  );
}

function request(task) {
  const named = (title, values) =>
    values.length > 0 && [
      make("h2", {}, title),
      make("ul", { class: "chips" }, values.map((value) => make("li", { dir: "auto" }, value))),
    ];
  const text = task.question || (task.seeds.length === 0 && `Query id: ${task.query}`);
  return make(
    "section",
    { class: "card request" },
    text && make("p", { class: "text", dir: "auto" }, text),
    named("Starting from", task.seeds.map(nameOf)),
    named("Reference answer", task.reference_answers),
  );
}

export function taskView(state, task, form) {
  const isPair = Object.keys(task.responses).length > 1;
  const responses = Object.entries(task.responses).map(([label, shown]) =>
    response(form, label, shown, state.questionnaire, isPair),
  );
  const reason = make("textarea", {
    name: "reason",
    rows: 2,
    dir: "auto",
    maxlength: state.longest_reason,
    input: () => form.set("reason", reason.value.trim() ? reason.value.toWellFormed() : null),
  });
  reason.value = form.answers.reason ?? "";
  const options = [["A", "A"], ["tie", "Tie"], ["B", "B"]];
  const why = make("span", {}, isPair ? "Why?" : "Why? (optional)");
  return [
    request(task),
    make("div", { class: isPair ? "responses pair" : "responses" }, responses),
    make(
      "section",
      { class: "card" },
      isPair && choice(form, "preference", state.questionnaire.preference, options),
      make("label", { class: "reason", "data-field": "reason" }, why, reason),
    ),
  ];
}

function table({ title, header, rows, text_columns: words }) {
  const cells = (tag, row) =>
    row.map((cell, column) => make(tag, { class: column < words ? "words" : "number" }, cell));
  const drawn = make(
    "table",
    {},
    make("thead", {}, make("tr", {}, cells("th", header))),
    make("tbody", {}, rows.map((row) => make("tr", {}, cells("td", row)))),
  );
  const scrolling = make("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": title }, drawn);
  return make("section", { class: "card" }, make("h2", {}, title), scrolling);
}

export function tallyView({ tally }) {
  return [
    ...tally.tables.map(table),
    make("ul", { class: "quiet" }, tally.notes.map((note) => make("li", {}, note))),
  ];
}
