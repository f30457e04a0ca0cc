"""The resource `load`: what an operator asks of one run, in the Launchpad or through `pla run`."""

import dagster as dg

from pla_dagster.zones.protocol import LoadOptions

LOAD = "load"


def _bound(which: str) -> dg.Field:
    about = f"Backfill: the {which} cursor to read again, like 2026-01-31 or 2026-01-31T08:00:00Z."
    # The Launchpad does not show a key whose default is null.
    return dg.Field(dg.Noneable(dg.Any), default_value="", description=about)


# Not a ConfigurableResource, whose fields cannot be called `from`.
@dg.resource(
    config_schema={
        "rebuild": dg.Field(bool, False, description="Replay Bronze into the other zones, without reading the source."),
        "from": _bound("first"),
        "to": _bound("last"),
        "allow_shrink": dg.Field(bool, False, description="Publish a full load that is over `max_shrink` smaller."),
    },
    description="Options of this run. All are off unless they are set here.",
)
def load_options(context: dg.InitResourceContext) -> LoadOptions:
    config = context.resource_config
    start, end = (None if config[name] in (None, "") else str(config[name]) for name in ("from", "to"))
    return LoadOptions(config["rebuild"], start, end, config["allow_shrink"])


def run_config(options: LoadOptions) -> dict[str, object]:
    config = {
        "rebuild": options.rebuild,
        "from": options.start,
        "to": options.end,
        "allow_shrink": options.allow_shrink,
    }
    return {"resources": {LOAD: {"config": config}}}
