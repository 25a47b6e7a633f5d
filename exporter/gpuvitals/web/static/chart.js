// Readings over time, with their scale, for an incident or a report.

import { h } from "./dom.js";

const [WIDTH, HEIGHT] = [600, 100];
const COLOURS = ["blue", "orange", "green", "violet", "red", "teal", "amber", "quiet"];
/** Further lines repeat the colours. */
export const MOST_LINES = COLOURS.length;

/**
 * `times` are seconds, in order, and `ends` names the first and the last of them.
 * Each of `lines` is {values, name?, colour?}, with one value or null for each time.
 * `mark` is a time at which to draw an upright line.
 */
export function chart({ title, times, ends, lines, format, top, mark }) {
  const known = lines.filter(({ values }) => values.some((value) => value != null));
  if (!known.length) return null;
  const highest = Math.max(top ?? 0, ...known.flatMap(({ values }) => values.map((value) => value ?? 0))) || 1;
  const x = (time) => ((WIDTH * (time - times[0])) / (times.at(-1) - times[0] || 1)).toFixed(1);
  const y = (value) => (HEIGHT - 2 - ((HEIGHT - 4) * value) / highest).toFixed(1);
  // A missing reading leaves a gap, never a zero. A reading between two gaps is a dot.
  const path = (values) =>
    values.map((value, index) => (value == null ? "" : `${values[index - 1] == null ? "M" : "L"}${x(times[index])} ${y(value)}h0`)).join("");
  const colour = (line, index) => `color: var(--${line.colour ?? COLOURS[index % COLOURS.length]})`;
  return h(
    "figure.chart",
    h("figcaption", h("b", title), known.map((line, index) => line.name && h("span", h("i", { style: colour(line, index) }), h("bdi", line.name)))),
    h("div.scale", h("span", format(highest)), h("span", format(0))),
    h(
      "svg",
      { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": title },
      known.map((line, index) => h("path.line", { d: path(line.values), style: colour(line, index) })),
      mark != null && h("path.line.mark", { d: `M${x(mark)} 0V${HEIGHT}` }),
    ),
    h("div.ends", ends.map((text) => h("span", text))),
  );
}
