// Each GPU, with its last minute.

import { h, section } from "./dom.js";
import { amount, count, duration, percent, size } from "./words.js";

const [WIDTH, HEIGHT] = [120, 26];

export function gpuSection(data) {
  if (!data.gpus.length) {
    const why = data.diagnosis?.checks.find((check) => check.name === "gpus").detail ?? "";
    return section("GPUs", "", h("p.empty", `No GPU is known. ${why}`));
  }
  const note = data.diagnosis && `graphs show the last ${duration(Math.round(data.graph_ages[0]))}`;
  return section("GPUs", note, h("div.gpus", data.gpus.map((gpu) => card(gpu, data))));
}

function card(gpu, data) {
  const finding = data.diagnosis?.findings.find(({ uuid, labels }) => (uuid ? uuid === gpu.uuid : labels.gpu === gpu.gpu));
  const { limits, graphs } = gpu;
  const row = (kind, label, values, format, top, bottom = 0) =>
    h(
      `div.reading.${kind}`,
      h("dt", label),
      h("dd", graph(values, data, bottom, top ?? Math.max(1, ...values))),
      h("dd.value", values.at(-1) == null ? h("span.quiet", { title: "Not reported" }, "n/a") : format(values.at(-1))),
    );
  const hottest = Math.max(...graphs.temperature_celsius);
  return h(
    `article.gpu.card.${finding?.severity ?? (gpu.up ? "" : "unknown")}`,
    h("header", h("h3", `GPU ${gpu.gpu}`), badge(gpu, finding)),
    h("p.model", { title: gpu.uuid }, gpu.name),
    isOld(gpu, data) && h("p.age", `Read ${duration(Math.round(gpu.age_seconds))} ago`),
    h(
      "dl",
      row("busy", "Busy", graphs.utilization_ratio, percent, 1),
      row("memory", "Memory", graphs.memory_used_bytes, size, limits.memory_total_bytes),
      row("heat", "Temp", graphs.temperature_celsius, (value) => `${Math.round(value)} °C`, Math.max(95, hottest), 20),
      row("power", "Power", graphs.power_watts, (value) => `${amount(value)} W`, limits.power_limit_watts),
    ),
    h(
      "ul.processes",
      gpu.processes.map(({ program, user, pid, memory_bytes: bytes }) =>
        h("li", { title: `PID ${pid}` }, h("span", program || `PID ${pid}`, " ", h("span.quiet", user)), bytes != null && h("span.quiet", size(bytes))),
      ),
      gpu.other_processes > 0 && h("li.quiet", `and ${count(gpu.other_processes, "other")}`),
    ),
  );
}

/** A refresh that ends a little late is served with the next snapshot, which is not worth a word. */
const isOld = (gpu, data) => gpu.up && gpu.age_seconds > data.interval_seconds + 0.5;

function badge(gpu, finding) {
  if (!gpu.up) return h("span.pill", gpu.error ? `down: ${gpu.error}` : "down");
  if (finding) return h("span.pill", finding.alert.replace(/^Gpu/, ""));
  return gpu.throttled.length > 0 && h("span.tag", { title: "What holds its clocks down" }, gpu.throttled[0]);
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
