import pytest

from pla_dagster.contract.datatypes import fits_within
from pla_dagster.contract.table import ZONES, Lookup, TableRef
from tests.support.project import contract


def field_of(folder, table="t"):
    assert [problem for problem in folder.problems() if "error" in problem] == []
    return folder.load().tables[table].fields[-1]


def messages(folder):
    return [problem.message for problem in folder.load().problems]


def classes(folder, table):
    return {column.name: column.classification for column in folder.load().columns[TableRef(*table.split("."))]}


def test_a_field_inherits_all_that_the_catalog_says(folder):
    entry = {"type": "string", "classification": "pii", "source_name": "NR_CPF", "description": "The tax number."}
    folder.catalog(cpf=entry | {"normalise": "digits", "master_data": "people.id", "rules": ["cpf"]})
    folder.declare("people", "id string key")
    folder.declare("t", {"field": "cpf", "master_data_validated": True})
    field = field_of(folder)
    assert (field.type, field.classification, field.description) == ("string", "pii", "The tax number.")
    assert (field.source_name, field.former_names, field.normalise) == ("cpf", ("NR_CPF",), ("digits",))
    assert (field.lookups, field.checked_against) == ((Lookup("master_data", "people", "id"),), ())
    assert [rule.name for rule in folder.load().tables["t"].rules] == ["cpf(cpf)"]


@pytest.mark.parametrize(
    "written",
    [
        {"field": "CustomerEmail"},
        {"field": "contact", "source_name": "Customer E-mail"},
        {"field": "contact", "source_name": "EML"},
        {"field": "contact", "source_name": "buyer.customer_email"},
        {"field": "contact", "catalog": "customer_email"},
    ],
    ids=str,
)
def test_another_name_does_not_shed_the_class(folder, written):
    folder.catalog(customer_email={"type": "string", "classification": "pii", "source_name": ["eml"]})
    folder.declare("t", written)
    assert field_of(folder).classification == "pii"


def test_columns_that_are_declared_in_silver_only_inherit_too(folder):
    folder.catalog(born={"classification": "pii"}, pay={"type": "decimal(9,2)"})
    columns = [{"source_name": "DT", "silver_name": "born", "datatype": "date"}, {"source_name": "pay"}]
    folder.declare("t", silver={"schema_config": {"columns": columns}})
    assert folder.problems() == []
    shown = [(c.name, c.type, c.classification) for c in folder.load().columns[TableRef("silver", "t")]]
    assert shown == [("born", "string", "pii"), ("pay", "decimal(9,2)", "internal")]


def test_an_entry_for_one_table_replaces_the_general_one(folder):
    folder.catalog(**{"name": {"classification": "pii"}, "towns.name": {"classification": "public"}})
    folder.declare("towns", "name string")
    folder.declare("t", "name string")
    assert [field_of(folder, name).classification for name in ("towns", "t")] == ["public", "pii"]


def test_an_exception_lowers_only_the_class_that_it_states_and_of_its_own_entry(folder):
    general = {"card": {"classification": "restricted", "type": "bigint"}}
    folder.catalog(**general, **{"t.card": {"type": "string"}, "u.label": {"classification": "public"}})
    folder.declare("t", "id int", {"field": "card"})
    folder.declare("u", "id int", {"field": "label", "source_name": "card"})
    found = [(field.type, field.classification) for field in (field_of(folder), field_of(folder, "u"))]
    assert found == [("string", "restricted"), ("bigint", "restricted")]


def test_a_rename_in_silver_and_a_path_into_json_bring_their_class(folder):
    folder.catalog(**{"email": {"classification": "pii", "normalise": "lower"}, "pay.sum": {"classification": "pii"}})
    columns = [{"source_name": "mail", "silver_name": "email"}, {"source_name": "x"}]
    path = {"field": "x", "source_name": "pay.sum", "type": "int"}
    folder.declare("t", path, "mail string", silver={"schema_config": {"columns": columns}})
    assert (classes(folder, "gold.t"), field_of(folder).normalise) == ({"email": "pii", "x": "pii"}, ("lower",))


def test_a_struct_is_as_sensitive_as_its_members(folder):
    folder.catalog(email={"classification": "pii"}, pay={"classification": "confidential"})
    folder.declare("t", "a array<struct<who:struct<email:string>>>", "b struct<pay:int>", "c struct<n:int>")
    (message,) = messages(folder)
    assert message.startswith("a holds the catalog's 'email', which is pii; declare the members as fields")
    assert classes(folder, "gold.t") == {"b": "confidential", "c": "internal"}


def test_a_struct_without_the_member_may_stand_beside_it(folder):
    folder.catalog(email={"classification": "pii"})
    folder.declare("t", "c struct<city:string>", {"field": "email", "type": "string", "source_name": "c.email"})
    assert folder.problems() == []


