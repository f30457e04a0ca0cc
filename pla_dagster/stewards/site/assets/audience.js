// "Who sees it", in words: each place that holds a column, the teams that the contracts name there, and its form.
"use strict";

// `kind` is what the place holds of the chosen column, for the summary by team.
function placesOf(column, kind) {
  if (column.form === "dropped") return [];
  const consumers = column.zone.zone === "bronze" ? [] : column.table.consumers ?? [];
  const place = { column, kind, owner: column.zone.owner, consumers };
  const copies = copiesOf(column).map((copy) => ({ ...place, copy, consumers: copy.unpublished ? [] : consumers }));
  return [place, ...copies];
}

// An expression or a query may pass a value on as it is, or make something else of it.
const isMade = (column) => column.computed || column.zone.derived?.has_sql || column.zone.derived?.transform;

// Whether `later` is `earlier` handed on from zone to zone, with no SQL between them.
function isHandedOn(earlier, later) {
  return later === earlier || (!isMade(later) && later.from.some((input) => isHandedOn(earlier, input)));
}

function kindOf(column, chosen, isUpstream) {
  if (isUpstream) return isHandedOn(column, chosen) ? formOf(column) : `its input, ${formOf(column)}`;
  if (column.form || isHandedOn(chosen, column)) return formOf(column);
  return column.reason ? "derived, and lowered with a reason" : "in the clear, or derived from it";
}

function teamSummary(places) {
  const seen = new Map();
  for (const place of places) {
    for (const team of distinct([place.owner, ...place.consumers].filter(Boolean))) {
      if (!seen.has(team)) seen.set(team, new Map());
      addTo(seen.get(team), place.kind, placeOf(place.column));
    }
  }
  return grid(["Team", "Sees it"], [...seen], ([team, kinds]) => [
    teamLink(team),
    [...kinds].map(([kind, where]) => el("div", el("strong", kind), muted(" · "), several(distinct(where), code, 4))),
  ]);
}

function placeRows(places) {
  const titles = ["Place", "Column", "Class", "Form", "Owner", "Declared consumers"];
  return grid(titles, places, ({ column, copy, kind, owner, consumers }) => [
    copy
      ? el("div.copy", code(copy.name), muted(copyNote(copy)))
      : link({ table: column.table.name, zone: column.zone.zone }, code(placeOf(column))),
    columnLink(column, column.name),
    classBadge(column.class),
    [kind, !copy && column.reason && el("div.reason", el("strong", "Lowered: "), column.reason)],
    owner && teamLink(owner),
    consumers.length ? several(consumers, teamLink) : muted("none"),
  ]);
}

function audienceSection(chosen, upstream, downstream) {
  const layers = layersOf(new Set([...upstream, ...downstream]));
  const inputs = new Set(upstream);
  const places = [...layers.keys()]
    .sort((one, other) => layers.get(one) - layers.get(other))
    .flatMap((column) => placesOf(column, kindOf(column, chosen, inputs.has(column))));
  const sources = distinct(upstream.filter((column) => column.zone.zone === "bronze").map((c) => c.table.source_owner));
  return section(
    "Who sees it",
    notice(
      "info",
      el("strong", "This is what the contracts declare. "),
      "Access to the lake's folders is not governed here: whoever can read a folder sees what it holds, and Bronze "
        + "holds every value in the clear.",
    ),
    sources.length > 0 && el("p", "At the source, the data belongs to ", several(sources, teamLink), "."),
    teamSummary(places),
    el("h3", "Place by place"),
    placeRows(places),
  );
}
