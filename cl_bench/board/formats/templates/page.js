"use strict";

// The address says all that is shown: #VIEW?CHOICES, or #BENCHMARK.ROW?CHOICES for a row's dialog over its benchmark.
class View {
  constructor(section) {
    this.section = section;
    const changed = (redraws = true) => (redraws && this.show(), history.replaceState(null, "", this.address()));
    this.tables = [...section.querySelectorAll("table.sortable")].map((table) => new SortableTable(table, changed));
    this.chooser = this.tables.length ? new Chooser(section, this.tables, changed) : null;
    this.explorer = this.chooser && section.matches(".board") ? new Explorer(section, this.chooser, changed) : null;
  }

  show() {
    this.chooser?.apply();
    this.explorer?.redraw();
  }

  load(query) {
    const sorts = (query.get("sort") ?? "").split(" ");
    this.tables.forEach((table, index) => table.sort(Number(sorts[index])));
    this.chooser?.load(query);
    this.explorer?.load(query);
    this.show();
  }

  choices(query = new URLSearchParams()) {
    if (this.tables.some((table) => table.by)) query.set("sort", this.tables.map((table) => table.by).join(" "));
    this.explorer?.save(query);
    this.chooser?.save(query);
    return String(query) ? `?${query}` : "";
  }

  address() {
    return `#${this.section.id}${this.choices()}`;
  }
}

const dialog = document.querySelector("dialog");
const [views, scrolls] = [new Map(), new Map()];
let shown = null;
let isOverItsView = false; // Whether the dialog was opened from the view behind it, to which Back then leads.

function route() {
  const [, id, search] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  const [target, query] = [document.getElementById(id), new URLSearchParams(search)];
  const section = target?.closest(".view") ?? document.getElementById(document.body.dataset.start);
  const row = target?.matches(".rows article") ? target : null;
  const [isNew, isFirst] = [section !== shown?.section, !shown];
  for (const menu of document.querySelectorAll("nav details")) menu.open = false;
  showTip(null);
  if (dialog.open) dialog.close("routed");
  if (isNew) {
    for (const other of document.querySelectorAll(".view")) other.hidden = other !== section;
    if (!views.has(section)) views.set(section, new View(section));
    shown = views.get(section);
    document.title = `${section.querySelector("h1").textContent} - cl-bench`;
  }
  const table = query.get("table") ?? "0";
  query.delete("table");
  if (isNew || String(query) !== shown.choices().slice(1)) shown.load(query);
  if (isNew) {
    if (!isFirst) section.querySelector("h1").focus({ preventScroll: true });
    scrollTo(0, scrolls.get(location.hash) ?? 0);
  }
  if (row) openRow(row, table, !isNew);
}

function openRow(row, table, isFromItsView) {
  const copy = row.cloneNode(true);
  copy.removeAttribute("id");
  const commands = [...copy.querySelectorAll("[data-table]")];
  const wanted = commands.find((command) => command.dataset.table === table) ?? commands[0];
  for (const command of commands) if (command !== wanted) command.remove();
  dialog.lastElementChild.replaceChildren(copy);
  [isOverItsView, dialog.returnValue] = [isFromItsView, ""];
  dialog.showModal();
}

dialog.addEventListener("close", () => {
  if (dialog.open || dialog.returnValue === "routed") return;
  if (isOverItsView) history.back();
  else history.replaceState(null, "", shown.address());
});

document.addEventListener("click", (event) => {
  if (event.target === dialog) dialog.close();
  const link = event.target.closest('a[href^="#"]');
  for (const menu of document.querySelectorAll("nav details")) if (link || !menu.contains(event.target)) menu.open = false;
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  // The browser would scroll to a target that is hidden, and Back would not return to this place.
  event.preventDefault();
  const [id, search] = link.hash.split("?");
  const isOfARow = document.getElementById(id.slice(1))?.matches(".view:not([hidden]) .rows article");
  const address = isOfARow ? id + shown.choices(new URLSearchParams(search)) : link.hash;
  scrolls.set(location.hash, scrollY).delete(address);
  if (address !== location.hash) history.pushState(null, "", address);
  route();
});

document.querySelector("nav [type=search]").addEventListener("input", ({ target }) => {
  for (const item of target.closest("ul").querySelectorAll("li:has(a)")) {
    item.hidden = !item.textContent.toLowerCase().includes(target.value.trim().toLowerCase());
  }
});

history.scrollRestoration = "manual";
document.documentElement.classList.add("scripted");
for (const buttons of document.querySelectorAll(".take")) buttons.hidden = false;
addEventListener("popstate", route);
addEventListener("load", () => scrollTo(0, 0)); // An address's own target may lie under the navigation.
route();
