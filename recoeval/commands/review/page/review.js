// One query at a time. The address keeps the place, so Back and a reload stay in the review.

import { counted, fill, guardNewView, make } from "./controls.js";
import { addressForm, button, notify, withdraw } from "./notices.js";
import * as saving from "./saving.js";
import { tallyView } from "./tally.js";
import { briefing, taskView } from "./views.js";

const [main, steps, dialog] = ["main", "steps", "confirm"].map((id) => document.getElementById(id));
let state;
// The query on the screen. Null once the round is finished.
let current = null;

function missing(index) {
  const answers = saving.answersTo(index);
  return state.required[index].filter((field) => !(field in answers));
}

const firstOpen = () => state.tasks.findIndex((_, index) => missing(index).length > 0);
const gapsIn = (index) => `Query ${index + 1} still needs ${counted(missing(index).length, "answer")}.`;

function show(title, ...parts) {
  const heading = make("h1", { tabindex: -1 }, title);
  guardNewView();
  dialog.close();
  withdraw("action");
  withdraw("gaps");
  main.replaceChildren(heading, ...parts.flat().filter(Boolean));
  heading.focus({ preventScroll: true });
  scrollTo(0, 0);
}

function setText(id, text) {
  const element = document.getElementById(id);
  if (element.textContent !== text) element.textContent = text;
  return element;
}

function drawSteps() {
  let done = 0;
  state.tasks.forEach((_, index) => {
    const isComplete = missing(index).length === 0;
    const isSaved = saving.isSaved(index);
    const [mark, spoken] =
      isSaved && isComplete ? [" ✓", "answered"]
      : !isSaved && saving.progress().trouble ? [" !", "not saved"]
      : ["", isComplete ? "being saved" : "not answered"];
    done += isSaved && isComplete;
    const step = steps.children[index];
    if (!step) return;
    if (step.textContent !== `${index + 1}${mark}`) step.textContent = `${index + 1}${mark}`;
    step.setAttribute("aria-label", `Query ${index + 1}, ${spoken}`);
    step.setAttribute("aria-current", index === current ? "step" : "false");
  });
  return done;
}

function drawSaving({ unsaved, trouble, finished }) {
  const hasTrouble = Boolean(trouble) && !finished;
  const words = hasTrouble ? ["Not connected", "Not saved"] : ["Saved", "Saving…"];
  setText("saved", words[Number(unsaved > 0)]).className = hasTrouble ? "fault" : "quiet";
  if (!hasTrouble) return withdraw("server");
  if (trouble !== "absent") return notify("server", `The server cannot save: ${trouble}.`);
  const text =
    "The server is not answering. Run the same review command again and leave this tab open: " +
    "what you enter here is kept, and is saved when the server is back.";
  notify("server", text, addressForm(saving.moveTo));
}

// Everything that can change without a new query being shown.
function update() {
  const progress = saving.progress();
  document.getElementById("automated").hidden = !(progress.automated || (navigator.webdriver && !progress.finished));
  drawSaving(progress);
  if (progress.finished && current !== null) showFinished();
  const done = drawSteps();
  const count = current !== null && state.tasks.length > 1 && `${done} of ${state.tasks.length} answered`;
  setText("who", [`Round ${state.number}, ${state.rater}`, count].filter(Boolean).join(" · "));
  if (current === null) return;
  fill(main, saving.answersTo(current));
  if (main.querySelector(".missing")) notify("gaps", gapsIn(current));
  else withdraw("gaps");
}

function go(index) {
  if (index !== current) history.pushState(null, "", `#${index + 1}`);
  showTask(index);
}

function showTask(index) {
  current = index;
  const form = { required: state.required[index], set: (field, value) => saving.save(index, field, value) };
  const isLast = index === state.tasks.length - 1;
  const onward = isLast
    ? make("button", { class: "primary", click: askToFinish }, "Finish the round")
    : make("button", { class: "primary", click: () => go(index + 1) }, "Next");
  const back = index > 0 && make("button", { click: () => go(index - 1) }, "Previous");
  show(
    `Query ${index + 1} of ${state.tasks.length}`,
    index === 0 && briefing(state),
    taskView(state, state.tasks[index], form),
    make("div", { class: "actions" }, back, onward),
  );
  update();
}

