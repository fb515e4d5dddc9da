"use strict";

// One plot, drawn by Bokeh, which reads markup in any label that is not its PlainText. The readout serves the mouse,
// touch and the keyboard alike.
class Plot {
  constructor(figure) {
    this.figure = figure;
    figure.plot = this;
    this.area = figure.querySelector(".plot");
    this.ring = figure.querySelector(".ring");
    this.readout = figure.querySelector(".readout");
    this.series = [];
    this.drawn = Promise.resolve();
    for (const type of ["pointermove", "pointerdown"]) this.area.addEventListener(type, (event) => this.point(event));
    this.area.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && this.select(null));
    this.area.addEventListener("blur", () => this.select(null));
    this.area.addEventListener("keydown", (event) => this.step(event));
  }

  // `series` is lists of points {x, y, low, high, mean, std, row, name, label, text}. Each is drawn as a line if `joined`.
  show(picture) {
    this.figure.querySelector("figcaption").textContent = picture.caption;
    this.say(picture.notes);
    const points = picture.points ?? picture.series.flat();
    this.figure.offers = {
      metric: picture.metric,
      drawing: () => this.drawing(),
      legend: new Map(points.map((point) => [point.row, point.name])),
      csv: [["learner", picture.xName, "mean", "std", "given"], ...points.map((p) => [p.name, p.x, p.mean, p.std, p.row.given])],
    };
    this.area.setAttribute("aria-label", picture.caption);
    this.area.setAttribute("aria-busy", "true");
    this.wanted = picture;
    this.drawn = this.drawn.then(() => this.wanted === picture && this.draw(picture)).catch(console.error);
  }

  say(notes) {
    this.figure.querySelector(".note").textContent = notes.filter(Boolean).join(" ");
  }

  drawing() {
    if (!this.view) return sheet(0, 0);
    return new DOMParser().parseFromString(this.view.export("svg").ctx.get_serialized_svg(true), "image/svg+xml").documentElement;
  }

  async draw(picture) {
    this.select(null);
    const previous = this.view?.model.document;
    this.view = null;
    previous?.views_manager.clear();
    previous?.clear();
    this.series = picture.series.filter((points) => points.length);
    const points = this.series.flat();
    if (points.length) {
      const yRange = heightsOf(points, picture);
      if (points.some((point) => point.y < yRange[0])) {
        for (const point of points) [point.y, point.high] = [point.y, point.high].map((y) => Math.max(y, yRange[0] * 1.2));
        this.say([...picture.notes, "Values below the axis are drawn at its foot."]);
      }
      const plot = Bokeh.Plotting.figure({
        sizing_mode: "stretch_both",
        tools: [],
        toolbar_location: null,
        x_axis_type: picture.logX ? "log" : "linear",
        y_axis_type: picture.logY ? "log" : "linear",
        x_range: padded(points.map((point) => point.x), picture.logX, picture.joined ? 0.02 : 0.08),
        y_range: yRange,
        x_axis_label: picture.xLabel,
        y_axis_label: new Bokeh.PlainText({ text: picture.yLabel }),
        output_backend: "svg",
        outline_line_color: null,
      });
      styleAxes(plot, picture);
      const floor = (point) => Math.max(point.low, yRange[0]);
      this.traced = picture.joined ? drawLines(plot, this.series, floor) : drawPoints(plot, points, floor);
      this.view = await Bokeh.Plotting.show(plot, this.area.querySelector(".drawing"));
      await this.view.ready;
    }
    // Bokeh's drawing goes blank when a page is laid out for paper, so a picture of it stands by.
    const printed = this.view && Object.assign(new Image(), { className: "printed", alt: "", src: addressOf(this.drawing()) });
    this.area.querySelector(".printed")?.remove();
    if (printed) this.area.append(printed);
    if (this.wanted === picture) this.area.setAttribute("aria-busy", "false");
  }

  place(point) {
    return [this.view.frame.x_scale.compute(point.x), this.view.frame.y_scale.compute(point.y)];
  }

  point(event) {
    if (!this.view) return;
    const box = this.area.getBoundingClientRect();
    let [nearest, least] = [null, 60];
    this.series.forEach((points, line) =>
      points.forEach((point, index) => {
        const [x, y] = this.place(point);
        const distance = Math.hypot(box.left + x - event.clientX, box.top + y - event.clientY);
        if (distance < least) [nearest, least] = [{ line, index }, distance];
      }),
    );
    this.select(nearest);
  }

  step(event) {
    if (event.key === "Escape") this.select(null);
    const moves = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
    const move = { ...moves, PageUp: [0, -50], PageDown: [0, 50], Home: [0, -Infinity], End: [0, Infinity] }[event.key];
    if (!move || !this.view || event.altKey || event.metaKey) return;
    event.preventDefault();
    const within = (index, list) => Math.max(0, Math.min(index, list.length - 1));
    const from = this.selected ?? { line: -move[0], index: Number.isFinite(move[1]) ? -move[1] : 0 };
    const line = within(from.line + move[0], this.series);
    this.select({ line, index: within(from.index + move[1], this.series[line]) });
  }

  select(selected) {
    const points = selected ? this.series[selected.line] : [];
    if (this.view && this.traced && selected?.line !== this.selected?.line) this.traced.data = lineData([points]);
    this.selected = selected;
    this.ring.hidden = !selected;
    const point = points[selected?.index];
    if (this.readout.textContent !== (point?.text ?? "")) this.readout.textContent = point?.text ?? "";
    if (!point) return;
    const [x, y] = this.place(point);
    const { offsetWidth: width, offsetHeight: height } = this.readout;
    const left = Math.max(0, Math.min(x - width / 2, this.area.clientWidth - width));
    Object.assign(this.ring.style, { left: `${x}px`, top: `${y}px` });
    Object.assign(this.readout.style, { left: `${left}px`, top: `${y > height + 16 ? y - height - 16 : y + 16}px` });
  }
}

