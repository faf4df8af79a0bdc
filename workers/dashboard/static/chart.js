// A line chart. Its legend reads out the values under the pointer, or under the arrow keys.

import { empty, html, svg, update } from "./dom.js";
import { clock, moment } from "./format.js";

const MARGIN = { top: 8, right: 4, bottom: 20 };
const LETTER_WIDTH = 6.6;
const TICK_HEIGHT = 22;
const SHORTEST_SECONDS = 30;

export class Chart {
  #plot = html("div", { class: "plot", tabindex: 0, role: "img" });
  #legend = html("div", { class: "legend" });
  #data = null;
  #cursor = null; // from 0 at the left edge to 1 at the right
  #left = 0;

  constructor() {
    this.element = html("div", { class: "chart" }, this.#plot, this.#legend);
    const on = (type, locate) => this.#plot.addEventListener(type, (e) => this.#point(locate(e)));
    const along = (x) => (x - this.#left) / (this.#plot.clientWidth - MARGIN.right - this.#left);
    on("pointermove", (event) => along(event.clientX - this.#plot.getBoundingClientRect().x));
    on("pointerleave", () => null);
    on("blur", () => null);
    on("keydown", ({ key }) => {
      const step = { ArrowLeft: -0.02, ArrowRight: 0.02 }[key];
      return step ? (this.#cursor ?? 1) + step : null;
    });
    new ResizeObserver(() => this.#draw()).observe(this.#plot);
  }

  /** `series` are `{ name, values, style }`, with a value or null for each time in `at`. */
  show(title, data) {
    this.#plot.setAttribute("aria-label", `${title} over time. The arrow keys read out values.`);
    this.#data = data;
    this.#draw();
  }

  #point(cursor) {
    this.#cursor = cursor === null ? null : Math.min(Math.max(cursor, 0), 1);
    this.#legend.setAttribute("aria-live", cursor === null ? "off" : "polite");
    this.#draw();
  }

  #draw() {
    if (!this.#data) return;
    const { at, series, scale, format, tick = format, blank } = this.#data;
    const values = series.flatMap((line) => line.values).filter(Number.isFinite);
    if (!values.length) {
      update(this.#plot, empty(blank ?? "Nothing measured yet"));
      return update(this.#legend);
    }
    const { ticks, place } = scale(values);
    const right = this.#plot.clientWidth - MARGIN.right;
    const floor = this.#plot.clientHeight - MARGIN.bottom;
    const left = (this.#left = 8 + LETTER_WIDTH * Math.max(...ticks.map((t) => tick(t).length)));
    const [end, length] = [at.at(-1), Math.max(at.at(-1) - at[0], SHORTEST_SECONDS)];
    const x = (time) => right - ((end - time) / length) * (right - left);
    const y = (value) => floor - place(value) * (floor - MARGIN.top);
    const every = Math.ceil(((ticks.length - 1) * TICK_HEIGHT) / Math.max(floor, 1));
    const picked = this.#cursor === null ? null : nearest(at, end - (1 - this.#cursor) * length);

    const grid = ticks
      .filter((_, i) => i % every === 0)
      .flatMap((value) => [
        svg("line", { class: "grid", x1: left, x2: right, y1: y(value), y2: y(value) }),
        svg("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, tick(value)),
      ]);
    const times = [
      svg("text", { x: left, y: floor + 16 }, moment((end - length) * 1000)),
      svg("text", { x: right, y: floor + 16, "text-anchor": "end" }, clock(new Date(end * 1000))),
    ];
    const lines = series.toReversed().map(({ values, style }) => {
      const points = values.map((value, i) => Number.isFinite(value) && [x(at[i]), y(value)]);
      return draw(points, style, floor, points[picked]);
    });
    const cursor =
      picked !== null &&
      svg("line", { class: "cursor", x1: x(at[picked]), x2: x(at[picked]), y1: 0, y2: floor });
    update(this.#plot, svg("svg", { "aria-hidden": true }, grid, times, cursor, lines));
    update(
      this.#legend,
      series.map(({ name, values, style }) =>
        html(
          "span",
          { class: `key ${style}` },
          name,
          picked !== null && html("b", {}, format(values[picked])),
        ),
      ),
      picked !== null && html("span", {}, `at ${moment(at[picked] * 1000)}`),
    );
  }
}

function nearest(times, time) {
  const gaps = times.map((other) => Math.abs(other - time));
  return gaps.indexOf(Math.min(...gaps));
}

function draw(points, style, floor, marked) {
  const stretches = [[]];
  for (const point of points) {
    if (point) stretches.at(-1).push(point);
    else stretches.push([]);
  }
  const path = (trace) =>
    stretches
      .filter((stretch) => stretch.length)
      .map(trace)
      .join("");
  return svg(
    "g",
    { class: style },
    svg("path", { class: "area", d: path((s) => `M${s[0][0]},${floor}L${s.join("L")}V${floor}Z`) }),
    svg("path", { class: "line", d: path((s) => `M${s.join("L")}h0`) }), // h0 shows a lone point
    marked && svg("circle", { cx: marked[0], cy: marked[1], r: 3.5 }),
  );
}
