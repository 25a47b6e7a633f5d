// The report of `gpuvitals run`: how it ended, what limited it, and what it used.

import { h, section } from "./dom.js";
import { pipelineSection, tailExplains } from "./pipelines.js";
import { figureTable, known, moment } from "./report_parts.js";
import { comparisonSection, OUTCOMES } from "./run_comparison.js";
import { timelineSection } from "./run_timeline.js";
import { hasCause } from "./tail.js";
import { adviceOf, amount, celsius, count, duration, percent, pipelineName, size, watts } from "./words.js";

export function draw(report) {
  return [
    hero(report),
    report.comparison && comparisonSection(report),
    report.pipelines.length > 0 && unfolded(asDiagnosis(report), report),
    timelineSection(report),
    gpuSection(report.gpus),
    poolSection(report),
    h("p.quiet.made", `Made by gpuvitals ${report.version}.`),
  ].filter(Boolean);
}

/** A fold would hide its content from a printout, and from a screenshot in a ticket. */
function unfolded(diagnosis, report) {
  const drawn = pipelineSection(diagnosis, report.queue_full_ratio);
  for (const fold of drawn.querySelectorAll("details")) {
    fold.open = true;
    fold.toggleAttribute("data-drawn-open", true);
  }
  return drawn;
}

const misses = ({ latency, objectives }) => Object.entries(objectives).some(([name, seconds]) => latency?.[name] > seconds);
const isLate = (verdict) => [verdict, ...verdict.stages].some(misses);

/** The run in the form that the status page draws. */
function asDiagnosis({ pipelines }) {
  return {
    pipelines,
    findings: pipelines.filter(isLate).map(({ owner, pipeline, variant }) => ({ role: "late", severity: "warning", labels: { owner, pipeline, variant } })),
  };
}

/** What a reader should know first: a failure, then the comparison, then what limits the run. */
function headline({ ending, comparison, pipelines, pools }) {
  const stalled = pipelines.find(({ state }) => state === "stalled");
  const verdict = stalled ?? pipelines.find((each) => each.bound) ?? pipelines.find(hasCause) ?? pipelines[0];
  const ofTail = verdict && tailExplains(verdict);
  const { summary, advice } = (ofTail ? verdict.tail : verdict) ?? {};
  const found = verdict && (pipelines.length > 1 ? `${pipelineName(verdict)}: ${summary}` : summary);
  if (ending.exit_code !== 0 && !ending.interrupted_by) {
    const ooms = pools.reduce((sum, pool) => sum + (pool.ooms ?? 0), 0);
    return ["critical", "Failed", ending.summary, ooms ? `It had ${count(ooms, "out-of-memory error")} on a GPU.` : found];
  }
  if (comparison) {
    const { tone, label } = OUTCOMES[comparison.outcome];
    return [tone, label, comparison.summary.replace(`${label}: the`, "The"), found];
  }
  if (!verdict) return ["unknown", "No verdict", "Nothing was timed.", "It ran no stage, and no Python in it was seen to work for half a second."];
  if (stalled) return ["limited", "Stalled", found, advice];
  if (ofTail) return ["limited", "Slow items", found, advice];
  const text = adviceOf(verdict);
  if (verdict.bound) return [verdict.bound === "gpu" && verdict.rank == null ? "working" : "limited", "Bottleneck", found, text];
  if (pipelines.some(isLate)) return ["limited", "Late", "It misses a latency objective.", found];
  return pipelines.every(({ state }) => state === "clear") ? ["ok", "No bottleneck", found, text] : ["unknown", "No verdict", found, text];
}

function hero(report) {
  const [tone, label, title, text] = headline(report);
  const { ending, gpus } = report;
  const [endTone, end] = ending.interrupted_by ? ["limited", "Interrupted"] : ending.exit_code === 0 ? ["ok", "Finished"] : ["critical", ending.signal ? "Killed" : "Failed"];
  const fact = (kind, name, word, detail) => h(`div.${kind}`, h("dt", name), h("dd", h("b", word), h("span", detail)));
  const busy = gpus.map((gpu) => gpu.utilization_ratio).filter((share) => share != null);
  const range = [...new Set([Math.min(...busy), Math.max(...busy)].map(percent))].join(" to ");
  return h(
    `section.hero.card.${tone}`,
    h("div.verdict", h("span.eyebrow", label), h("h1", title), text && h("p", text)),
    h(
      "dl.questions",
      fact(endTone, "Command", end, ending.summary),
      fact("plainly", "It ran for", duration(report.seconds), `From ${moment(report.started)}, on ${count(report.cores, "core")}.`),
      fact("plainly", "GPUs", busy.length ? `${range} busy` : gpus.length ? "Use unknown" : "None seen", gpus.length ? `It used ${count(gpus.length, "GPU")}.` : "It was not seen to use one."),
    ),
  );
}

function gpuSection(gpus) {
  const row = (gpu) => [
    [gpu.gpu == null ? "No readings" : `GPU ${gpu.gpu} · ${gpu.name}`, h("code", gpu.uuid)],
    known(gpu.utilization_ratio, percent),
    known(gpu.peak_memory_bytes, (peak) => (gpu.memory_total_bytes ? `${size(peak)} of ${size(gpu.memory_total_bytes)}` : size(peak))),
    known(gpu.power_watts, watts),
    known(gpu.peak_temperature_celsius, celsius),
    Object.entries(gpu.throttled).map(([reason, share]) => `${reason} ${percent(share)}`).join(", "),
  ];
  const headings = ["GPU", "Busy", "Peak memory", "Mean power", "Hottest", "Held back by"];
  return gpus.length > 0 && section("GPUs", "the whole GPU, with any other program on it", h("div.card", figureTable(headings, gpus.map(row))));
}

function poolSection({ pools, gpus }) {
  const trouble = (times) => known(times, () => h(`span.${times ? "over" : ""}`, amount(times)));
  const row = (pool) => {
    const index = gpus.find(({ uuid }) => uuid === pool.uuid)?.gpu;
    return [
      [pool.program, h("span.quiet", `${pool.framework} on ${pool.mig_uuid ?? (index == null ? pool.uuid : `GPU ${index}`)}`)],
      known(pool.allocated_bytes, size),
      known(pool.reserved_bytes, size),
      known(pool.fragmentation_ratio, percent),
      trouble(pool.retries),
      trouble(pool.ooms),
    ];
  };
  const headings = ["Pool", "Peak allocated", "Peak reserved", "Worst fragmentation", "Retries", "Out of memory"];
  return pools.length > 0 && section("GPU memory pools", "the highest readings", h("div.card", figureTable(headings, pools.map(row))));
}
