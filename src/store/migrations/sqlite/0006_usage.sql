-- `bytes` is what a row's pack takes. The triggers keep each workspace's sum, so that a quota costs one look.
ALTER TABLE runs ADD COLUMN bytes INTEGER NOT NULL DEFAULT 0;
ALTER TABLE files ADD COLUMN bytes INTEGER NOT NULL DEFAULT 0;
UPDATE runs SET bytes = (SELECT sum(value ->> '$.size') FROM json_each(record, '$.outputs')) WHERE output_count > 0;
UPDATE files SET bytes = info ->> '$.size' WHERE info IS NOT NULL;

CREATE TABLE usage (
    workspace TEXT PRIMARY KEY,
    bytes     INTEGER NOT NULL
);
INSERT INTO usage SELECT workspace, sum(bytes)
    FROM (SELECT workspace, bytes FROM runs UNION ALL SELECT workspace, bytes FROM files) GROUP BY workspace;

CREATE TRIGGER runs_added AFTER INSERT ON runs WHEN new.bytes > 0 BEGIN
    INSERT INTO usage VALUES (new.workspace, new.bytes) ON CONFLICT DO UPDATE SET bytes = bytes + excluded.bytes;
END;
CREATE TRIGGER runs_changed AFTER UPDATE OF bytes ON runs WHEN new.bytes <> old.bytes BEGIN
    INSERT INTO usage VALUES (new.workspace, new.bytes - old.bytes) ON CONFLICT DO UPDATE SET bytes = bytes + excluded.bytes;
END;
CREATE TRIGGER runs_removed AFTER DELETE ON runs WHEN old.bytes > 0 BEGIN
    UPDATE usage SET bytes = bytes - old.bytes WHERE workspace = old.workspace;
END;

CREATE TRIGGER files_added AFTER INSERT ON files WHEN new.bytes > 0 BEGIN
    INSERT INTO usage VALUES (new.workspace, new.bytes) ON CONFLICT DO UPDATE SET bytes = bytes + excluded.bytes;
END;
CREATE TRIGGER files_changed AFTER UPDATE OF bytes ON files WHEN new.bytes <> old.bytes BEGIN
    INSERT INTO usage VALUES (new.workspace, new.bytes - old.bytes) ON CONFLICT DO UPDATE SET bytes = bytes + excluded.bytes;
END;
CREATE TRIGGER files_removed AFTER DELETE ON files WHEN old.bytes > 0 BEGIN
    UPDATE usage SET bytes = bytes - old.bytes WHERE workspace = old.workspace;
END;
