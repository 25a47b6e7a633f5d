// The answer: is it the GPU, its memory, or the pipeline?

import { h, section } from "./dom.js";
import { isLate, tailExplains } from "./pipelines.js";
import { BOUNDS, causeName, count, pipelineName } from "./words.js";

// Each question, with the checks, the bounds and the causes of slow items that answer it.
const QUESTIONS = [
  ["Is it the GPU?", ["gpus", "heat", "power", "xid", "links", "driver"], ["gpu"], ["gpu"]],
  ["Its memory?", ["memory", "ecc"], ["memory"], ["allocator"]],
  ["The pipeline?", ["pipelines", "debug"], ["cpu", "io", "contention"], ["queue", "input", "compute", "wait", "gc", "contention"]],
];
const CHECK_NAMES = { gpus: "GPUs", ecc: "ECC", xid: "Xids", debug: "Debug settings" };
const SIGNS = { critical: "!", warning: "!", limited: "!", ok: "✓", unknown: "?", skipped: "–" };

const sign = (tone) => h("span.sign", { "aria-label": tone }, SIGNS[tone]);
const capital = (text) => text[0].toUpperCase() + text.slice(1);

// These say that some readings are missing, and not that anything is slow or broken.
const isGap = ({ role }) => role === "gap";

const stalled = ({ pipelines }) => pipelines.find((each) => each.state === "stalled");

// A pipeline that keeps its GPU busy is doing what it should, unless it is late or one rank lags.
const limited = ({ pipelines, findings }) =>
  pipelines.filter((each) => each.bound && (each.bound !== "gpu" || each.rank != null || findings.some((finding) => isLate(finding, each))));

export function headline(diagnosis) {
  const [first] = diagnosis.findings;
  // Lateness is a symptom: the verdict of its pipeline has the cause.
  const candidates = [stalled(diagnosis), ...limited(diagnosis)].filter(Boolean);
  const verdict = candidates.find((each) => !first || isGap(first) || isLate(first, each));
  const tone = first?.severity ?? "limited";
  const label = first ? capital(first.severity) : verdict?.bound ? "Bottleneck" : "Stalled";
  if (verdict) {
    return { tone, label, title: `In ${pipelineName(verdict)}, ${verdict.summary}`, text: [verdict.advice, verdict.forecast && `Forecast: ${verdict.forecast.summary}`].filter(Boolean).join(" ") };
  }
  const slow = first && diagnosis.pipelines.find((each) => tailExplains(each) && isLate(first, each));
  if (slow) {
    return { tone, label, title: `In ${pipelineName(slow)}, ${slow.tail.summary.replace(/^Slow /, "slow ")}`, text: slow.tail.advice };
  }
  if (first) return { tone, label, title: first.summary, text: first.next_step };
  const busy = diagnosis.pipelines.filter((each) => each.bound === "gpu").map(pipelineName);
  const aside = busy.length ? ` The GPU sets the pace of ${busy.join(", ")}.` : "";
  const unsure = diagnosis.checks.filter((check) => check.status === "unknown");
  const blind = unsure.find((check) => !check.too_early);
  if (blind) {
    const title = blind.name === "gpus" ? "The GPUs cannot be checked." : "Not everything can be checked.";
    return { tone: "unknown", label: "Unknown", title, text: blind.detail };
  }
  if (unsure.length) return { tone: "unknown", label: "Too early", title: "It is too early to say that all is well.", text: unsure[0].detail };
  const text = `Every check that applies to this node has passed.${aside} Some alerts are not judged here: they are listed under the checks.`;
  return { tone: "ok", label: "Healthy", title: "Nothing is wrong.", text };
}

/** The answer that the slow items of a late pipeline give, if their cause is one of these. */
function answerFromTail({ pipelines, findings }, causes) {
  for (const finding of findings) {
    const verdict = pipelines.find((each) => tailExplains(each) && causes.includes(each.tail.cause) && isLate(finding, each));
    if (!verdict) continue;
    const { cause, queue, stage } = verdict.tail;
    const place = queue || stage ? ` at ${queue || stage}` : "";
    return [finding.severity, "Yes", `Slow items: ${causeName(cause)}${place}, in ${pipelineName(verdict)}.`];
  }
  return null;
}

