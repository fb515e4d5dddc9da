"use strict";

const COSTS = {
  time: { name: "training time", xLabel: "training time in seconds", xName: "train_seconds", column: "training time" },
  bytes: { name: "stored bytes", xLabel: "stored megabytes", xName: "stored_megabytes", column: "stored" },
};
const MOST_POINTS_UNSMOOTHED = 200;

function legendSwitch(row) {
  const label = makeSwitch(row.key, `${row.rank ? `${row.rank}. ` : ""}${row.name}`);
  label.lastChild.append(Object.assign(document.createElement("small"), { textContent: row.given }));
  label.firstChild.after(svg("svg", { width: 38, height: 14, viewBox: "-19 -7 38 14", "aria-hidden": true }, ...swatch(row)));
  label.append(document.createElement("output"));
  return label;
}

function valueInWords(metric, curve, at) {
  return `${inWords(metric, curve.mean[at])}${metric.percent ? "%" : ""}${curve.std ? ` ± ${inWords(metric, curve.std[at])}` : ""}`;
}

function inWords(metric, value) {
  return metric.percent ? (100 * value).toFixed(1) : String(value);
}

function readout(row, ...lines) {
  return [...lines, row.given].filter(Boolean).join("\n");
}

function movingMean(values, reach) {
  return values.map((_, at) => {
    const near = values.slice(Math.max(0, at - reach), at + reach + 1);
    return near.reduce((a, b) => a + b) / near.length;
  });
}

// Smoothing changes only the drawn line. A readout is always that task's own value.
function curvesPicture(board, metric, rows, isSmooth) {
  const series = rows.map((row) => {
    const [curve, name] = [metric.curves[row.index], metric.names[row.index]];
    if (!curve) return [];
    const reach = isSmooth ? Math.ceil(curve.mean.length / 70) : 0;
    const [ys, spreads] = [curve.mean, curve.std ?? curve.mean.map(() => 0)].map((values) => movingMean(values, reach));
    return board.tasks[curve.tasks].map((x, at) => ({
      ...{ x, y: ys[at], low: ys[at] - spreads[at], high: ys[at] + spreads[at], mean: curve.mean[at], std: curve.std?.[at] },
      ...{ row, name, text: readout(row, name, `task ${x}: ${valueInWords(metric, curve, at)}`) },
    }));
  });
  const lacking = rows.filter((row) => !metric.curves[row.index]);
  return {
    series,
    joined: true,
    caption: `${metric.title} against task, ${board.spread}${isSmooth ? ", smoothed" : ""}`,
    notes: [rows.length ? listed("Not measured for", lacking) : "Choose a row to see its curve."],
    xLabel: "task",
    xName: "task",
    logY: metric.curvesLog,
    percent: metric.percent,
  };
}

function costPicture(board, metric, rows, kind) {
  const points = rows.flatMap((row) => {
    const [score, cost, name] = [metric.scores[row.index], row.costs[kind], metric.names[row.index]];
    if (!score || !cost) return [];
    const [low, high] = [score.mean - score.std, score.mean + score.std];
    const text = readout(row, name, `${score.text}, ${cost.text}`);
    return { ...score, x: cost.value, y: score.mean, low, high, row, name, text, label: String(row.rank ?? "") };
  });
  const lacking = rows.filter((row) => !points.some((point) => point.row === row));
  return {
    ...COSTS[kind],
    points,
    series: [points.toSorted((a, b) => a.x - b.x)],
    caption: `${metric.title} ${metric.span} against ${COSTS[kind].name}, ${board.spread}`,
    notes: ["Numbers are ranks.", listed("The score or the cost is unknown for", lacking), board.caveats[kind]],
    logX: true,
    logY: metric.scoresLog,
    percent: metric.percent,
  };
}

function listed(opening, rows) {
  return rows.length ? `${opening} ${rows.map((row) => row.name).join(", ")}.` : "";
}

