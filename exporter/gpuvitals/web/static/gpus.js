// Each GPU, with its last minute.

import { fold, h, section } from "./dom.js";
import { gpuDetails, workloadName } from "./gpu_details.js";
import { gpuId, isFault, isOnGpu, urgency } from "./subjects.js";
import { celsius, count, duration, knownName, percent, size, watts } from "./words.js";

const [WIDTH, HEIGHT] = [120, 26];
const MOST_OPEN = 2;
const MOST_PROCESSES = 3;
const MOST_TAGS = 6;

export function gpuSection(data) {
  if (!data.gpus.length) {
    const why = data.diagnosis?.checks.find((check) => check.name === "gpus").detail ?? "";
    return section("GPUs", "", h("p.empty", `No GPU is known. ${why}`));
  }
  const note = data.diagnosis && `graphs show the last ${duration(Math.round(data.graph_ages[0]))}`;
  const entries = data.gpus.map((gpu) => {
    const findings = data.diagnosis?.findings.filter((finding) => isOnGpu(finding, gpu)) ?? [];
    return { gpu: { details: [], mig: [], workloads: [], ...gpu }, findings, place: findings.length || !gpu.up ? urgency(findings) : 10 };
  });
  const cards = entries
    .sort((a, b) => a.place - b.place)
    .map(({ gpu, findings }, index) => card(gpu, findings, data, index < MOST_OPEN && findings.some(isFault)));
  return section("GPUs", note, h("div.gpus", cards));
}

function card(gpu, findings, data, open) {
  const { limits, graphs } = gpu;
  const row = (kind, label, values, format, top, bottom = 0) =>
    h(
      `div.reading.${kind}`,
      h("dt", label),
      h("dd", graph(values, data, bottom, top ?? Math.max(1, ...values))),
      h("dd.value", values.at(-1) == null ? h("span.quiet", { title: "Not reported" }, "n/a") : format(values.at(-1))),
    );
  const hottest = Math.max(...graphs.temperature_celsius);
  return fold(
    `gpu.card.${findings[0]?.severity ?? (gpu.up ? "" : "unknown")}`,
    { id: gpuId(gpu), open },
    [
      h("header", h("h3", `GPU ${gpu.gpu}`), badges(gpu, findings)),
      h("p.model", gpu.name),
      isOld(gpu, data) && h("p.age", `Read ${duration(Math.round(gpu.age_seconds))} ago`),
      h(
        "dl.readings",
        row("busy", "Busy", graphs.utilization_ratio, percent, 1),
        row("memory", "Memory", graphs.memory_used_bytes, size, limits.memory_total_bytes),
        row("heat", "Temp", graphs.temperature_celsius, celsius, Math.max(95, hottest), 20),
        row("power", "Power", graphs.power_watts, watts, limits.power_limit_watts),
      ),
      tags(gpu),
      mainProcesses(gpu.processes),
    ],
    gpuDetails(gpu, findings),
  );
}

/** A refresh that ends a little late is served with the next snapshot, which is not worth a word. */
const isOld = (gpu, data) => gpu.up && gpu.age_seconds > data.interval_seconds + 0.5;

function badges(gpu, findings) {
  if (!gpu.up) return h("span.pill", gpu.error ? `down: ${gpu.error}` : "down");
  const firsts = findings.filter((finding) => finding === findings.find(({ alert }) => alert === finding.alert));
  return firsts.map(({ alert, severity }) => h(`span.pill.${severity}`, alert.replace(/^Gpu/, "")));
}

/** What the detail view has that is worth opening it for. */
function tags({ details, mig, workloads }) {
  const notes = details.flatMap(({ facts }) => facts.filter(({ note }) => note));
  const holders = [...new Set(workloads.map(workloadName))];
  const all = [
    ...notes.map(({ note, usual }) => h(`li.tag.${usual ? "" : "noted"}`, note)),
    mig.length > 0 && h("li.tag", count(mig.length, "MIG instance")),
    ...holders.map((name) => h("li.tag", name)),
  ].filter(Boolean);
  return h("ul.tags", all.slice(0, MOST_TAGS), all.length > MOST_TAGS && h("li.tag", `${all.length - MOST_TAGS} more`));
}

/** The busiest process and the largest are always among them. */
function mainProcesses(processes) {
  const most = (key) => processes.filter((each) => each[key] > 0).sort((a, b) => b[key] - a[key]).slice(0, 1);
  const main = [...new Set([...most("utilization"), ...most("memory_bytes"), ...processes])].slice(0, MOST_PROCESSES);
  const row = ({ program, user, pid, utilization, memory_bytes: bytes }) =>
    h(
      "li",
      h("span", knownName(program) || `PID ${pid}`, " ", h("span.quiet", knownName(user))),
      h("span.quiet", [utilization > 0 && percent(utilization), bytes != null && size(bytes)].filter(Boolean).join(" · ")),
    );
  const others = processes.length - main.length;
  return h("ul.processes", processes.filter((each) => main.includes(each)).map(row), others > 0 && h("li.quiet", `and ${count(others, "other")}`));
}

/** A missing reading leaves a gap, never a zero. */
function graph(values, { graph_ages: ages }, bottom, top) {
  const runs = [[]];
  values.forEach((value, index) => {
    if (value == null) return runs.push([]);
    const share = Math.min(1, Math.max(0, (value - bottom) / (top - bottom || 1)));
    runs.at(-1).push([WIDTH * (1 - ages[index] / ages[0]), 1 + (HEIGHT - 2) * (1 - share)].map((each) => each.toFixed(1)));
  });
  const drawn = runs.filter((run) => run.length > 1);
  const line = (run) => `M${run.join("L")}`;
  return h(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" },
    h("path.area", { d: drawn.map((run) => `${line(run)}V${HEIGHT}H${run[0][0]}Z`).join("") }),
    h("path.line", { d: drawn.map(line).join("") }),
  );
}
