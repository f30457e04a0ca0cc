"""Writes a company's project of many small contracts: python -m benchmarks.estate FOLDER [CONTRACTS]

Every contract runs, on a CSV file of a few rows. Each has 10 to 30 fields of its own choice, and no two are alike.
Every tenth is a dimension, which others join in Gold or take as a master list, a third of them from another domain.
A contract depends only on the seed and on its number, so a smaller estate is the start of a larger one.
"""

import csv
import random
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

DOMAINS = """sales finance logistics people marketing support purchasing production treasury legal retail web research
    quality facilities risk partners""".split()
_THINGS = """order invoice shipment account return ticket visit lease claim campaign supplier asset booking refund
    contract device route parcel budget audit survey licence voucher transfer quote""".split()
_QUALIFIERS = """first last net gross billing delivery planned actual local group source target opening closing primary
    backup approved requested previous current internal external monthly annual minimum""".split()
_STATES = ("new", "open", "held", "approved", "sent", "paid", "closed", "void", "late", "draft", "lost", "won")
_CRONS = ("0 5 * * *", "0 6 * * *", "30 2 * * *", "0 * * * *", "15 7 * * 1-5", "0 4 * * 0", "0 3 1 * *")
_ZONES = ("UTC", "UTC", "Europe/Berlin", "America/Sao_Paulo")
_DEFAULTS = "metadata:\n  table_datalake_owner: {domain}-data-team\n"
_CATALOG = """\
fields:
  contact_email: {type: string, classification: pii, normalise: lower, rules: [email]}
  amount: {type: "decimal(18,2)", classification: confidential, description: Before tax.}
"""


@dataclass(frozen=True)
class Member:
    name: str
    domain: str
    key: str
    reads: tuple[str, ...]
    """The contracts that it joins, looks values up in, or consumes."""

    @property
    def file(self) -> str:
        return f"contracts/tables/{self.domain}/{self.name}.yaml"


@dataclass(frozen=True)
class _Field:
    name: str
    keys: dict[str, str]
    value: Callable[[int], object]
    """Of the row with that number."""

    def as_yaml(self) -> str:
        pairs = [f"{key}: {value}" for key, value in {"field": self.name, **self.keys}.items()]
        return "      - " + ("\n        ".join(pairs) if "description" in self.keys else f"{{{', '.join(pairs)}}}")


def _field(rng: random.Random) -> _Field:
    top, states = rng.randrange(100, 100_000), rng.sample(_STATES, rng.randint(2, 6))
    money = {"type": f'"decimal({rng.randint(12, 20)},{rng.randint(2, 4)})"'}
    length = f"[{{rule: length, with: {{max: {rng.randrange(20, 400)}}}}}]"
    kinds: list[tuple[int, str, dict[str, str], Callable[[int], object]]] = [
        (20, "name note label city title", {"type": "string"}, lambda row: f"text {top + row}"),
        (8, "status stage kind", {"type": "string", "allowed_values": f"[{', '.join(states)}]"}, lambda _: states[0]),
        (5, "code ref", {"type": "string", "pattern": f'"[A-Z]{{2}}[0-9]{{1,{top % 7 + 6}}}"'}, lambda row: f"AB{row}"),
        (3, "comment summary", {"type": "string", "rules": length}, lambda row: f"remark {row}"),
        (2, "email", {"type": "string", "classification": "pii", "rules": "[email]"}, lambda row: f"p{row}@a.example"),
        (2, "phone", {"type": "string", "classification": "pii", "normalise": "digits"}, lambda row: f"555-01{row}"),
        (1, "card", {"type": "string", "classification": "restricted"}, lambda row: f"card {row}"),
        (8, "count days units", {"type": "int", "min": "0", "max": str(top)}, lambda row: row % 100),
        (8, "number sequence", {"type": "bigint"}, lambda row: top * row),
        (8, "price cost fee", money, lambda row: f"{top + row}.25"),
        (5, "total margin", money | {"min": "0", "classification": "confidential"}, lambda row: f"{row}.50"),
        (4, "rate weight score", {"type": "double"}, lambda row: row / 8),
        (10, "date day", {"type": "date"}, lambda row: f"2026-{top % 12 + 1:02}-{row % 28 + 1:02}"),
        (10, "at time", {"type": "timestamp"}, lambda row: f"2026-03-{row % 28 + 1:02}T{top % 24:02}:00:00Z"),
        (6, "flag active", {"type": "boolean"}, lambda row: "true" if row % 2 else "false"),
    ]
    _, endings, keys, value = rng.choices(kinds, [kind[0] for kind in kinds])[0]
    words = [rng.choice(_QUALIFIERS), rng.choice(_THINGS), rng.choice(endings.split())]
    if rng.random() < 0.3:
        keys["nullable"] = "false"
    if rng.random() < 0.25:
        keys["description"] = f"The {' '.join(words)}, as system {rng.randrange(900)} records it."
    return _Field("_".join(words), keys, value)


def _key(row: int) -> str:
    return f"K{row:06}"


def _dimension(rng: random.Random, domain: str, dimensions: Sequence[Member]) -> Member:
    own = [each for each in dimensions if each.domain == domain]
    return rng.choice(own if own and rng.random() < 2 / 3 else dimensions)


