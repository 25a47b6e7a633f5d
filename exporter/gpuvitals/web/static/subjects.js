// Which GPU or pipeline a finding is about, and what to show first.

export function assignRoles(findings, roles) {
  for (const finding of findings) finding.role = roles[finding.alert] ?? "fault";
}

/** These say that some readings are missing, and not that anything is slow or broken. */
export const isGap = ({ role }) => role === "gap";

/** These have their cause in the verdict of their pipeline. */
export const isSymptom = ({ role }) => role === "late" || role === "symptom";

/** These are about earlier faults, and explain nothing that is slow now. */
export const isPast = ({ role }) => role === "past";

export const isFault = (finding) => !isGap(finding) && !isSymptom(finding) && !isPast(finding);

export const isAbout = (finding, verdict) =>
  ["owner", "pipeline", "variant"].every((key) => finding.labels[key] === verdict[key]) && (!finding.job || finding.job === verdict.job);

export const isOnGpu = ({ uuid, labels }, gpu) => (uuid ? uuid === gpu.uuid : labels.gpu === gpu.gpu);

/** A pipeline that keeps its GPU busy is doing what it should, unless one rank lags. */
export const isLimited = ({ bound, rank }) => Boolean(bound) && (bound !== "gpu" || rank != null);

/** Where a subject in trouble stands in its list, from 0 for a critical fault to 4 for trouble with no finding. */
export const urgency = (findings) => Math.min(4, ...findings.map((each) => (each.severity === "critical" ? 0 : 2) + !isFault(each)));

export function gpusComeFirst({ findings, pipelines }) {
  const ofGpus = findings.filter((each) => (each.uuid || each.labels.gpu) && !each.labels.pipeline && !isPast(each));
  const ofPipelines = findings.filter((each) => each.labels.pipeline);
  return !pipelines.length || (ofGpus.length > 0 && urgency(ofGpus) <= urgency(ofPipelines));
}

/** It stands in an address as it is, and different names never give the same one. */
const idOf = (...parts) => parts.map((part) => (part ?? "").replace(/[^\w-]/g, (each) => `~${each.charCodeAt(0).toString(16)}~`)).join(".");

export const pipelineId = ({ owner, pipeline, variant, job }) => idOf("pipeline", owner, pipeline, variant, job || "0");

export const runbookLink = ({ runbook, uuid }) => `.${runbook}${uuid ? `?uuid=${encodeURIComponent(uuid)}` : ""}`;

export const gpuId = ({ uuid, gpu }) => idOf(uuid || `GPU-${gpu}`);
