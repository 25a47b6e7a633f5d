// Fetches the evidence of the incidents that the reader has opened.

import { incidentId } from "./incidents.js";

const TIMEOUT_MS = 10000;
const known = new Map();

// An open incident's evidence can still grow, and `last_seen` moves whenever it has been saved.
const version = ({ last_seen: lastSeen, ended }) => `${lastSeen} ${ended}`;

export const evidenceOf = ({ id }) => known.get(id)?.evidence ?? "Fetching its evidence…";

/** Calls `redraw` when some has come. */
export function fetchEvidence(incidents, redraw) {
  for (const id of known.keys()) if (!incidents.some((each) => each.id === id)) known.delete(id);
  for (const incident of incidents.filter((each) => document.getElementById(incidentId(each))?.open)) {
    const entry = known.get(incident.id) ?? { retryAt: 0 };
    known.set(incident.id, entry);
    if (entry.version !== version(incident) && Date.now() >= entry.retryAt) load(incident, entry).then(redraw);
  }
}

async function load(incident, entry) {
  entry.retryAt = Infinity;
  let seconds = 2;
  try {
    const url = new URL(`api/v1/incidents?id=${incident.id}`, location.origin + location.pathname);
    const reply = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    seconds = Number(reply.headers.get("Retry-After")) || seconds;
    const { incidents: [found], trouble } = await reply.json();
    entry.evidence = found?.evidence ?? trouble ?? "Its evidence is no longer in the journal.";
    if (found || !trouble) entry.version = version(incident);
  } catch {
    entry.evidence ??= "Its evidence could not be fetched yet.";
  }
  entry.retryAt = Date.now() + seconds * 1000;
}
