// The answer: is it the GPU, its memory, or the pipeline?

import { tailExplains } from "./pipelines.js";
import { isAbout, isGap, isLimited, isPast, isSymptom } from "./subjects.js";
import { BOUNDS, adviceOf, capital, causeName, count, pipelineName } from "./words.js";

// Each question, with the checks, the bounds and the causes of slow items that answer it.
const GPU = { text: "Is it the GPU?", checks: ["gpus", "heat", "power", "xid", "links", "driver"], bounds: ["gpu"], causes: ["gpu"] };
const MEMORY = { text: "Its memory?", checks: ["memory", "ecc"], bounds: ["memory"], causes: ["allocator"] };
const PIPELINE = {
  text: "The pipeline?",
  checks: ["pipelines", "debug"],
  bounds: ["cpu", "io", "contention"],
  causes: ["queue", "input", "compute", "wait", "gc", "contention"],
};
const QUESTIONS = [GPU, MEMORY, PIPELINE];

const isStalled = ({ state }) => state === "stalled";

function boundCause(verdict) {
  const rank = verdict.rank == null ? "" : ` of rank ${verdict.rank}`;
  const detail = `${BOUNDS[verdict.bound]} at ${verdict.bottleneck}${rank}, in ${pipelineName(verdict)}.`;
  return { question: QUESTIONS.find(({ bounds }) => bounds.includes(verdict.bound)), word: "Yes", detail };
}

function tailCause(verdict) {
  const { cause, queue, stage } = verdict.tail;
  const place = queue || stage ? ` at ${queue || stage}` : "";
  const detail = `Slow items: ${causeName(cause)}${place}, in ${pipelineName(verdict)}.`;
  return { question: QUESTIONS.find(({ causes }) => causes.includes(cause)), word: "Yes", detail };
}

function stallCause(verdict) {
  const place = verdict.bottleneck ? ` at ${verdict.bottleneck}` : "";
  return { question: PIPELINE, word: "Perhaps", detail: `${pipelineName(verdict)} has stalled or paused${place}.` };
}

/** What holds a pipeline back, and the question that this answers. Only a late one has slow items that matter. */
function causeOf(verdict, late) {
  const inIt = (sentence) => `In ${pipelineName(verdict)}, ${sentence}`;
  if (isStalled(verdict) || isLimited(verdict) || (late && verdict.bound)) {
    return { ...(isStalled(verdict) ? stallCause(verdict) : boundCause(verdict)), title: inIt(verdict.summary), text: adviceOf(verdict) };
  }
  if (!late || !tailExplains(verdict)) return null;
  return { ...tailCause(verdict), title: inIt(verdict.tail.summary.replace(/^Slow /, "slow ")), text: verdict.tail.advice };
}

/** A symptom's cause is only ever looked for in its own pipeline. */
function causeBehind(finding, { pipelines }) {
  const own = pipelines.filter((verdict) => isAbout(finding, verdict));
  return own.map((verdict) => causeOf(verdict, finding.role === "late")).find(Boolean);
}

/** The causes to name, the gravest first. A pipeline that merely runs flat out counts only while no other suffers. */
function causes(diagnosis) {
  const symptoms = diagnosis.findings.filter(isSymptom);
  const stalled = diagnosis.pipelines.filter(isStalled);
  const others = symptoms.length || stalled.length ? stalled : diagnosis.pipelines.filter(isLimited);
  return [
    ...symptoms.map((finding) => ({ question: PIPELINE, tone: finding.severity, finding, ...causeBehind(finding, diagnosis) })),
    ...others.map((verdict) => ({ tone: "limited", label: isStalled(verdict) ? "Stalled" : "Bottleneck", ...causeOf(verdict, false) })),
  ];
}

export function headline(diagnosis) {
  const { findings } = diagnosis;
  const pressing = findings.find((finding) => !(isGap(finding) || isPast(finding)) || finding.severity === "critical");
  const [cause] = causes(diagnosis);
  if (!pressing && cause) return cause;
  const first = pressing ?? findings[0];
  if (first) {
    const { title, text } = (first.role === "late" && causeBehind(first, diagnosis)) || { title: first.summary, text: first.next_step };
    return { tone: first.severity, label: capital(first.severity), title, text };
  }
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

function answerFromFinding(first, findings, { pipelines }) {
  const { severity, alert, labels } = first;
  if (findings.length === 1 && alert === "GpuDriverSlow") {
    return [severity, "Perhaps", "Its driver is slow to answer, which need not slow a job."];
  }
  const hurt = pipelines.find((each) => isAbout(first, each) && ["gpu_fault", "network"].includes(each.rank_cause));
  if (hurt && findings.length === 1 && alert === "JobHung") {
    return [severity, "It has stalled", `${pipelineName(hurt)} waits for rank ${hurt.rank}, whose hardware has a fault.`];
  }
  const place = labels.rank ? ` at rank ${labels.rank}` : labels.gpu ? ` on GPU ${labels.gpu}` : "";
  const pipeline = labels.pipeline ? ` in ${pipelineName(labels)}` : "";
  const others = findings.length > 1 ? `, and ${count(findings.length - 1, "other finding")}` : "";
  return [severity, findings.every(isSymptom) ? "It is late" : "Yes", `${alert}${place}${pipeline}${others}.`];
}

function answer(question, diagnosis) {
  const own = diagnosis.findings.filter((finding) => question.checks.includes(finding.check));
  const all = own.filter((finding) => !isPast(finding));
  const findings = all.filter((finding) => !isGap(finding));
  const cause = findings.every(isSymptom) && causes(diagnosis).find((each) => each.question === question);
  if (cause?.detail && (cause.finding || !findings.length)) return [cause.tone, cause.word, cause.detail];
  if (findings.length) return answerFromFinding(cause?.finding ?? findings[0], findings, diagnosis);
  if (all.length) return ["unknown", "Cannot tell", all[0].summary];
  const checks = question.checks.map((name) => diagnosis.checks.find((each) => each.name === name));
  if (own.length) {
    const seen = checks.every(({ complete }) => complete);
    return [seen ? own[0].severity : "unknown", seen ? "Not now" : "Cannot tell", own[0].summary];
  }
  const { name, status, detail } = checks.find((each) => each.status === "unknown") ?? checks[0];
  const unsure = name === "pipelines" && diagnosis.pipelines.every((each) => each.state === "unknown");
  return status === "ok" && !unsure ? ["ok", "No", detail] : ["unknown", "Cannot tell", detail];
}

/** [question, tone, a word or two, the reason] for each question. */
export const answers = (diagnosis) => QUESTIONS.map((question) => [question.text, ...answer(question, diagnosis)]);
