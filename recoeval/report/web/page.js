// Sorting, paging and the browser's history. Without this script every table is still there, in full.

const FIRST_ROWS = 10;
const ROWS_MORE = 100;
const collator = new Intl.Collator("en", { numeric: true });

// What a reader can change. Controls come first, because choosing a measure resets a table's order.
const remembered = [];
const remember = (get, set) => remembered.push({ get, set });
for (const fold of document.querySelectorAll("details")) remember(() => fold.open, (open) => (fold.open = open));
for (const control of document.querySelectorAll("select, input")) {
  remember(() => control.value, (value) => Object.assign(control, { value }).dispatchEvent(new Event("input")));
}

// Each change is an entry in the history, and the letters of one search are one change.
function keepHistory() {
  const snapshot = () => remembered.map(({ get }) => JSON.stringify(get()));
  let typingIn = null;
  const restore = () => {
    const stored = history.state?.length === remembered.length ? history.state : [];
    stored.forEach((value, at) => value !== JSON.stringify(remembered[at].get()) && remembered[at].set(JSON.parse(value)));
    history.replaceState(snapshot(), "");
    typingIn = null;
  };
  const record = ({ type, target }) => {
    const now = snapshot();
    if (now.every((value, at) => value === history.state?.[at])) return;
    history[target === typingIn ? "replaceState" : "pushState"](now, "");
    typingIn = type === "input" && target.type === "search" ? target : null;
  };
  restore();
  addEventListener("popstate", restore);
  for (const type of ["click", "input", "toggle"]) addEventListener(type, record, type === "toggle");
}
addEventListener("DOMContentLoaded", keepHistory);

// A table's rows in their present order, of which those that match are shown a page at a time.
class Rows {
  constructor(table) {
    this.body = table.tBodies[0];
    this.original = [...this.body.rows];
    this.rows = this.original;
    this.panes = new Map();
    this.matching = (rows) => rows;
    // Neither a measure nor one of the first failures waits behind the button.
    const alarms = this.rows.slice(0, ROWS_MORE).findLastIndex((row) => row.querySelector(".badge.bad"));
    const isLong = this.rows.length > 1.5 * FIRST_ROWS && table.rows[0].cells[0].textContent !== "measure";
    this.most = isLong ? Math.max(FIRST_ROWS, table.closest(".queries") ? 0 : alarms + 1) : Infinity;
    this.more = make("button", "more");
    this.more.addEventListener("click", () => {
      const before = this.most;
      this.most += ROWS_MORE;
      // The button moves far down, so the keyboard goes on at the first row that it brought.
      const first = this.show()[before];
      const target = first.querySelector("button") ?? Object.assign(first, { tabIndex: -1 });
      target.focus();
    });
    table.parentElement.after(this.more);
    this.headings = [...table.tHead.rows[0].cells];
    if (table.classList.contains("sortable")) this.addSorting();
    this.sort(0, 0);
    remember(
      () => [Math.min(this.most, Number.MAX_SAFE_INTEGER), this.column, this.sign],
      ([most, column, sign]) => Object.assign(this, { most }).sort(column, sign),
    );
  }

  show() {
    const matching = this.matching(this.rows);
    const shown = matching.slice(0, this.most);
    this.body.replaceChildren(...shown.flatMap((row) => [row, this.panes.get(row) ?? []].flat()));
    this.more.hidden = shown.length === matching.length;
    this.more.textContent = `Show more (${shown.length} of ${matching.length} shown)`;
    return matching;
  }

  addSorting() {
    for (const heading of this.headings.filter((cell) => !cell.classList.contains("plot"))) {
      const column = heading.cellIndex;
      heading.replaceChildren(make("button", "", ...heading.childNodes));
      heading.addEventListener("click", () => this.sort(column, column === this.column ? [0, 1, -1][this.sign + 1] : 1));
    }
  }

  // The sign is 1 for ascending, -1 for descending and 0 for the original order.
  sort(column, sign) {
    Object.assign(this, { column, sign });
    for (const cell of this.headings) cell.removeAttribute("aria-sort");
    if (sign) this.headings[column].setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    this.rows = sign ? this.sortedBy(this.headings[column], sign) : this.original;
    this.show();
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

// A table that is wider than the screen would otherwise look complete.
function addScrollHint(box) {
  const hint = make("p", "quiet wider", "Scroll sideways for more columns →");
  const update = () => {
    hint.hidden = box.scrollWidth <= box.clientWidth + 1;
    box.classList.toggle("goes-on", box.scrollLeft + box.clientWidth < box.scrollWidth - 1);
  };
  hint.hidden = true;
  box.before(hint);
  box.addEventListener("scroll", update);
  const observer = new ResizeObserver(() => requestAnimationFrame(update));
  for (const part of [box, box.firstElementChild]) observer.observe(part);
}

for (const table of document.querySelectorAll("table")) {
  if (!table.closest(".queries")) new Rows(table);
}
document.querySelectorAll(".scroll").forEach(addScrollHint);
for (const choice of document.querySelectorAll(".curves select")) {
  const panes = choice.closest(".curves").querySelectorAll(".figures");
  const show = () => panes.forEach((pane, index) => (pane.hidden = index !== choice.selectedIndex));
  choice.addEventListener("input", show);
  choice.closest(".controls").hidden = false;
  show();
}
