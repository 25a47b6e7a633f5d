// Finds right-to-left names in a sentence. Two of them with only punctuation or a number between
// would otherwise be drawn as one phrase, and so swap places.

const LETTER = "[\\u0590-\\u08ff\\u200f\\ufb1d-\\ufdff\\ufe70-\\ufefc\\u{10800}-\\u{10fff}\\u{1e800}-\\u{1efff}]";
const HAS_LETTER = new RegExp(LETTER, "u");
const WORDS = `${LETTER}(?:[ _\\u200c\\u200d-]?${LETTER})*`;
// These override the direction or end an isolation, so they are spelled out, as in the terminal.
const CONTROLS = /[\u202a-\u202e\u2066-\u2069]/g;
const NAME_KEYS = new Set(
  "owner pipeline variant job rank_job stage queue name function file calls program user workload_pod".split(" "),
);

let pattern = new RegExp(`(${WORDS})`, "u");

const spellControls = (text) => text.replace(CONTROLS, (each) => `\\u${each.charCodeAt(0).toString(16)}`);

function namesIn(value, key) {
  if (typeof value === "string") return NAME_KEYS.has(key) && HAS_LETTER.test(value) ? [spellControls(value)] : [];
  return value && typeof value === "object" ? Object.keys(value).flatMap((inner) => namesIn(value[inner], inner)) : [];
}

/** The exporter's sentences do not mark their names. Those in `data` stay whole, also with digits or punctuation in them. */
export function learnNames(data) {
  const names = [...new Set(namesIn(data))].sort((a, b) => b.length - a.length);
  const exact = names.map((name) => `${name.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")}(?!${LETTER})`);
  pattern = new RegExp(`(${[...exact, WORDS].join("|")})`, "u");
}

/** The text in pieces, of which every second one is a right-to-left name. */
export const splitAtNames = (text) => (HAS_LETTER.test(text) ? spellControls(text).split(pattern) : [spellControls(text)]);
