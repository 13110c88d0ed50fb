CREATE TABLE settings (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

-- Ids sort by time. `summary` and `record` are JSON; lists read only the first, which is small.
CREATE TABLE runs (
    id        TEXT PRIMARY KEY,
    workspace TEXT NOT NULL,
    chat      TEXT NOT NULL,
    message   TEXT NOT NULL,
    status    TEXT NOT NULL,
    summary   TEXT NOT NULL,
    record    TEXT NOT NULL,
    code      TEXT NOT NULL
);
CREATE INDEX runs_by_workspace ON runs (workspace, id);
CREATE INDEX runs_by_chat ON runs (workspace, chat, id);
CREATE INDEX runs_unfinished ON runs (id) WHERE status = 'running';
