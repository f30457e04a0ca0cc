// What the lake records of a table: the checks of the verdict that stands, and every verdict's numbers.
"use strict";

const DECISIONS = { publish: "Published", discard: "Discarded", replay: "Replayed" };

const brokenRules = (broken) =>
  broken.map(({ rule, rows }) => el("div", rule, muted(" ", el("span.number", `· ${counted(rows, "row")}`))));

function checkBadge(check) {
  if (check.passed) return badge("passed", "✓", "passed");
  if (check.message?.startsWith("not evaluated")) return badge("idle", "–", "not judged");
  return check.blocks ? badge("failed", "✕", "failed") : badge("warning", "!", "warning");
}

function checkRows(checks) {
  return grid(["Check", "Result", "Found"], checks, (check) => [
    [code(check.name), el("div.muted", check.description)],
    checkBadge(check),
    [check.message && el("div.muted", check.message), brokenRules(check.broken)],
  ]);
}

function verdictNotes(verdict) {
  const lists = Object.entries(JSON.parse(verdict.list_versions ?? "{}"));
  return [
    verdict.decision && el(
      "div",
      el("strong", DECISIONS[verdict.decision], verdict.decided_by && ` by ${verdict.decided_by}`),
      verdict.decision_reason && `: ${verdict.decision_reason}`,
    ),
    brokenRules(verdict.broken),
    joined([
      verdict.stopped_by.length > 0 && muted(`stopped by ${verdict.stopped_by.join(", ")}`),
      verdict.superseded_count > 0 && muted(`${number(verdict.superseded_count)} superseded`),
      verdict.deleted_count > 0 && muted(`${number(verdict.deleted_count)} deleted`),
      ...lists.map(([name, used]) => muted("against ", tableLink(name), used?.run_seq && ` of run ${used.run_seq}`)),
    ], " · "),
  ];
}

function verdictRows(verdicts) {
  const titles = ["#Run", "When", "Verdict", "Version", "#Read", "#Published", "#Quarantined", "#Withheld", "Notes"];
  return grid(titles, [...verdicts].reverse(), (verdict) => [
    number(verdict.run_seq),
    el("time", moment(verdict.enforced_at)),
    statusBadge(verdict.status),
    verdict.contract_version,
    number(verdict.row_count),
    number(verdict.published_count),
    [number(verdict.violation_count), verdict.violation_count > 0 && muted(` (${percent(rejectedShare(verdict))})`)],
    number(verdict.withheld_count),
    verdictNotes(verdict),
  ], 10);
}

function qualitySections(table) {
  if (!table.recent) return section("Quality over time", note(`It has had no verdict in ${catalog.env} yet.`));
  const place = el("div", section("Quality over time", note("Loading…")));
  const draw = ({ checks, verdicts, total }) => show(
    place,
    checks.length > 0 && section("Latest checks", checkRows(checks)),
    section(
      "Quality over time",
      qualityChart(verdicts, Math.max(280, place.clientWidth - 34)),
      verdictRows(verdicts),
      total > verdicts.length && note(`These are the last ${verdicts.length}. The ledger has all ${number(total)}.`),
    ),
  );
  const fail = () => show(place, notice("warning", "Its verdicts are missing from this copy of the catalog."));
  loadData(`quality-${table.name}`).then(draw, fail);
  return place;
}
