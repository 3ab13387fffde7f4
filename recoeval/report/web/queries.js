"use strict";
// An opened query. What a system or a data set wrote only ever becomes a text node.

function make(name, className, ...children) {
  const element = document.createElement(name);
  if (className) element.className = className;
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));
const asList = (value) => (Array.isArray(value) ? value : []);
const isMap = (value) => value !== null && typeof value === "object" && !Array.isArray(value);
const titled = (title, ...parts) => [make("h4", "", title), ...parts];
const badge = (text, tone) => make("span", `badge ${tone}`, text);
const folded = (title, body) => make("details", "", make("summary", "", title), body);
const passageFold = (texts, ...source) =>
  folded([texts.length > 1 ? `${texts.length} passages` : "passage", ...source], texts.map((text) => make("blockquote", "", text)));

// Whether a value is a count shows in those beside it: a 1 among whole numbers is no share.
function figure(value, places = 3, isCount = false) {
  if (typeof value !== "number") return value === null || value === undefined ? "" : asText(value);
  const size = Math.abs(value);
  const isWhole = Number.isInteger(value) && isCount;
  return isWhole || size >= 1000 || (size > 0 && size < 0.01) ? String(value) : value.toFixed(places);
}

const areWhole = (values) => asList(values).every((value) => value === null || Number.isInteger(value));
const stored = (side) => side.items.length + (side.more ?? 0);

function named(id, titles) {
  const title = titles.get(id);
  if (!title || ` ${title} `.includes(` ${id} `)) return [make("bdi", "", title ?? id)];
  return [make("bdi", "", title), " ", make("small", "", make("bdi", "", id))];
}

// A system of the user's own may send any evidence. What has another shape is shown as it is.
function sorted(evidence) {
  const known = { signals: [], passages: new Map(), citations: [], paths: [], rest: [] };
  for (const [key, value] of Object.entries(isMap(evidence) ? evidence : {})) {
    if (key === "signals" && isMap(value) && Object.values(value).every(Array.isArray)) {
      known.signals = Object.entries(value);
    } else if (key === "passages" && Array.isArray(value) && value.every((p) => p?.id && p?.text)) {
      for (const { id, text } of value) {
        known.passages.set(asText(id), [...(known.passages.get(asText(id)) ?? []), asText(text)]);
      }
    } else if ((key === "citations" || key === "paths") && Array.isArray(value)) {
      known[key] = value;
    } else if (key === "abstained") {
      known.abstained = Boolean(value);
    } else {
      known.rest.push([key, value]);
    }
  }
  known.citations = known.citations.map(asText);
  return known;
}

function movement(query, id, rank, index) {
  const other = query.sides[1 - index];
  if (!other || other.error) return null;
  const shown = other.items.indexOf(id);
  const there = shown < 0 ? asList(other.below).find(([item]) => item === id)?.[1] : shown;
  const move = (text) => make("small", "move", text);
  if (there === undefined) {
    const isMissed = index === 1 && asList(query.missed).some(([item]) => item === id);
    return move(other.cut && !isMissed ? `not in the other list's first ${stored(other)}` : "only here");
  }
  if (index === 1) return shown < 0 ? move(`at rank ${there + 1} in this system`) : null;
  return there === rank ? null : move(there > rank ? `up ${there - rank}` : `down ${rank - there}`);
}

function whereCut(side) {
  const parts = [
    side.more && `The page shows the first ${side.items.length}; queries.jsonl has ${side.more} more.`,
    side.cut && `The stored list is cut at rank ${stored(side)} and may go on. Raise output.keep to store more.`,
  ].filter(Boolean);
  return parts.length > 0 && make("p", "quiet", parts.join(" "));
}

function itemList(query, index, evidence, titles) {
  const side = query.sides[index];
  const relevant = new Set(query.relevant);
  const broken = new Map(index === 0 ? query.broken : []);
  const rows = side.items.map((id, rank) => {
    const marks = [
      relevant.has(id) && badge("relevant", "good"),
      broken.has(id) && make("small", "bad", broken.get(id)),
      evidence.citations.includes(id) && badge("cited", "plain"),
      movement(query, id, rank, index),
    ];
    const signals = evidence.signals.map(([name, values]) =>
      make("span", "", `${name} ${figure(values[rank], 2, areWhole(values))}`),
    );
    return make(
      "li",
      broken.has(id) ? "broken" : relevant.has(id) ? "relevant" : "",
      make("small", "", rank + 1),
      make("span", "", named(id, titles), marks.map((mark) => mark && [" ", mark]).flat()),
      make("small", "", figure(side.scores?.[rank], 3, areWhole(side.scores))),
      signals.length > 0 && make("div", "signals", signals),
      evidence.passages.has(id) && passageFold(evidence.passages.get(id)),
    );
  });
  return make("ol", "items", rows);
}

