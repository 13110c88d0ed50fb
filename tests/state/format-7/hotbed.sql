BEGIN TRANSACTION;
CREATE TABLE _sqlx_migrations (
    version BIGINT PRIMARY KEY,
    description TEXT NOT NULL,
    installed_on TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP,
    success BOOLEAN NOT NULL,
    checksum BLOB NOT NULL,
    execution_time BIGINT NOT NULL
);
INSERT INTO "_sqlx_migrations" VALUES(1,'runs','2027-01-01 06:53:39',1,X'392D9C5597A4A7167498DE048FB1AA7402D56DD5EDBF9FED7F5D8CAAE275DF7658F5C49D0AD700348A8BD84135BD757B',3563266);
INSERT INTO "_sqlx_migrations" VALUES(2,'definitions','2027-01-01 06:53:39',1,X'D97A48049C754405587AB9D35E1019ED16AF8C2C103770261B1EE06EB9831E5D1BD0F354910CDB85E8DDE3F44865BAFE',5841239);
INSERT INTO "_sqlx_migrations" VALUES(3,'agents','2027-01-01 10:29:55',1,X'724EE7B4A4DE1626CA460E886EB7548CE4409AF97FB0B39FC10FDE92EED1980FD3F1CFFADF00E0E76B62EB413B10BA03',13442500);
INSERT INTO "_sqlx_migrations" VALUES(4,'hooks','2027-01-01 10:29:55',1,X'791B4CA0A75F9F50EF1F8AD1BC1F9EB36E01EB860545372E3418CF2FD7977080350DD78B3E7AC41A9565C707A50E2541',6124560);
INSERT INTO "_sqlx_migrations" VALUES(5,'run figures','2027-01-01 10:29:55',1,X'E35479144CBCD7E91F89F7A02707F6923289AC3DAC0B70F4386AD1ACE76CABB0D88E7D09A0680811D807C7931F194E0D',2638928);
INSERT INTO "_sqlx_migrations" VALUES(6,'usage','2027-01-01 10:29:55',1,X'EE9B2BD6189A641412E1343F381C51B439B78D799023230302A0CF3890BFAF8E2A06E66063571996D3B58D78E079B39C',4975325);
INSERT INTO "_sqlx_migrations" VALUES(7,'owners','2027-01-01 10:29:55',1,X'95A50F66DC2A4D8F20DB64AEC46B154700DEA6769A529C5F374D70BAEE74A473AE8C5EA1CC3A0CF9B12A970DDB70B59C',3487614);
CREATE TABLE audit (
    id        TEXT PRIMARY KEY,
    workspace TEXT NOT NULL,
    entry     TEXT NOT NULL
);
INSERT INTO "audit" VALUES('01a2d0cc8b9a74429fd2c8824ba38fab','default','{"id":"01a2d0cc8b9a74429fd2c8824ba38fab","at":"2027-01-01T10:29:55.738305471Z","role":"operator","token":null,"workspace":"default","action":"create agent","subject":"clerk","fields":[]}');
INSERT INTO "audit" VALUES('01a2d0cc8b9a74429fd2c883380ef27c','default','{"id":"01a2d0cc8b9a74429fd2c883380ef27c","at":"2027-01-01T10:29:55.738319903Z","role":"operator","token":null,"workspace":"default","action":"create hook","subject":"count","fields":[]}');
INSERT INTO "audit" VALUES('01a2d0cc8bfd7473adbcddb46c92b7ea','default','{"id":"01a2d0cc8bfd7473adbcddb46c92b7ea","at":"2027-01-01T10:29:55.837267018Z","role":"operator","token":null,"workspace":"default","action":"create token","subject":"01a2d0cc8bfd7473adbcddb3049f85d9 (agent clerk)","fields":[]}');
INSERT INTO "audit" VALUES('01a2d0cc91a770b680e8ef769b9bf1bc','','{"id":"01a2d0cc91a770b680e8ef769b9bf1bc","at":"2027-01-01T10:29:57.288009855Z","role":"operator","token":null,"workspace":null,"action":"back up","subject":"a8ad0088c9d487f169448cb5df4b5c89","fields":[]}');
INSERT INTO "audit" VALUES('01a2d0cc91f0738695a62f41b707b6c8','','{"id":"01a2d0cc91f0738695a62f41b707b6c8","at":"2027-01-01T10:29:57.360354892Z","role":"operator","token":null,"workspace":null,"action":"stop service","subject":"a8ad0088c9d487f169448cb5df4b5c89","fields":[]}');
CREATE TABLE calls (
    id        TEXT PRIMARY KEY,
    workspace TEXT NOT NULL,
    kind      TEXT NOT NULL,
    name      TEXT NOT NULL,
    status    TEXT NOT NULL,
    record    TEXT NOT NULL,
    event     TEXT
, owner TEXT NOT NULL DEFAULT '');
INSERT INTO "calls" VALUES('01a2d0cc8c24760496b4c3135b5c929b','default','hook','count','succeeded','{"id":"01a2d0cc8c24760496b4c3135b5c929b","event":"Stop","session_id":null,"tool_call_id":null,"status":"succeeded","created_at":"2027-01-01T10:29:55.876527033Z","duration_ms":14,"exit_code":0,"stdout":"","stderr":"","reason":null,"notes":[]}',NULL,'01a2d0cc8b2f75228bb8249854477ae5');
CREATE TABLE definitions (
    workspace TEXT NOT NULL,
    kind      TEXT NOT NULL,
    name      TEXT NOT NULL,
    document  TEXT NOT NULL,
    PRIMARY KEY (workspace, kind, name)
);
INSERT INTO "definitions" VALUES('acme','workspace','acme','{"definition":{"kind":"Workspace","name":"acme","custom_environments":false},"lock":null,"origin":{"file":"d.yaml","full_path":"/definitions/d.yaml","first_line":1,"keys":{},"code_start":null}}');
INSERT INTO "definitions" VALUES('default','module','helpers.py','{"definition":{"kind":"Module","name":"helpers.py","code":"size = len"},"lock":null,"origin":{"file":"d.yaml","full_path":"/definitions/d.yaml","first_line":2,"keys":{},"code_start":null}}');
INSERT INTO "definitions" VALUES('default','environment','own','{"definition":{"kind":"Environment","name":"own","description":"A stored one.","extends":"default","secrets":["KEY"],"modules":["helpers.py"]},"lock":null,"origin":{"file":"d.yaml","full_path":"/definitions/d.yaml","first_line":4,"keys":{},"code_start":null}}');
INSERT INTO "definitions" VALUES('default','snippet','measure','{"definition":{"kind":"Snippet","name":"measure","description":"","environment":"own","mode":"function","parameters":{"extra":{"type":"integer"}},"code":"import helpers, os\nreturn helpers.size(os.environ[''KEY'']) + <<extra>>"},"lock":null,"origin":{"file":"d.yaml","full_path":"/definitions/d.yaml","first_line":6,"keys":{},"code_start":null}}');
INSERT INTO "definitions" VALUES('default','agent','clerk','{"definition":{"kind":"Agent","name":"clerk","code":true,"snippets":["measure"],"rate_limit":"60/1m"},"lock":null,"origin":{"file":"/dev/stdin","full_path":"/dev/stdin","first_line":2,"keys":{},"code_start":null}}');
INSERT INTO "definitions" VALUES('default','hook','count','{"definition":{"kind":"Hook","name":"count","event":"Stop","language":"bash","code":"echo called >>calls"},"lock":null,"origin":{"file":"/dev/stdin","full_path":"/dev/stdin","first_line":1,"keys":{},"code_start":null}}');
CREATE TABLE files (
    id        TEXT PRIMARY KEY,
    workspace TEXT NOT NULL,
    agent     TEXT NOT NULL,
    info      TEXT
, bytes INTEGER NOT NULL DEFAULT 0, owner TEXT NOT NULL DEFAULT '');
CREATE TABLE goals (
    id        TEXT NOT NULL,
    workspace TEXT NOT NULL,
    agent     TEXT NOT NULL,
    session   TEXT NOT NULL,
    goal      TEXT NOT NULL,
    record    TEXT NOT NULL,
    PRIMARY KEY (workspace, agent, session, goal)
);
CREATE TABLE homes (
    workspace TEXT NOT NULL,
    kind      TEXT NOT NULL,
    name      TEXT NOT NULL,
    info      TEXT NOT NULL,
    PRIMARY KEY (workspace, kind, name)
);
INSERT INTO "homes" VALUES('default','hook','count','{"generation":1,"size":10240,"seeds":{}}');
CREATE TABLE last_good_images (
    workspace   TEXT NOT NULL,
    environment TEXT NOT NULL,
    image       TEXT NOT NULL,
    PRIMARY KEY (workspace, environment)
);
INSERT INTO "last_good_images" VALUES('default','default','hotbed/environment:0d8602019b27ba8e84d2e6ced30ffa02380180b0c74639489a16c5f8ea696a3e');
INSERT INTO "last_good_images" VALUES('default','.hooks','hotbed/environment:88a99213e89adbd5e488adde81a52c9b99c5819a96bdbf08bac673b64d2c5399');
CREATE TABLE published_images (
    source TEXT PRIMARY KEY,
    pinned TEXT NOT NULL
);
CREATE TABLE rated_runs (
    workspace TEXT NOT NULL,
    agent     TEXT NOT NULL,
    number    BIGINT NOT NULL,
    at        BIGINT NOT NULL,
    PRIMARY KEY (workspace, agent, number)
);
CREATE TABLE rates (
    workspace TEXT NOT NULL,
    agent     TEXT NOT NULL,
    accepted  BIGINT NOT NULL,
    refusals  BIGINT NOT NULL,
    PRIMARY KEY (workspace, agent)
);
CREATE TABLE replicas (id TEXT PRIMARY KEY);
CREATE TABLE resolutions (
    scope  TEXT NOT NULL,
    key    TEXT NOT NULL,
    lock   TEXT NOT NULL,
    PRIMARY KEY (scope, key)
);
CREATE TABLE runs (
    id        TEXT PRIMARY KEY,
    workspace TEXT NOT NULL,
    chat      TEXT NOT NULL,
    message   TEXT NOT NULL,
    status    TEXT NOT NULL,
    summary   TEXT NOT NULL,
    record    TEXT NOT NULL,
    code      TEXT NOT NULL
, agent TEXT NOT NULL DEFAULT '', idempotency_key TEXT, request_digest TEXT, output_count INTEGER NOT NULL DEFAULT 0, environment TEXT NOT NULL DEFAULT '', created INTEGER NOT NULL DEFAULT 0, duration_ms INTEGER NOT NULL DEFAULT 0, bytes INTEGER NOT NULL DEFAULT 0, owner TEXT NOT NULL DEFAULT '');
INSERT INTO "runs" VALUES('01a2d006928771fc90b5ee81d90c0ab3','default','01a2d006928771fc90b5ee7f44bcff33','01a2d006928771fc90b5ee80333b0d54','succeeded','{"id":"01a2d006928771fc90b5ee81d90c0ab3","workspace":"default","chat":"01a2d006928771fc90b5ee7f44bcff33","message":"01a2d006928771fc90b5ee80333b0d54","environment":"default","snippet":null,"status":"succeeded","exit_code":0,"created_at":"2027-01-01T06:53:41.383509724Z","duration_ms":8}','{"id":"01a2d006928771fc90b5ee81d90c0ab3","workspace":"default","chat":"01a2d006928771fc90b5ee7f44bcff33","message":"01a2d006928771fc90b5ee80333b0d54","environment":"default","snippet":null,"status":"succeeded","exit_code":0,"created_at":"2027-01-01T06:53:41.383509724Z","duration_ms":8,"stdout":"before\n","stderr":"","truncated":false,"value":4,"value_is_repr":false,"reason":null,"hint":null,"input_dir":"/tmp/default/01a2d006928771fc90b5ee7f44bcff33/01a2d006928771fc90b5ee80333b0d54/input","output_dir":"/tmp/default/01a2d006928771fc90b5ee7f44bcff33/01a2d006928771fc90b5ee80333b0d54/output","peak_memory_bytes":14667776,"limits":{"memory_bytes":268435456,"storage_bytes":10737418240,"timeout_seconds":900,"cpus":2,"processes":512},"outputs":[{"path":"kept.txt","size":4,"sha256":"79f076abdd19a752db7267bfff2f9022161d120dea919fdaca2ffdfc24ca8c96","media_type":"text/plain"}],"skipped":[]}','print("before"); open("kept.txt","w").write("kept")','',NULL,NULL,1,'default',1798786421,8,4,'');
CREATE TABLE schedules (
    workspace    TEXT NOT NULL,
    name         TEXT NOT NULL,
    schedule     TEXT NOT NULL,
    served_until BIGINT NOT NULL,
    PRIMARY KEY (workspace, name)
);
CREATE TABLE secrets (
    workspace  TEXT NOT NULL,
    name       TEXT NOT NULL,
    sealed     TEXT NOT NULL,
    updated_at TEXT NOT NULL,
    PRIMARY KEY (workspace, name)
);
INSERT INTO "secrets" VALUES('default','KEY','b414fdd24f6bb14bb05bbfb8907421f21e3306346e6b933654bb3d15fc28495f7c14b685a86740410083905440bb16daa7ebdd','2027-01-01T06:53:39.536363793Z');
CREATE TABLE sessions (
    workspace TEXT NOT NULL,
    agent     TEXT NOT NULL,
    chat      TEXT NOT NULL,
    ending    TEXT NOT NULL,
    PRIMARY KEY (workspace, agent, chat)
);
CREATE TABLE settings (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
);
INSERT INTO "settings" VALUES('id','01a2d0068b017582972852372cefdf97');
CREATE TABLE sign_ins (
    hash   TEXT PRIMARY KEY,
    holder TEXT NOT NULL,
    ends   BIGINT NOT NULL
);
CREATE TABLE tokens (
    hash      TEXT PRIMARY KEY,
    workspace TEXT NOT NULL,
    agent     TEXT NOT NULL,
    info      TEXT NOT NULL
);
INSERT INTO "tokens" VALUES('7a026164f2eb1998b1d8f51aa6e36407787a78ddd9d47278956fb2c9445f3747','default','clerk','{"id":"01a2d0cc8bfd7473adbcddb3049f85d9","role":"agent","workspace":"default","agent":"clerk","note":"fixture","created_at":"2027-01-01T10:29:55.837224184Z"}');
CREATE TABLE usage (
    workspace TEXT PRIMARY KEY,
    bytes     INTEGER NOT NULL
);
INSERT INTO "usage" VALUES('default',4);
CREATE INDEX runs_by_chat ON runs (workspace, chat, id);
CREATE INDEX runs_unfinished ON runs (id) WHERE status = 'running';
CREATE INDEX runs_by_agent ON runs (workspace, agent, id) WHERE agent <> '';
CREATE INDEX runs_with_outputs ON runs (workspace, id) WHERE output_count > 0;
CREATE UNIQUE INDEX runs_by_key ON runs (workspace, agent, idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE INDEX files_by_workspace ON files (workspace, id);
CREATE INDEX files_unfinished ON files (id) WHERE info IS NULL;
CREATE INDEX audit_by_workspace ON audit (workspace, id);
CREATE INDEX calls_by_handler ON calls (workspace, kind, name, id);
CREATE INDEX calls_unfinished ON calls (id) WHERE status IN ('queued', 'running');
CREATE INDEX goals_by_workspace ON goals (workspace, id);
CREATE INDEX runs_by_workspace ON runs (workspace, id, status, environment, created, duration_ms);
CREATE INDEX runs_by_environment ON runs (workspace, environment, id);
CREATE INDEX runs_by_status ON runs (workspace, status, id) WHERE status <> 'succeeded';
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
COMMIT;
