// Quality over time, drawn: a bar of rows for each verdict, and below it the share that was quarantined.
"use strict";

const CHART = { left: 52, right: 12, barsTop: 12, bars: 140, verdicts: 172, shareTop: 208, share: 48, height: 284 };
const SERIES = [
  ["published_count", "published"],
  ["withheld_count", "withheld"],
  ["violation_count", "quarantined"],
];
const NARROWEST_SLOT = 16;

const rejectedShare = (verdict) => (verdict.row_count ? (100 * verdict.violation_count) / verdict.row_count : 0);
const percent = (share) => `${Number(share.toPrecision(3))}%`;

// The least round number that is not below the value, and whose half is round too.
function axisTop(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  const steps = unit < 10 ? [1, 2, 4, 6, 8, 10] : [1, 1.2, 1.6, 2, 2.4, 3, 4, 5, 6, 8, 10];
  return unit * steps.find((step) => step * unit >= value);
}

function gridLine(y, label, width) {
  return [
    svg("line.rule", { x1: CHART.left, x2: width - CHART.right, y1: y, y2: y }),
    svg("text.axis", { x: CHART.left - 8, y: y + 4, "text-anchor": "end" }, label),
  ];
}

function verdictBar(verdict, centre, width, top) {
  let y = CHART.barsTop + CHART.bars;
  const parts = SERIES.filter(([key]) => verdict[key]).map(([key, name]) => {
    // One rejected row in a million must still be seen.
    const height = Math.max(3, (CHART.bars * verdict[key]) / top);
    y -= height;
    return svg(`rect.${name}`, { x: centre - width / 2, y, width, height });
  });
  const [kind, sign] = STATUSES[verdict.status];
  const counts = SERIES.map(([key, name]) => `${number(verdict[key])} ${name}`).join(", ");
  return svg(
    "g.verdict",
    svg("title", `Run ${verdict.run_seq}, ${moment(verdict.enforced_at)}: ${verdict.status}\n${counts}`),
    parts,
    svg(`text.sign.${kind}`, { x: centre, y: CHART.verdicts, "text-anchor": "middle" }, sign),
  );
}

function qualityChart(all, width) {
  const room = width - CHART.left - CHART.right;
  const verdicts = all.slice(-Math.floor(room / NARROWEST_SLOT));
  const slot = room / verdicts.length;
  const centre = (index) => CHART.left + slot * (index + 0.5);
  const top = axisTop(Math.max(2, ...verdicts.map((each) => SERIES.reduce((sum, [key]) => sum + each[key], 0))));
  const topShare = axisTop(Math.max(...verdicts.map(rejectedShare)) || 1);
  const shareY = (share) => CHART.shareTop + CHART.share * (1 - share / topShare);
  const points = verdicts.map((verdict, index) => [centre(index), shareY(rejectedShare(verdict))]);
  const short = (value) => value.toLocaleString("en-US", { notation: "compact" });
  const every = Math.ceil(130 / slot);
  const label = (verdict, index) => index % every === Math.floor((every - 1) / 2) && centre(index) < width - 55 && svg(
    "text.axis",
    { x: centre(index), y: CHART.height - 8, "text-anchor": "middle" },
    `#${verdict.run_seq} · ${moment(verdict.enforced_at).slice(0, 10)}`,
  );
  const drawing = svg(
    "svg.chart",
    { viewBox: `0 0 ${width} ${CHART.height}`, role: "img", "aria-label": "Rows per verdict, as in the table below" },
    [0, 0.5, 1].map((part) => gridLine(CHART.barsTop + CHART.bars * (1 - part), short(top * part), width)),
    [0, topShare].map((share) => gridLine(shareY(share), percent(share), width)),
    verdicts.map((verdict, index) => verdictBar(verdict, centre(index), Math.min(48, slot * 0.7), top)),
    svg("text.axis", { x: CHART.left, y: CHART.shareTop - 6 }, "Share quarantined"),
    svg("polyline.share", { points: points.join(" ") }),
    points.map(([cx, cy]) => svg("circle.quarantined", { cx, cy, r: 3 })),
    verdicts.map(label),
  );
  const legend = el(
    "figcaption.legend",
    SERIES.map(([, name]) => el("span", el(`i.swatch.${name}`), name === "withheld" ? "good, but withheld" : name)),
    statusBadge("PASSED"),
    statusBadge("FAILED"),
    verdicts.length < all.length && muted(`the last ${verdicts.length} verdicts`),
  );
  return el("figure.card", drawing, legend);
}
