-- Runs that have ended or have been deleted, and that ../../insights/index.rs has yet to deal with. It fills the three
-- tables after this one from the records, so none of them is in a backup.
CREATE TABLE runs_to_index (id TEXT PRIMARY KEY) WITHOUT ROWID;
INSERT INTO runs_to_index SELECT id FROM runs WHERE status <> 'running';

-- `number` is a run's rowid in `run_words`, and sorts as its id does.
CREATE TABLE indexed_runs (number INTEGER PRIMARY KEY, run TEXT NOT NULL UNIQUE);
-- No trigger touches this table, so that an operator's older SQLite can still write to the others.
CREATE VIRTUAL TABLE run_words USING fts5(words, content = '', contentless_delete = 1, detail = none, tokenize = ascii);

CREATE TABLE wanted_libraries (
    workspace   TEXT NOT NULL,
    run         TEXT NOT NULL,
    environment TEXT NOT NULL,
    kind        TEXT NOT NULL,
    name        TEXT NOT NULL,
    PRIMARY KEY (workspace, run, kind, name)
) WITHOUT ROWID;

CREATE TRIGGER runs_restored AFTER INSERT ON runs WHEN new.status <> 'running' BEGIN
    INSERT OR IGNORE INTO runs_to_index VALUES (new.id);
END;
CREATE TRIGGER runs_ended AFTER UPDATE OF status ON runs WHEN new.status <> 'running' BEGIN
    INSERT OR IGNORE INTO runs_to_index VALUES (new.id);
END;
CREATE TRIGGER runs_unindexed AFTER DELETE ON runs BEGIN
    INSERT OR IGNORE INTO runs_to_index VALUES (old.id);
    DELETE FROM wanted_libraries WHERE workspace = old.workspace AND run = old.id;
END;

-- Only the newest of each workspace are kept, and none is in a backup.
CREATE TABLE refusals (
    workspace TEXT NOT NULL,
    id        TEXT NOT NULL,
    entry     TEXT NOT NULL,
    PRIMARY KEY (workspace, id)
);
