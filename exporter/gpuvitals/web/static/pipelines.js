// Each pipeline, drawn as its stages and the queues between them.

import { codeLines } from "./code.js";
import { fold, h, section } from "./dom.js";
import { ranksPart } from "./ranks.js";
import { isAbout, isFault, isLimited, pipelineId, urgency } from "./subjects.js";
import { hasCause, tailPart } from "./tail.js";
import { BOUNDS, amount, causeName, count, duration, percent } from "./words.js";

const QUEUE_SLOTS = 8;
// Up to this many running pipelines are drawn open, and up to this many closed ones are listed without a fold around them.
const FEW = 2;
const UNTIMED = "(untimed)";
// A smaller share would be shown as 0%.
const LEAST_UNTIMED = 0.005;
const SPLIT = { cpu: "on a CPU", core_wait: "waiting for a core", off_cpu: "asleep" };
const TALLIED = { bottleneck: "with a bottleneck", clear: "with room to spare", unknown: "with too little evidence", idle: "idle or ended" };
const STATES = { stalled: "Stalled", clear: "No bottleneck", idle: "Idle", unknown: "Too little evidence" };

export function pipelineSection({ pipelines, findings, timestamp }, fullRatio) {
  if (!pipelines.length) {
    const how = h("code", "gpuvitals run -- python train.py");
    return section("Pipelines", "", h("p.empty", "No program reports a pipeline. To see one here: ", how));
  }
  const legend = h("span.legend", Object.entries(SPLIT).map(([key, text]) => h("span", h(`i.${key}`), text)));
  const running = pipelines.filter(({ state }) => state !== "idle").length;
  const entries = pipelines.map((verdict) => {
    const own = findings.filter((finding) => isAbout(finding, verdict));
    const onSickGpu = findings.some((finding) => isFault(finding) && verdict.stages.some(({ gpus }) => gpus.includes(finding.uuid)));
    const troubled = own.length > 0 || verdict.state === "stalled";
    return { verdict: { ...verdict, id: pipelineId(verdict) }, own, onSickGpu, troubled };
  });
  entries.sort((a, b) => b.troubled - a.troubled || urgency(a.own) - urgency(b.own) || interest(b.verdict) - interest(a.verdict));
  const someTrouble = entries.some(({ troubled }) => troubled);
  entries.forEach((entry, index) => {
    const { verdict, troubled } = entry;
    const hasRoom = running <= FEW && verdict.state !== "idle" && (troubled || !someTrouble);
    entry.open = hasRoom || (index === 0 && (troubled || isLimited(verdict)));
  });
  const card = ({ verdict, ...about }) => pipeline(verdict, { ...about, fullRatio, timestamp });
  const rest = entries.filter(({ troubled, open }) => !troubled && !open);
  if (rest.length <= FEW) return section("Pipelines", legend, entries.map(card));
  const main = entries.filter((entry) => !rest.includes(entry));
  const label = [h("b", count(rest.length, main.length ? "other pipeline" : "pipeline")), h("span.quiet", tally(rest))];
  // With nothing wrong anywhere, there is nothing that the list would push down.
  const others = fold("others", { id: "other-pipelines", open: !findings.length }, label, rest.map(card));
  return section("Pipelines", legend, main.map(card), others);
}

/**
 * A verdict that was kept with a finding. It is old, so its slow items have no age.
 * `scope` starts its id, since the page may also draw the same pipeline as it is now.
 */
export function keptPipeline(verdict, finding, { scope, open, fullRatio }) {
  const own = isAbout(finding, verdict) ? [finding] : [];
  return pipeline({ ...verdict, id: scope + pipelineId(verdict) }, { own, onSickGpu: Boolean(finding.uuid), open, fullRatio });
}

const interest = (verdict) => (isLimited(verdict) ? 2 : verdict.state === "idle" ? 0 : 1);

function tally(entries) {
  const having = (wanted) => entries.filter(({ verdict }) => verdict.state === wanted).length;
  return Object.entries(TALLIED).filter(([state]) => having(state)).map(([state, text]) => `${having(state)} ${text}`).join(", ");
}

/** Whether its tail is the best reason for a late pipeline: a bottleneck or a stall comes first. */
export const tailExplains = (verdict) => hasCause(verdict) && !verdict.bound && verdict.state !== "stalled";

