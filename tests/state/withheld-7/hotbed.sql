BEGIN TRANSACTION;
CREATE TABLE _sqlx_migrations (
    version BIGINT PRIMARY KEY,
    description TEXT NOT NULL,
    installed_on TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP,
    success BOOLEAN NOT NULL,
    checksum BLOB NOT NULL,
    execution_time BIGINT NOT NULL
);
INSERT INTO "_sqlx_migrations" VALUES(1,'runs','2027-01-02 09:16:58',1,X'392D9C5597A4A7167498DE048FB1AA7402D56DD5EDBF9FED7F5D8CAAE275DF7658F5C49D0AD700348A8BD84135BD757B',864420);
INSERT INTO "_sqlx_migrations" VALUES(2,'definitions','2027-01-02 09:16:58',1,X'D97A48049C754405587AB9D35E1019ED16AF8C2C103770261B1EE06EB9831E5D1BD0F354910CDB85E8DDE3F44865BAFE',513867);
INSERT INTO "_sqlx_migrations" VALUES(3,'agents','2027-01-02 09:16:58',1,X'724EE7B4A4DE1626CA460E886EB7548CE4409AF97FB0B39FC10FDE92EED1980FD3F1CFFADF00E0E76B62EB413B10BA03',1199380);
INSERT INTO "_sqlx_migrations" VALUES(4,'hooks','2027-01-02 09:16:58',1,X'791B4CA0A75F9F50EF1F8AD1BC1F9EB36E01EB860545372E3418CF2FD7977080350DD78B3E7AC41A9565C707A50E2541',643981);
INSERT INTO "_sqlx_migrations" VALUES(5,'run figures','2027-01-02 09:16:58',1,X'E35479144CBCD7E91F89F7A02707F6923289AC3DAC0B70F4386AD1ACE76CABB0D88E7D09A0680811D807C7931F194E0D',988565);
INSERT INTO "_sqlx_migrations" VALUES(6,'usage','2027-01-02 09:16:58',1,X'EE9B2BD6189A641412E1343F381C51B439B78D799023230302A0CF3890BFAF8E2A06E66063571996D3B58D78E079B39C',908465);
INSERT INTO "_sqlx_migrations" VALUES(7,'owners','2027-01-02 09:16:58',1,X'95A50F66DC2A4D8F20DB64AEC46B154700DEA6769A529C5F374D70BAEE74A473AE8C5EA1CC3A0CF9B12A970DDB70B59C',1143296);
CREATE TABLE audit (
    id        TEXT PRIMARY KEY,
    workspace TEXT NOT NULL,
    entry     TEXT NOT NULL
);
INSERT INTO "audit" VALUES('01a2d5b01d837216aaeba89c4d3da262','default','{"id":"01a2d5b01d837216aaeba89c4d3da262","at":"2027-01-02T09:16:58.627019799Z","role":"operator","token":null,"workspace":"default","action":"create hook","subject":"a-echoes","fields":[]}');
INSERT INTO "audit" VALUES('01a2d5b01d837216aaeba89d3e4e64f9','default','{"id":"01a2d5b01d837216aaeba89d3e4e64f9","at":"2027-01-02T09:16:58.627021541Z","role":"operator","token":null,"workspace":"default","action":"create hook","subject":"b-guard","fields":[]}');
INSERT INTO "audit" VALUES('01a2d5b01d837216aaeba89e244d8937','default','{"id":"01a2d5b01d837216aaeba89e244d8937","at":"2027-01-02T09:16:58.627022342Z","role":"operator","token":null,"workspace":"default","action":"create hook","subject":"c-async","fields":[]}');
INSERT INTO "audit" VALUES('01a2d5b06b2a776a99509d53ad016463','','{"id":"01a2d5b06b2a776a99509d53ad016463","at":"2027-01-02T09:17:18.506148319Z","role":"operator","token":null,"workspace":null,"action":"back up","subject":"cdeb916c69216fcdb658bb67383d7251","fields":[]}');
INSERT INTO "audit" VALUES('01a2d5b06b3273fca2078d18580a5f4a','','{"id":"01a2d5b06b3273fca2078d18580a5f4a","at":"2027-01-02T09:17:18.514515155Z","role":"operator","token":null,"workspace":null,"action":"stop service","subject":"cdeb916c69216fcdb658bb67383d7251","fields":[]}');
CREATE TABLE calls (
    id        TEXT PRIMARY KEY,
    workspace TEXT NOT NULL,
    kind      TEXT NOT NULL,
    name      TEXT NOT NULL,
    status    TEXT NOT NULL,
    record    TEXT NOT NULL,
    event     TEXT
, owner TEXT NOT NULL DEFAULT '');
INSERT INTO "calls" VALUES('01a2d5b0206d71a0b22af8997ebd1262','default','hook','a-echoes','failed','{"id":"01a2d5b0206d71a0b22af8997ebd1262","event":"PostToolUse","session_id":"01a2d5b01d8a7113a05e9f5d9fea73ec","tool_call_id":"01a2d5b01d8a7113a05e9f5f50e82e80","status":"failed","created_at":"2027-01-02T09:16:59.373272642Z","duration_ms":19,"exit_code":1,"stdout":"{\"event\":\"post_tool_use\",\"timestamp\":\"2027-01-02T09:16:59.373253794Z\",\"session_id\":\"01a2d5b01d8a7113a05e9f5d9fea73ec\",\"tool_call_id\":\"01a2d5b01d8a7113a05e9f5f50e82e80\",\"agent_id\":null,\"user_id\":null,\"source\":\"hotbed\",\"depth\":0,\"tool_name\":\"run_code\",\"parameters\":{\"code\":\"print(''deny'', 4111 * 10**12, chr(0))\",\"environment\":\"default\",\"inputs\":[]},\"result\":{\"status\":\"succeeded\",\"exit_code\":0,\"stdout\":\"deny 4111000000000000 \\u0000\\n\",\"stderr\":\"\",\"value\":null,\"hint\":null,\"outputs\":[]},\"metadata\":{\"tokens\":0,\"duration_ms\":1}}\n","stderr":"","reason":"it exited with 1","notes":[]}','{"event":"post_tool_use","timestamp":"2027-01-02T09:16:59.373253794Z","session_id":"01a2d5b01d8a7113a05e9f5d9fea73ec","tool_call_id":"01a2d5b01d8a7113a05e9f5f50e82e80","agent_id":null,"user_id":null,"source":"hotbed","depth":0,"tool_name":"run_code","parameters":{"code":"print(''deny'', 4111 * 10**12, chr(0))","environment":"default","inputs":[]},"result":{"status":"succeeded","exit_code":0,"stdout":"deny 4111000000000000 \u0000\n","stderr":"","value":null,"hint":null,"outputs":[]},"metadata":{"tokens":0,"duration_ms":1}}','01a2d5b01d2b7261915d2781b2779b0c');
INSERT INTO "calls" VALUES('01a2d5b05c897589b04c95cea725f20e','default','hook','b-guard','denied','{"id":"01a2d5b05c897589b04c95cea725f20e","event":"PostToolUse","session_id":"01a2d5b01d8a7113a05e9f5d9fea73ec","tool_call_id":"01a2d5b01d8a7113a05e9f5f50e82e80","status":"denied","created_at":"2027-01-02T09:17:14.761574588Z","duration_ms":1,"exit_code":2,"stdout":"","stderr":"","reason":"Denied by the hook `b-guard`.","notes":[]}','{"event":"post_tool_use","timestamp":"2027-01-02T09:16:59.373253794Z","session_id":"01a2d5b01d8a7113a05e9f5d9fea73ec","tool_call_id":"01a2d5b01d8a7113a05e9f5f50e82e80","agent_id":null,"user_id":null,"source":"hotbed","depth":0,"tool_name":"run_code","parameters":{"code":"print(''deny'', 4111 * 10**12, chr(0))","environment":"default","inputs":[]},"result":{"status":"succeeded","exit_code":0,"stdout":"deny 4111000000000000 \u0000\n","stderr":"","value":null,"hint":null,"outputs":[]},"metadata":{"tokens":0,"duration_ms":1}}','01a2d5b01d2b7261915d2781b2779b0c');
INSERT INTO "calls" VALUES('01a2d5b05c8e73088f5e97d2d105f8e0','default','hook','c-async','failed','{"id":"01a2d5b05c8e73088f5e97d2d105f8e0","event":"PostToolUse","session_id":"01a2d5b01d8a7113a05e9f5d9fea73ec","tool_call_id":"01a2d5b01d8a7113a05e9f5f50e82e80","status":"failed","created_at":"2027-01-02T09:17:14.766893956Z","duration_ms":15,"exit_code":1,"stdout":"{\"event\":\"post_tool_use\",\"timestamp\":\"2027-01-02T09:16:59.373253794Z\",\"session_id\":\"01a2d5b01d8a7113a05e9f5d9fea73ec\",\"tool_call_id\":\"01a2d5b01d8a7113a05e9f5f50e82e80\",\"agent_id\":null,\"user_id\":null,\"source\":\"hotbed\",\"depth\":0,\"tool_name\":\"run_code\",\"parameters\":{\"code\":\"print(''deny'', 4111 * 10**12, chr(0))\",\"environment\":\"default\",\"inputs\":[]},\"result\":{\"status\":\"succeeded\",\"exit_code\":0,\"stdout\":\"deny 4111000000000000 \\u0000\\n\",\"stderr\":\"\",\"value\":null,\"hint\":null,\"outputs\":[]},\"metadata\":{\"tokens\":0,\"duration_ms\":1}}\n","stderr":"","reason":"it exited with 1","notes":[]}','{"event":"post_tool_use","timestamp":"2027-01-02T09:16:59.373253794Z","session_id":"01a2d5b01d8a7113a05e9f5d9fea73ec","tool_call_id":"01a2d5b01d8a7113a05e9f5f50e82e80","agent_id":null,"user_id":null,"source":"hotbed","depth":0,"tool_name":"run_code","parameters":{"code":"print(''deny'', 4111 * 10**12, chr(0))","environment":"default","inputs":[]},"result":{"status":"succeeded","exit_code":0,"stdout":"deny 4111000000000000 \u0000\n","stderr":"","value":null,"hint":null,"outputs":[]},"metadata":{"tokens":0,"duration_ms":1}}','01a2d5b01d2b7261915d2781b2779b0c');
INSERT INTO "calls" VALUES('01a2d5b05c9b74ff89710c17a466fc62','default','hook','a-echoes','failed','{"id":"01a2d5b05c9b74ff89710c17a466fc62","event":"PostToolUse","session_id":"01a2d5b05c987631a9653bcff82afbb5","tool_call_id":"01a2d5b05c987631a9653bd190eddbce","status":"failed","created_at":"2027-01-02T09:17:14.77967179Z","duration_ms":24,"exit_code":1,"stdout":"{\"event\":\"post_tool_use\",\"timestamp\":\"2027-01-02T09:17:14.779656086Z\",\"session_id\":\"01a2d5b05c987631a9653bcff82afbb5\",\"tool_call_id\":\"01a2d5b05c987631a9653bd190eddbce\",\"agent_id\":null,\"user_id\":null,\"source\":\"hotbed\",\"depth\":0,\"tool_name\":\"run_code\",\"parameters\":{\"code\":\"print(''rewrite'', 4111 * 10**12, chr(0))\",\"environment\":\"default\",\"inputs\":[]},\"result\":{\"status\":\"succeeded\",\"exit_code\":0,\"stdout\":\"rewrite 4111000000000000 \\u0000\\n\",\"stderr\":\"\",\"value\":null,\"hint\":null,\"outputs\":[]},\"metadata\":{\"tokens\":0,\"duration_ms\":1}}\n","stderr":"","reason":"it exited with 1","notes":[]}','{"event":"post_tool_use","timestamp":"2027-01-02T09:17:14.779656086Z","session_id":"01a2d5b05c987631a9653bcff82afbb5","tool_call_id":"01a2d5b05c987631a9653bd190eddbce","agent_id":null,"user_id":null,"source":"hotbed","depth":0,"tool_name":"run_code","parameters":{"code":"print(''rewrite'', 4111 * 10**12, chr(0))","environment":"default","inputs":[]},"result":{"status":"succeeded","exit_code":0,"stdout":"rewrite 4111000000000000 \u0000\n","stderr":"","value":null,"hint":null,"outputs":[]},"metadata":{"tokens":0,"duration_ms":1}}','01a2d5b01d2b7261915d2781b2779b0c');
INSERT INTO "calls" VALUES('01a2d5b05f0d76c8876d6ccbb03788f5','default','hook','b-guard','succeeded','{"id":"01a2d5b05f0d76c8876d6ccbb03788f5","event":"PostToolUse","session_id":"01a2d5b05c987631a9653bcff82afbb5","tool_call_id":"01a2d5b05c987631a9653bd190eddbce","status":"succeeded","created_at":"2027-01-02T09:17:15.405020758Z","duration_ms":1,"exit_code":0,"stdout":"{\"updatedToolOutput\": \"hidden\"}\n","stderr":"","reason":null,"notes":[]}',NULL,'01a2d5b01d2b7261915d2781b2779b0c');
INSERT INTO "calls" VALUES('01a2d5b05f14751fb67c22eb533ddb92','default','hook','c-async','failed','{"id":"01a2d5b05f14751fb67c22eb533ddb92","event":"PostToolUse","session_id":"01a2d5b05c987631a9653bcff82afbb5","tool_call_id":"01a2d5b05c987631a9653bd190eddbce","status":"failed","created_at":"2027-01-02T09:17:15.412388322Z","duration_ms":13,"exit_code":1,"stdout":"{\"event\":\"post_tool_use\",\"timestamp\":\"2027-01-02T09:17:14.779656086Z\",\"session_id\":\"01a2d5b05c987631a9653bcff82afbb5\",\"tool_call_id\":\"01a2d5b05c987631a9653bd190eddbce\",\"agent_id\":null,\"user_id\":null,\"source\":\"hotbed\",\"depth\":0,\"tool_name\":\"run_code\",\"parameters\":{\"code\":\"print(''rewrite'', 4111 * 10**12, chr(0))\",\"environment\":\"default\",\"inputs\":[]},\"result\":\"hidden\",\"metadata\":{\"tokens\":0,\"duration_ms\":1}}\n","stderr":"","reason":"it exited with 1","notes":[]}','{"event":"post_tool_use","timestamp":"2027-01-02T09:17:14.779656086Z","session_id":"01a2d5b05c987631a9653bcff82afbb5","tool_call_id":"01a2d5b05c987631a9653bd190eddbce","agent_id":null,"user_id":null,"source":"hotbed","depth":0,"tool_name":"run_code","parameters":{"code":"print(''rewrite'', 4111 * 10**12, chr(0))","environment":"default","inputs":[]},"result":"hidden","metadata":{"tokens":0,"duration_ms":1}}','01a2d5b01d2b7261915d2781b2779b0c');
INSERT INTO "calls" VALUES('01a2d5b05f2176f5beb37823a474fc2e','default','hook','a-echoes','failed','{"id":"01a2d5b05f2176f5beb37823a474fc2e","event":"PostToolUse","session_id":"01a2d5b05f1d728cb0e141e2945374c3","tool_call_id":"01a2d5b05f1d728cb0e141e4e30fbb04","status":"failed","created_at":"2027-01-02T09:17:15.425004148Z","duration_ms":17,"exit_code":1,"stdout":"{\"event\":\"post_tool_use\",\"timestamp\":\"2027-01-02T09:17:15.424993743Z\",\"session_id\":\"01a2d5b05f1d728cb0e141e2945374c3\",\"tool_call_id\":\"01a2d5b05f1d728cb0e141e4e30fbb04\",\"agent_id\":null,\"user_id\":null,\"source\":\"hotbed\",\"depth\":0,\"tool_name\":\"run_code\",\"parameters\":{\"code\":\"print(''crash'', 4111 * 10**12, chr(0))\",\"environment\":\"default\",\"inputs\":[]},\"result\":{\"status\":\"succeeded\",\"exit_code\":0,\"stdout\":\"crash 4111000000000000 \\u0000\\n\",\"stderr\":\"\",\"value\":null,\"hint\":null,\"outputs\":[]},\"metadata\":{\"tokens\":0,\"duration_ms\":1}}\n","stderr":"","reason":"it exited with 1","notes":[]}','{"event":"post_tool_use","timestamp":"2027-01-02T09:17:15.424993743Z","session_id":"01a2d5b05f1d728cb0e141e2945374c3","tool_call_id":"01a2d5b05f1d728cb0e141e4e30fbb04","agent_id":null,"user_id":null,"source":"hotbed","depth":0,"tool_name":"run_code","parameters":{"code":"print(''crash'', 4111 * 10**12, chr(0))","environment":"default","inputs":[]},"result":{"status":"succeeded","exit_code":0,"stdout":"crash 4111000000000000 \u0000\n","stderr":"","value":null,"hint":null,"outputs":[]},"metadata":{"tokens":0,"duration_ms":1}}','01a2d5b01d2b7261915d2781b2779b0c');
INSERT INTO "calls" VALUES('01a2d5b05f357148a8a82650094f0191','default','hook','b-guard','failed','{"id":"01a2d5b05f357148a8a82650094f0191","event":"PostToolUse","session_id":"01a2d5b05f1d728cb0e141e2945374c3","tool_call_id":"01a2d5b05f1d728cb0e141e4e30fbb04","status":"failed","created_at":"2027-01-02T09:17:15.445811298Z","duration_ms":3,"exit_code":1,"stdout":"","stderr":"Traceback (most recent call last):\n  File \"/tmp/default/hook/b-guard/main.py\", line 4, in <module>\n    if ''crash'' in out: int(out)\n                       ^^^^^^^^\nValueError: invalid literal for int() with base 10: ''crash 4111000000000000 \\x00\\n''\n","reason":"it exited with 1: ValueError: invalid literal for int() with base 10: ''crash 4111000000000000 \\x00\\n''","notes":[]}','{"event":"post_tool_use","timestamp":"2027-01-02T09:17:15.424993743Z","session_id":"01a2d5b05f1d728cb0e141e2945374c3","tool_call_id":"01a2d5b05f1d728cb0e141e4e30fbb04","agent_id":null,"user_id":null,"source":"hotbed","depth":0,"tool_name":"run_code","parameters":{"code":"print(''crash'', 4111 * 10**12, chr(0))","environment":"default","inputs":[]},"result":{"status":"succeeded","exit_code":0,"stdout":"crash 4111000000000000 \u0000\n","stderr":"","value":null,"hint":null,"outputs":[]},"metadata":{"tokens":0,"duration_ms":1}}','01a2d5b01d2b7261915d2781b2779b0c');
INSERT INTO "calls" VALUES('01a2d5b05f3d7286bd2c0c7ccae0e6d1','default','hook','c-async','failed','{"id":"01a2d5b05f3d7286bd2c0c7ccae0e6d1","event":"PostToolUse","session_id":"01a2d5b05f1d728cb0e141e2945374c3","tool_call_id":"01a2d5b05f1d728cb0e141e4e30fbb04","status":"failed","created_at":"2027-01-02T09:17:15.453966958Z","duration_ms":22,"exit_code":1,"stdout":"{\"event\":\"post_tool_use\",\"timestamp\":\"2027-01-02T09:17:15.424993743Z\",\"session_id\":\"01a2d5b05f1d728cb0e141e2945374c3\",\"tool_call_id\":\"01a2d5b05f1d728cb0e141e4e30fbb04\",\"agent_id\":null,\"user_id\":null,\"source\":\"hotbed\",\"depth\":0,\"tool_name\":\"run_code\",\"parameters\":{\"code\":\"print(''crash'', 4111 * 10**12, chr(0))\",\"environment\":\"default\",\"inputs\":[]},\"result\":{\"status\":\"succeeded\",\"exit_code\":0,\"stdout\":\"crash 4111000000000000 \\u0000\\n\",\"stderr\":\"\",\"value\":null,\"hint\":null,\"outputs\":[]},\"metadata\":{\"tokens\":0,\"duration_ms\":1}}\n","stderr":"","reason":"it exited with 1","notes":[]}','{"event":"post_tool_use","timestamp":"2027-01-02T09:17:15.424993743Z","session_id":"01a2d5b05f1d728cb0e141e2945374c3","tool_call_id":"01a2d5b05f1d728cb0e141e4e30fbb04","agent_id":null,"user_id":null,"source":"hotbed","depth":0,"tool_name":"run_code","parameters":{"code":"print(''crash'', 4111 * 10**12, chr(0))","environment":"default","inputs":[]},"result":{"status":"succeeded","exit_code":0,"stdout":"crash 4111000000000000 \u0000\n","stderr":"","value":null,"hint":null,"outputs":[]},"metadata":{"tokens":0,"duration_ms":1}}','01a2d5b01d2b7261915d2781b2779b0c');
INSERT INTO "calls" VALUES('01a2d5b05f4d7349ad8d1404d6892b5d','default','hook','a-echoes','failed','{"id":"01a2d5b05f4d7349ad8d1404d6892b5d","event":"PostToolUse","session_id":"01a2d5b05f47703ab106a477ba2db5cd","tool_call_id":"01a2d5b05f47703ab106a4796e2db817","status":"failed","created_at":"2027-01-02T09:17:15.469113801Z","duration_ms":13,"exit_code":1,"stdout":"{\"event\":\"post_tool_use\",\"timestamp\":\"2027-01-02T09:17:15.469090006Z\",\"session_id\":\"01a2d5b05f47703ab106a477ba2db5cd\",\"tool_call_id\":\"01a2d5b05f47703ab106a4796e2db817\",\"agent_id\":null,\"user_id\":null,\"source\":\"hotbed\",\"depth\":0,\"tool_name\":\"run_code\",\"parameters\":{\"code\":\"print(''harmless'')\",\"environment\":\"default\",\"inputs\":[]},\"result\":{\"status\":\"succeeded\",\"exit_code\":0,\"stdout\":\"harmless\\n\",\"stderr\":\"\",\"value\":null,\"hint\":null,\"outputs\":[]},\"metadata\":{\"tokens\":0,\"duration_ms\":2}}\n","stderr":"","reason":"it exited with 1","notes":[]}','{"event":"post_tool_use","timestamp":"2027-01-02T09:17:15.469090006Z","session_id":"01a2d5b05f47703ab106a477ba2db5cd","tool_call_id":"01a2d5b05f47703ab106a4796e2db817","agent_id":null,"user_id":null,"source":"hotbed","depth":0,"tool_name":"run_code","parameters":{"code":"print(''harmless'')","environment":"default","inputs":[]},"result":{"status":"succeeded","exit_code":0,"stdout":"harmless\n","stderr":"","value":null,"hint":null,"outputs":[]},"metadata":{"tokens":0,"duration_ms":2}}','01a2d5b01d2b7261915d2781b2779b0c');
INSERT INTO "calls" VALUES('01a2d5b05f5d75b0b0827c4736f70670','default','hook','b-guard','succeeded','{"id":"01a2d5b05f5d75b0b0827c4736f70670","event":"PostToolUse","session_id":"01a2d5b05f47703ab106a477ba2db5cd","tool_call_id":"01a2d5b05f47703ab106a4796e2db817","status":"succeeded","created_at":"2027-01-02T09:17:15.485322809Z","duration_ms":4,"exit_code":0,"stdout":"","stderr":"","reason":null,"notes":[]}',NULL,'01a2d5b01d2b7261915d2781b2779b0c');
INSERT INTO "calls" VALUES('01a2d5b05f6571f3bcde63132d1e396b','default','hook','c-async','failed','{"id":"01a2d5b05f6571f3bcde63132d1e396b","event":"PostToolUse","session_id":"01a2d5b05f47703ab106a477ba2db5cd","tool_call_id":"01a2d5b05f47703ab106a4796e2db817","status":"failed","created_at":"2027-01-02T09:17:15.493406753Z","duration_ms":17,"exit_code":1,"stdout":"{\"event\":\"post_tool_use\",\"timestamp\":\"2027-01-02T09:17:15.469090006Z\",\"session_id\":\"01a2d5b05f47703ab106a477ba2db5cd\",\"tool_call_id\":\"01a2d5b05f47703ab106a4796e2db817\",\"agent_id\":null,\"user_id\":null,\"source\":\"hotbed\",\"depth\":0,\"tool_name\":\"run_code\",\"parameters\":{\"code\":\"print(''harmless'')\",\"environment\":\"default\",\"inputs\":[]},\"result\":{\"status\":\"succeeded\",\"exit_code\":0,\"stdout\":\"harmless\\n\",\"stderr\":\"\",\"value\":null,\"hint\":null,\"outputs\":[]},\"metadata\":{\"tokens\":0,\"duration_ms\":2}}\n","stderr":"","reason":"it exited with 1","notes":[]}','{"event":"post_tool_use","timestamp":"2027-01-02T09:17:15.469090006Z","session_id":"01a2d5b05f47703ab106a477ba2db5cd","tool_call_id":"01a2d5b05f47703ab106a4796e2db817","agent_id":null,"user_id":null,"source":"hotbed","depth":0,"tool_name":"run_code","parameters":{"code":"print(''harmless'')","environment":"default","inputs":[]},"result":{"status":"succeeded","exit_code":0,"stdout":"harmless\n","stderr":"","value":null,"hint":null,"outputs":[]},"metadata":{"tokens":0,"duration_ms":2}}','01a2d5b01d2b7261915d2781b2779b0c');
CREATE TABLE definitions (
    workspace TEXT NOT NULL,
    kind      TEXT NOT NULL,
    name      TEXT NOT NULL,
    document  TEXT NOT NULL,
    PRIMARY KEY (workspace, kind, name)
);
INSERT INTO "definitions" VALUES('default','hook','a-echoes','{"definition":{"kind":"Hook","name":"a-echoes","event":"PostToolUse","parallel":true,"language":"bash","code":"cat; exit 1"},"lock":null,"origin":{"file":"documents[0]","full_path":"","first_line":0,"keys":{},"code_start":null}}');
INSERT INTO "definitions" VALUES('default','hook','b-guard','{"definition":{"kind":"Hook","name":"b-guard","event":"PostToolUse","on_error":"deny","parallel":true,"language":"python","code":"import json, sys\nout = json.load(sys.stdin)[''result''][''stdout'']\nif ''deny'' in out: sys.exit(2)\nif ''crash'' in out: int(out)\nif ''rewrite'' in out: print(json.dumps({''updatedToolOutput'': ''hidden''}))"},"lock":null,"origin":{"file":"documents[1]","full_path":"","first_line":0,"keys":{},"code_start":null}}');
INSERT INTO "definitions" VALUES('default','hook','c-async','{"definition":{"kind":"Hook","name":"c-async","event":"PostToolUse","async":true,"parallel":true,"language":"bash","code":"cat; exit 1"},"lock":null,"origin":{"file":"documents[2]","full_path":"","first_line":0,"keys":{},"code_start":null}}');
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
INSERT INTO "runs" VALUES('01a2d5b01d8a7113a05e9f5f50e82e80','default','01a2d5b01d8a7113a05e9f5d9fea73ec','01a2d5b01d8a7113a05e9f5e45bd3c95','denied','{"id":"01a2d5b01d8a7113a05e9f5f50e82e80","workspace":"default","agent":null,"chat":"01a2d5b01d8a7113a05e9f5d9fea73ec","message":"01a2d5b01d8a7113a05e9f5e45bd3c95","user_id":null,"environment":"default","snippet":null,"status":"denied","exit_code":0,"created_at":"2027-01-02T09:16:58.634535284Z","duration_ms":1}','{"id":"01a2d5b01d8a7113a05e9f5f50e82e80","workspace":"default","agent":null,"chat":"01a2d5b01d8a7113a05e9f5d9fea73ec","message":"01a2d5b01d8a7113a05e9f5e45bd3c95","user_id":null,"environment":"default","snippet":null,"status":"denied","exit_code":0,"created_at":"2027-01-02T09:16:58.634535284Z","duration_ms":1,"stdout":"","stderr":"","truncated":false,"value":null,"value_is_repr":false,"reason":"Denied by the hook `b-guard`.","hint":"The code has run, and a hook withheld its result.","input_dir":"/tmp/default/01a2d5b01d8a7113a05e9f5d9fea73ec/01a2d5b01d8a7113a05e9f5e45bd3c95/input","output_dir":"/tmp/default/01a2d5b01d8a7113a05e9f5d9fea73ec/01a2d5b01d8a7113a05e9f5e45bd3c95/output","peak_memory_bytes":15486976,"peak_storage_bytes":24576,"limits":{"memory_bytes":268435456,"storage_bytes":10737418240,"timeout_seconds":900,"cpus":2,"processes":512},"outputs":[],"skipped":[],"state_kept":false,"state_lost":null,"additional_context":null}','print(''deny'', 4111 * 10**12, chr(0))','',NULL,NULL,0,'default',1798881418,1,0,'01a2d5b01d2b7261915d2781b2779b0c');
INSERT INTO "runs" VALUES('01a2d5b05c987631a9653bd190eddbce','default','01a2d5b05c987631a9653bcff82afbb5','01a2d5b05c987631a9653bd080e7c0c9','succeeded','{"id":"01a2d5b05c987631a9653bd190eddbce","workspace":"default","agent":null,"chat":"01a2d5b05c987631a9653bcff82afbb5","message":"01a2d5b05c987631a9653bd080e7c0c9","user_id":null,"environment":"default","snippet":null,"status":"succeeded","exit_code":0,"created_at":"2027-01-02T09:17:14.776225611Z","duration_ms":1}','{"id":"01a2d5b05c987631a9653bd190eddbce","workspace":"default","agent":null,"chat":"01a2d5b05c987631a9653bcff82afbb5","message":"01a2d5b05c987631a9653bd080e7c0c9","user_id":null,"environment":"default","snippet":null,"status":"succeeded","exit_code":0,"created_at":"2027-01-02T09:17:14.776225611Z","duration_ms":1,"stdout":"hidden","stderr":"","truncated":false,"value":null,"value_is_repr":false,"reason":null,"hint":null,"input_dir":"/tmp/default/01a2d5b05c987631a9653bcff82afbb5/01a2d5b05c987631a9653bd080e7c0c9/input","output_dir":"/tmp/default/01a2d5b05c987631a9653bcff82afbb5/01a2d5b05c987631a9653bd080e7c0c9/output","peak_memory_bytes":15507456,"peak_storage_bytes":24576,"limits":{"memory_bytes":268435456,"storage_bytes":10737418240,"timeout_seconds":900,"cpus":2,"processes":512},"outputs":[],"skipped":[],"state_kept":false,"state_lost":null,"additional_context":null}','print(''rewrite'', 4111 * 10**12, chr(0))','',NULL,NULL,0,'default',1798881434,1,0,'01a2d5b01d2b7261915d2781b2779b0c');
INSERT INTO "runs" VALUES('01a2d5b05f1d728cb0e141e4e30fbb04','default','01a2d5b05f1d728cb0e141e2945374c3','01a2d5b05f1d728cb0e141e3802059ac','denied','{"id":"01a2d5b05f1d728cb0e141e4e30fbb04","workspace":"default","agent":null,"chat":"01a2d5b05f1d728cb0e141e2945374c3","message":"01a2d5b05f1d728cb0e141e3802059ac","user_id":null,"environment":"default","snippet":null,"status":"denied","exit_code":0,"created_at":"2027-01-02T09:17:15.421870141Z","duration_ms":1}','{"id":"01a2d5b05f1d728cb0e141e4e30fbb04","workspace":"default","agent":null,"chat":"01a2d5b05f1d728cb0e141e2945374c3","message":"01a2d5b05f1d728cb0e141e3802059ac","user_id":null,"environment":"default","snippet":null,"status":"denied","exit_code":0,"created_at":"2027-01-02T09:17:15.421870141Z","duration_ms":1,"stdout":"","stderr":"","truncated":false,"value":null,"value_is_repr":false,"reason":"Denied, since the hook `b-guard` did not work: it exited with 1: ValueError: invalid literal for int() with base 10: ''crash 4111000000000000 \\x00\\n''","hint":"The code has run, and a hook withheld its result.","input_dir":"/tmp/default/01a2d5b05f1d728cb0e141e2945374c3/01a2d5b05f1d728cb0e141e3802059ac/input","output_dir":"/tmp/default/01a2d5b05f1d728cb0e141e2945374c3/01a2d5b05f1d728cb0e141e3802059ac/output","peak_memory_bytes":15384576,"peak_storage_bytes":24576,"limits":{"memory_bytes":268435456,"storage_bytes":10737418240,"timeout_seconds":900,"cpus":2,"processes":512},"outputs":[],"skipped":[],"state_kept":false,"state_lost":null,"additional_context":null}','print(''crash'', 4111 * 10**12, chr(0))','',NULL,NULL,0,'default',1798881435,1,0,'01a2d5b01d2b7261915d2781b2779b0c');
INSERT INTO "runs" VALUES('01a2d5b05f47703ab106a4796e2db817','default','01a2d5b05f47703ab106a477ba2db5cd','01a2d5b05f47703ab106a4781fb6489e','succeeded','{"id":"01a2d5b05f47703ab106a4796e2db817","workspace":"default","agent":null,"chat":"01a2d5b05f47703ab106a477ba2db5cd","message":"01a2d5b05f47703ab106a4781fb6489e","user_id":null,"environment":"default","snippet":null,"status":"succeeded","exit_code":0,"created_at":"2027-01-02T09:17:15.463829165Z","duration_ms":2}','{"id":"01a2d5b05f47703ab106a4796e2db817","workspace":"default","agent":null,"chat":"01a2d5b05f47703ab106a477ba2db5cd","message":"01a2d5b05f47703ab106a4781fb6489e","user_id":null,"environment":"default","snippet":null,"status":"succeeded","exit_code":0,"created_at":"2027-01-02T09:17:15.463829165Z","duration_ms":2,"stdout":"harmless\n","stderr":"","truncated":false,"value":null,"value_is_repr":false,"reason":null,"hint":null,"input_dir":"/tmp/default/01a2d5b05f47703ab106a477ba2db5cd/01a2d5b05f47703ab106a4781fb6489e/input","output_dir":"/tmp/default/01a2d5b05f47703ab106a477ba2db5cd/01a2d5b05f47703ab106a4781fb6489e/output","peak_memory_bytes":15572992,"peak_storage_bytes":24576,"limits":{"memory_bytes":268435456,"storage_bytes":10737418240,"timeout_seconds":900,"cpus":2,"processes":512},"outputs":[],"skipped":[],"state_kept":false,"state_lost":null,"additional_context":null}','print(''harmless'')','',NULL,NULL,0,'default',1798881435,2,0,'01a2d5b01d2b7261915d2781b2779b0c');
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
INSERT INTO "settings" VALUES('id','01a2d5b01d2c72c2b89eefabd740fc57');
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
CREATE TABLE usage (
    workspace TEXT PRIMARY KEY,
    bytes     INTEGER NOT NULL
);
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
