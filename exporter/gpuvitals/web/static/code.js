// The lines of code that take the time of a bottleneck, or the extra time of slow items.

import { h } from "./dom.js";
import { percent } from "./words.js";

const MOST_LINES = 5;

/** Such as "load app.py:12 → json.loads". */
export const codePlace = ({ function: name, file, line, calls }) => [
  h("code", name),
  h("span.quiet", ` ${file}:${line}`),
  calls && [h("span.quiet", " → "), h("code", calls)],
];

export function codeLines(heading, lines) {
  const row = (code) =>
    h("li", h("b", percent(code.share)), h("div.bar", h("i.unsplit", { style: `width: ${100 * code.share}%` })), h("span", codePlace(code)));
  return lines.length > 0 && h("div.code", h("span.quiet", heading), h("ol", lines.slice(0, MOST_LINES).map(row)));
}
