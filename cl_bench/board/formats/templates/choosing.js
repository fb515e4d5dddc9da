"use strict";

// A filter is typed in the units that the table shows.
const UNITS = { accuracy: ["%", 0.01], bytes: ["MB", 1e6], seconds: ["seconds", 1] };

function makeSwitch(key, text) {
  const label = document.createElement("label");
  label.append(Object.assign(document.createElement("input"), { type: "checkbox", value: key, autocomplete: "off" }));
  label.append(Object.assign(document.createElement("span"), { textContent: text }));
  return label;
}

// The rows and columns that a view shows. All that is drawn or taken away reads them from its tables.
class Chooser {
  constructor(section, tables, onChange) {
    this.tables = tables;
    this.onChange = onChange;
    this.panel = section.querySelector(".chooser");
    this.panel.hidden = false;
    [this.rowSwitches, this.columnSwitches] = this.panel.querySelectorAll(".switches");
    [this.where, this.least, this.most] = ["where", "least", "most"].map((name) => this.panel.querySelector(`[name=${name}]`));

    const names = new Map();
    for (const row of tables.flatMap((table) => table.rows)) {
      for (const key of row.dataset.keys.split(" ")) if (!names.has(key)) names.set(key, row.querySelector("th").textContent);
    }
    this.keys = [...names.keys()];
    this.rowSwitches.append(...[...names].map(([key, name]) => makeSwitch(key, name)));
    const headings = tables.flatMap((table) => table.headings).filter((heading) => !heading.matches(ALWAYS_SHOWN));
    const columns = new Map(headings.map((heading) => [heading.dataset.key, heading]));
    this.columnSwitches.append(...[...columns].map(([key, heading]) => makeSwitch(key, heading.textContent)));
    for (const heading of tables[0].headings.filter((heading) => !heading.matches(".text"))) {
      const unit = UNITS[heading.dataset.unit]?.[0];
      this.where.add(new Option(`${heading.textContent}${unit ? `, in ${unit},` : ""}`, heading.dataset.key));
    }

    this.rowSwitches.addEventListener("change", () => this.choose(this.checked(this.rowSwitches)));
    this.columnSwitches.addEventListener("change", onChange);
    for (const control of [this.where, this.least, this.most]) control.addEventListener("input", onChange);
    for (const button of section.querySelectorAll(".presets button")) {
      button.addEventListener("click", () => this.choose(button.value === "all" ? this.keys : []));
    }
  }

  checked(switches, isChecked = true) {
    return [...switches.querySelectorAll("input")].filter((input) => input.checked === isChecked).map((input) => input.value);
  }

  choose(keys) {
    this.rows = new Set(keys);
    this.onChange();
  }

  get isFiltered() {
    return Boolean(this.least.value || this.most.value);
  }

  get hiddenColumns() {
    return new Set(this.checked(this.columnSwitches, false));
  }

  load(query) {
    const keys = (name) => (query.get(name) ?? "").split(" ");
    this.rows = query.has("rows") ? new Set(keys("rows")) : null; // Until rows are chosen, a long table plots its first.
    for (const input of this.columnSwitches.querySelectorAll("input")) input.checked = !keys("hide").includes(input.value);
    const options = [...this.where.options].map((option) => option.value);
    this.where.value = [query.get("where"), "stored", options[0]].find((key) => options.includes(key));
    for (const input of [this.least, this.most]) input.value = query.get(input.name) ?? "";
  }

  save(query) {
    if (this.rows) query.set("rows", this.keys.filter((key) => this.rows.has(key)).join(" "));
    if (this.hiddenColumns.size) query.set("hide", [...this.hiddenColumns].join(" "));
    for (const control of this.isFiltered ? [this.where, this.least, this.most] : []) if (control.value) query.set(control.name, control.value);
  }

  apply() {
    for (const input of this.rowSwitches.querySelectorAll("input")) input.checked = this.rows?.has(input.value) ?? true;
    const first = this.tables[0];
    const column = first.headings.findIndex((heading) => heading.dataset.key === this.where.value);
    const scale = UNITS[first.headings[column]?.dataset.unit]?.[1] ?? 1;
    const passes = (row) => {
      const value = Number((row.cells[column].dataset.number / scale).toPrecision(10));
      return value >= (this.least.value || -Infinity) && value <= (this.most.value || Infinity);
    };
    const kept = this.isFiltered && new Set(first.rows.filter(passes).flatMap((row) => row.dataset.keys.split(" ")));
    const isShown = (key) => (this.rows?.has(key) ?? true) && (!kept || kept.has(key));
    for (const table of this.tables) table.show(isShown, this.hiddenColumns);
    this.shown = first.shownRows.flatMap((row) => row.dataset.keys.split(" "));
  }
}
