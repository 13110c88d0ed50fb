-- As ../sqlite/0008_deletions.sql, which explains it.

CREATE INDEX runs_by_message ON runs (workspace, message, id);

ALTER TABLE calls ADD COLUMN tool_call TEXT COLLATE "C";
CREATE INDEX calls_by_tool_call ON calls (workspace, tool_call) WHERE tool_call IS NOT NULL;

ALTER TABLE sessions ADD COLUMN terms TEXT;
ALTER TABLE sessions ADD COLUMN updated BIGINT;
UPDATE sessions SET updated = extract(epoch FROM now());
CREATE INDEX sessions_by_age ON sessions (updated);

CREATE TABLE deletions (
    workspace TEXT COLLATE "C" NOT NULL,
    kind      TEXT COLLATE "C" NOT NULL,
    name      TEXT COLLATE "C" NOT NULL,
    last      TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (workspace, kind, name)
);

INSERT INTO settings (name, value) VALUES ('calls_to_upgrade', '');

ALTER TABLE usage ADD COLUMN record_bytes BIGINT NOT NULL DEFAULT 0;
INSERT INTO usage (workspace, bytes, record_bytes) SELECT workspace, 0, sum(size) FROM (
    SELECT workspace, octet_length(summary) + octet_length(record) + octet_length(code) AS size FROM runs
    UNION ALL SELECT workspace, octet_length(record) + coalesce(octet_length(event), 0) FROM calls
) AS records GROUP BY workspace
    ON CONFLICT (workspace) DO UPDATE SET record_bytes = excluded.record_bytes;

CREATE FUNCTION count_runs_records() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    change BIGINT := coalesce(octet_length(new.summary) + octet_length(new.record) + octet_length(new.code), 0)
        - coalesce(octet_length(old.summary) + octet_length(old.record) + octet_length(old.code), 0);
BEGIN
    INSERT INTO usage (workspace, bytes, record_bytes) VALUES (coalesce(new.workspace, old.workspace), 0, change)
        ON CONFLICT (workspace) DO UPDATE SET record_bytes = usage.record_bytes + change;
    RETURN NULL;
END $$;
CREATE TRIGGER runs_recorded AFTER INSERT OR UPDATE OF summary, record, code OR DELETE ON runs
    FOR EACH ROW EXECUTE FUNCTION count_runs_records();

CREATE FUNCTION count_calls_records() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    change BIGINT := coalesce(octet_length(new.record) + coalesce(octet_length(new.event), 0), 0)
        - coalesce(octet_length(old.record) + coalesce(octet_length(old.event), 0), 0);
BEGIN
    INSERT INTO usage (workspace, bytes, record_bytes) VALUES (coalesce(new.workspace, old.workspace), 0, change)
        ON CONFLICT (workspace) DO UPDATE SET record_bytes = usage.record_bytes + change;
    RETURN NULL;
END $$;
CREATE TRIGGER calls_recorded AFTER INSERT OR UPDATE OF record, event OR DELETE ON calls
    FOR EACH ROW EXECUTE FUNCTION count_calls_records();
