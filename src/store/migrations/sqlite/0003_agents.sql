-- In each table `agent` is '' for an admin or the operator, and `workspace` is '' for the whole service.
ALTER TABLE runs ADD COLUMN agent TEXT NOT NULL DEFAULT '';
ALTER TABLE runs ADD COLUMN idempotency_key TEXT;
ALTER TABLE runs ADD COLUMN request_digest TEXT;
ALTER TABLE runs ADD COLUMN output_count INTEGER NOT NULL DEFAULT 0;
UPDATE runs SET output_count = json_array_length(record, '$.outputs');
CREATE INDEX runs_by_agent ON runs (workspace, agent, id) WHERE agent <> '';
CREATE INDEX runs_with_outputs ON runs (workspace, id) WHERE output_count > 0;
CREATE UNIQUE INDEX runs_by_key ON runs (workspace, agent, idempotency_key) WHERE idempotency_key IS NOT NULL;

-- `info` is JSON, and null until all of the upload is on disk.
CREATE TABLE files (
    id        TEXT PRIMARY KEY,
    workspace TEXT NOT NULL,
    agent     TEXT NOT NULL,
    info      TEXT
);
CREATE INDEX files_by_workspace ON files (workspace, id);
CREATE INDEX files_unfinished ON files (id) WHERE info IS NULL;

-- `hash` is the token's SHA-256 in hex. A token is 256 random bits, so it needs no salt.
CREATE TABLE tokens (
    hash      TEXT PRIMARY KEY,
    workspace TEXT NOT NULL,
    agent     TEXT NOT NULL,
    info      TEXT NOT NULL
);

CREATE TABLE audit (
    id        TEXT PRIMARY KEY,
    workspace TEXT NOT NULL,
    entry     TEXT NOT NULL
);
CREATE INDEX audit_by_workspace ON audit (workspace, id);

-- Every chat that has had kept state. `ending` is what its next session's first run is told.
CREATE TABLE sessions (
    workspace TEXT NOT NULL,
    agent     TEXT NOT NULL,
    chat      TEXT NOT NULL,
    ending    TEXT NOT NULL,
    PRIMARY KEY (workspace, agent, chat)
);
