"""Changes to the sources, in every environment."""

from collections.abc import Iterator, Mapping
from typing import Any

from pla_dagster.contract.changes.change import Change, transition
from pla_dagster.contract.changes.text import code
from pla_dagster.contract.secrets import shown_path
from pla_dagster.contract.source_models import Source, Spelling


def _settings(source: Source) -> dict[str, Any]:
    return {"format": source.format, **source.dynamic_configs.model_dump(exclude_defaults=True)}


def source_changes(old: Mapping[str, Source], new: Mapping[str, Source]) -> Iterator[Change]:
    for env in {**old, **new}:
        if env not in new:
            yield Change("breaking", "source", f"{code(f'source.{env}')} removed: no more rows there", ("copper",))
        elif env not in old:
            yield Change("descriptive", "source", f"{code(f'source.{env}')} added")
        elif old[env] != new[env]:
            before, after = _settings(old[env]), _settings(new[env])
            for key in {**before, **after}:
                was, now = before.get(key), after.get(key)
                if was == now:
                    continue
                if key == "path":
                    was, now = was and shown_path(was), now and shown_path(now)
                text = transition(
                    f"source.{env}.{key}", was, now, hidden=key in ("url", "null_values", "arguments") or was == now
                )
                is_spelling = key in Spelling.model_fields
                yield Change("compatible" if is_spelling else "descriptive", "source", text, ("copper",) * is_spelling)