def test_fields_that_are_named_after_an_entrys_source_names_each_read_their_own(folder):
    folder.catalog(email={"type": "string", "classification": "pii", "source_name": ["billing", "shipping"]})
    folder.declare("t", {"field": "billing"}, {"field": "shipping"})
    fields = [(f.source_name, f.former_names, f.classification) for f in folder.load().tables["t"].fields]
    assert fields == [("billing", (), "pii"), ("shipping", (), "pii")]


def test_a_named_window_hands_on_its_columns_class(folder):
    sql = "select rank() over w as r, count(*) over v as c from silver.t window w as (order by pay), v as (order by id)"
    folder.declare("t", "id int", "pay int confidential", gold={"sql": sql})
    assert classes(folder, "gold.t") == {"r": "confidential", "c": "internal"}


@pytest.mark.parametrize("entry", [{"rules": ["cfp"]}, {"normalise": "upper"}, {"allowed_values": ["a"]}])
def test_a_fault_that_was_inherited_says_where_from(folder, entry):
    folder.catalog(x=entry)
    folder.declare("t", "x int")
    assert messages(folder)[0].endswith("(from 'x' in contracts/catalog.yaml)")


def test_a_list_is_not_checked_against_itself(folder):
    folder.catalog(currency={"reference_data": "currencies.currency"})
    folder.declare("currencies", "currency string key")
    assert field_of(folder, "currencies").lookups == ()


ENTRY = {"type": "decimal(18,2)", "classification": "confidential", "allowed_values": [1, 2], "master_data": "u.id"}


def test_a_contract_may_tighten(folder):
    folder.catalog(x=ENTRY)
    folder.declare("u", "id int key")
    folder.declare("t", {"field": "x", "type": "int", "classification": "pii", "allowed_values": [1]})
    field = field_of(folder)
    assert (field.type, field.classification, field.allowed_values) == ("int", "pii", ("1",))


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"type": "decimal(18,4)"}, "is decimal(18,2), which decimal(18,4) does not fit within; remove `type`"),
        ({"allowed_values": [1, 3]}, "allows fewer values"),
        ({"master_data_validated": False}, "is checked against u.id; remove `master_data_validated: false`"),
        ({"catalog": "y"}, "has no entry 'y'"),
    ],
)
def test_a_contract_may_not_loosen(folder, keys, words):
    folder.catalog(x=ENTRY)
    folder.declare("u", "id int key")
    folder.declare("t", {"field": "x", **keys})
    (message,) = messages(folder)
    assert words in message
    assert list(folder.load().tables) == ["u"]


def test_a_looser_class_is_an_error_and_the_catalogs_applies_meanwhile(folder):
    folder.catalog(x={"classification": "pii"}, y={"classification": "restricted"})
    columns = [{"source_name": "x"}, {"source_name": "y"}]
    folder.declare("t", "x string internal", "y string", silver={"schema_config": {"columns": columns}})
    project = folder.load()
    assert [(problem.severity, problem.message) for problem in project.problems] == [
        (
            "error",
            "x: the catalog's 'x' is pii, and a contract cannot loosen that to internal; remove `classification`. "
            "Runs apply pii meanwhile",
        ),
        ("error", "'y' is restricted, so Copper drops it"),
    ]
    assert classes(folder, "gold.t") == {"x": "pii"}


@pytest.mark.parametrize(
    ("narrow", "wide", "fits"),
    [
        ("int", "bigint", True),
        ("bigint", "int", False),
        ("int", "decimal(10,0)", True),
        ("int", "decimal(9,0)", False),
        ("decimal(9,0)", "int", True),
        ("decimal(10,0)", "int", False),
        ("decimal(9,2)", "decimal(10,3)", True),
        ("decimal(9,2)", "decimal(9,3)", False),
        ("int", "string", False),
        ("date", "timestamp", False),
    ],
)
def test_which_types_fit_within_which(narrow, wide, fits):
    assert fits_within(narrow, wide) == fits


@pytest.mark.parametrize("text", ["fields: {x: {clasification: pii}}", "fields: [x]", "fields: {x: ", "", "x: {}"])
def test_nothing_runs_on_a_catalog_that_cannot_be_trusted(folder, text):
    folder.write("contracts/catalog.yaml", text)
    folder.declare("t", {"field": "x", "min": 0, "catalog": "x"})
    project = folder.load()
    assert {problem.file for problem in project.problems} == {"contracts/catalog.yaml"}
    assert (project.tables, folder.load("t").tables) == ({}, {})


