// Sorting, paging and searching. Without this script every table is still there, in full.

const FIRST_ROWS = 10;
const ROWS_MORE = 100;
const collator = new Intl.Collator("en", { numeric: true });

// A table's rows in their present order, of which those that match are shown a page at a time.
class Rows {
  constructor(table) {
    this.body = table.tBodies[0];
    this.original = [...this.body.rows];
    this.rows = this.original;
    this.panes = new Map();
    this.matches = () => true;
    // Neither a measure nor one of the first failures waits behind the button.
    const alarms = this.rows.slice(0, ROWS_MORE).findLastIndex((row) => row.querySelector(".badge.bad"));
    const isLong = this.rows.length > 1.5 * FIRST_ROWS && table.rows[0].cells[0].textContent !== "measure";
    this.most = isLong ? Math.max(FIRST_ROWS, alarms + 1) : Infinity;
    this.more = make("button", "more");
    this.more.addEventListener("click", () => {
      this.most += ROWS_MORE;
      this.show();
      if (this.more.hidden) table.parentElement.focus({ preventScroll: true });
    });
    table.parentElement.after(this.more);
    if (table.classList.contains("sortable")) this.addSorting([...table.tHead.rows[0].cells]);
    this.show();
  }

  show() {
    const matching = this.rows.filter(this.matches);
    const shown = matching.slice(0, this.most);
    this.body.replaceChildren(...shown.flatMap((row) => [row, this.panes.get(row) ?? []].flat()));
    this.more.hidden = shown.length === matching.length;
    this.more.textContent = `Show more (${shown.length} of ${matching.length} shown)`;
    return matching.length;
  }

  addSorting(headings) {
    for (const heading of headings.filter((cell) => !cell.classList.contains("plot"))) {
      heading.replaceChildren(make("button", "", ...heading.childNodes));
      heading.addEventListener("click", () => {
        const now = heading.getAttribute("aria-sort");
        const next = { null: "ascending", ascending: "descending" }[now];
        for (const cell of headings) cell.removeAttribute("aria-sort");
        if (next) heading.setAttribute("aria-sort", next);
        this.rows = next ? this.sortedBy(heading, next === "ascending" ? 1 : -1) : this.original;
        this.show();
      });
    }
  }

  sortedBy(heading, sign) {
    const isNumber = heading.classList.contains("number");
    const keyed = this.original.map((row) => {
      const text = row.cells[heading.cellIndex].textContent;
      // "<0.001" is less than 0.001.
      return [row, isNumber ? (text[0] === "<" ? 0 : parseFloat(text.replaceAll(",", ""))) : text];
    });
    const compare = isNumber
      ? (a, b) => Number.isNaN(a) - Number.isNaN(b) || sign * (a - b) || 0
      : (a, b) => sign * collator.compare(a, b);
    return keyed.sort((a, b) => compare(a[1], b[1])).map(([row]) => row);
  }
}

function addOpening(rows, row, data, query) {
  const id = row.querySelector(".id");
  const button = make("button", "opener", id.textContent);
  button.setAttribute("aria-expanded", "false");
  id.replaceWith(button);
  row.addEventListener("click", (event) => {
    if (event.target !== button && !getSelection().isCollapsed) return;
    const wasOpen = rows.panes.has(row);
    button.setAttribute("aria-expanded", String(!wasOpen));
    if (wasOpen) {
      rows.panes.get(row).remove();
      rows.panes.delete(row);
      return;
    }
    const cell = make("td", "", queryPane(data, query));
    cell.colSpan = [...row.cells].filter((own) => getComputedStyle(own).display !== "none").length;
    rows.panes.set(row, make("tr", "opened", cell));
    row.after(rows.panes.get(row));
  });
}

function setUpQueries(holder, rows) {
  const data = JSON.parse(holder.querySelector("script").textContent);
  data.titles = new Map(data.titles);
  const queries = new Map(rows.original.map((row, index) => [row, data.queries[index]]));
  for (const [row, query] of queries) addOpening(rows, row, data, query);
  if (queries.size === 1) return rows.original[0].click();
  const [input, status] = ["input", "[role=status]"].map((name) => holder.querySelector(name));
  const texts = new Map();
  input.addEventListener("input", () => {
    for (const [row, query] of texts.size ? [] : queries) {
      texts.set(row, `${row.cells[0].textContent}\n${searchText(data, query)}`.toLowerCase());
    }
    const words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
    rows.matches = (row) => words.every((word) => texts.get(row).includes(word));
    const found = rows.show();
    status.textContent = words.length ? `${found} of ${queries.size} match` : "";
  });
  holder.querySelector(".controls").hidden = false;
}

for (const table of document.querySelectorAll("table")) {
  const [rows, holder] = [new Rows(table), table.closest(".queries")];
  if (holder) setUpQueries(holder, rows);
}
for (const choice of document.querySelectorAll(".curves select")) {
  const panes = choice.closest(".curves").querySelectorAll(".figures");
  const show = () => panes.forEach((pane, index) => (pane.hidden = index !== choice.selectedIndex));
  choice.addEventListener("change", show);
  choice.closest(".controls").hidden = false;
  show();
}
