-- As ../sqlite/0009_saves.sql, which explains it.

CREATE TABLE saves (
    workspace TEXT COLLATE "C" NOT NULL,
    agent     TEXT COLLATE "C" NOT NULL,
    chat      TEXT COLLATE "C" NOT NULL,
    started   TEXT,
    sealed    TEXT NOT NULL,
    used      BIGINT NOT NULL,
    PRIMARY KEY (workspace, agent, chat)
);
CREATE INDEX saves_by_age ON saves (used);

CREATE TABLE saved_packs (
    id        TEXT COLLATE "C" PRIMARY KEY,
    workspace TEXT COLLATE "C" NOT NULL,
    agent     TEXT COLLATE "C" NOT NULL,
    chat      TEXT COLLATE "C" NOT NULL,
    bytes     BIGINT NOT NULL,
    owner     TEXT COLLATE "C"
);
CREATE INDEX saved_packs_by_session ON saved_packs (workspace, agent, chat);
CREATE INDEX saved_packs_unfinished ON saved_packs (owner) WHERE owner IS NOT NULL;
CREATE TRIGGER saved_packs_counted AFTER INSERT OR UPDATE OF bytes OR DELETE ON saved_packs
    FOR EACH ROW EXECUTE FUNCTION count_bytes();