// A benchmark's plots, of the rows and columns that its first table shows, in that order.
class Explorer {
  constructor(section, chooser, onChange) {
    this.board = JSON.parse(section.querySelector(".plotted").textContent);
    this.board.rows.forEach((row, index) => (row.index = index));
    this.chooser = chooser;
    this.panel = section.querySelector(".explore");
    this.legend = this.panel.querySelector(".switches");
    this.switches = this.board.rows.map(legendSwitch);
    this.legend.append(...this.switches);
    this.panel.hidden = false;
    this.plots = [...this.panel.querySelectorAll("figure:has(.plot)")].map((figure) => new Plot(figure));
    this.matrices = this.panel.querySelector("[data-kind=matrix]");
    [this.metric, this.task, this.smooth] = ["metric", "task", "smooth"].map((name) => this.panel.querySelector(`[name=${name}]`));
    this.metric.append(...this.board.metrics.map((metric) => new Option(metric.name, metric.key)));
    this.isLong = this.board.tasks.some((tasks) => tasks.length > MOST_POINTS_UNSMOOTHED);
    this.task.addEventListener("input", () => (this.readOut(), onChange(false)));
    for (const control of [this.metric, this.smooth]) control.addEventListener("change", () => onChange());
    this.legend.addEventListener("change", () => chooser.choose(chooser.checked(this.legend)));
  }

  load(query) {
    this.metric.selectedIndex = Math.max(0, this.board.metrics.findIndex((metric) => metric.name === query.get("metric")));
    this.task.value = query.get("task") ?? "";
    this.smooth.checked = query.has("smooth") ? query.get("smooth") === "1" : this.isLong;
  }

  save(query) {
    if (this.metric.selectedIndex) query.set("metric", this.board.metrics[this.metric.selectedIndex].name);
    if (this.task.value) query.set("task", this.task.value);
    if (this.smooth.checked !== this.isLong) query.set("smooth", Number(this.smooth.checked));
  }

  redraw() {
    const { board, chooser } = this;
    const [hidden, options] = [chooser.hiddenColumns, [...this.metric.options]];
    for (const option of options) option.hidden = option.disabled = hidden.has(option.value);
    if (this.metric.selectedOptions[0].hidden) this.metric.selectedIndex = Math.max(0, options.findIndex((option) => !option.hidden));
    const metric = board.metrics[this.metric.selectedIndex];
    const rows = chooser.shown.flatMap((key) => board.rows.filter((row) => row.key === key));
    const curved = chooser.rows ? rows : rows.slice(0, board.mostCurves);
    for (const label of this.switches) label.control.checked = curved.some((row) => row.key === label.control.value);

    this.panel.querySelector(".meaning").textContent = metric.meaning;
    const some = (shown) => (shown.length < board.rows.length ? `${shown.length} of the ${board.rows.length} rows are shown.` : "");
    const completed = (picture, shown) => ({ ...picture, metric, yLabel: metric.title, notes: [some(shown), ...picture.notes, board.caveats.all] });
    for (const plot of this.plots) {
      const kind = plot.figure.dataset.kind;
      plot.figure.hidden = kind in COSTS && chooser.tables[0].headings.some((h) => h.hidden && h.textContent === COSTS[kind].column);
      const [picture, shown] = kind in COSTS ? [costPicture(board, metric, rows, kind), rows] : [curvesPicture(board, metric, curved, this.smooth.checked), curved];
      if (!plot.figure.hidden) plot.show(completed(picture, shown));
    }
    showMatrices(this.matrices, completed({ notes: [] }, rows), rows.filter((row) => metric.matrices[row.index]));
    this.readOut();
  }

  readOut() {
    const metric = this.board.metrics[this.metric.selectedIndex];
    this.switches.forEach((label, index) => {
      const curve = metric.curves[index];
      const at = curve ? this.board.tasks[curve.tasks].indexOf(Number(this.task.value)) : -1;
      label.querySelector("output").textContent = !this.task.value ? "" : at < 0 ? "not measured" : valueInWords(metric, curve, at);
    });
  }
}
