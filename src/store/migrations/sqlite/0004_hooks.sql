-- `kind` is 'hook' or 'action'. The queued rows are the backlog of accepted events.
-- `record` is JSON. `event` is the event's JSON, kept while it may be delivered again or looked into.
CREATE TABLE calls (
    id        TEXT PRIMARY KEY,
    workspace TEXT NOT NULL,
    kind      TEXT NOT NULL,
    name      TEXT NOT NULL,
    status    TEXT NOT NULL,
    record    TEXT NOT NULL,
    event     TEXT
);
CREATE INDEX calls_by_handler ON calls (workspace, kind, name, id);
CREATE INDEX calls_unfinished ON calls (id) WHERE status IN ('queued', 'running');

-- `info` is JSON: the pack that holds the folder as a tar archive, its size, and the seeds that it has been given.
CREATE TABLE homes (
    workspace TEXT NOT NULL,
    kind      TEXT NOT NULL,
    name      TEXT NOT NULL,
    info      TEXT NOT NULL,
    PRIMARY KEY (workspace, kind, name)
);

-- `schedule` is the pattern with its time zone. Its times up to `served_until`, in Unix seconds, have been dealt with.
CREATE TABLE schedules (
    workspace    TEXT NOT NULL,
    name         TEXT NOT NULL,
    schedule     TEXT NOT NULL,
    served_until BIGINT NOT NULL,
    PRIMARY KEY (workspace, name)
);

CREATE TABLE goals (
    id        TEXT NOT NULL,
    workspace TEXT NOT NULL,
    agent     TEXT NOT NULL,
    session   TEXT NOT NULL,
    goal      TEXT NOT NULL,
    record    TEXT NOT NULL,
    PRIMARY KEY (workspace, agent, session, goal)
);
CREATE INDEX goals_by_workspace ON goals (workspace, id);
