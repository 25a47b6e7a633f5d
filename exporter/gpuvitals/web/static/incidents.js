// What has happened on the node. Each incident opens to its evidence.

import { chart, MOST_LINES } from "./chart.js";
import { copyable, fold, h, section } from "./dom.js";
import { errorCounts } from "./error_counts.js";
import { workloadName } from "./gpu_details.js";
import { keptPipeline } from "./pipelines.js";
import { moment } from "./report_parts.js";
import { runbookLink } from "./subjects.js";
import { amount, celsius, count, duration, knownName, percent, size, watts } from "./words.js";

const UNWATCHED_SECONDS = 120;
const GRAPHS = [
  ["utilization_ratio", "Busy", percent, "blue", 1],
  ["memory_used_bytes", "Memory", size, "violet"],
  ["power_watts", "Power", watts, "teal"],
  ["clock_hertz", "SM clock", (hertz) => `${amount(hertz / 1e6)} MHz`, "green"],
  ["temperature_celsius", "Temperature", celsius, "orange"],
  ["memory_temperature_celsius", "Memory temperature", celsius, "orange"],
];

const POOL_FIGURES = [
  ["allocated_bytes", (bytes) => `${size(bytes)} allocated`],
  ["reserved_bytes", (bytes) => `${size(bytes)} reserved`],
  ["free_bytes", (bytes) => `${size(bytes)} free`],
  ["largest_block_bytes", (bytes) => `${size(bytes)} in one piece`],
  ["retries_total", (retries) => `Retries: ${amount(retries)}`],
  ["ooms_total", (errors) => `Out of memory: ${amount(errors)}`],
];

export const incidentId = ({ id }) => `incident-${id}`;

const wholeSeconds = (seconds) => duration(Math.max(1, Math.round(seconds)));

function howLong({ started, last_seen: lastSeen, ended, times }) {
  const unwatched = ended - lastSeen > UNWATCHED_SECONDS;
  const lasted = ended == null ? "has not ended" : `lasted ${unwatched ? "at least " : ""}${wholeSeconds((unwatched ? lastSeen : ended) - started)}`;
  return times > 1 ? `${lasted}, in ${times} spells` : lasted;
}

/**
 * `evidenceOf` gives an incident's evidence, or a sentence that says why there is none.
 * `now` is left out in a report, whose ages would be untrue when it is read, and whose runbooks are out of reach.
 */
export function incidentSection(incidents, { title, note, empty, trouble, beginning, evidenceOf, fullRatio, now, shown = Infinity, opened = 0 }) {
  const card = (incident, index) => incidentCard(incident, evidenceOf(incident), { fullRatio, now, open: index < opened });
  const rest = incidents.slice(shown);
  return section(
    title,
    note,
    h("p.journal-trouble", { hidden: trouble ? null : "" }, trouble),
    incidents.length
      ? h(
          "div.incidents.card",
          incidents.slice(0, shown).map(card),
          rest.length > 0 && fold("more", { id: "more-incidents" }, count(rest.length, "earlier incident"), rest.map((each) => card(each))),
        )
      : !trouble && h("p.empty", empty),
    beginning && h("p.beginning.quiet", beginning),
  );
}

function incidentCard(incident, evidence, { fullRatio, now, open }) {
  const { severity, summary, alert, started, ended } = incident;
  const when = now == null ? moment(started) : `${wholeSeconds(now - started)} ago`;
  const link = now != null && h("a", { href: runbookLink(incident) }, "Runbook →");
  return fold(
    `incident.${severity}.${ended == null ? "" : "ended"}`,
    { id: incidentId(incident), open },
    [h("span.pill", severity), h("div", h("b", summary), h("p.quiet", `${alert} · ${when} · ${howLong(incident)}`))],
    h(
      "div.incident-body",
      h("div", incident.next_step && h("p", incident.next_step, " ", link), h("p.quiet", times(incident))),
      typeof evidence === "string" ? h("p.quiet", evidence) : evidenceParts(evidence, incident, fullRatio),
    ),
  );
}

function times({ started, last_seen: lastSeen, ended }) {
  if (ended == null) return `It began at ${moment(started)}, and was last seen at ${moment(lastSeen)}.`;
  const end = ended - lastSeen > UNWATCHED_SECONDS ? `between ${moment(lastSeen)} and ${moment(ended)}, while it could not be watched` : `at ${moment(ended)}`;
  return `It began at ${moment(started)}, and ended ${end}.`;
}

