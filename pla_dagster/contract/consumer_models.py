"""An orchestrated consumer's contract, as it is written: a Silver and a Gold over another contract's Copper."""

from typing import Any

from pla_dagster.contract.models import (
    Bronze,
    ChangeTerms,
    Contract,
    Copper,
    Derived,
    Ingestion,
    Metadata,
    Silver,
    Workflow,
)
from pla_dagster.contract.scalars import Text
from pla_dagster.contract.structure import Model
from pla_dagster.contract.subscriptions import Consumes


class ConsumerMetadata(Model):
    table_description: Text
    table_datalake_owner: Text


class ConsumerWorkflow(Model):
    """It has no schedule, since it follows its producer."""

    name: Text | None = None
    paused: bool = False


class ConsumerIngestion(Model):
    consumes: Consumes
    silver: Derived = Derived()
    gold: Derived = Derived()


class Consumer(Model):
    metadata: ConsumerMetadata
    workflow: ConsumerWorkflow = ConsumerWorkflow()
    terms: ChangeTerms = ChangeTerms()
    ingestion: ConsumerIngestion

    def as_contract(self) -> Contract:
        """With no source and no field, so that all that holds for a contract's Silver and Gold holds for its own."""
        owner, zones = self.metadata.table_datalake_owner, self.ingestion
        return Contract.model_construct(
            metadata=Metadata.model_construct(**dict(self.metadata), table_source_owner=owner, ingestion_mode="full"),
            workflow=Workflow.model_construct(**dict(self.workflow)),
            ingestion=Ingestion.model_construct(
                bronze=Bronze.model_construct(source={}),
                copper=Copper.model_construct(**dict(self.terms)),
                silver=Silver.model_construct(**dict(zones.silver)),
                gold=zones.gold,
            ),
        )


def is_consumer(content: Any) -> bool:
    zones = content.get("ingestion") if isinstance(content, dict) else None
    return isinstance(zones, dict) and "consumes" in zones
