// Items and lists of them. No link, picture or audio loads before the reviewer asks for it.

import { make, tick } from "./controls.js";

const SHORT_PASSAGE = 320;

export const nameOf = (item) => item.title || item.id;

export function passage(text) {
  const letters = [...text];
  const shown = make("p", { class: "passage", dir: "auto" }, text);
  if (letters.length <= SHORT_PASSAGE) return shown;
  const start = `${letters.slice(0, SHORT_PASSAGE).join("")}…`;
  const toggle = () => {
    const opens = button.getAttribute("aria-expanded") === "false";
    shown.textContent = opens ? text : start;
    button.textContent = opens ? "Show less" : "Read more";
    button.setAttribute("aria-expanded", String(opens));
  };
  const button = make("button", { class: "small", "aria-expanded": "false", click: toggle }, "Read more");
  shown.textContent = start;
  return make("div", {}, shown, button);
}

function onRequest(words, item, build) {
  const load = () => {
    const failed = () =>
      loaded.replaceWith(make("span", { class: "fault" }, "The file could not be loaded."));
    const loaded = build(failed);
    button.replaceWith(loaded);
    loaded.focus();
  };
  const spoken = `${words}: ${nameOf(item)}`;
  const button = make("button", { class: "small", "aria-label": spoken, click: load }, words);
  return button;
}

function pauseOthers({ target }) {
  for (const player of document.querySelectorAll("audio")) if (player !== target) player.pause();
}

function media(item) {
  const name = nameOf(item);
  const link = { href: item.link, target: "_blank", rel: "noopener noreferrer" };
  const player = { src: item.audio, controls: true, autoplay: true, "aria-label": name };
  const parts = [
    item.link && make("a", { ...link, "aria-label": `Open link: ${name}` }, "Open link"),
    item.picture &&
      onRequest("Show picture", item, (error) =>
        make("img", { src: item.picture, alt: name, tabindex: -1, error }),
      ),
    item.audio &&
      onRequest("Play audio", item, (error) => make("audio", { ...player, play: pauseOthers, error })),
  ].filter(Boolean);
  return parts.length > 0 && make("div", { class: "media" }, parts);
}

export function about(item, { withId = true } = {}) {
  const hasOwnId = withId && item.title && item.id && !item.title.endsWith(item.id);
  // A passage often starts with its document's title.
  const heading = `${item.title}\n`;
  const text = item.passage?.startsWith(heading) ? item.passage.slice(heading.length).trim() : item.passage;
  return make(
    "div",
    { class: "about" },
    make("bdi", { class: "title" }, nameOf(item)),
    hasOwnId && [" ", make("bdi", { class: "id quiet" }, item.id)],
    item.artist && make("div", { class: "artist quiet", dir: "auto" }, item.artist),
    text && passage(text),
    item.facts && make("p", { class: "facts quiet", dir: "auto" }, item.facts),
    media(item),
  );
}

export function rankedList(form, label, items, marks) {
  const marksOn = (kind, position, subject) =>
    marks.map((mark, index) => {
      const field = `${label}.mark.${index}.${position}`;
      return mark.on === kind && tick(form, field, true, mark.label, `${mark.label}: ${subject}`);
    });
  const rows = items.map((item, position) => {
    const step = position > 0 && `${nameOf(items[position - 1])} to ${nameOf(item)}`;
    const rank = items.length > 1 && make("span", { class: "rank quiet" }, String(position + 1));
    return make(
      "li",
      {},
      step && make("div", { class: "step" }, marksOn("step", position, step)),
      make("div", { class: "item" }, rank, about(item), marksOn("item", position, nameOf(item))),
    );
  });
  return make("ol", { class: items.length > 1 ? "items" : "items lone" }, rows);
}
