// Messages stand in the header, which is always on the screen. There is one for each topic.

import { make } from "./controls.js";

const shown = new Map();

export function withdraw(topic) {
  shown.get(topic)?.remove();
  shown.delete(topic);
}

export function notify(topic, text, ...more) {
  // A message that is drawn again would be read out again, and lose what was typed into it.
  if (shown.get(topic)?.firstChild.textContent === text) return;
  withdraw(topic);
  const notice = make("div", { class: "notice" }, make("p", { role: "alert" }, text), more);
  shown.set(topic, notice);
  document.getElementById("alerts").append(notice);
}

export function button(topic, words, work = () => {}) {
  const click = () => {
    withdraw(topic);
    work();
  };
  return make("button", { class: "small", click }, words);
}

// `moveTo` returns false for an address that is not this round's.
export function addressForm(moveTo) {
  const input = make("input", { type: "url", input: () => input.setCustomValidity("") });
  const go = () => {
    if (moveTo(input.value)) return;
    input.setCustomValidity("That is not an address of this round. Use the same arguments as before.");
    input.reportValidity();
  };
  return make(
    "details",
    {},
    make("summary", {}, "The command printed another address"),
    make("label", {}, "Address ", input),
    make("button", { class: "small", click: go }, "Continue there"),
  );
}
