"use strict";

// Copying and downloading what is shown: a table, a figure or a command.

function toCsv(rows) {
  // A spreadsheet would run a name that begins like a formula.
  const quoted = (text) => `"${text.replace(/^[=+\-@]/, "'$&").replaceAll('"', '""')}"`;
  return rows.map((row) => `${row.map((value) => (typeof value === "string" ? quoted(value) : value)).join(",")}\n`).join("");
}

function tableCsv(table) {
  const columns = table.shownColumns.flatMap((column) => {
    const [heading, cells] = [table.headings[column], table.shownRows.map((row) => row.cells[column])];
    const numbers = (name) => cells.map((cell) => cell.dataset[name] && Number(cell.dataset[name]));
    if (!cells.some((cell) => cell.dataset.number)) return [[heading.textContent, ...cells.map((cell) => cell.textContent)]];
    const unit = ["bytes", "seconds"].includes(heading.dataset.unit) ? ` (${heading.dataset.unit})` : "";
    // A cell may say more than its number: that it is from a shorter run, say.
    const remarks = cells.map((cell) => cell.textContent.match(/\(.*\)|~$|agrees|differs/)?.[0] ?? "");
    const more = [[`${heading.textContent} std`, ...numbers("spread")], [`${heading.textContent} note`, ...remarks]];
    return [[heading.textContent + unit, ...numbers("number")], ...more.filter((own) => own.slice(1).some((value) => value || value === 0))];
  });
  return toCsv(columns[0].map((_, row) => columns.map((column) => column[row])));
}

function tableLatex(table) {
  const { before, columns, after } = JSON.parse(table.ranking.querySelector("script").textContent);
  const shown = table.shownColumns.filter((column) => !table.headings[column].matches(".given")); // That is in footnotes.
  const line = (place) => `${shown.map((column) => columns[column][place]).join(" & ")} \\\\`;
  const rows = table.shownRows.map((row) => `${row.matches(".apart") ? "\\midrule\n" : ""}${line(1 + table.rows.indexOf(row))}`);
  const aligned = shown.map((column) => (table.headings[column].matches(".text") ? "l" : "r")).join("");
  const tabular = [`\\begin{tabular}{${aligned}}`, "\\toprule", line(0), "\\midrule", ...rows, "\\bottomrule"];
  const chosen = table.ranking.querySelector(".chosen").textContent;
  return [`${document.body.dataset.packages}\n`, ...before, ...tabular, ...after, ...(chosen ? [chosen] : []), "\\end{table}\n"].join("\n");
}

function tablePicture(table) {
  const rows = [table.table.rows[0], ...table.shownRows].map((row) => table.shownColumns.map((column) => row.cells[column]));
  const widths = rows[0].map((_, column) => 18 + Math.ceil(Math.max(...rows.map((cells) => widthOf(cells[column].textContent)))));
  const width = widths.reduce((a, b) => a + b);
  const parts = rows.flatMap((cells, row) => {
    let left = 0;
    const texts = cells.map((cell, column) => {
      const place = cell.matches(".text, tbody th") ? { x: left + 9 } : { x: left + widths[column] - 9, "text-anchor": "end" };
      left += widths[column];
      return svg("text", { ...place, y: 24 * row + 17, "font-weight": !row || cell.querySelector("strong") ? "bold" : "normal" }, cell.textContent);
    });
    return [...texts, svg("rect", { y: 24 * (row + 1), width, height: row ? 0.2 : 1 })];
  });
  const notes = [...table.ranking.querySelectorAll(".verdict, .subtitle, .chosen, script ~ .note")].map((note) => note.textContent);
  return framed(sheet(width, 24 * rows.length + 1, ...parts), table.ranking.dataset.title, [], notes);
}

function figurePicture(figure) {
  const [title, caption, note] = [figure.closest(".view").querySelector("h1"), ...figure.querySelectorAll("figcaption, .note")].map((e) => e.textContent);
  return framed(figure.offers.drawing(), `${title}: ${caption}`, figure.offers.legend, [note]);
}

// Gives the file's name, which says the suite and the metric, and its text or its picture.
function offered(button, kind) {
  if (kind === "command") return { text: button.closest(".command").querySelector("pre").textContent };
  const [figure, table] = [button.closest("figure"), button.closest(".ranking")?.table];
  const name = table?.ranking.dataset.name ?? `${button.closest(".view").id}.${figure.offers.metric.key}.${figure.dataset.kind}`;
  if (kind === "csv") return { name, text: table ? tableCsv(table) : toCsv(figure.offers.csv) };
  return kind === "tex" ? { name, text: tableLatex(table) } : { name, picture: table ? tablePicture(table) : figurePicture(figure) };
}

function addressOf(picture) {
  return `data:image/svg+xml;charset=utf-8,${encodeURIComponent(new XMLSerializer().serializeToString(picture))}`;
}

async function pngAddressOf(picture) {
  const image = Object.assign(new Image(), { src: addressOf(picture) });
  await image.decode();
  const canvas = Object.assign(document.createElement("canvas"), { width: 2 * image.width, height: 2 * image.height });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.toDataURL();
}

// The clipboard's newer interface is missing on a host that has no HTTPS.
function copy(text) {
  document.addEventListener("copy", (event) => (event.clipboardData.setData("text/plain", text), event.preventDefault()), { once: true });
  return document.execCommand("copy");
}

document.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-copy], [data-save]");
  if (!button) return;
  const kind = button.dataset.copy ?? button.dataset.save;
  const { name, text, picture } = offered(button, kind);
  if (button.dataset.copy) {
    const status = button.closest(".take").querySelector("[role=status]");
    status.textContent = copy(text) ? "Copied." : "The browser would not copy it.";
    setTimeout(() => (status.textContent = ""), 3000);
  } else {
    const href = picture ? await (kind === "png" ? pngAddressOf : addressOf)(picture) : `data:text/plain;charset=utf-8,${encodeURIComponent(text)}`;
    Object.assign(document.createElement("a"), { href, download: `${name}.${kind}` }).click();
  }
});
