"use strict";

// A row is never shown without its name, its rank and what it was given.
const ALWAYS_SHOWN = ".given, .text[data-key=rank], .text[data-key=learner]";

// A table that sorts by any heading, shows what is chosen, and keeps its rank, name and score in view.
class SortableTable {
  constructor(table, onSort) {
    this.table = table;
    this.ranking = table.closest(".ranking");
    this.ranking.table = this;
    this.rows = [...table.tBodies[0].rows];
    this.headings = [...table.tHead.rows[0].cells];
    this.headings.forEach((heading, column) =>
      heading.querySelector("button").addEventListener("click", () => {
        this.sort(heading.getAttribute("aria-sort") === "ascending" ? -(column + 1) : column + 1);
        onSort();
      }),
    );
    const region = table.closest(".scroll");
    const observer = new ResizeObserver(() => {
      // A table may be cut exactly between two columns, with its scroll bar far below.
      region.previousElementSibling.hidden = region.scrollWidth <= region.clientWidth;
      const [first, second] = this.headings.map((heading) => heading.getBoundingClientRect().width);
      table.style.setProperty("--name-left", `${first}px`);
      table.style.setProperty("--score-left", `${first + second}px`);
    });
    for (const element of [region, table]) observer.observe(element);
  }

  get shownRows() {
    return [...this.table.tBodies[0].rows].filter((row) => !row.hidden);
  }

  get shownColumns() {
    return this.headings.flatMap((heading, column) => (heading.hidden ? [] : [column]));
  }

  // `by` counts columns from 1, and is negative for a descending order. With 0 the rows are as they came.
  sort(by) {
    this.by = Number.isInteger(by) && this.headings[Math.abs(by) - 1] ? by : 0;
    const [column, sign] = [Math.abs(this.by) - 1, Math.sign(this.by)];
    const isText = this.by && !this.rows.some((row) => row.cells[column].dataset.number);
    const key = (row) => (this.by && (isText ? row.cells[column].textContent : row.cells[column].dataset.number)) || null;
    const order = isText ? new Intl.Collator("en", { numeric: true }).compare : (a, b) => a - b;
    for (const other of this.headings) other.removeAttribute("aria-sort");
    this.headings[column]?.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    // Cells that hold nothing to sort by stay last either way.
    const sorted = this.rows.filter(key).sort((a, b) => sign * order(key(a), key(b)));
    const wanted = [...sorted, ...this.rows.filter((row) => !key(row))];
    const body = this.table.tBodies[0];
    if (wanted.some((row, index) => row !== body.rows[index])) body.append(...wanted); // Moving a row takes its focus.
    this.rows[this.ranking.dataset.apart]?.classList.toggle("apart", !this.by && this.ranking.dataset.apart > 0);
  }

  show(isRowShown, hiddenColumns) {
    for (const row of this.rows) row.hidden = !row.dataset.keys.split(" ").some(isRowShown);
    const areHidden = this.headings.map((heading) => hiddenColumns.has(heading.dataset.key) && !heading.matches(ALWAYS_SHOWN));
    for (const row of this.table.rows) areHidden.forEach((isHidden, column) => (row.cells[column].hidden = isHidden));
    const [shown, all] = [this.shownRows.length, this.rows.length];
    const said = `${shown} of ${all} rows are shown. Ranks, tests and bold are among all ${all}.`;
    this.ranking.querySelector(".chosen").textContent = shown < all ? said : "";
  }
}

// One tooltip serves the mouse and the keyboard. A phone has the same words under each table and in each row's dialog.
function showTip(target) {
  const tip = document.getElementById("tip");
  document.querySelector("[aria-describedby=tip]")?.removeAttribute("aria-describedby");
  tip.hidden = !target?.dataset.tip;
  if (tip.hidden) return;
  target.setAttribute("aria-describedby", "tip");
  tip.textContent = target.dataset.tip;
  const [box, width] = [target.getBoundingClientRect(), document.documentElement.clientWidth];
  tip.style.left = "0";
  tip.style.left = `${scrollX + Math.max(4, Math.min(box.left, width - tip.offsetWidth - 4))}px`;
  tip.style.top = `${scrollY + box.bottom + 4}px`;
}

for (const type of ["pointerover", "focusin"]) {
  document.addEventListener(type, (event) => showTip(event.target.closest("[data-tip]")));
}
document.addEventListener("keydown", (event) => event.key === "Escape" && showTip(null));
