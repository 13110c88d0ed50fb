-- A session's latest save. `sealed` is encrypted JSON that names its packs and holds their keys. It is empty once the
-- session's agent has been deleted. `started` is the context of its SessionStart event, and
-- `used` is when it was saved, in Unix seconds.
CREATE TABLE saves (
    workspace TEXT NOT NULL,
    agent     TEXT NOT NULL,
    chat      TEXT NOT NULL,
    started   TEXT,
    sealed    TEXT NOT NULL,
    used      INTEGER NOT NULL,
    PRIMARY KEY (workspace, agent, chat)
);
CREATE INDEX saves_by_age ON saves (used);

-- `owner` is null for the packs of a latest save. Otherwise it is the process that is writing the pack, or is empty
-- for one that is to be removed.
CREATE TABLE saved_packs (
    id        TEXT PRIMARY KEY,
    workspace TEXT NOT NULL,
    agent     TEXT NOT NULL,
    chat      TEXT NOT NULL,
    bytes     INTEGER NOT NULL,
    owner     TEXT
);
CREATE INDEX saved_packs_by_session ON saved_packs (workspace, agent, chat);
CREATE INDEX saved_packs_unfinished ON saved_packs (owner) WHERE owner IS NOT NULL;

CREATE TRIGGER saved_packs_added AFTER INSERT ON saved_packs WHEN new.bytes > 0 BEGIN
    INSERT INTO usage (workspace, bytes) VALUES (new.workspace, new.bytes)
        ON CONFLICT DO UPDATE SET bytes = bytes + excluded.bytes;
END;
CREATE TRIGGER saved_packs_changed AFTER UPDATE OF bytes ON saved_packs WHEN new.bytes <> old.bytes BEGIN
    INSERT INTO usage (workspace, bytes) VALUES (new.workspace, new.bytes - old.bytes)
        ON CONFLICT DO UPDATE SET bytes = bytes + excluded.bytes;
END;
CREATE TRIGGER saved_packs_removed AFTER DELETE ON saved_packs WHEN old.bytes > 0 BEGIN
    UPDATE usage SET bytes = bytes - old.bytes WHERE workspace = old.workspace;
END;