// A band may reach below zero, where neither a logarithmic axis nor an error can follow.
function heightsOf(points, picture) {
  const ys = points.map((point) => point.y);
  const largest = ys.reduce((a, b) => Math.max(a, b));
  if (picture.logY) return padded(largest > 0 ? ys.filter((y) => y > largest * 1e-8) : [1], true);
  const [low, high] = padded(points.flatMap((point) => [point.low, point.high]), false);
  return [ys.every((y) => y >= 0) ? Math.max(0, low) : low, high];
}

function padded(values, logarithmic, share = 0.06) {
  const [to, from] = logarithmic ? [Math.log10, (power) => 10 ** power] : [Number, Number];
  const [low, high] = [Math.min, Math.max].map((pick) => to(values.reduce((a, b) => pick(a, b))));
  const margin = (high - low) * share || (logarithmic ? 0.5 : Math.abs(high) * 0.1 || 1);
  return [from(low - margin), from(high + margin)];
}

function styleAxes(plot, picture) {
  const [xAxis, yAxis] = [plot.below[0], plot.left[0]];
  for (const axis of [xAxis, yAxis]) {
    axis.setv({ axis_label_text_font_style: "normal", major_label_text_font_size: "12px", minor_tick_line_color: null });
    axis.formatter = new Bokeh.PrintfTickFormatter({ format: "%.6g" });
  }
  if (picture.joined) xAxis.ticker.setv({ min_interval: 1, desired_num_ticks: 5 });
  if (picture.logY) yAxis.ticker.setv({ desired_num_ticks: 4 });
  if (picture.percent) yAxis.formatter = new Bokeh.NumeralTickFormatter({ format: "0.[00]%" });
}

function lineData(series) {
  const lines = series.filter((points) => points.length);
  return {
    xs: lines.map((points) => points.map((point) => point.x)),
    ys: lines.map((points) => points.map((point) => point.y)),
    colour: lines.map((points) => points[0].row.colour),
  };
}

// Returns the source of the thicker line that follows the readout.
function drawLines(plot, series, floor) {
  const around = (points, upper, lower) => [...points.map(upper), ...points.map(lower).reverse()];
  plot.patches({
    xs: series.map((points) => around(points, (point) => point.x, (point) => point.x)),
    ys: series.map((points) => around(points, (point) => point.high, floor)),
    fill_color: lineData(series).colour,
    fill_alpha: series.length > 8 ? 0.06 : 0.1,
    line_color: null,
  });
  for (const dash of new Set(series.map((points) => points[0].row.dash.join(" ")))) {
    const { xs, ys, colour } = lineData(series.filter((points) => points[0].row.dash.join(" ") === dash));
    plot.multi_line({ xs, ys, line_color: colour, line_width: 1.5, line_dash: { value: dash || "solid" } });
  }
  const source = new Bokeh.ColumnDataSource({ data: lineData([]) });
  plot.multi_line({ field: "xs" }, { field: "ys" }, { source, line_color: { field: "colour" }, line_width: 4 });
  // A few markers on each line, staggered, so that lines which run together do not hide each other's.
  const marked = series.flatMap((points, line) => {
    const step = points.length < 20 ? 1 : Math.floor(points.length / 6);
    return points.filter((_, index) => index % step === Math.floor((line * step) / series.length));
  });
  drawMarkers(plot, marked, 7);
  return source;
}

function drawPoints(plot, points, floor) {
  const [x, y] = [points.map((point) => point.x), points.map((point) => point.y)];
  const [y0, y1] = [points.map(floor), points.map((point) => point.high)];
  plot.segment({ x0: x, y0, x1: x, y1, line_color: points.map((point) => point.row.colour), line_alpha: 0.5 });
  drawMarkers(plot, points, 11);
  const font = { text_font_size: "11px", text_color: "#1b1f24", text_baseline: "middle" };
  plot.text({ x, y, text: points.map((point) => point.label), x_offset: 8, ...font });
  return null;
}

function drawMarkers(plot, points, size) {
  plot.scatter({
    x: points.map((point) => point.x),
    y: points.map((point) => point.y),
    marker: points.map((point) => point.row.marker),
    line_color: points.map((point) => point.row.colour),
    fill_color: points.map((point) => point.row.colour),
    line_width: 1.5,
    size,
  });
}