function pointOutGaps(index) {
  go(index);
  const gaps = missing(index).map((field) => main.querySelector(`[data-field="${field}"]`));
  for (const gap of gaps) gap.classList.add("missing");
  update();
  gaps[0].querySelector("input, textarea").focus({ preventScroll: true });
  gaps[0].scrollIntoView({ block: "center" });
}

function askToFinish() {
  if (firstOpen() >= 0) return pointOutGaps(firstOpen());
  const seen = state.tasks.map((_, index) => saving.answersTo(index));
  document.getElementById("final").onclick = () => finish(seen);
  guardNewView();
  dialog.showModal();
}

const reasonFor = (error) => (error instanceof saving.Refused ? error.message : "the server is not answering");

function closeDialog() {
  guardNewView();
  dialog.close();
}

async function finish(seen) {
  closeDialog();
  try {
    if (!(await saving.allSaved())) throw new saving.Refused("some answers are not saved yet");
    saving.adopt(await saving.post("finish", { seen }));
  } catch (error) {
    // The round may be finished all the same, by another tab or with a reply that was lost.
    await saving.refresh().catch(() => {});
    if (!saving.progress().finished) notify("action", `The round is not finished: ${reasonFor(error)}.`);
  }
  update();
}

async function showTally() {
  try {
    const status = await saving.post("tally");
    if (location.hash !== "#tally") history.pushState(null, "", "#tally");
    show("Tally", tallyView(status));
  } catch (error) {
    notify("action", `The tally cannot be shown: ${reasonFor(error)}. Run recoeval review --tally instead.`);
  }
}

function showFinished() {
  current = null;
  steps.replaceChildren();
  const advice =
    "Your answers are saved and final. The tally tells which system was which, so if someone " +
    "else is still to review, or you mean to repeat this on another day, close this page instead.";
  const open = make("button", { class: "primary", click: showTally }, "Show the tally");
  const { answers, automated } = saving.progress();
  const rejected = answers.flatMap((given) => [given["A.decision"], given["B.decision"]]).filter((d) => d === "reject");
  const rejection = `You rejected ${counted(rejected.length, "response")}. That counts from now on, in the summaries and the export.`;
  const said = rejected.length > 0 && !automated && make("p", { class: "fault" }, rejection);
  show("Round finished", said, make("p", { class: "briefing" }, advice), make("div", { class: "actions" }, open));
}

function showAddressed() {
  if (saving.progress().finished) return showFinished();
  const asked = Number(location.hash.slice(1)) - 1;
  const index = asked in state.tasks ? asked : Math.max(firstOpen(), 0);
  history.replaceState(null, "", `#${index + 1}`);
  showTask(index);
}

const listeners = {
  changed: update,
  changedElsewhere() {
    const text = "Another tab has changed some answers, and this tab shows them as they are saved.";
    notify("elsewhere", text, button("elsewhere", "Dismiss"));
  },
  overruled({ task, field, value }) {
    const topic = `${task}/${field}`;
    const mine = typeof value === "string" || typeof value === "number" ? ` (“${value}”)` : "";
    const text = `Another tab changed an answer to query ${task + 1} first, so yours${mine} was not saved.`;
    const insist = () => {
      if (saving.progress().finished) return;
      saving.save(task, field, value);
      go(task);
    };
    notify(topic, text, button(topic, "Use mine", insist), button(topic, "Keep the other"));
  },
  tooLate(entries) {
    const queries = [...new Set(entries.map(({ task }) => task + 1))].join(", ");
    notify("late", `Another tab finished this round, so your last changes to query ${queries} do not count.`);
  },
};

try {
  state = await saving.connect(listeners);
  const stepTo = (_, index) => make("button", { click: () => go(index) });
  if (state.tasks.length > 1) steps.append(...state.tasks.map(stepTo));
  document.getElementById("keep").onclick = closeDialog;
  addEventListener("popstate", showAddressed);
  showAddressed();
  update();
} catch (error) {
  show("The review could not be loaded", make("p", {}, error.message));
}
