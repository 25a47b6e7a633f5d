// Why a pipeline's slowest items are slow, and which of them the reader has picked.

import { codeLines } from "./code.js";
import { h } from "./dom.js";
import { waterfall } from "./waterfall.js";
import { causeName, count, duration, percent } from "./words.js";

// By the id of the pipeline's card. The item itself is kept, so that it stays on show after slower ones displace it.
const picked = new Map();

// A timestamp is worked out from another clock, and may move a little between two reports.
const isSame = (a, b) => a.seconds === b.seconds && a.trace_id === b.trace_id && Math.abs(a.timestamp - b.timestamp) < 0.5;

export const hasCause = ({ tail }) => Boolean(tail) && tail.cause !== "unknown";

/** The items to pick from, and the one on show. */
function choices(verdict) {
  const { slowest, cause } = verdict.tail;
  const kept = picked.get(verdict.id);
  if (!kept) return [slowest, slowest.find((item) => item.cause === cause) ?? slowest[0]];
  const listed = slowest.find((item) => isSame(item, kept));
  return listed ? [slowest, listed] : [[...slowest, kept], kept];
}

/** Takes a click on one of the picker's buttons. */
export const pick = (button) => picked.set(button.dataset.pipeline, JSON.parse(button.value));

export function tailPart(verdict, isLate, now) {
  const { tail } = verdict;
  if (!tail) {
    picked.delete(verdict.id);
    return null;
  }
  const [items, shown] = choices(verdict);
  const shares = Object.entries(tail.causes).map(([cause, share]) => `${causeName(cause)} ${percent(share)}`);
  return h(
    `div.tail.${isLate ? "limited" : "working"}`,
    h("h4", "Why the slowest items are slow"),
    h(
      "div.sentence",
      h("b", tail.summary),
      h("p", tail.advice),
      h("p.compared", tail.slow_items > 0 && `From ${count(tail.slow_items, "slow item")}. `, shares.length > 0 && `Their extra time: ${shares.join(", ")}.`),
    ),
    shown && [picker(verdict, items, shown), about(shown, now), waterfall(shown, tail.usual)],
    codeLines("Where the extra time goes", tail.code),
  );
}

function picker(verdict, items, shown) {
  const button = (item) =>
    h(
      "button",
      { type: "button", value: JSON.stringify(item), "data-pipeline": verdict.id, "aria-pressed": item === shown },
      h("b", duration(item.seconds)),
      item.cause && h("span", causeName(item.cause)),
    );
  return h("div.picker", { role: "group", "aria-label": "The slowest items", hidden: items.length > 1 ? null : "" }, items.map(button));
}

/** A report gives no `now`, since an age would be untrue by the time that it is read. */
function about({ trace_id: traceId, timestamp }, now) {
  const age = timestamp != null && now != null && `Ended ${duration(Math.max(0, Math.round(now - timestamp)))} ago`;
  return h("p.about", h("span", traceId ? ["Trace ", h("code", traceId)] : "No trace id"), age && h("span", age));
}