def _consumer(member: Member, producer: Member) -> str:
    return f"""\
metadata:
  table_description: What {member.domain} takes from {producer.name}.
ingestion:
  consumes: {{table: copper.{producer.name}}}
  gold:
    sql: select label, count(*) as records from silver.{member.name} group by label
"""


def _gold(rng: random.Random, name: str, key: str, fields: Sequence[_Field], joined: Member | None) -> str:
    if joined is None:
        return f"""\
  gold:
    primary_key: [label]
    sql: |
      select label, count(*) as records, sum(amount) as amount
      from silver.{name}
      where amount > {rng.randrange(100) / 100}
      group by label
"""
    shown = [each.name for each in fields[3:] if each.keys.get("classification") != "restricted"]
    columns = ", ".join(f"fact.{each}" for each in rng.sample(shown, min(len(shown), rng.randint(2, 6))))
    return f"""\
  gold:
    primary_key: [{key}]
    sql: |
      select fact.{key}, {columns}, fact.amount, other.label as {joined.domain}_label
      from silver.{name} as fact
      left join silver.{joined.name} as other on other.{joined.key} = fact.parent_id
"""


def _table(
    rng: random.Random, name: str, domain: str, key: str, dimensions: Sequence[Member]
) -> tuple[Member, str, list[_Field]]:
    fields = [
        _Field(key, {"type": "string", "primary_key": "true"}, _key),
        _Field("label", {"type": "string", "nullable": "false"}, lambda row: f"label {row % 3}"),
        _Field("amount", {"min": "0"}, lambda row: f"{row + 1}.10"),
    ]
    listed = _dimension(rng, domain, dimensions) if dimensions and rng.random() < 0.15 else None
    joined = _dimension(rng, domain, dimensions) if dimensions and rng.random() < 0.15 else None
    if listed:
        fields.append(_Field("owner_id", {"type": "string", "master_data": f"{listed.name}.{listed.key}"}, _key))
    if joined:
        fields.append(_Field("parent_id", {"type": "string"}, _key))
    if not dimensions or rng.random() < 0.2:
        fields.append(_Field("contact_email", {}, lambda row: f"c{row}@b.example"))
    size = rng.randint(10, 30)
    while len(fields) < size:
        if (field := _field(rng)).name not in [each.name for each in fields]:
            fields.append(field)
    schema = "\n".join(each.as_yaml() for each in fields)
    text = f"""\
metadata:
  table_description: One row for each {key.removesuffix("_id")} that {domain} keeps in system {rng.randrange(900)}.
  table_source_owner: {domain}-{rng.choice(_THINGS)}-team
  ingestion_mode: {rng.choice(("full", "full", "incremental"))}
workflow:
  schedule: "{rng.choice(_CRONS)}"
  timezone: {rng.choice(_ZONES)}
ingestion:
  bronze:
    source:
      dev: {{format: csv, dynamic_configs: {{path: data/{domain}/{name}.csv}}}}
  copper:
    version: 1.{rng.randrange(9)}.0
    tolerance: "{rng.randrange(5)}%"
    schema:
{schema}
"""
    if joined or rng.random() < 0.1:
        text += _gold(rng, name, key, fields, joined)
    reads = tuple(dict.fromkeys(each.name for each in (listed, joined) if each))
    return Member(name, domain, key, reads), text, fields


def _write(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


def write_estate(
    root: Path, contracts: int = 850, *, seed: int = 0, rows: int = 5, only: Collection[str] | None = None
) -> list[Member]:
    """With `only`, just those of the contracts are written, each as it is in the whole estate."""
    members: list[Member] = []
    _write(root / "contracts/catalog.yaml", _CATALOG)
    for number in range(contracts):
        rng, domain = random.Random(f"{seed}/{number}"), DOMAINS[number % len(DOMAINS)]
        thing, dimensions = rng.choice(_THINGS), members[::10] if number % 10 else []
        name, fields = f"{domain}_{thing}s_{number}", list[_Field]()
        if number % 25 == 24:
            producer = _dimension(rng, domain, dimensions)
            member = Member(name, domain, producer.key, (producer.name,))
            text = _consumer(member, producer)
        else:
            member, text, fields = _table(rng, name, domain, f"{thing}_id", dimensions)
        members.append(member)
        if only is not None and name not in only:
            continue
        _write(root / member.file, text)
        _write(root / f"contracts/tables/{domain}/_defaults.yaml", _DEFAULTS.format(domain=domain))
        if fields:
            (root / "data" / domain).mkdir(parents=True, exist_ok=True)
            with (root / f"data/{domain}/{name}.csv").open("w", newline="") as file:
                values = ([each.value(row) for each in fields] for row in range(rows))
                csv.writer(file).writerows([[each.name for each in fields], *values])
    return [member for member in members if only is None or member.name in only]


def split_by_domain(root: Path) -> None:
    """A code location for each domain. The first stays in the main one."""
    (root / "contracts/platform.yaml").write_text("locations:\n" + "".join(f"  {d}: [{d}]\n" for d in DOMAINS[1:]))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    if folder.exists() and any(folder.iterdir()):
        sys.exit(f"{folder} is not empty")
    write_estate(folder, *map(int, sys.argv[2:3]))
