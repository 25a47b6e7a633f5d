// A distributed job's ranks on this node, side by side.

import { codePlace } from "./code.js";
import { h } from "./dom.js";
import { amount, count, duration, percent } from "./words.js";

const MOST_ROWS = 16;
const STATES = {
  waiting: "Waits",
  polling: "Waits",
  io: "File or network call",
  other: "Stands still",
  unknown: "Stands still",
  stopped: "Stopped",
  silent: "Silent",
  ended: "Ended",
};

export function ranksPart(verdict) {
  const { ranks, world_size: size } = verdict;
  const stalled = ranks.some(({ state }) => state !== "running");
  const rows = stalled ? byStack(ranks, verdict.rank) : ranks.map((each) => [each]);
  const hidden = rows.slice(MOST_ROWS).flat().length;
  const share = ranks.length < size ? `${ranks.length} of its ${amount(size)} ranks are on this node` : count(size, "rank");
  const key = (kind, text) => h("span", h(`i.${kind}`), text);
  return h(
    "div.ranks",
    h(
      "header",
      h("h4", "Ranks"),
      h("span.quiet", `${share} · job ${verdict.rank_job}`),
      !stalled && h("span.legend.quiet", key("data", "waits for data"), key("own", "works"), key("sync", "waits for the others or its GPU")),
    ),
    h("ol", rows.slice(0, MOST_ROWS).map((group) => row(group, group[0].rank === verdict.rank, stalled))),
    hidden > 0 && h("p.quiet", `And ${count(hidden, "more rank")}, which do not stand out.`),
  );
}

/** Ranks that have stalled in one place share a row. The odd one keeps its own. */
function byStack(ranks, odd) {
  const groups = new Map();
  for (const each of ranks) {
    const key = JSON.stringify([each.rank === odd, each.state, each.stack, each.code]);
    groups.set(key, [...(groups.get(key) ?? []), each]);
  }
  return [...groups.values()].map((group) => group.sort((a, b) => a.rank - b.rank));
}

function row(group, odd, stalled) {
  const [first] = group;
  const list = (values) => values.filter((each) => each != null).join(", ");
  const [gpus, pids] = [list(group.map(({ gpu }) => gpu)), list(group.map(({ pid }) => pid))];
  const several = group.length > 1 ? "s" : "";
  return h(
    `li.${odd ? "odd" : ""}`,
    h("b.who", `Rank${several} ${list(group.map(({ rank }) => rank))}`),
    h("span.host.quiet", [gpus && `GPU${several} ${gpus}`, pids && `PID${several} ${pids}`].filter(Boolean).join(" · ")),
    stalled ? place(first) : timeBar(first),
    h("span.where", stalled ? stack(first) : first.code[0] && codePlace(first.code[0])),
  );
}

function timeBar({ data_wait: data, sync_wait: sync, step_seconds: seconds }) {
  const shares = { data: data ?? 0, own: sync == null ? 0 : Math.max(0, 1 - (data ?? 0) - sync), sync: sync ?? 0 };
  const parts = Object.entries(shares).map(([kind, share]) => h(`i.${kind}`, { style: `width: ${100 * share}%`, title: percent(share) }));
  return h("div.time", h("div.bar", parts), h("span.quiet", seconds == null ? "" : duration(seconds)));
}

function place({ state, collectives }) {
  return h("div.time", h("b", STATES[state] ?? "Makes progress"), collectives != null && h("span.quiet", count(collectives, "collective")));
}

function stack({ state, code: [code], stack: frames }) {
  const outer = frames.filter((frame) => frame !== `${code?.function} (${code?.file}:${code?.line})`);
  const stale = !code && frames.length > 0 && h("span.quiet", state === "running" ? "" : "Last seen in");
  return [code && codePlace(code), stale, outer.map((frame) => h("span.frame.quiet", frame))];
}
