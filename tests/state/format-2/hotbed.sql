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
CREATE TABLE last_good_images (
    workspace   TEXT NOT NULL,
    environment TEXT NOT NULL,
    image       TEXT NOT NULL,
    PRIMARY KEY (workspace, environment)
);
INSERT INTO "last_good_images" VALUES('default','default','hotbed/environment:0d8602019b27ba8e84d2e6ced30ffa02380180b0c74639489a16c5f8ea696a3e');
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
);
INSERT INTO "runs" VALUES('01a2d006928771fc90b5ee81d90c0ab3','default','01a2d006928771fc90b5ee7f44bcff33','01a2d006928771fc90b5ee80333b0d54','succeeded','{"id":"01a2d006928771fc90b5ee81d90c0ab3","workspace":"default","chat":"01a2d006928771fc90b5ee7f44bcff33","message":"01a2d006928771fc90b5ee80333b0d54","environment":"default","snippet":null,"status":"succeeded","exit_code":0,"created_at":"2027-01-01T06:53:41.383509724Z","duration_ms":8}','{"id":"01a2d006928771fc90b5ee81d90c0ab3","workspace":"default","chat":"01a2d006928771fc90b5ee7f44bcff33","message":"01a2d006928771fc90b5ee80333b0d54","environment":"default","snippet":null,"status":"succeeded","exit_code":0,"created_at":"2027-01-01T06:53:41.383509724Z","duration_ms":8,"stdout":"before\n","stderr":"","truncated":false,"value":4,"value_is_repr":false,"reason":null,"hint":null,"input_dir":"/tmp/default/01a2d006928771fc90b5ee7f44bcff33/01a2d006928771fc90b5ee80333b0d54/input","output_dir":"/tmp/default/01a2d006928771fc90b5ee7f44bcff33/01a2d006928771fc90b5ee80333b0d54/output","peak_memory_bytes":14667776,"limits":{"memory_bytes":268435456,"storage_bytes":10737418240,"timeout_seconds":900,"cpus":2,"processes":512},"outputs":[{"path":"kept.txt","size":4,"sha256":"79f076abdd19a752db7267bfff2f9022161d120dea919fdaca2ffdfc24ca8c96","media_type":"text/plain"}],"skipped":[]}','print("before"); open("kept.txt","w").write("kept")');
CREATE TABLE secrets (
    workspace  TEXT NOT NULL,
    name       TEXT NOT NULL,
    sealed     TEXT NOT NULL,
    updated_at TEXT NOT NULL,
    PRIMARY KEY (workspace, name)
);
INSERT INTO "secrets" VALUES('default','KEY','b414fdd24f6bb14bb05bbfb8907421f21e3306346e6b933654bb3d15fc28495f7c14b685a86740410083905440bb16daa7ebdd','2027-01-01T06:53:39.536363793Z');
CREATE TABLE settings (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
);
INSERT INTO "settings" VALUES('id','01a2d0068b017582972852372cefdf97');
CREATE INDEX runs_by_workspace ON runs (workspace, id);
CREATE INDEX runs_by_chat ON runs (workspace, chat, id);
CREATE INDEX runs_unfinished ON runs (id) WHERE status = 'running';
COMMIT;
