import dagster as dg

from tests.orchestration.helpers import key, launch, load, materialized, names


def tick(definitions, instance, sensor, cursor=None):
    context = dg.build_sensor_context(instance, cursor, definitions=definitions)
    return definitions.resolve_sensor_def(sensor).evaluate_tick(context)


def test_a_consumer_follows_a_passed_run_and_never_a_failed_one(embedded, instance):
    embedded.declare("sales", "id int key")
    embedded.consume("revenue", "sales")
    definitions = load(embedded)

    def launches():
        return [names(run.asset_selection) for run in tick(definitions, instance, "silver_follows_inputs").run_requests]

    embedded.deliver("sales", "id\n1\n")
    assert {"silver.revenue", "gold.revenue"} <= set(materialized(launch(definitions, instance)))
    embedded.deliver("sales", "id\ntwo\n")
    assert (materialized(launch(definitions, instance)), launches()) == (["bronze.sales"], [])

    embedded.deliver("sales", "id\n3\n")
    assert launch(definitions, instance, "bronze.sales", "copper.sales").success
    assert launches() == [["gold.revenue", "silver.revenue"]]
    behind = tick(definitions, instance, "consumer_lag")
    (seen,) = behind.asset_events
    facts = [seen.metadata[name].value for name in ("last_processed_seq", "last_passed_seq", "lag_runs")]
    assert (seen.asset_key, facts) == (key("silver.revenue"), [1, 3, 1])
    assert tick(definitions, instance, "consumer_lag", behind.cursor).asset_events == []

    assert launch(definitions, instance, "silver.revenue", "gold.revenue").success
    assert (embedded.rows("gold.revenue"), launches()) == ([(3,)], [])
    assert tick(definitions, instance, "consumer_lag", behind.cursor).asset_events[0].metadata["lag_runs"].value == 0