def test_an_entry_that_reaches_no_field_is_pointed_out(folder):
    folder.write("contracts/catalog.yml", "fields:\n  emial: {classification: pii}\n")
    folder.declare("t", "email string")
    assert folder.problems() == [
        "contracts/catalog.yml:2: warning: no contract has the field 'emial'; did you mean 'email'?"
    ]


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ({}, "'x' needs `type`, here or in contracts/catalog.yaml"),
        ({"type": "string", "reference_data": "codes"}, "write <contract>.<field>"),
        ({"type": "string", "reference_data": "code.id"}, "there is no contract 'code'; did you mean 'codes'?"),
        ({"type": "string", "reference_data": "codes.idd"}, "no such field; did you mean 'id'?"),
        ({"type": "string", "reference_data": "codes.secret"}, "that is restricted"),
        ({"type": "int", "reference_data": "codes.id"}, "that is string and this is int"),
        ({"type": "int", "normalise": "digits"}, "normalise needs the type string"),
        ({"type": "string", "normalise": "upper", "allowed_values": ["a"]}, "no value is 'a' once it is normalised"),
    ],
)
def test_a_field_that_cannot_be_checked_is_refused(folder, written, words):
    folder.declare("codes", "id string key", "secret string restricted")
    folder.declare("t", {"field": "x", **written})
    assert words in messages(folder)[0]
    assert list(folder.load().tables) == ["codes"]


def test_lists_cannot_wait_for_each_other(folder):
    for name, other in ("ab", "ba"):
        folder.declare(name, "id int key", {"field": "x", "type": "int", "master_data": f"{other}.id"})
    assert ["copper.a → copper.b" in each or "copper.b → copper.a" in each for each in messages(folder)] == [True] * 2


def test_a_named_run_loads_the_lists_that_only_the_catalog_names(folder):
    folder.catalog(code={"reference_data": "codes.id"})
    for name, field in (("codes", "id string key"), ("t", "code string"), ("other", "id int")):
        folder.declare(name, field)
    assert list(folder.load("t").tables) == ["codes", "t"]


def test_only_what_alters_data_changes_a_hash(folder):
    def hashes(description="", tolerance=0, reason="coarse", **entry):
        folder.catalog(x={"type": "string", "description": description, **entry})
        folder.library(mine={"description": f"Short. {description}", "sql": "length(x) < 9", "tolerance": tolerance})
        lowered = {"classification": "public", "reason": reason}
        folder.declare("t", {"field": "x"}, rules=["mine"], gold={"columns": {"x": lowered}})
        return [folder.load().tables["t"].data_hash(zone) for zone in ZONES]

    assert hashes() == hashes("Other words.", 5, "other words")
    for entry in ({"classification": "confidential"}, {"normalise": "lower"}, {"rules": ["email"]}):
        assert hashes(**entry)[1] != hashes()[1]


def derived(folder, silver=None, gold=None):
    columns = [{"silver_name": "is_large", "expression": "pay > 100", **(silver or {})}]
    sql = "select email, count(email) as n, max(is_large) as any_large, sum(pay) as total from silver.t group by email"
    options = {"silver": {"schema_config": {"columns": columns}}, "gold": {"sql": sql, "columns": gold or {}}}
    folder.write_contract("t", contract("t", "email string pii", "pay int confidential", **options))
    folder.declare("u", "id int", gold={"sql": "select n + 1 as more, any_large from gold.t"})


def test_a_lowered_class_travels_on_like_any_other(folder):
    derived(folder)
    assert classes(folder, "gold.u") == {"more": "pii", "any_large": "confidential"}
    lowered = {"classification": "internal", "reason": "Too coarse to tell."}
    derived(folder, lowered, {"n": lowered | {"classification": "public"}})
    assert folder.problems() == []
    assert classes(folder, "gold.t") == {
        "email": "pii",
        "n": "public",
        "any_large": "internal",
        "total": "confidential",
    }
    assert classes(folder, "gold.u") == {"more": "public", "any_large": "internal"}


@pytest.mark.parametrize(
    ("silver", "gold", "words"),
    [
        ({"classification": "public"}, None, "say why in `reason`"),
        (None, {"total": {"classification": "public"}}, "say why in `reason`"),
        (None, {"email": {"classification": "public", "reason": "Hashed."}}, "holds a hash of pii"),
    ],
)
def test_a_refused_lowering_lowers_nothing(folder, silver, gold, words):
    derived(folder, silver, gold)
    (message,) = messages(folder)
    assert words in message
    assert "public" not in {*classes(folder, "silver.t").values(), *classes(folder, "gold.t").values()}


@pytest.mark.parametrize(
    ("gold", "words"),
    [
        ({"totl": {"description": "x"}}, "Gold has no column 'totl'; did you mean 'total'?"),
        ({"total": {"classification": "pii"}}, "'pii' is not a valid classification"),
        ({"total": {"reason": "x"}}, "`reason` goes with `classification`"),
    ],
)
def test_what_is_said_of_a_gold_column_must_mean_something(folder, gold, words):
    derived(folder, gold=gold)
    assert words in messages(folder)[0]


def test_hashes_of_two_spellings_are_not_joined_in_silence(folder):
    folder.declare("u", {"field": "cpf", "type": "string", "classification": "pii", "normalise": "digits"})
    folder.declare("t", "cpf string pii", gold={"sql": "select cpf from silver.t join silver.u using (cpf)"})
    assert "which is normalised otherwise" in messages(folder)[0]
