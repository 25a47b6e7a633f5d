// Fetches the readings, draws them, and says when they have grown old.

import { headline } from "./answers.js";
import { learnNames } from "./bidi.js";
import { handleClicks, reveal } from "./clicks.js";
import { h, patchChildren } from "./dom.js";
import { evidenceOf, fetchEvidence } from "./evidence.js";
import { gpuSection } from "./gpus.js";
import { incidentSection } from "./incidents.js";
import { pipelineSection } from "./pipelines.js";
import { assignRoles, gpusComeFirst, isPast } from "./subjects.js";
import { checkSection, findingSection, hero } from "./summary.js";
import { duration } from "./words.js";

const POLL_MS = 1000;
const TIMEOUT_MS = 10000;
const INCIDENTS_SHOWN = 5;
const GRACE_SECONDS = 3;
// The notice stays up between refusals, or it would blink at every update.
const LIMIT_NOTICE_MS = 5000;
// A relative URL would inherit a password from the page's address, which fetch refuses.
const DATA_URL = new URL("static/live.json", location.origin + location.pathname);

const part = (id) => document.getElementById(id);
let latest = null;
let takenAt = 0;
let trouble = "";
let retryAt = 0;

const withId = (id, section) => Object.assign(section, { id });

function recentIncidents({ diagnosis: { incidents, journal, timestamp }, queue_full_ratio: fullRatio, lately_days: days }) {
  const words = { title: "Incidents", note: `the latest, from the last ${days} days`, empty: `Nothing has happened in the last ${days} days.` };
  const options = { ...words, trouble: journal?.detail, evidenceOf, fullRatio, now: timestamp, shown: INCIDENTS_SHOWN };
  return journal && withId("incidents", incidentSection(incidents, options));
}

/** Whoever finds nothing wrong now has come for what happened before. */
function middleSections(data) {
  const { findings, incidents } = data.diagnosis;
  const both = [subjectSections(data), recentIncidents(data)];
  return findings.every(isPast) && incidents.length ? both.reverse() : both;
}

function subjectSections(data) {
  const both = [withId("pipelines", pipelineSection(data.diagnosis, data.queue_full_ratio)), withId("gpus", gpuSection(data))];
  return gpusComeFirst(data.diagnosis) ? both.reverse() : both;
}

function draw(data) {
  const { diagnosis } = data;
  const incidents = diagnosis?.incidents ?? [];
  assignRoles([...(diagnosis?.findings ?? []), ...incidents], data.roles);
  learnNames([data, incidents.map(evidenceOf)]);
  const sections = diagnosis
    ? [hero(diagnosis), findingSection(diagnosis, data.gpus), middleSections(data), checkSection(diagnosis)]
    : [h("p.empty", "The diagnosis collector is off, so there is no verdict."), gpuSection(data)];
  patchChildren(part("page"), h("main", sections));
  fetchEvidence(incidents, () => draw(latest));
  part("node").textContent = data.node;
  part("simulated").hidden = !data.simulated;
  part("metrics").href = `.${data.metrics_path}`;
  part("version").textContent = `gpuvitals ${data.version}`;
}

function showFreshness() {
  const age = (Date.now() - takenAt) / 1000;
  const old = duration(Math.round(age));
  const limited = !trouble && Date.now() < retryAt + LIMIT_NOTICE_MS;
  const outdated = latest ? age > 2 * latest.interval_seconds + GRACE_SECONDS : Boolean(trouble);
  const stale = outdated && !limited;
  const shown = latest ? `These readings are stale: they are ${old} old. ` : "";
  // Old readings turn grey whatever the cause, so that an old "Nothing is wrong" is not green.
  document.body.classList.toggle("stale", outdated);
  part("stale").hidden = !stale;
  part("stale").textContent = stale ? shown + trouble : "";
  document.body.classList.toggle("rate-limited", limited);
  part("limited").hidden = !limited;
  part("limited").textContent = limited ? limitNotice(old) : "";
  const warning = stale ? "Stale" : limited ? "Rate limited" : "";
  part("pulse").textContent = warning || (latest ? "Live" : "Connecting");
  const state = warning || (latest?.diagnosis && headline(latest.diagnosis).label);
  document.title = [state, latest?.node, "gpuvitals"].filter(Boolean).join(" · ");
}

function limitNotice(old) {
  const wait = duration(Math.max(1, Math.ceil((retryAt - Date.now()) / 1000)));
  const shown = latest ? `These readings are ${old} old. ` : "";
  return `A rate limit slows this page down. ${shown}The next update is in ${wait}.`;
}

async function read() {
  let reply;
  try {
    reply = await fetch(DATA_URL, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (reply.status === 429) {
      retryAt = Date.now() + (Number(reply.headers.get("Retry-After")) * 1000 || POLL_MS);
      trouble = "";
      // The exporter's refusal carries the last readings that any page got. A proxy's has none.
      const data = await reply.json().catch(() => null);
      if (!data?.version) return null;
      return { ...data, age_seconds: data.age_seconds + Number(reply.headers.get("Age")) };
    }
    if (reply.ok) return await reply.json();
  } catch {
    trouble = "The exporter does not answer.";
    return null;
  }
  trouble = `The exporter answers ${reply.status} ${reply.statusText}.`;
  return null;
}

async function poll() {
  try {
    // A tab that nobody looks at costs the node nothing.
    const data = (document.hidden && latest) || Date.now() < retryAt ? null : await read();
    if (data) {
      draw(data);
      // The browser looked for it before there was anything on the page.
      if (!latest) reveal(location.hash);
      [latest, takenAt, trouble] = [data, Date.now() - data.age_seconds * 1000, ""];
    }
  } finally {
    setTimeout(poll, POLL_MS);
    showFreshness();
  }
}

handleClicks(part("page"), () => draw(latest));
part("page").addEventListener("toggle", () => fetchEvidence(latest.diagnosis?.incidents ?? [], () => draw(latest)), true);
// On its own timer too, for a request that hangs.
setInterval(showFreshness, POLL_MS);
poll();