function answer(diagnosis, names, bounds, causes) {
  const all = diagnosis.findings.filter((finding) => names.includes(finding.check));
  const findings = all.filter((finding) => !isGap(finding));
  const verdict = limited(diagnosis).find((each) => bounds.includes(each.bound));
  const symptom = ({ role }) => role === "late" || role === "symptom";
  const [first] = findings;
  if (verdict && findings.every(symptom)) {
    return [first?.severity ?? "limited", "Yes", `${BOUNDS[verdict.bound]} at ${verdict.bottleneck}${verdict.rank == null ? "" : ` of rank ${verdict.rank}`}, in ${pipelineName(verdict)}.`];
  }
  const fromTail = findings.every(symptom) && answerFromTail(diagnosis, causes);
  if (fromTail) return fromTail;
  if (findings.length === 1 && first.alert === "GpuDriverSlow") {
    return [first.severity, "Perhaps", "Its driver is slow to answer, which need not slow a job."];
  }
  const hurt = diagnosis.pipelines.find(({ rank_cause: cause }) => cause === "gpu_fault" || cause === "network");
  if (hurt && findings.length === 1 && first.alert === "JobHung") {
    return [first.severity, "It has stalled", `${pipelineName(hurt)} waits for rank ${hurt.rank}, whose hardware has a fault.`];
  }
  if (first) {
    const place = first.labels.rank ? ` at rank ${first.labels.rank}` : first.labels.gpu ? ` on GPU ${first.labels.gpu}` : "";
    const others = findings.length > 1 ? `, and ${count(findings.length - 1, "other finding")}` : "";
    return [first.severity, findings.every(symptom) ? "It is late" : "Yes", `${first.alert}${place}${others}.`];
  }
  const stall = names.includes("pipelines") && stalled(diagnosis);
  if (stall) return ["limited", "Perhaps", `${pipelineName(stall)} has stalled or paused${stall.bottleneck ? ` at ${stall.bottleneck}` : ""}.`];
  if (all.length) return ["unknown", "Cannot tell", all[0].summary];
  const checks = names.map((name) => diagnosis.checks.find((each) => each.name === name));
  const { name, status, detail } = checks.find((each) => each.status === "unknown") ?? checks[0];
  const unsure = name === "pipelines" && diagnosis.pipelines.every((each) => each.state === "unknown");
  return status === "ok" && !unsure ? ["ok", "No", detail] : ["unknown", "Cannot tell", detail];
}

export function hero(diagnosis) {
  const { tone, label, title, text } = headline(diagnosis);
  return h(
    `section.hero.card.${tone}`,
    h("div.verdict", h("span.eyebrow", sign(tone), label), h("h1", title), h("p", text)),
    h(
      "dl.questions",
      QUESTIONS.map(([question, ...about]) => {
        const [tone, word, detail] = answer(diagnosis, ...about);
        return h(`div.${tone}`, h("dt", question), h("dd", h("b", word), h("span", detail)));
      }),
    ),
  );
}

export function findingSection({ findings }) {
  const groups = new Map();
  for (const finding of findings) {
    const key = finding.severity + finding.next_step;
    groups.set(key, [...(groups.get(key) ?? []), finding]);
  }
  const line = ({ summary, runbook, alert }) =>
    h("div", h("b", summary), h("a", { href: `.${runbook}`, title: "Open the runbook" }, alert));
  const rows = [...groups.values()].map((group) =>
    h(`li.finding.${group[0].severity}`, h("span.pill", group[0].severity), h("div", group.map(line), h("p", group[0].next_step))),
  );
  // Always one element, so that what follows keeps its place, and its selection.
  return rows.length ? section("Findings", "", h("ul.card", rows)) : h("section", { hidden: "" });
}

export function checkSection({ checks, not_judged: notJudged }) {
  const reasons = new Map();
  for (const { alert, reason } of notJudged) reasons.set(reason, [...(reasons.get(reason) ?? []), alert]);
  return section(
    "Checks",
    "",
    h(
      "ul.checks.card",
      checks.map(({ name, status, detail }) =>
        h(`li.${status}`, sign(status), h("b", CHECK_NAMES[name] ?? capital(name)), h("span", detail)),
      ),
    ),
    h(
      "div.not-judged",
      h("b", "This page does not judge"),
      [...reasons].map(([reason, alerts]) => h("p", `${alerts.join(", ")}: `, h("span.quiet", reason))),
    ),
  );
}
