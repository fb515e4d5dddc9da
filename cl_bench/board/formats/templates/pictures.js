"use strict";

// The pictures that are plain SVG: legends, the task-by-task matrices, and the frame around whatever is downloaded.
const [FONT, LINE, INK] = ["system-ui, sans-serif", 20, "#1b1f24"];
// Bokeh's markers, as outlines around the origin.
const MARKERS = {
  circle: "M-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0",
  square: "M-4-4h8v8h-8z",
  triangle: "M0-5.5 5 3.5H-5z",
  diamond: "M0-6 4 0 0 6-4 0z",
  inverted_triangle: "M0 5.5 5-3.5H-5z",
  plus: "M-2-5h4v3h3v4h-3v3h-4v-3h-3v-4h3z",
  star: "M0-6 1.4-1.9H5.7L2.2.7 3.5 4.9 0 2.3-3.5 4.9-2.2.7-5.7-1.9H-1.4z",
  x: "M-5-4 4 5 5 4-4-5zM5-4 4-5-5 4-4 5z",
};
const ruler = document.createElement("canvas").getContext("2d");

function svg(name, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.append(...children);
  return element;
}

function sheet(width, height, ...children) {
  const style = { "font-family": FONT, "font-size": 13, fill: INK };
  return svg("svg", { width, height, viewBox: `0 0 ${width} ${height}`, ...style }, ...children);
}

function widthOf(text, size = 13) {
  ruler.font = `bold ${size}px ${FONT}`;
  return ruler.measureText(text).width;
}

function wrapped(text, width, size) {
  const lines = [""];
  for (const word of text.split(/\s+/)) {
    if (lines.at(-1) && widthOf(lines.at(-1) + word, size) > width) lines.push("");
    lines[lines.length - 1] += `${word} `;
  }
  return lines.map((line) => line.trim()).filter(Boolean);
}

function swatch(row) {
  const line = { d: "M-19 0H19", stroke: row.colour, "stroke-width": 1.5, "stroke-dasharray": row.dash.join(" ") || "none" };
  return [svg("path", line), svg("path", { d: MARKERS[row.marker], fill: row.colour })];
}

// A picture with its caption above it, and its legend and notes below.
function framed(picture, caption, legend, notes) {
  const [width, height] = [Math.max(480, picture.getAttribute("width")), Number(picture.getAttribute("height"))];
  const parts = [];
  let y = 0;
  const write = (text, x, more) => wrapped(text, width - x - 9).forEach((line) => parts.push(svg("text", { x, y: (y += LINE), ...more }, line)));
  write(caption, 9, { "font-weight": "bold" });
  parts.push(svg("g", { transform: `translate(0 ${(y += 8)})` }, picture));
  y += height;
  for (const [row, name] of legend) {
    parts.push(svg("g", { transform: `translate(30 ${y + LINE - 4})` }, ...swatch(row)));
    write(`${row.rank ? `${row.rank}. ` : ""}${name}${row.given ? `: ${row.given}` : ""}`, 58);
  }
  for (const note of notes) write(note, 9, { fill: "#555e69" });
  return sheet(width, y + 10, svg("rect", { width, height: y + 10, fill: "white" }), ...parts);
}

// Each row's score on each task (across), after each task (down). A column fades as its task is forgotten.
function showMatrices(figure, picture, rows) {
  figure.hidden = !rows.length;
  if (figure.hidden) return;
  const { metric } = picture;
  const cells = rows.flatMap((row) => {
    const { tasks, values } = metric.matrices[row.index];
    return values.flatMap((own, down) => own.flatMap((value, across) => (value === null ? [] : { row, value, down, across, tasks })));
  });
  const [least, most] = metric.percent ? [0, 1] : [Math.min, Math.max].map((pick) => cells.reduce((a, cell) => pick(a, cell.value), cells[0].value));
  const [side, margin] = [170, 38];
  const captions = rows.map((row) => [metric.names[row.index], ...wrapped(row.given, side + margin, 10)]);
  const top = 8 + 13 * Math.max(...captions.map((lines) => lines.length));
  const [width, height] = [side + margin + 12, top + side + margin];
  const columns = Math.max(1, Math.min(rows.length, Math.floor(figure.clientWidth / width)));

  const panels = rows.map((row, place) => {
    const { tasks } = metric.matrices[row.index];
    const step = side / tasks.length;
    const small = { "font-size": 10, "text-anchor": "middle" };
    const parts = captions[place].map((line, index) => svg("text", { x: -margin + 4, y: 13 * (index + 1) - top, "font-size": index ? 10 : 13 }, line));
    for (const { value, down, across } of cells.filter((cell) => cell.row === row)) {
      const share = (value - least) / (most - least || 1);
      const said = `${row.name}\ntask ${tasks[across]}, after task ${tasks[down]}: ${inWords(metric, value)}${metric.percent ? "%" : ""}`;
      const box = { x: across * step, y: down * step, width: step, height: step, fill: `hsl(205, 80%, ${95 - 68 * share}%)` };
      parts.push(svg("rect", box, svg("title", {}, said)));
      const place = { x: (across + 0.5) * step, y: (down + 0.5) * step + 3.5, fill: share > 0.6 ? "white" : INK, "pointer-events": "none" };
      if (metric.percent && tasks.length <= 6) parts.push(svg("text", { ...small, ...place }, inWords(metric, value)));
    }
    for (const at of tasks.length <= 6 ? tasks.keys() : [0, tasks.length - 1]) {
      parts.push(svg("text", { ...small, x: (at + 0.5) * step, y: side + 12 }, tasks[at]));
      parts.push(svg("text", { ...small, x: -4, y: (at + 0.5) * step + 3.5, "text-anchor": "end" }, tasks[at]));
    }
    parts.push(svg("text", { ...small, x: side / 2, y: side + 25 }, "task scored"));
    parts.push(svg("text", { ...small, transform: `translate(-25 ${side / 2}) rotate(-90)` }, "after learning task"));
    return svg("g", { transform: `translate(${(place % columns) * width + margin} ${Math.floor(place / columns) * height + top})` }, ...parts);
  });
  const drawing = sheet(columns * width, Math.ceil(rows.length / columns) * height, ...panels);
  const range = metric.percent ? "0% to 100%" : `${least} to ${most}`;
  const caption = `What each row forgot: ${metric.title} on each task, after each task`;
  const notes = [`Colours go from light to dark over ${range}. Read down a column to see what became of its task.`, ...picture.notes];
  figure.querySelector(".matrices").replaceChildren(drawing);
  figure.querySelector("figcaption").textContent = caption;
  figure.querySelector(".note").textContent = notes.filter(Boolean).join(" ");
  figure.offers = {
    metric,
    drawing: () => drawing.cloneNode(true),
    legend: [],
    csv: [["learner", "after_task", "task_scored", "mean"], ...cells.map((c) => [c.row.name, c.tasks[c.down], c.tasks[c.across], c.value])],
  };
}
