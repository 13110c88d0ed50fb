-- `document` is JSON: the definition, its lock, and where it came from.
CREATE TABLE definitions (
    workspace TEXT NOT NULL,
    kind      TEXT NOT NULL,
    name      TEXT NOT NULL,
    document  TEXT NOT NULL,
    PRIMARY KEY (workspace, kind, name)
);

-- What requirements without a lock file were resolved to. `scope` is the workspace whose credentials were used, or ''.
CREATE TABLE resolutions (
    scope  TEXT NOT NULL,
    key    TEXT NOT NULL,
    lock   TEXT NOT NULL,
    PRIMARY KEY (scope, key)
);

CREATE TABLE last_good_images (
    workspace   TEXT NOT NULL,
    environment TEXT NOT NULL,
    image       TEXT NOT NULL,
    PRIMARY KEY (workspace, environment)
);

-- `sealed` is hex: a 24-byte nonce, then the value under XChaCha20-Poly1305, bound to the workspace and name.
CREATE TABLE secrets (
    workspace  TEXT NOT NULL,
    name       TEXT NOT NULL,
    sealed     TEXT NOT NULL,
    updated_at TEXT NOT NULL,
    PRIMARY KEY (workspace, name)
);
