// Numbers as people read them.

export const percent = (share) => `${Math.round(share * 100)}%`;

export const amount = (value) =>
  value.toLocaleString("en", { maximumFractionDigits: value >= 10 ? 0 : value >= 0.1 ? 1 : 2 });

/** A size of any unit: "640", "48 million". */
export const magnitude = (value) =>
  value < 1e6 ? amount(value) : value.toLocaleString("en", { notation: "compact", compactDisplay: "long" });

export const count = (value, noun) => `${amount(value)} ${noun}${value === 1 ? "" : "s"}`;

export function duration(seconds) {
  if (seconds === 0) return "0 s";
  if (seconds < 0.001) return `${amount(seconds * 1e6)} µs`;
  if (seconds < 1) return `${amount(seconds * 1e3)} ms`;
  if (seconds < 120) return `${amount(seconds)} s`;
  if (seconds < 7200) return `${amount(seconds / 60)} min`;
  return seconds < 172800 ? `${amount(seconds / 3600)} h` : `${amount(seconds / 86400)} days`;
}

export const size = (bytes) =>
  bytes < 2 ** 30 ? `${amount(bytes / 2 ** 20)} MiB` : `${amount(bytes / 2 ** 30)} GiB`;

export const watts = (value) => `${amount(value)} W`;

export const celsius = (value) => `${Math.round(value)} °C`;

export const adviceOf = ({ advice, forecast }) => [advice, forecast && `Forecast: ${forecast.summary}`].filter(Boolean).join(" ");

/** The exporter calls a program or a user that it cannot look up "unknown". */
export const knownName = (name) => name !== "unknown" && name;

export const capital = (text) => text[0].toUpperCase() + text.slice(1);

export const pipelineName = ({ pipeline, variant }) =>
  variant === "default" ? pipeline : `${pipeline} (${variant})`;

export const BOUNDS = {
  cpu: "CPU-bound",
  io: "I/O-bound",
  gpu: "GPU-bound",
  memory: "Swapping",
  contention: "Contention",
};

const CAUSES = {
  queue: "queueing",
  input: "large input",
  compute: "extra work",
  wait: "waiting",
  gc: "garbage collection",
  contention: "contention",
  gpu: "slow GPU",
  allocator: "GPU allocator",
  unknown: "unexplained",
};

export const causeName = (cause) => CAUSES[cause] ?? cause;
