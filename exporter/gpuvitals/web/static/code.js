// The lines of code that take the time of a bottleneck, or the extra time of slow items.

import { h } from "./dom.js";
import { percent } from "./words.js";

const MOST_LINES = 5;

export function codeLines(heading, lines) {
  const row = ({ function: name, file, line, calls, share }) =>
    h(
      "li",
      h("b", percent(share)),
      h("div.bar", h("i.unsplit", { style: `width: ${100 * share}%` })),
      h("span", h("code", name), h("span.quiet", ` ${file}:${line}`), calls && [h("span.quiet", " → "), h("code", calls)]),
    );
  return lines.length > 0 && h("div.code", h("span.quiet", heading), h("ol", lines.slice(0, MOST_LINES).map(row)));
}
