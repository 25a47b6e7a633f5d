// A GPU's memory errors and repairs in words, from the `readings` of /api/v1/gpus.

import { amount } from "./words.js";

const COUNTS = {
  ecc_errors_total: (kind) => `${kind} ECC errors since the driver loaded`,
  ecc_lifetime_errors_total: (kind) => `${kind} ECC errors in its life`,
  ecc_location_lifetime_errors_total: (kind, location) => `${kind} ECC errors in its life, in ${location.toUpperCase().replace("_", " ")}`,
  remapped_rows_total: (kind) => `rows remapped for ${kind} errors`,
  retired_pages_total: (kind) => `pages retired for ${kind} errors`,
};
const FLAGS = {
  row_remap_pending: "Row remap pending",
  row_remap_failed: "Row remap failed",
  retired_pages_pending: "Page retirement pending",
  ecc_sram_threshold_exceeded: "SRAM threshold exceeded",
  memory_unrepairable: "Unrepairable memory",
};

/** Each is {label, text, bad}, and `minor` if it is not worth a line while it is not bad. What the GPU does not report is left out. */
export function errorCounts(readings) {
  const entry = (label, text, bad, minor = false) => ({ label: label[0].toUpperCase() + label.slice(1), text, bad: Boolean(bad), minor });
  const flag = (label, value) => entry(label, value ? "Yes" : "No", value);
  return [
    readings.ecc_mode != null && entry("ECC", readings.ecc_mode ? "On" : "Off", false),
    Object.entries(COUNTS).map(([key, label]) =>
      (readings[key] ?? []).map(({ kind, location, value }) => entry(label(kind, location), amount(value), value, Boolean(location))),
    ),
    Object.entries(FLAGS).map(([key, label]) => readings[key] != null && flag(label, readings[key])),
    (readings.repair_pending ?? []).map(({ kind, value }) => flag(`Repair of a ${kind === "tpc" ? "TPC" : kind} pending`, value)),
    (readings.recovery_action ?? []).map(({ action, value }) => entry("Recovery that the driver asks for", action, value)),
  ]
    .flat(2)
    .filter(Boolean);
}
