// The table of queries: opening a row, searching, and choosing the measure and the kind of fault.

function addOpening(rows, row, data, query) {
  const id = row.querySelector(".id");
  const button = make("button", "opener", ...id.childNodes);
  id.replaceWith(button);
  const open = (isOpen) => {
    button.setAttribute("aria-expanded", String(isOpen));
    if (isOpen === rows.panes.has(row)) return;
    if (!isOpen) {
      rows.panes.get(row).remove();
      rows.panes.delete(row);
      return;
    }
    const cell = make("td", "", queryPane(data, query));
    cell.colSpan = row.cells.length;
    rows.panes.set(row, make("tr", "opened", cell));
    row.after(rows.panes.get(row));
  };
  open(false);
  remember(() => rows.panes.has(row), open);
  row.addEventListener("click", (event) => {
    if (event.target === button || getSelection().isCollapsed) open(!rows.panes.has(row));
  });
}

function searchable(data, row, query) {
  const ids = query.sides.flatMap((side) => side.items);
  const slices = asList(query.slices).map((at) => data.slices[at].toLowerCase());
  const faults = [...row.querySelectorAll(".badge")].map((mark) => mark.textContent);
  const id = row.querySelector(".opener").textContent.toLowerCase();
  const said = query.sides.flatMap((side) => [side.text, side.error]);
  const titles = ids.map((item) => data.titles.get(item));
  const parts = [id, query.question, query.answers, faults, slices, said, ids, titles];
  return { id, slices, faults, text: parts.flat().join("\n").toLowerCase() };
}

// A slice's name finds that slice alone, and a number is not found inside a longer one.
function matchers(text, slices) {
  const words = slices.has(text) ? [text] : text.split(/\s+/).filter(Boolean);
  return words.map((word) => {
    if (slices.has(word)) return (entry) => entry.slices.includes(word);
    if (!/^\d+$/.test(word)) return (entry) => entry.text.includes(word);
    const whole = new RegExp(`(?<!\\d)${word}(?!\\d)`);
    return (entry) => whole.test(entry.text);
  });
}

function addSearch(holder, rows, data, queries) {
  const [input, fault, status] = ["input", "[name=fault]", "[role=status]"].map((name) => holder.querySelector(name));
  const slices = new Set(data.slices.map((name) => name.toLowerCase()));
  const entries = new Map();
  const search = () => {
    for (const [row, query] of entries.size ? [] : queries) entries.set(row, searchable(data, row, query));
    const text = input.value.trim().toLowerCase();
    const tests = matchers(text, slices);
    if (fault?.value) tests.push((entry) => entry.faults.includes(fault.value));
    // The query that was named comes first, then those with the text in their id.
    const place = (row) => (entries.get(row).id === text ? 0 : entries.get(row).id.includes(text) ? 1 : 2);
    rows.matching = (all) =>
      all.filter((row) => tests.every((test) => test(entries.get(row)))).sort((a, b) => place(a) - place(b));
    const found = rows.show().length;
    status.textContent = tests.length ? `${found} of ${queries.size} match` : "";
  };
  input.addEventListener("input", search);
  fault?.addEventListener("input", search);
}

// The first columns show the chosen measure: its value, the other side's, and the difference.
function showMeasure(table, rows, data, queries, at) {
  const headings = [...table.tHead.rows[0].cells];
  const isCompared = headings.filter((cell) => cell.className === "number").length > 1;
  const shown = (value) => (value === null ? "n/a" : figure(value, 4, data.counts[at]));
  for (const [row, query] of queries) {
    const [now, before = null] = query.sides.map((side) => side.values[at]);
    const change = now === null || before === null ? 0 : Number((now - before).toFixed(4));
    const gain = data.signs[at] * change;
    row.cells[1].textContent = shown(now);
    if (!isCompared) continue;
    row.cells[2].textContent = shown(before);
    const signed = make("span", gain > 0 ? "good" : "bad", `${change > 0 ? "+" : ""}${shown(change)}`);
    row.cells[3].replaceChildren(change ? signed : now === null || before === null ? "" : "0");
  }
  (headings[1].querySelector("button") ?? headings[1]).textContent = data.measures[at];
  headings[1].title = data.meanings[at];
  for (const heading of headings.filter((cell) => cell.classList.contains("extra"))) {
    const isTwice = heading.textContent === data.measures[at];
    for (const row of [heading.parentElement, ...queries.keys()]) row.cells[heading.cellIndex].hidden = isTwice;
  }
  const every = [...queries.keys()];
  rows.original = data.orders[at].map((index) => every[index]);
  rows.sort(0, 0);
}

for (const holder of document.querySelectorAll(".queries")) {
  const table = holder.querySelector("table");
  const [rows, data] = [new Rows(table), JSON.parse(holder.querySelector("script").textContent)];
  data.titles = new Map(data.titles);
  const queries = new Map(rows.original.map((row, index) => [row, data.queries[index]]));
  for (const [row, query] of queries) addOpening(rows, row, data, query);
  if (queries.size === 1) {
    rows.original[0].click();
    continue;
  }
  addSearch(holder, rows, data, queries);
  const measure = holder.querySelector("[name=measure]");
  measure?.addEventListener("input", () => showMeasure(table, rows, data, queries, measure.selectedIndex));
  holder.querySelector(".controls").hidden = false;
}
