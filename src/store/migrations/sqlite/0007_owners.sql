-- `owner` is the process that carries an unfinished row out. The row is abandoned unless that is in `replicas`,
-- which only Postgres ever fills.
ALTER TABLE runs ADD COLUMN owner TEXT NOT NULL DEFAULT '';
ALTER TABLE files ADD COLUMN owner TEXT NOT NULL DEFAULT '';
ALTER TABLE calls ADD COLUMN owner TEXT NOT NULL DEFAULT '';
CREATE TABLE replicas (id TEXT PRIMARY KEY);

-- An agent's accepted runs are numbered from 1. `at` is in Unix milliseconds.
CREATE TABLE rates (
    workspace TEXT NOT NULL,
    agent     TEXT NOT NULL,
    accepted  BIGINT NOT NULL,
    refusals  BIGINT NOT NULL,
    PRIMARY KEY (workspace, agent)
);
CREATE TABLE rated_runs (
    workspace TEXT NOT NULL,
    agent     TEXT NOT NULL,
    number    BIGINT NOT NULL,
    at        BIGINT NOT NULL,
    PRIMARY KEY (workspace, agent, number)
);

-- `hash` is of a cookie or an invitation's code. `holder` is JSON, and `ends` is in Unix seconds.
CREATE TABLE sign_ins (
    hash   TEXT PRIMARY KEY,
    holder TEXT NOT NULL,
    ends   BIGINT NOT NULL
);

-- `source` is a registry and an image's name, and `pinned` is that image there, by its digest.
CREATE TABLE published_images (
    source TEXT PRIMARY KEY,
    pinned TEXT NOT NULL
);
