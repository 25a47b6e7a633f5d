// What a GPU's card opens to: its findings, its health, its identity and who uses it.

import { copyable, h } from "./dom.js";
import { gpuId } from "./subjects.js";
import { percent, size } from "./words.js";

export const workloadName = ({ workload_namespace: namespace, workload_pod: pod, slurm_job: job, user }) =>
  [pod && `Pod ${namespace}/${pod}`, job && `Slurm job ${job}`].filter(Boolean).join(", ") || user;

const instance = ({ gpu_instance: number }) => number;
const USAGE = {
  Busy: ({ utilization }) => utilization != null && percent(utilization),
  Memory: ({ memory_bytes: used, memory_total_bytes: total }) => used != null && (total ? `${size(used)} of ${size(total)}` : size(used)),
};

export function gpuDetails(gpu, findings) {
  const mig = { Profile: ({ profile }) => profile, Instance: instance, UUID: ({ mig_uuid: uuid }) => uuid && copyable(uuid, "UUID") };
  const workloads = { Workload: workloadName, Container: (each) => each.workload_container, User: ({ user }) => user, Instance: instance };
  const processes = { Program: ({ program }) => program || "Unknown", PID: ({ pid }) => copyable(`${pid}`, "PID"), User: ({ user }) => user, Instance: instance };
  return h(
    "div.gpu-details",
    h("ul.gpu-findings", { hidden: findings.length ? null : "" }, findings.map(({ severity, summary }) => h(`li.${severity}`, summary))),
    h("div.fact-groups", gpu.details.map(({ title, facts }) => h("div", h("h4", title), h("dl", facts.map(fact))))),
    table("MIG instances", gpu.mig, mig),
    table("Pods and Slurm jobs", gpu.workloads, workloads),
    // By their ids, a PID that is selected stays the same PID when the rows change places.
    table("Processes", gpu.processes, processes, (each) => `${gpuId(gpu)}.${each.gpu_instance}.${each.pid}`),
  );
}

const fact = ({ label, text, note, usual, copy }) =>
  h(`div.fact.${note && !usual ? "noted" : ""}`, h("dt", label), h("dd", copy ? copyable(text, label) : text));

/** `columns` gives each heading the function that makes its cells. A column with nothing in it is left out. */
function table(title, rows, columns, idOf = () => null) {
  if (!rows.length) return h("div", { hidden: "" });
  const shown = [...Object.entries(columns).filter(([, cell]) => rows.some(cell)), ...Object.entries(USAGE)];
  const cells = (row) => shown.map(([label, cell], index) => h("td", { "data-label": index ? label : null }, cell(row)));
  return h(
    "div",
    h("h4", title),
    h(
      "table",
      { "aria-label": title },
      h("thead", h("tr", shown.map(([label]) => h("th", label)))),
      h("tbody", rows.map((row) => h("tr", { id: idOf(row) }, cells(row)))),
    ),
  );
}
