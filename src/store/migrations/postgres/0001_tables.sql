-- The tables of ../sqlite, which explains them, and what replicas need besides.
-- Keys compare byte by byte, as in SQLite, so that pages and ranges do not depend on the database's locale.

CREATE TABLE settings (name TEXT COLLATE "C" PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE runs (
    id              TEXT COLLATE "C" PRIMARY KEY,
    workspace       TEXT COLLATE "C" NOT NULL,
    chat            TEXT COLLATE "C" NOT NULL,
    message         TEXT COLLATE "C" NOT NULL,
    status          TEXT COLLATE "C" NOT NULL,
    summary         TEXT NOT NULL,
    record          TEXT NOT NULL,
    code            TEXT NOT NULL,
    agent           TEXT COLLATE "C" NOT NULL,
    idempotency_key TEXT COLLATE "C",
    request_digest  TEXT,
    output_count    BIGINT NOT NULL,
    environment     TEXT COLLATE "C" NOT NULL,
    created         BIGINT NOT NULL,
    duration_ms     BIGINT NOT NULL,
    bytes           BIGINT NOT NULL,
    owner           TEXT COLLATE "C" NOT NULL DEFAULT ''
);
CREATE INDEX runs_by_workspace ON runs (workspace, id) INCLUDE (status, environment, created, duration_ms);
CREATE INDEX runs_by_chat ON runs (workspace, chat, id);
CREATE INDEX runs_by_environment ON runs (workspace, environment, id);
CREATE INDEX runs_by_agent ON runs (workspace, agent, id) WHERE agent <> '';
CREATE INDEX runs_by_status ON runs (workspace, status, id) WHERE status <> 'succeeded';
CREATE INDEX runs_unfinished ON runs (id) WHERE status = 'running';
CREATE INDEX runs_with_outputs ON runs (workspace, id) WHERE output_count > 0;
CREATE UNIQUE INDEX runs_by_key ON runs (workspace, agent, idempotency_key) WHERE idempotency_key IS NOT NULL;

CREATE TABLE files (
    id        TEXT COLLATE "C" PRIMARY KEY,
    workspace TEXT COLLATE "C" NOT NULL,
    agent     TEXT COLLATE "C" NOT NULL,
    info      TEXT,
    bytes     BIGINT NOT NULL,
    owner     TEXT COLLATE "C" NOT NULL DEFAULT ''
);
CREATE INDEX files_by_workspace ON files (workspace, id);
CREATE INDEX files_unfinished ON files (id) WHERE info IS NULL;

CREATE TABLE calls (
    id        TEXT COLLATE "C" PRIMARY KEY,
    workspace TEXT COLLATE "C" NOT NULL,
    kind      TEXT COLLATE "C" NOT NULL,
    name      TEXT COLLATE "C" NOT NULL,
    status    TEXT COLLATE "C" NOT NULL,
    record    TEXT NOT NULL,
    event     TEXT,
    owner     TEXT COLLATE "C" NOT NULL DEFAULT ''
);
CREATE INDEX calls_by_handler ON calls (workspace, kind, name, id);
CREATE INDEX calls_unfinished ON calls (id) WHERE status IN ('queued', 'running');

CREATE TABLE definitions (
    workspace TEXT COLLATE "C" NOT NULL,
    kind      TEXT COLLATE "C" NOT NULL,
    name      TEXT COLLATE "C" NOT NULL,
    document  TEXT NOT NULL,
    PRIMARY KEY (workspace, kind, name)
);

CREATE TABLE resolutions (
    scope TEXT COLLATE "C" NOT NULL,
    key   TEXT COLLATE "C" NOT NULL,
    lock  TEXT NOT NULL,
    PRIMARY KEY (scope, key)
);

CREATE TABLE last_good_images (
    workspace   TEXT COLLATE "C" NOT NULL,
    environment TEXT COLLATE "C" NOT NULL,
    image       TEXT NOT NULL,
    PRIMARY KEY (workspace, environment)
);

CREATE TABLE secrets (
    workspace  TEXT COLLATE "C" NOT NULL,
    name       TEXT COLLATE "C" NOT NULL,
    sealed     TEXT NOT NULL,
    updated_at TEXT NOT NULL,
    PRIMARY KEY (workspace, name)
);

CREATE TABLE tokens (
    hash      TEXT COLLATE "C" NOT NULL,
    workspace TEXT COLLATE "C" NOT NULL,
    agent     TEXT COLLATE "C" NOT NULL,
    info      TEXT NOT NULL,
    PRIMARY KEY (hash)
);

CREATE TABLE audit (
    id        TEXT COLLATE "C" NOT NULL,
    workspace TEXT COLLATE "C" NOT NULL,
    entry     TEXT NOT NULL,
    PRIMARY KEY (id)
);
CREATE INDEX audit_by_workspace ON audit (workspace, id);

CREATE TABLE sessions (
    workspace TEXT COLLATE "C" NOT NULL,
    agent     TEXT COLLATE "C" NOT NULL,
    chat      TEXT COLLATE "C" NOT NULL,
    ending    TEXT NOT NULL,
    PRIMARY KEY (workspace, agent, chat)
);

CREATE TABLE homes (
    workspace TEXT COLLATE "C" NOT NULL,
    kind      TEXT COLLATE "C" NOT NULL,
    name      TEXT COLLATE "C" NOT NULL,
    info      TEXT NOT NULL,
    PRIMARY KEY (workspace, kind, name)
);

CREATE TABLE schedules (
    workspace    TEXT COLLATE "C" NOT NULL,
    name         TEXT COLLATE "C" NOT NULL,
    schedule     TEXT NOT NULL,
    served_until BIGINT NOT NULL,
    PRIMARY KEY (workspace, name)
);

CREATE TABLE goals (
    id        TEXT COLLATE "C" NOT NULL,
    workspace TEXT COLLATE "C" NOT NULL,
    agent     TEXT COLLATE "C" NOT NULL,
    session   TEXT COLLATE "C" NOT NULL,
    goal      TEXT COLLATE "C" NOT NULL,
    record    TEXT NOT NULL,
    PRIMARY KEY (workspace, agent, session, goal)
);
CREATE INDEX goals_by_workspace ON goals (workspace, id);

CREATE TABLE rates (
    workspace TEXT COLLATE "C" NOT NULL,
    agent     TEXT COLLATE "C" NOT NULL,
    accepted  BIGINT NOT NULL,
    refusals  BIGINT NOT NULL,
    PRIMARY KEY (workspace, agent)
);

CREATE TABLE rated_runs (
    workspace TEXT COLLATE "C" NOT NULL,
    agent     TEXT COLLATE "C" NOT NULL,
    number    BIGINT NOT NULL,
    at        BIGINT NOT NULL,
    PRIMARY KEY (workspace, agent, number)
);

CREATE TABLE sign_ins (
    hash   TEXT COLLATE "C" NOT NULL,
    holder TEXT NOT NULL,
    ends   BIGINT NOT NULL,
    PRIMARY KEY (hash)
);

CREATE TABLE published_images (
    source TEXT COLLATE "C" NOT NULL,
    pinned TEXT NOT NULL,
    PRIMARY KEY (source)
);

CREATE TABLE usage (
    workspace TEXT COLLATE "C" NOT NULL,
    bytes     BIGINT NOT NULL,
    PRIMARY KEY (workspace)
);

CREATE FUNCTION count_bytes() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    change BIGINT := coalesce(new.bytes, 0) - coalesce(old.bytes, 0);
BEGIN
    IF change <> 0 THEN
        INSERT INTO usage VALUES (coalesce(new.workspace, old.workspace), change)
            ON CONFLICT (workspace) DO UPDATE SET bytes = usage.bytes + change;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER runs_counted AFTER INSERT OR UPDATE OF bytes OR DELETE ON runs FOR EACH ROW EXECUTE FUNCTION count_bytes();
CREATE TRIGGER files_counted AFTER INSERT OR UPDATE OF bytes OR DELETE ON files FOR EACH ROW EXECUTE FUNCTION count_bytes();

-- A row lasts while its process renews it. `seat` stands for its machine and state folder, which no two share.
-- `proof` is where it keeps files, sealed under its key, so that one that differs in either cannot join.
CREATE TABLE replicas (
    id      TEXT COLLATE "C" PRIMARY KEY,
    seat    TEXT NOT NULL,
    address TEXT NOT NULL,
    proof   TEXT NOT NULL,
    expires TIMESTAMPTZ NOT NULL
);

-- What one replica at a time may have: a session, a home folder, a build, or the right to change definitions.
CREATE TABLE leases (
    name   TEXT COLLATE "C" PRIMARY KEY,
    owner  TEXT COLLATE "C" NOT NULL REFERENCES replicas ON DELETE CASCADE,
    ticket TEXT NOT NULL
);

-- When each workspace's definitions last changed, on one count for all. '' stands for the tokens.
CREATE TABLE revisions (workspace TEXT COLLATE "C" PRIMARY KEY, revision BIGINT NOT NULL);
CREATE INDEX revisions_in_order ON revisions (revision);
