"""Whatever lists, classes and operators do, and wherever they are killed, Gold holds the rows that were let in."""

import random
from contextlib import suppress

from pla_dagster.zones.verdicts import History
from tests.support.invariants import files_holding
from tests.support.kills import Killed, kill_after_write

EXPORT = {"destination": {"format": "parquet"}}


class Story:
    """Keeps its own account of where each row is."""

    def __init__(self, project, monkeypatch, seed):
        self.project, self.monkeypatch, self.chance = project, monkeypatch, random.Random(seed)
        self.published, self.quarantined, self.pending, self.codes, self.next_id = {}, {}, {}, set(), 0
        self.is_protected = False
        project.declare("codes", "code string key")
        code = {"field": "code", "type": "string", "reference_data": "codes.code"}
        project.declare("t", "id int key", code, "email string", mode="incremental", tolerance=1, gold=EXPORT)
        self.change_list()

    def killed_once(self, action):
        with self.monkeypatch.context() as patch, suppress(Killed):
            kill_after_write(patch, self.chance.randint(1, 24))
            action()

    def admit(self):
        for key, code in self.pending.items():
            (self.published if code in self.codes else self.quarantined)[key] = code
        self.pending = {}

    def change_list(self):
        self.codes = set(self.chance.sample("abc", 2))
        self.project.deliver("codes", "\n".join(["code", *sorted(self.codes)]))
        self.project.passes("codes", "copper")

    def deliver(self):
        rows = {self.next_id + n: self.chance.choice("abc") for n in range(4)}
        self.next_id, self.pending = self.next_id + 4, self.pending | rows
        lines = (f"{key},{code},secret{key}" for key, code in rows.items())
        self.project.deliver("t", "\n".join(["id,code,email", *lines]), f"{self.next_id}.csv")

    def reclassify(self):
        self.project.catalog(email={"classification": "pii"})
        self.is_protected = True

    def decide(self, action):
        def history():
            return History.of(self.project.record("t"))

        before, options = len(history().verdicts), {"every": True} if action == "discard" else {}
        self.killed_once(lambda: self.project.get_past("t", action, **options))
        if len(history().verdicts) == before:
            self.project.get_past("t", action, **options)

    def publish(self):
        self.decide("publish")
        self.admit()

    def discard(self):
        self.decide("discard")
        self.pending = {}

    def replay(self):
        self.decide("replay")
        self.published |= {key: self.quarantined.pop(key) for key, c in [*self.quarantined.items()] if c in self.codes}

    def run_and_compare(self):
        self.killed_once(lambda: self.project.run("t"))
        self.project.run("t")
        if sum(code not in self.codes for code in self.pending.values()) <= 1:
            self.admit()
        if self.project.record("t").current("copper"):
            self.project.step("t", "silver"), self.project.step("t", "gold")
            assert self.project.rows("gold.t", "id", "code") == sorted(self.published.items())
        if self.is_protected:
            assert {file.split("/")[0] for file in files_holding(self.project.lake, "secret")} == {"bronze"}

    def tell(self, turns):
        self.deliver()
        for turn in range(turns):
            self.run_and_compare()
            events = [self.deliver, self.deliver, self.change_list, self.replay]
            events += [self.publish, self.discard] * 2 if self.pending else []
            self.chance.choice(events)()
            if turn == turns // 2:
                self.reclassify()
        self.run_and_compare()


def test_gold_holds_what_was_let_in_and_nothing_in_the_clear(embedded, monkeypatch):
    Story(embedded, monkeypatch, seed=1).tell(8)
