// Parts that any report may use.

import { learnNames } from "./bidi.js";
import { handleClicks, reveal } from "./clicks.js";
import { h, patchChildren } from "./dom.js";

/** Replaces the report's plain text with what `draw` makes of its data. */
export function show(draw) {
  const [page, data] = [document.getElementById("page"), JSON.parse(document.getElementById("data").textContent)];
  const redraw = () => patchChildren(page, h("main", draw(data)));
  learnNames(data);
  redraw();
  handleClicks(page, redraw);
  reveal(location.hash);
}

/** In UTC, since a report's readers are in several places. */
export const moment = (seconds) => `${new Date(seconds * 1000).toISOString().slice(0, 19).replace("T", " ")} UTC`;

/** A table's cell, which stays empty for a reading that is missing. */
export const known = (value, format) => (value == null ? null : format(value));

/** Each row is its name and then its cells. On a phone, each cell shows its own heading. */
export function figureTable(headings, rows) {
  const cell = (content, index) => h(`td.${content ? "" : "none"}`, { "data-heading": headings[index + 1] }, content || "–");
  return h(
    "table.figures",
    h("thead", h("tr", headings.map((heading) => h("th", { scope: "col" }, heading)))),
    h("tbody", rows.map(([name, ...cells]) => h("tr", h("th", { scope: "row" }, name), cells.map(cell)))),
  );
}
