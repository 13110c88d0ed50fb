CREATE INDEX runs_by_message ON runs (workspace, message, id);

-- `tool_call` is the event's `tool_call_id`: for hotbed's own events, the run that the call holds a copy of.
ALTER TABLE calls ADD COLUMN tool_call TEXT;
CREATE INDEX calls_by_tool_call ON calls (workspace, tool_call) WHERE tool_call IS NOT NULL;

-- `terms` is JSON: the environment and caps that the session's first run fixed. Null once the session is closed.
ALTER TABLE sessions ADD COLUMN terms TEXT;
-- When the row was last written, in Unix seconds. Old rows are deleted.
ALTER TABLE sessions ADD COLUMN updated INTEGER;
UPDATE sessions SET updated = unixepoch();
CREATE INDEX sessions_by_age ON sessions (updated);

-- A deleted workspace, hook or action whose rows, up to the id `last`, are still being removed in batches.
CREATE TABLE deletions (
    workspace TEXT NOT NULL,
    kind      TEXT NOT NULL,
    name      TEXT NOT NULL,
    last      TEXT NOT NULL,
    PRIMARY KEY (workspace, kind, name)
);

-- ../../upgrade.rs does the rest, and removes this row.
INSERT INTO settings (name, value) VALUES ('calls_to_upgrade', '');

-- `record_bytes` is what the texts of a workspace's runs and calls take. The triggers do not use octet_length, so that
-- an operator's older SQLite can still write to the file.
ALTER TABLE usage ADD COLUMN record_bytes INTEGER NOT NULL DEFAULT 0;
INSERT INTO usage (workspace, bytes, record_bytes) SELECT workspace, 0, sum(size) FROM (
    SELECT workspace, octet_length(summary) + octet_length(record) + octet_length(code) AS size FROM runs
    UNION ALL SELECT workspace, octet_length(record) + coalesce(octet_length(event), 0) FROM calls
) AS records GROUP BY workspace
    ON CONFLICT (workspace) DO UPDATE SET record_bytes = excluded.record_bytes;


-- These did not name their columns.
DROP TRIGGER runs_added;
DROP TRIGGER runs_changed;
DROP TRIGGER files_added;
DROP TRIGGER files_changed;

CREATE TRIGGER runs_added AFTER INSERT ON runs WHEN new.bytes > 0 BEGIN
    INSERT INTO usage (workspace, bytes) VALUES (new.workspace, new.bytes)
        ON CONFLICT DO UPDATE SET bytes = bytes + excluded.bytes;
END;
CREATE TRIGGER runs_changed AFTER UPDATE OF bytes ON runs WHEN new.bytes <> old.bytes BEGIN
    INSERT INTO usage (workspace, bytes) VALUES (new.workspace, new.bytes - old.bytes)
        ON CONFLICT DO UPDATE SET bytes = bytes + excluded.bytes;
END;

CREATE TRIGGER files_added AFTER INSERT ON files WHEN new.bytes > 0 BEGIN
    INSERT INTO usage (workspace, bytes) VALUES (new.workspace, new.bytes)
        ON CONFLICT DO UPDATE SET bytes = bytes + excluded.bytes;
END;
CREATE TRIGGER files_changed AFTER UPDATE OF bytes ON files WHEN new.bytes <> old.bytes BEGIN
    INSERT INTO usage (workspace, bytes) VALUES (new.workspace, new.bytes - old.bytes)
        ON CONFLICT DO UPDATE SET bytes = bytes + excluded.bytes;
END;

CREATE TRIGGER runs_recorded AFTER INSERT ON runs BEGIN
    INSERT INTO usage (workspace, bytes, record_bytes)
        VALUES (new.workspace, 0, length(CAST(new.summary || new.record || new.code AS BLOB)))
        ON CONFLICT DO UPDATE SET record_bytes = record_bytes + excluded.record_bytes;
END;
CREATE TRIGGER runs_rewritten AFTER UPDATE OF summary, record, code ON runs BEGIN
    UPDATE usage SET record_bytes = record_bytes
        + length(CAST(new.summary || new.record || new.code AS BLOB))
        - length(CAST(old.summary || old.record || old.code AS BLOB))
        WHERE workspace = new.workspace;
END;
CREATE TRIGGER runs_forgotten AFTER DELETE ON runs BEGIN
    UPDATE usage SET record_bytes = record_bytes - length(CAST(old.summary || old.record || old.code AS BLOB))
        WHERE workspace = old.workspace;
END;

CREATE TRIGGER calls_recorded AFTER INSERT ON calls BEGIN
    INSERT INTO usage (workspace, bytes, record_bytes)
        VALUES (new.workspace, 0, length(CAST(new.record || coalesce(new.event, '') AS BLOB)))
        ON CONFLICT DO UPDATE SET record_bytes = record_bytes + excluded.record_bytes;
END;
CREATE TRIGGER calls_rewritten AFTER UPDATE OF record, event ON calls BEGIN
    UPDATE usage SET record_bytes = record_bytes
        + length(CAST(new.record || coalesce(new.event, '') AS BLOB))
        - length(CAST(old.record || coalesce(old.event, '') AS BLOB))
        WHERE workspace = new.workspace;
END;
CREATE TRIGGER calls_forgotten AFTER DELETE ON calls BEGIN
    UPDATE usage SET record_bytes = record_bytes - length(CAST(old.record || coalesce(old.event, '') AS BLOB))
        WHERE workspace = old.workspace;
END;
