// Elements and inputs. Whatever came from a run is added as a text node, never as markup.

export function make(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(3).filter(Boolean));
  return element;
}

export const counted = (count, one, many = `${one}s`) => `${count} ${count === 1 ? one : many}`;

// A second click or tap, or a held key, must not press what the first one put in its place.
// Taps carry no reliable count, so a click is also known by its place and time.
const REPEAT_MS = 500;
const REPEAT_PX = 40;
let lastClick = null;
let viewClick = null;

export function guardNewView() {
  viewClick = lastClick;
}

function isRepeat({ timeStamp, clientX, clientY, detail }) {
  if (!viewClick || detail === 0) return false;
  const isNear = Math.hypot(clientX - viewClick.clientX, clientY - viewClick.clientY) < REPEAT_PX;
  return isNear && (detail > 1 || timeStamp - viewClick.timeStamp < REPEAT_MS);
}

function swallow(event) {
  event.preventDefault();
  event.stopPropagation();
}

function onClick(event) {
  if (isRepeat(event)) return swallow(event);
  [lastClick, viewClick] = [event.detail > 0 ? event : null, null];
}

addEventListener("click", onClick, true);
addEventListener("mousedown", (event) => isRepeat(event) && swallow(event), true);
// A key that went down on another element goes on repeating in the one that has the focus now.
let keyTarget = null;
function onKey(event) {
  if (!event.repeat) keyTarget = event.target;
  else if (["Enter", " "].includes(event.key) && event.target !== keyTarget) swallow(event);
  else if (event.key === "Enter" && event.target.matches("button")) swallow(event);
}
addEventListener("keydown", onKey, true);

// A form has the `required` fields of one query, and `set(field, value)`.
export function choice(form, field, legend, options, ends) {
  const buttons = options.map(([value, words, spoken]) => {
    const input = make("input", {
      type: "radio",
      name: field,
      value: String(value),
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

export function question(form, field, { ask, low, high }) {
  if (!low) return choice(form, field, ask, [["yes", "Yes"], ["no", "No"]]);
  const spoken = { 1: `1, ${low}`, 5: `5, ${high}` };
  const points = [1, 2, 3, 4, 5].map((point) => [point, String(point), spoken[point]]);
  return choice(form, field, ask, points, [make("span", {}, low), make("span", {}, high)]);
}

export function tick(form, field, value, words, spoken = false) {
  const input = make("input", {
    type: "checkbox",
    name: field,
    value: String(value),
    "aria-label": spoken,
    change: () => form.set(field, input.checked ? value : null),
  });
  return make("label", { class: "tick" }, input, make("span", {}, words));
}

export const textOf = (area) => (area.value.trim() ? area.value.toWellFormed() : null);

// In place, so that the focus, open passages and playing audio stay as they are.
export function fill(root, answers) {
  for (const input of root.querySelectorAll("input[name], textarea")) {
    const value = answers[input.name] ?? null;
    if (input.type !== "textarea") input.checked = input.value === String(value);
    else if (textOf(input) !== value) input.value = value ?? "";
    if (value !== null) input.closest(".missing")?.classList.remove("missing");
  }
}
