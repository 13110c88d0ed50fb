-- ../sqlite/0010_insights.sql explains these. Here, deleting a run deletes its rows in them.

CREATE TABLE runs_to_index (id TEXT COLLATE "C" PRIMARY KEY REFERENCES runs ON DELETE CASCADE);
INSERT INTO runs_to_index SELECT id FROM runs WHERE status <> 'running';

CREATE TABLE run_words (run TEXT COLLATE "C" PRIMARY KEY REFERENCES runs ON DELETE CASCADE, words TSVECTOR NOT NULL);
CREATE INDEX run_words_by_word ON run_words USING GIN (words);

CREATE TABLE wanted_libraries (
    workspace   TEXT COLLATE "C" NOT NULL,
    run         TEXT COLLATE "C" NOT NULL REFERENCES runs ON DELETE CASCADE,
    environment TEXT COLLATE "C" NOT NULL,
    kind        TEXT COLLATE "C" NOT NULL,
    name        TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (run, kind, name)
);
CREATE INDEX wanted_libraries_by_workspace ON wanted_libraries (workspace, run);

CREATE FUNCTION queue_for_index() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO runs_to_index VALUES (new.id) ON CONFLICT DO NOTHING;
    RETURN NULL;
END $$;
CREATE TRIGGER runs_ended AFTER INSERT OR UPDATE OF status ON runs FOR EACH ROW WHEN (new.status <> 'running')
    EXECUTE FUNCTION queue_for_index();

CREATE TABLE refusals (
    workspace TEXT COLLATE "C" NOT NULL,
    id        TEXT COLLATE "C" NOT NULL,
    entry     TEXT NOT NULL,
    PRIMARY KEY (workspace, id)
);
