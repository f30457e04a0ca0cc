"""Whatever happens to a table and to the runs that load it, Silver ends up equal to it."""

import random

from tests.support.kills import Killed, kill_after_write


class Source:
    """Stamps each change with a clock, and lets a transaction commit after later ones have."""

    def __init__(self, postgres, chance):
        self.postgres, self.chance, self.clock, self.open = postgres, chance, 0, None
        postgres.execute("CREATE TABLE t (id int PRIMARY KEY, v text, n int); INSERT INTO t VALUES (0, 'stays', 0)")

    def _key(self):
        return self.chance.choice([key for key in range(1, 7) if not self.open or key != self.open[1]])

    def _upsert(self, connection, key):
        self.clock += 1
        upsert = "INSERT INTO t VALUES (%s, %s, %s) ON CONFLICT (id) DO UPDATE SET v = excluded.v, n = excluded.n"
        connection.execute(upsert, (key, self.chance.choice(["a", "b", None]), self.clock))

    def change(self):
        action = self.chance.choice(["write", "write", "write", "delete", "delete", "late"])
        if self.open and (action == "late" or self.clock - self.open[2] >= LOOKBACK):
            self.commit()
        elif action == "late":
            key, connection = self._key(), self.postgres.connect()
            self._upsert(connection, key)
            self.open = connection, key, self.clock
        elif action == "write":
            self._upsert(self.postgres, self._key())
        else:
            self.postgres.execute("DELETE FROM t WHERE id = %s", (self._key(),))

    def commit(self):
        if self.open:
            self.open[0].commit()
            self.open[0].close()
        self.open = None


LOOKBACK = 4


def drive(project, postgres, monkeypatch, seed, rounds):
    chance = random.Random(seed)
    source = Source(postgres, chance)
    silver = {"deletes": {"detect": "reconcile"}, "history": True}
    project.declare_postgres("t", "id int key", "v string", "n int", cursor="n", lookback=str(LOOKBACK), silver=silver)
    for turn in range(rounds):
        for _ in range(chance.randint(2, 5)):
            source.change()
        event = chance.choice(["kill", "kill", "rebuild", "backfill", "upkeep", "bronze only", "nothing"])
        if event == "kill":
            with monkeypatch.context() as patch:
                kill_after_write(patch, chance.randint(1, 16))
                try:
                    project.passes("t")
                except Killed:
                    source.change()
        elif event == "upkeep":
            project.maintain()
        elif event != "nothing":
            options = {"rebuild": {"rebuild": True}, "backfill": {"start": "0"}, "bronze only": {"through": "bronze"}}
            project.passes("t", **options[event])
            source.change()
        project.passes("t")
        expected = postgres.execute("SELECT * FROM t ORDER BY id")
        assert project.rows("silver.t") == project.rows("gold.t") == expected, (turn, event)
    source.commit()


def test_silver_equals_the_source_after_every_settled_run(embedded, postgres, monkeypatch):
    drive(embedded, postgres, monkeypatch, seed=2, rounds=10)


def test_it_does_so_on_any_engine(project, postgres, monkeypatch):
    drive(project, postgres, monkeypatch, seed=3, rounds=4)
