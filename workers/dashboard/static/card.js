// Draws what cards.js describes. A card lasts as long as the page, so its chart keeps the focus.

import { Chart } from "./chart.js";
import { html, pill, svg, update } from "./dom.js";

export class Card {
  #summary = html("div", {});
  #dial = html("div", { class: "dial" });
  #chart = new Chart();
  element = html("article", { hidden: "" }, this.#summary, this.#dial, this.#chart.element);

  show(content, at) {
    this.element.hidden = !content;
    if (!content) return;
    const { title, wide, tone, value, unit, badge, note, chart, ring } = content;
    this.element.className = ["card", wide && "wide", tone].filter(Boolean).join(" ");
    this.element.setAttribute("aria-label", title);
    update(
      this.#summary,
      html("h2", {}, title),
      html(
        "p",
        { class: "figure" },
        html("b", {}, value),
        unit && html("span", {}, unit),
        badge && pill(badge, "good"),
      ),
      html("p", { class: "note" }, note),
    );
    this.#dial.hidden = !ring;
    this.#chart.element.hidden = !chart;
    if (ring) update(this.#dial, dial(ring));
    if (chart) this.#chart.show(title, { at, ...chart });
  }
}

function dial({ share, label, caption, footer }) {
  const circle = { cx: 80, cy: 80, r: 70, pathLength: 1 };
  const ring = svg(
    "svg",
    { viewBox: "0 0 160 160", role: "img", "aria-label": `${label} ${caption}` },
    svg("circle", { ...circle, class: "track" }),
    share > 0 && svg("circle", { ...circle, class: "arc", "stroke-dasharray": `${share} 1` }),
    svg("text", { x: 80, y: 84, class: "label" }, label),
    svg("text", { x: 80, y: 104 }, caption),
  );
  return [ring, html("p", { class: "note" }, footer)];
}
