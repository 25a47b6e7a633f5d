// A run beside its baseline.

import { h, section } from "./dom.js";
import { figureTable, moment } from "./report_parts.js";
import { amount, duration, percent, pipelineName, size } from "./words.js";

export const OUTCOMES = {
  worse: { tone: "critical", label: "Regression" },
  better: { tone: "ok", label: "Better than the baseline" },
  same: { tone: "ok", label: "No regression" },
  unsure: { tone: "limited", label: "Unsure" },
  incomparable: { tone: "critical", label: "Not compared" },
};
const TIMES = { mean_seconds: "Mean", p50_seconds: "p50", p95_seconds: "p95", p99_seconds: "p99" };
const OTHERS = {
  items_per_second: ["Throughput", (rate) => `${amount(rate)}/s`],
  run_seconds: ["Run time", duration],
  run_cpu_seconds: ["CPU time", duration],
  error_ratio: ["Error rate", (share) => `${amount(100 * share)}%`],
  peak_memory_bytes: ["Peak memory", size],
  peak_gpu_memory_bytes: ["Peak GPU memory", size],
};

export function comparisonSection({ comparison, pipelines }) {
  const { changes, notes } = comparison;
  const several = new Set(changes.filter(({ pipeline }) => pipeline).map(pipelineName)).size > 1;
  const place = (change) => [several && change.pipeline && pipelineName(change), change.stage].filter(Boolean).join(": ");
  const doubts = [...new Set(changes.map(({ doubt }) => doubt).filter(Boolean))];
  const mark = ({ doubt }) => doubt && h("sup", doubts.indexOf(doubt) + 1);

  const totals = changes.filter(({ figure }) => figure in OTHERS).map((change) => {
    const [name, format] = OTHERS[change.figure];
    return h("li", h("span", name, change.stage != null && ` of ${place(change)}`), judged(change, format, mark));
  });
  const stages = new Map();
  for (const change of changes.filter(({ figure }) => figure in TIMES)) {
    const name = change.stage == null ? [place(change), "End to end"].filter(Boolean).join(": ") : place(change);
    stages.set(name, { ...stages.get(name), [change.figure]: judged(change, duration, mark) });
  }
  const rows = [...stages].map(([name, cells]) => [name, ...Object.keys(TIMES).map((figure) => cells[figure])]);
  const verdicts = (name, lines) => h("div", h("dt", name), h("dd", lines.length ? lines.map((line) => h("p", line)) : "No verdict."));

  return section(
    "Before and after",
    `against the run of ${moment(comparison.baseline_started)}, at a tolerance of ${percent(comparison.tolerance)}`,
    h(
      "div.card.comparison",
      h("dl.verdicts", verdicts("Before", comparison.baseline_verdicts), verdicts("After", pipelines.map((each) => `${each.pipeline}: ${each.summary}`))),
      notes.length > 0 && h("ul.notes", notes.map((note) => h("li", note))),
      totals.length > 0 && h("ul.totals", totals),
      rows.length > 0 && figureTable(["Time for an item", ...Object.values(TIMES)], rows),
      doubts.length > 0 && h("p.doubts.quiet", doubts.map((doubt, index) => h("span", h("sup", index + 1), ` Unsure: ${doubt}.`))),
    ),
  );
}

function judged(change, format, mark) {
  const { baseline, now, outcome } = change;
  const by = baseline ? `${now < baseline ? "−" : "+"}${percent(Math.abs(now / baseline - 1))} ` : "";
  const tone = { worse: "critical", better: "ok" }[outcome] ?? "unknown";
  return h(`div.change.${tone}`, { "data-outcome": outcome }, h("span", h("span.quiet", `${format(baseline)} → `), h("b", format(now))), h("small", by, outcome === "same" ? "ok" : outcome, mark(change)));
}