const part = (title, ...content) => h("div", h("h4.part", title), content);

function evidenceParts({ time, watched, pipelines, xid_lines: lines, gpus }, incident, fullRatio) {
  if (!pipelines.length && !lines.length && !gpus.length) return h("p.quiet", "No verdict, GPU or line of the kernel log is kept with it.");
  const pools = gpus.flatMap((gpu) => gpu.pools);
  const users = gpus.flatMap((gpu) => usersOf(gpu, time, gpus.length > 1));
  return [
    lines.length > 0 && part("Kernel log", h("ul.log", lines.map((line) => h("li", h("span.quiet", moment(line.time)), h("code", line.text))))),
    !watched && h("p.quiet", "It happened before the exporter began to watch, so its readings and users are not known."),
    pipelines.map((verdict, index) => {
      const where = { scope: `${incidentId(incident)}.${index}.`, open: index === 0, fullRatio };
      return part(`The verdict at ${moment(verdict.time)}`, keptPipeline(verdict, incident, where));
    }),
    gpus.length > 0 && readingsPart(gpus, incident),
    pools.length > 0 && part("Memory pools", h("ul", pools.map(poolRow))),
    users.length > 0 && part(`Who was using ${gpus.length > 1 ? "them" : "it"}`, h("ul", users)),
  ];
}

const gpuName = ({ gpu, uuid }) => (gpu == null ? uuid : `GPU ${gpu}`);

function readingsPart(gpus, { started }) {
  const [{ times: all }] = gpus;
  const ends = [all[0], all.at(-1)].map((time) => moment(time).slice(11));
  const mark = started > all[0] && started < all.at(-1) - 1 ? started : null;
  const groups = Array.from({ length: Math.ceil(gpus.length / MOST_LINES) }, (_, index) => gpus.slice(index * MOST_LINES, (index + 1) * MOST_LINES));
  const charts = groups.flatMap((group) =>
    GRAPHS.map(([key, title, format, colour, top]) => {
      const lines = group.map((gpu) => ({ values: gpu.graphs[key] ?? [], ...(gpus.length > 1 ? { name: gpuName(gpu) } : { colour }) }));
      return chart({ title, times: all, ends, lines, format, top, mark });
    }),
  );
  const facts = (gpu) =>
    h(
      "li",
      h("b", gpuName(gpu)),
      gpu.name && h("span", gpu.name),
      gpus.length === 1 && gpu.gpu != null && copyable(gpu.uuid, "UUID"),
      gpu.up === false && h("span.over", "Did not answer"),
      gpu.throttled.length > 0 && h("span", `Held back by ${gpu.throttled.join(", ")}`),
      errorCounts(gpu.readings ?? {}).filter(({ bad }) => bad).map(({ label, text }) => h("span", `${label}: ${text}`)),
    );
  const span = all.at(-1) - all[0];
  return part(span >= 1 ? `The ${wholeSeconds(span)} before` : "When it was found", h("ul.involved", gpus.map(facts)), span >= 1 && h("div.charts", charts));
}

function poolRow(pool) {
  const figures = POOL_FIGURES.filter(([key]) => pool[key] != null).map(([key, words]) => h("span", words(pool[key])));
  return h("li.user", h("b", pool.program ?? "A program"), figures);
}

function usersOf(gpu, time, several) {
  const row = (...cells) => h("li.user", several && h("span.quiet", gpuName(gpu)), cells);
  const processes = gpu.processes.map(({ program, user, pid, memory_bytes: bytes, utilization, last_seen: lastSeen }) =>
    row(
      h("b", knownName(program) || "A process"),
      knownName(user) && h("span", user),
      pid != null && h("span", "PID ", copyable(`${pid}`, "PID")),
      bytes != null && h("span.quiet", size(bytes)),
      utilization != null && h("span.quiet", `${percent(utilization)} busy`),
      time - lastSeen >= 1 && h("span.quiet", `last seen ${wholeSeconds(time - lastSeen)} before`),
    ),
  );
  return [...gpu.workloads.map((each) => row(h("b", workloadName(each)), each.slurm_job && h("span", each.user))), ...processes];
}
