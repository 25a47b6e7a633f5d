// The report of `gpuvitals report`: a node with its incidents, or one GPU with its history.

import { h, section } from "./dom.js";
import { errorCounts } from "./error_counts.js";
import { gpuSections } from "./gpu_report.js";
import { incidentSection } from "./incidents.js";
import { pipelineSection } from "./pipelines.js";
import { figureTable, known, moment } from "./report_parts.js";
import { assignRoles } from "./subjects.js";
import { checkSection, findingSection, hero } from "./summary.js";
import { amount, celsius, percent, size, watts } from "./words.js";

const OPENED_INCIDENTS = 3;

export function draw(report) {
  assignRoles([...report.findings, ...report.incidents], report.roles);
  // The runbooks are on the exporter, which a report's reader may not reach.
  const diagnosis = { ...report, findings: report.findings.map((finding) => ({ ...finding, runbook: null })) };
  const notes = [
    ...report.notes,
    report.simulated && "These GPUs are simulated.",
    report.anonymous && "The names of users, programs and hosts are left out, and so are the programs' verdicts.",
  ].filter(Boolean);
  const incidents = incidentSection(report.incidents, {
    title: "Incidents",
    note: report.since == null ? "the newest first" : `since ${moment(report.since)}, the newest first`,
    empty: "The journal has none.",
    beginning: report.beginning,
    evidenceOf: ({ evidence }) => evidence ?? "Its evidence is damaged.",
    fullRatio: report.queue_full_ratio,
    opened: OPENED_INCIDENTS,
  });
  const wasRead = report.checks.length > 0;
  const ofNode = () => [
    wasRead && hero(diagnosis),
    findingSection(diagnosis),
    incidents,
    gpuTable(report.gpus),
    report.pipelines.length > 0 && pipelineSection({ ...diagnosis, timestamp: null }, report.queue_full_ratio),
    wasRead && checkSection(diagnosis),
  ];
  return [
    notes.length > 0 && h("div", notes.map((note) => h("p.journal-trouble", note))),
    ...(report.kind === "gpu" ? gpuSections(report, findingSection(diagnosis), incidents) : ofNode()),
    h("p.quiet.made", `Made by gpuvitals ${report.version} at ${moment(report.timestamp)}.`),
  ].filter(Boolean);
}

function gpuTable(gpus) {
  const row = ({ gpu, name, uuid, serial, up, readings }) => [
    [`GPU ${gpu}${name ? ` · ${name}` : ""}`, h("code", uuid), serial && h("span.quiet", `Serial ${serial}`)],
    up ? known(readings.utilization_ratio, percent) : h("b.over", "Down"),
    known(readings.memory_used_bytes, size),
    known(readings.temperature_celsius, celsius),
    known(readings.power_watts, watts),
    known(readings.recent_faults, (faults) => h(`span.${faults ? "over" : ""}`, amount(faults))),
    errors(readings),
  ];
  const headings = ["GPU", "Busy", "Memory", "Temp", "Power", "Failures in 30 days", "Errors and repairs"];
  return gpus.length > 0 && section("GPUs", "", h("div.card", figureTable(headings, gpus.map(row))));
}

function errors(readings) {
  const counts = errorCounts(readings);
  const bad = counts.filter((each) => each.bad && !each.minor);
  return bad.length ? bad.map(({ label, text }) => h("div", `${label}: ${text}`)) : counts.length > 0 && "None";
}
