// A run's readings from its start to its end.

import { chart, MOST_LINES } from "./chart.js";
import { h, section } from "./dom.js";
import { amount, celsius, duration, percent, size, watts } from "./words.js";

// Each chart's title, its readings, the format of a value, and the least that its scale reaches.
const CHARTS = [
  ["Items a second", ["items_per_second"], amount],
  ["The slowest item", ["slowest_end_to_end_seconds", "slowest_seconds"], duration],
  ["Items in queues", ["queue_depth"], amount, 1],
  ["Cores in use", ["cores"], amount, 1],
  ["Memory", ["resident_bytes"], size],
  ["GPU busy", ["gpu_utilization_ratio"], percent, 1],
  ["GPU memory", ["gpu_memory_bytes"], size],
  ["GPU power", ["gpu_power_watts"], watts],
  ["GPU temperature", ["gpu_temperature_celsius"], celsius, 90],
  ["Allocated in pools", ["allocated_bytes"], size],
  ["Reserved by pools", ["reserved_bytes"], size],
  ["Fragmentation", ["fragmentation_ratio"], percent, 1],
];

export function timelineSection({ timeline: { step_seconds: step, lines }, seconds }) {
  const several = new Set(lines.map(({ pipeline }) => pipeline).filter(Boolean)).size > 1;
  const nameOf = ({ pipeline, name }) => (several && pipeline ? `${pipeline}: ${name}` : name);
  const peak = ({ values }) => Math.max(...values);
  const charts = CHARTS.map(([title, readings, format, top]) => {
    const all = lines.filter(({ reading }) => readings.includes(reading));
    const highest = all.toSorted((a, b) => peak(b) - peak(a)).slice(0, MOST_LINES);
    // By name, so that a stage or a GPU keeps its colour from chart to chart. The end-to-end line is the odd one.
    const isWhole = ({ reading }) => reading === "slowest_end_to_end_seconds";
    highest.sort((a, b) => isWhole(a) - isWhole(b) || nameOf(a).localeCompare(nameOf(b), "en", { numeric: true }));
    return chart({
      title: all.length > MOST_LINES ? `${title} (the highest ${MOST_LINES} of ${all.length})` : title,
      times: all[0]?.values.map((_, index) => index * step),
      ends: ["Start", duration(seconds)],
      lines: highest.map((line) => ({ name: nameOf(line), values: line.values })),
      format,
      top,
    });
  }).filter(Boolean);
  const note = `each point covers ${duration(step)}: the mean of a rate, and the peak of a time, depth or size`;
  return charts.length > 0 && section("Timeline", note, h("div.card.charts.timeline", charts));
}