function pipeline(verdict, { own, onSickGpu, open, fullRatio, timestamp }) {
  const late = own.some(({ role }) => role === "late");
  const cause = late && tailExplains(verdict) && `Slow items: ${causeName(verdict.tail.cause)}`;
  const slowRank = verdict.bound && verdict.rank != null && `Slow rank ${verdict.rank}`;
  const unbound = late && verdict.tail ? "limited" : { clear: "ok", stalled: "limited" }[verdict.state] ?? "unknown";
  const tone = verdict.bound === "gpu" && !own.length && !onSickGpu && verdict.rank == null ? "working" : verdict.bound ? "limited" : unbound;
  return fold(
    `pipeline.card.${tone}`,
    { id: verdict.id, open },
    [
      h("h3", verdict.pipeline),
      h("span.quiet", [verdict.variant !== "default" && verdict.variant, verdict.owner, verdict.job && `job ${verdict.job}`].filter(Boolean).join(" · ")),
      h("span.pill", cause || slowRank || (BOUNDS[verdict.bound] ?? STATES[verdict.state])),
      own.length > 0 && h(`span.found.${own[0].severity}`, late ? "Late" : count(own.length, "finding")),
      verdict.latency && h("div.end-to-end", h("span.quiet", "End to end"), tails(verdict)),
    ],
    h(
      `div.body.${verdict.stages.length + (verdict.bottleneck === UNTIMED) <= 2 ? "short" : ""}`,
      h("ol.flow", flow(verdict, fullRatio)),
      h(
        "div.reasons",
        h("b", verdict.summary),
        h("p", verdict.advice),
        verdict.forecast && h("p.forecast", h("b", "Forecast"), verdict.forecast.summary),
        h("p.evidence", verdict.evidence.join(" "), verdict.untimed >= LEAST_UNTIMED && ` ${percent(verdict.untimed)} of its working time is in no stage.`),
        codeLines(codeHeading(verdict), verdict.code),
      ),
      verdict.ranks.length > 0 && ranksPart(verdict),
      tailPart(verdict, late, timestamp),
    ),
  );
}

function codeHeading({ bound, rank, code }) {
  if (!bound) return "The code in question";
  return rank == null ? `Where the time of ${code[0]?.stage} goes` : `Where the extra time of rank ${rank} goes`;
}

function untimed({ untimed: share }) {
  return h(
    "li.stage.bottleneck",
    h("span.flag", "Bottleneck"),
    h("div.name", h("h4", UNTIMED)),
    h("div.load", h("b", percent(share)), h("span.quiet", "of the work")),
    h("div.bar", h("i.unsplit", { style: `width: ${100 * share}%` })),
    h("div.facts", "Code that is in no stage"),
  );
}

/** A queue stands before its consumer, or else after its producer, or else at the end. */
function flow({ stages, bottleneck, ...verdict }, fullRatio) {
  // A loader's own queue only counts the wait, and has nothing to draw.
  const queues = verdict.queues
    .filter(({ depth, capacity }) => depth != null || capacity != null)
    .map((each) => ({ ...each, full: each.capacity && each.depth > fullRatio * each.capacity }));
  const names = new Set(stages.map((each) => each.stage));
  const loose = queues.filter((each) => !names.has(each.consumer));
  const parts = stages.map((each, index) => {
    const previous = stages[index - 1]?.stage;
    const inputs = queues.filter(({ consumer }) => consumer === each.stage);
    return [
      inputs.map((input) => queue(input, input.producer !== previous && input.producer)),
      index > 0 && !inputs.length && h("li.link", { "aria-hidden": "true" }),
      stage(each, each.stage === bottleneck && (verdict.state === "stalled" ? "Stalled" : "Bottleneck")),
      loose.filter(({ producer }) => producer === each.stage).map((output) => queue(output)),
    ];
  });
  const rest = bottleneck === UNTIMED && [stages.length > 0 && h("li.link", { "aria-hidden": "true" }), untimed(verdict)];
  return [parts, rest, loose.filter(({ producer }) => !names.has(producer)).map((each) => queue(each))];
}

function stage(view, flag) {
  const { saturation, split } = view;
  const shares = Object.entries(split ?? { unsplit: 1 }).map(([key, share]) =>
    h(`i.${key}`, { style: `width: ${100 * share * (saturation ?? 0)}%`, title: split && `${percent(share)} ${SPLIT[key]}` }),
  );
  const facts = [view.workers != null && count(view.workers, "worker"), `${amount(view.items_per_second)}/s`];
  return h(
    `li.stage.${flag ? "bottleneck" : ""}`,
    flag && h("span.flag", flag),
    h("div.name", h("h4", view.stage), view.gpus.length > 0 && h("span.tag", view.gpus.length > 1 ? count(view.gpus.length, "GPU") : "GPU")),
    h(
      "div.load",
      h("b", saturation == null ? amount(view.in_flight) : percent(saturation)),
      h("span.quiet", saturation == null ? "in flight" : view.role === "loader" ? "waited for" : "busy"),
    ),
    h("div.bar", shares),
    h("div.facts", facts.filter(Boolean).join(" · "), view.errors > 0 && h("span.over", ` · ${count(view.errors, "error")}`)),
    tails(view),
  );
}

function tails({ latency, objectives }) {
  return h(
    "dl.tails",
    ["p95", "p99"].map((name) => {
      const [seconds, objective] = [latency?.[name], objectives[name]];
      return h(
        "div",
        h("dt", name),
        h(`dd.${seconds > objective ? "over" : ""}`, seconds == null ? "–" : duration(seconds)),
        objective != null && h("dd.goal", { title: "The objective" }, `goal ${duration(objective)}`),
      );
    }),
  );
}

function queue({ queue: name, depth, capacity, full }, distantProducer) {
  const filled = capacity ? Math.ceil((depth / capacity) * QUEUE_SLOTS) : depth;
  const slots = Array.from({ length: QUEUE_SLOTS }, (_, index) => h(`i.${QUEUE_SLOTS - index <= filled ? "filled" : ""}`));
  return h(
    `li.queue.${full ? "full" : ""}`,
    h("span", name),
    h("div.slots", slots),
    h("span", depth == null ? "–" : amount(depth), capacity && ` / ${amount(capacity)}`, distantProducer && ` from ${distantProducer}`),
  );
}
