"""`write_mode: overwrite`: Bronze lets go of a full load, but only once a later one has passed."""

from pla_dagster.lake import purging
from pla_dagster.lake.step import Step
from pla_dagster.zones.verdicts import History

OVERWRITTEN = "bronze:overwritten"


def drop_earlier_loads(step: Step) -> None:
    history, noted = History.of(step.record), step.record.noted(OVERWRITTEN)
    kept = history.published_through
    if kept <= (noted.detail["before"] if noted else 1) or not history.batches[kept - 1].snapshot:
        return
    # One note names all that is due, so what the verdict left due comes first.
    purging.finish(step)
    step.delete("bronze", f"_batch < {kept}")
    step.stage("bronze", "change")
    step.stage(OVERWRITTEN, "note", detail={"before": kept})
    purging.stage_due(step, ["bronze"])
    step.commit()
