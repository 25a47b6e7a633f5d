// Parts that any report may use.

import { h } from "./dom.js";

/** In UTC, since a report's readers are in several places. */
export const moment = (seconds) => `${new Date(seconds * 1000).toISOString().slice(0, 19).replace("T", " ")} UTC`;

/** Each row is its name and then its cells. On a phone, each cell shows its own heading. */
export function figureTable(headings, rows) {
  const cell = (content, index) => h(`td.${content ? "" : "none"}`, { "data-heading": headings[index + 1] }, content || "–");
  return h(
    "table.figures",
    h("thead", h("tr", headings.map((heading) => h("th", { scope: "col" }, heading)))),
    h("tbody", rows.map(([name, ...cells]) => h("tr", h("th", { scope: "row" }, name), cells.map(cell)))),
  );
}
