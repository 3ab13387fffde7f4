// One query at a time. The address keeps the place, so a reload comes back to it.

import { allSaved, load, post, save } from "./saving.js";
import { make, tallyView, taskView } from "./views.js";

const main = document.getElementById("main");
const steps = document.getElementById("steps");
let state;
let current = 0;

const missing = (index) => state.required[index].filter((field) => !(field in state.answers[index]));
const firstOpen = () => state.tasks.findIndex((_, index) => missing(index).length > 0);

function show(title, ...parts) {
  const heading = make("h1", { tabindex: -1 }, title);
  main.replaceChildren(heading, ...parts.flat());
  heading.focus({ preventScroll: true });
  scrollTo(0, 0);
}

function complain(text) {
  main.querySelector("[role=alert]")?.remove();
  const alert = make("p", { class: "notice fault", role: "alert" }, text);
  (main.querySelector(".actions") ?? main.firstChild).before(alert);
}

function attempt(work) {
  return () => work().catch((error) => complain(`That did not work: ${error.message}`));
}

function drawSteps() {
  const buttons = state.tasks.map((_, index) => {
    const isDone = missing(index).length === 0;
    const attributes = {
      class: isDone ? "done" : "open",
      "aria-current": index === current && "step",
      "aria-label": `Query ${index + 1}, ${isDone ? "answered" : "not answered"}`,
      click: () => showTask(index),
    };
    return make("button", attributes, `${index + 1}${isDone ? " ✓" : ""}`);
  });
  steps.replaceChildren(...(buttons.length > 1 ? buttons : []));
}

function showTask(index) {
  current = index;
  history.replaceState(null, "", `#${index + 1}`);
  const answers = state.answers[index];
  const set = (field, value) => {
    if (value === null) delete answers[field];
    else answers[field] = value;
    save(index, field, value);
    main.querySelector(`[data-field="${field}"]`)?.classList.remove("missing");
    if (missing(index).length === 0) main.querySelector("[role=alert]")?.remove();
    drawSteps();
  };
  const isLast = index === state.tasks.length - 1;
  const onward = isLast
    ? make("button", { class: "primary", click: attempt(finish) }, "Finish the round")
    : make("button", { class: "primary", click: () => showTask(index + 1) }, "Next");
  const back = index > 0 && make("button", { click: () => showTask(index - 1) }, "Previous");
  show(
    `Query ${index + 1} of ${state.tasks.length}`,
    taskView(state, state.tasks[index], { answers, set, required: state.required[index] }),
    make("div", { class: "actions" }, back, onward),
  );
  drawSteps();
}

function pointOutGaps(index) {
  showTask(index);
  const gaps = missing(index).map((field) => main.querySelector(`[data-field="${field}"]`));
  for (const gap of gaps) gap.classList.add("missing");
  complain(`Query ${index + 1} still needs ${gaps.length} answer${gaps.length > 1 ? "s" : ""}.`);
  gaps[0].querySelector("input, textarea").focus();
}

async function finish() {
  if (firstOpen() >= 0) return pointOutGaps(firstOpen());
  await allSaved();
  state = await post("finish");
  start();
}

async function showTally() {
  const status = await post("tally");
  show("Tally", make("p", { class: "verdict" }, status.description), tallyView(status));
}

function showFinished() {
  steps.replaceChildren();
  const advice =
    "Your answers are saved and final. The tally tells which system was which, so if someone " +
    "else is still to review, or you mean to repeat this on another day, close this page instead.";
  const button = make("button", { class: "primary", click: attempt(showTally) }, "Show the tally");
  show("Round finished", make("p", {}, advice), make("div", { class: "actions" }, button));
}

function start() {
  document.getElementById("who").textContent = `Round ${state.number}, ${state.rater}`;
  document.getElementById("automated").hidden = !(state.automated || navigator.webdriver);
  if (state.finished) return showFinished();
  const asked = Number(location.hash.slice(1)) - 1;
  showTask(asked in state.tasks ? asked : Math.max(firstOpen(), 0));
}

try {
  state = await load();
  start();
} catch (error) {
  show("The review could not be loaded", make("p", {}, error.message));
}
