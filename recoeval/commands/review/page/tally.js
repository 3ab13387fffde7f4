// The counts of the finished rounds, with the systems' names.

import { make } from "./controls.js";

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

export function tallyView({ description, tally }) {
  return [
    make("p", { class: "verdict" }, description),
    ...[...tally.tables, ...tally.letters].map(table),
    make("ul", { class: "quiet" }, tally.notes.map((note) => make("li", {}, note))),
  ];
}
