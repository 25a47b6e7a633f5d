// The evidence on one GPU, for its vendor: what it is, and what has happened to it.

import { copyable, h, section } from "./dom.js";
import { errorCounts } from "./error_counts.js";
import { figureTable, moment } from "./report_parts.js";
import { count } from "./words.js";

const fact = (label, value, bad) => value && h(`div.fact.${bad ? "noted" : ""}`, h("dt", label), h("dd", value));

export function gpuSections({ uuid, gpus: [present], history, incidents, timestamp }, findings, incidentSection) {
  const identity = { ...history.identities.at(-1), ...present };
  const [readings, readAt] = present?.up ? [present.readings, timestamp] : [history.counters.at(-1)?.readings ?? {}, null];
  const counts = errorCounts(readings).filter(({ bad, minor }) => bad || !minor);
  return [
    h(
      "section.hero.card",
      h("div.verdict", h("span.eyebrow", "GPU report"), h("h1", identity.name ?? "Unknown model", identity.serial && `, serial ${identity.serial}`), h("p", overview(present, history, incidents))),
      h(
        "div.gpu-details",
        h(
          "div.fact-groups.wide",
          h(
            "div",
            h("h4", "Identity"),
            h(
              "dl",
              fact("Serial", identity.serial ? copyable(identity.serial, "serial number") : "Not reported"),
              fact("UUID", copyable(uuid, "UUID")),
              fact("PCI address", identity.pci_bus_id),
              fact("Index", identity.gpu),
              fact("Architecture", identity.architecture),
              fact("VBIOS", identity.vbios_version),
              fact("Driver", identity.driver_version),
              fact("CUDA", identity.cuda_version),
            ),
          ),
          h(
            "div.counts",
            h("h4", readAt ? "Memory, now" : "Memory, as last read"),
            counts.length ? h("dl", counts.map(({ label, text, bad }) => fact(label, text, bad))) : h("p.quiet", "It reports no ECC errors or repairs."),
          ),
        ),
      ),
    ),
    findings,
    xidSection(history),
    counterSection(history),
    incidentSection,
    history.identities.length > 1 && versionSection(history),
  ];
}

function overview(present, { identities, counters, xids, repairs }, incidents) {
  const times = [...identities, ...counters, ...xids].map(({ time }) => time);
  const failures = present?.readings.recent_faults;
  return [
    present ? !present.up && "It does not answer now." : "It was not read for this report.",
    times.length ? `Its history begins at ${moment(Math.min(...times))}, and has ${count(incidents.length, "incident")}.` : "No history of it has been kept.",
    failures > 0 && `It has failed ${count(failures, "time")} in the last 30 days.`,
    repairs.length > 0 && `It was last marked as repaired at ${moment(repairs.at(-1).time)}.`,
  ]
    .filter(Boolean)
    .join(" ");
}

function xidSection({ xids, identities }) {
  const row = ({ time, xid, name, class: kind, since_boot: number, lines }) => [
    moment(time),
    h("b", `${xid}: ${name}`, number > 1 && h("span.quiet", ` (number ${number} since the boot)`)),
    kind,
    lines.length > 0 && h("ul.log", lines.map((line) => h("li", h("code", line)))),
  ];
  const table = h("div.card.history", figureTable(["Time", "Xid", "Class", "Kernel log"], xids.map(row).reverse()));
  return identities.length > 0 && section("Xids", "the newest first, and of each code the last in a minute", xids.length ? table : h("p.empty", "None was seen."));
}

function counterSection({ counters }) {
  const rows = counters.map(({ time, readings }, index) => {
    const before = new Map(index ? errorCounts(counters[index - 1].readings).map(({ label, text }) => [label, text]) : []);
    const changes = errorCounts(readings)
      .filter(({ label, text, bad }) => (before.has(label) ? before.get(label) !== text : bad))
      .map(({ label, text }) => h("div", `${label}: `, before.has(label) && h("span.quiet", `${before.get(label)} → `), h("b", text)));
    return [moment(time), index ? changes : [h("div.quiet", changes.length ? "First reading" : "First reading: no errors or repairs"), changes]];
  });
  const changed = rows.filter(([, changes]) => changes.length).reverse();
  return changed.length > 0 && section("ECC errors and repairs", "each change, the newest first", h("div.card.history", figureTable(["Time", "Change"], changed)));
}

function versionSection({ identities }) {
  const row = (each) => [moment(each.time).slice(0, 10), each.driver_version, each.cuda_version, each.vbios_version, each.pci_bus_id];
  return section("Versions", "", h("div.card.history", figureTable(["Last seen with", "Driver", "CUDA", "VBIOS", "PCI address"], identities.map(row).reverse())));
}
