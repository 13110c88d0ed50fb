-- What lists are filtered by and the overview counts, all in one index, so that neither reads a run's large row.
-- `created` is in Unix seconds.
ALTER TABLE runs ADD COLUMN environment TEXT NOT NULL DEFAULT '';
ALTER TABLE runs ADD COLUMN created INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN duration_ms INTEGER NOT NULL DEFAULT 0;
UPDATE runs SET
    environment = summary ->> '$.environment',
    created = unixepoch(summary ->> '$.created_at'),
    duration_ms = summary ->> '$.duration_ms';

DROP INDEX runs_by_workspace;
CREATE INDEX runs_by_workspace ON runs (workspace, id, status, environment, created, duration_ms);
CREATE INDEX runs_by_environment ON runs (workspace, environment, id);
CREATE INDEX runs_by_status ON runs (workspace, status, id) WHERE status <> 'succeeded';
