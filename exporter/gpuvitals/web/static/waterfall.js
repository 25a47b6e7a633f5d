// A slow item beside the usual one: a row for each stage, queue or untimed step, on one time scale.

import { h } from "./dom.js";
import { causeName, duration, magnitude } from "./words.js";

const MOST_TICKS = 5;
// A step is marked if its excess is this share of the largest, since two causes may meet in one item.
const MARKED_SHARE = 1 / 3;

const keyOf = ({ kind, name }) => `${kind} ${name}`;

/** `usual` may be null. */
export function waterfall(slow, usual) {
  const items = [slow, usual].filter(Boolean);
  const scale = Math.max(...items.flatMap((item) => [item, ...item.steps]).map(({ seconds }) => seconds)) || 1;
  const largest = Math.max(...slow.steps.map(({ excess }) => excess));
  const tick = tickSeconds(scale);

  const bar = (role, item, step) => {
    if (!step) return false;
    // A step that came in pieces is drawn as one, which could otherwise end after its item.
    const start = Math.max(0, Math.min(step.start, item.seconds - step.seconds));
    return h(`i.${role}`, { style: `--start: ${(100 * start) / scale}%; width: ${(100 * step.seconds) / scale}%` });
  };
  const row = (kind, label, [mine, theirs], note) => {
    const marked = mine?.excess > 0 && mine.excess >= MARKED_SHARE * largest;
    return h(
      `div.step.${marked ? "marked" : ""}`,
      { role: "row", "data-kind": kind },
      h("div.label", { role: "rowheader" }, label),
      h("div.track", { role: "cell" }, bar("slow", slow, mine), bar("usual", usual, theirs)),
      h("div.took", { role: "cell" }, mine ? duration(mine.seconds) : "–"),
      h("div.usually", { role: "cell" }, theirs ? duration(theirs.seconds) : "–"),
      h("div.note", { role: "cell" }, marked && h("b", `+${duration(mine.excess)}`, mine.cause && ` ${causeName(mine.cause)}`), note && h("span", note)),
    );
  };
  const stepRow = (pair) => {
    const { kind, name } = pair[0] ?? pair[1];
    return row(kind, [h("span", name || `(${kind})`), kind === "queue" && h("span.tag", "queue")], pair, sizes(kind, pair));
  };
  const whole = (item) => item && { start: 0, seconds: item.seconds };
  const ticks = Array.from({ length: Math.floor(scale / tick) + 1 }, (_, index) => index * tick);

  return h(
    "div.waterfall",
    { role: "table", "aria-label": "The slow item beside the usual one", style: `--tick: ${(100 * tick) / scale}%` },
    h(
      "div.axis",
      { role: "row" },
      h("div.label", { role: "columnheader" }, "Step"),
      h("div.track", { role: "columnheader", "aria-label": "Timeline" }, ticks.map((at) => h("span", { style: `left: ${(100 * at) / scale}%` }, at ? duration(at) : "0"))),
      h("div.took", { role: "columnheader" }, h("i.slow"), "Slow"),
      h("div.usually", { role: "columnheader" }, h("i.usual"), "Usual"),
    ),
    row("item", "Whole item", [whole(slow), whole(usual)]),
    paired(slow.steps, usual?.steps ?? []).map(stepRow),
  );
}

/** [slow, usual] for each step. One that only the usual item has follows the step that it follows there. */
function paired(slowSteps, usualSteps) {
  const pairs = slowSteps.map((step) => [step, undefined]);
  let previous = -1;
  for (const step of usualSteps) {
    const index = pairs.findIndex(([mine, theirs]) => mine && !theirs && keyOf(mine) === keyOf(step));
    if (index < 0) pairs.splice(++previous, 0, [undefined, step]);
    else [pairs[index][1], previous] = [step, index];
  }
  return pairs;
}

function sizes(kind, pair) {
  const [mine, theirs] = pair.map((step) => step?.size != null && magnitude(step.size));
  const said = (size) => (kind === "queue" ? `${size} ahead` : `size ${size}`);
  if (mine) return theirs && theirs !== mine ? `${said(mine)}, usually ${theirs}` : said(mine);
  return theirs && `usually ${said(theirs)}`;
}

/** The round time between two lines of the grid. */
function tickSeconds(scale) {
  const unit = scale < 120 ? 1 : 60;
  const least = scale / unit / MOST_TICKS;
  const power = 10 ** Math.floor(Math.log10(least));
  return unit * power * ([1, 2, 5].find((factor) => factor * power > least) ?? 10);
}
