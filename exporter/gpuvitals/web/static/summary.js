// The headline, the findings and the checks.

import { answers, headline } from "./answers.js";
import { fold, h, section } from "./dom.js";
import { gpuId, isAbout, isOnGpu, pipelineId, runbookLink } from "./subjects.js";
import { capital, count, pipelineName } from "./words.js";

const MOST_FINDINGS = 5;
const CHECK_NAMES = { gpus: "GPUs", ecc: "ECC", xid: "Xids", debug: "Debug settings" };
const SIGNS = { critical: "!", warning: "!", limited: "!", ok: "✓", unknown: "?", skipped: "–" };

const sign = (tone) => h("span.sign", { "aria-label": tone }, SIGNS[tone]);
const checkName = (name) => CHECK_NAMES[name] ?? capital(name);

export function hero(diagnosis) {
  const { tone, label, title, text } = headline(diagnosis);
  return h(
    `section.hero.card.${tone}`,
    h("div.verdict", h("span.eyebrow", sign(tone), label), h("h1", title), h("p", text)),
    h(
      "dl.questions",
      answers(diagnosis).map(([question, tone, word, detail]) => h(`div.${tone}`, h("dt", question), h("dd", h("b", word), h("span", detail)))),
    ),
  );
}

/** [id, name] for what a finding is about. One about the whole node leads to its check. */
function subjectsOf(finding, { pipelines = [], checks = [] }, gpus) {
  const subjects = [
    ...gpus.filter((gpu) => isOnGpu(finding, gpu)).map((gpu) => [gpuId(gpu), `GPU ${gpu.gpu}`]),
    ...pipelines.filter((verdict) => isAbout(finding, verdict)).slice(0, 1).map((verdict) => [pipelineId(verdict), pipelineName(verdict)]),
  ];
  const ofCheck = checks.filter(({ name }) => name === finding.check).map(({ name }) => [`check-${name}`, `${checkName(name)} check`]);
  return subjects.length ? subjects : ofCheck;
}

function findingLine({ summary, runbook, alert, uuid, subjects }) {
  const href = runbookLink({ runbook, uuid });
  return h(
    "div",
    h("b", summary),
    h("span.links", subjects.map(([id, name]) => h("a.subject", { href: `#${id}` }, name)), runbook ? h("a", { href, title: "Open the runbook" }, alert) : alert),
  );
}

function findingList(findings) {
  const groups = new Map();
  for (const finding of findings) {
    const key = finding.severity + finding.next_step;
    groups.set(key, [...(groups.get(key) ?? []), finding]);
  }
  const row = (group, index, all) => {
    const [{ severity, next_step: step }] = group;
    const next = h("p", step === all[index - 1]?.[0].next_step ? "The next step is the same as above." : step);
    return h(`li.finding.${severity}`, h("span.pill", severity), h("div", group.map(findingLine), next));
  };
  return h("ul", [...groups.values()].map(row));
}

/** `gpus` are those that have a card on the same page, for the findings to link to. */
export function findingSection(diagnosis, gpus = []) {
  const findings = diagnosis.findings.map((finding) => ({ ...finding, subjects: subjectsOf(finding, diagnosis, gpus) }));
  // Always one element, so that what follows keeps its place, and its selection.
  if (!findings.length) return h("section", { hidden: "" });
  // Of too many, each subject's first is shown, so that one noisy pipeline does not hide a GPU.
  const isFirst = (finding) => finding === findings.find(({ subjects }) => subjects[0]?.[0] === finding.subjects[0]?.[0]);
  const shown = findings.length > MOST_FINDINGS ? findings.filter(isFirst).slice(0, MOST_FINDINGS) : findings;
  const rest = findings.filter((finding) => !shown.includes(finding));
  const critical = rest.filter(({ severity }) => severity === "critical").length;
  const label = `${count(rest.length, "more finding")}${critical ? `, ${critical} critical` : ""}`;
  const more = rest.length > 0 && fold("more", { id: "more-findings" }, label, findingList(rest));
  return section("Findings", "", h("div.card", findingList(shown), more));
}

export function checkSection({ checks, not_judged: notJudged }) {
  const reasons = new Map();
  for (const { alert, reason } of notJudged) reasons.set(reason, [...(reasons.get(reason) ?? []), alert]);
  const row = ({ name, status, detail }) => h(`li.${status}`, { id: `check-${name}` }, sign(status), h("b", checkName(name)), h("span", detail));
  return section(
    "Checks",
    "",
    h("ul.checks.card", checks.map(row)),
    fold(
      "not-judged",
      { id: "not-judged" },
      `This page does not judge ${count(notJudged.length, "alert")}`,
      [...reasons].map(([reason, alerts]) => h("p", `${alerts.join(", ")}: `, h("span.quiet", reason))),
    ),
  );
}