function pathText(path) {
  if (Array.isArray(path)) return path.map(asText).join(" → ");
  if (!isMap(path)) return typeof path === "number" ? figure(path, 3, true) : asText(path);
  if (Array.isArray(path.nodes)) {
    const { id: _, nodes, ...rest } = path;
    return [pathText(nodes), pathText(rest)].filter(Boolean).join(" · ");
  }
  return Object.entries(path).map(([key, value]) => `${key}: ${pathText(value)}`).join("; ");
}

// A protocol's answer is a JSON object, which reads better as one line for each field.
function answerText(text) {
  try {
    const fields = JSON.parse(text);
    const lines = isMap(fields) ? Object.entries(fields) : [];
    return lines.map(([key, value]) => `${key}: ${asText(value)}`).join("\n") || text;
  } catch {
    return text;
  }
}

function valueLine(data, values) {
  const known = data.measures.map((name, at) => {
    if (values[at] === null) return null;
    const shown = make("span", "", `${name} ${figure(values[at], 3, data.counts[at])}`);
    return Object.assign(shown, { title: data.meanings[at] });
  });
  return make("div", "signals values", known);
}

function sidePane(data, query, index) {
  const [side, titles] = [query.sides[index], data.titles];
  const evidence = sorted(side.evidence);
  const unlisted = [...evidence.passages].filter(([id]) => !side.items.includes(id));
  const leaks = index === 0 && !side.more ? asList(query.broken).filter(([id]) => !side.items.includes(id)) : [];
  const cited = evidence.citations.map((id) => make("li", "", named(id, titles)));
  const hasAnswer = side.text || evidence.abstained;
  return make(
    "div",
    "side",
    make("h4", "", data.names[index]),
    valueLine(data, side.values),
    side.error && make("p", "bad", `Failed: ${side.error}`),
    side.text && titled("Answer", make("blockquote", "", answerText(side.text))),
    evidence.abstained && make("p", "", badge("abstained", "plain")),
    asList(side.reasons).map(([name, text]) => titled(`On ${name}`, make("blockquote", "", text))),
    cited.length > 0 && titled("Citations", make("ul", "", cited)),
    hasAnswer && side.items.length > 0 && make("h4", "", "Items"),
    side.items.length > 0 && itemList(query, index, evidence, titles),
    !side.items.length && !hasAnswer && !side.error && !side.cut && make("p", "quiet", "No items."),
    whereCut(side),
    leaks.map(([id, rule]) => make("p", "bad", "In the passages or citations, ", named(id, titles), ` ${rule}.`)),
    unlisted.map(([id, texts]) => passageFold(texts, " ", ...named(id, titles))),
    evidence.paths.length > 0 &&
      titled("Paths", make("ul", "quiet", evidence.paths.map((path) => make("li", "", pathText(path))))),
    evidence.rest.map(([key, value]) => folded(key, make("pre", "", JSON.stringify(value, null, 1)))),
  );
}

function queryPane(data, query) {
  const seeds = asList(query.seeds).map((id) => data.titles.get(id) ?? id);
  const missed = asList(query.missed).map(([id, stage]) =>
    make("li", "", named(id, data.titles), stage && [" ", badge(stage, "quiet")]),
  );
  return [
    query.history &&
      titled("Conversation so far", query.history.map((one) => make("p", "", badge(one.role, "quiet"), " ", one.content))),
    (query.history || query.question?.length > 100) && titled("Question", make("p", "", query.question)),
    query.answers && titled("Expected", query.answers.map((text) => make("p", "", text))),
    seeds.length > 0 && folded("Seeds or history", make("p", "", seeds.join(" · "))),
    make("div", "sides", query.sides.map((_, index) => sidePane(data, query, index))),
    missed.length > 0 && titled("Relevant items that this system missed", make("ul", "", missed)),
    query.unlisted > 0 &&
      make("p", "quiet", `Further relevant items, missed or ranked below those shown: ${query.unlisted}.`),
    query.slices && folded("Slices", make("p", "", query.slices.map((at) => data.slices[at]).join(" · "))),
  ];
}

