SELECT pg_catalog.set_config('search_path', '', false);
CREATE FUNCTION public.count_bytes() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
DECLARE
    change BIGINT := coalesce(new.bytes, 0) - coalesce(old.bytes, 0);
BEGIN
    IF change <> 0 THEN
        INSERT INTO usage VALUES (coalesce(new.workspace, old.workspace), change)
            ON CONFLICT (workspace) DO UPDATE SET bytes = usage.bytes + change;
    END IF;
    RETURN NULL;
END $$;
CREATE TABLE public._sqlx_migrations (
    version bigint NOT NULL,
    description text NOT NULL,
    installed_on timestamp with time zone DEFAULT now() NOT NULL,
    success boolean NOT NULL,
    checksum bytea NOT NULL,
    execution_time bigint NOT NULL
);
CREATE TABLE public.audit (
    id text NOT NULL COLLATE pg_catalog."C",
    workspace text NOT NULL COLLATE pg_catalog."C",
    entry text NOT NULL
);
CREATE TABLE public.calls (
    id text NOT NULL COLLATE pg_catalog."C",
    workspace text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL COLLATE pg_catalog."C",
    record text NOT NULL,
    event text,
    owner text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.definitions (
    workspace text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    document text NOT NULL
);
CREATE TABLE public.files (
    id text NOT NULL COLLATE pg_catalog."C",
    workspace text NOT NULL COLLATE pg_catalog."C",
    agent text NOT NULL COLLATE pg_catalog."C",
    info text,
    bytes bigint NOT NULL,
    owner text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.goals (
    id text NOT NULL COLLATE pg_catalog."C",
    workspace text NOT NULL COLLATE pg_catalog."C",
    agent text NOT NULL COLLATE pg_catalog."C",
    session text NOT NULL COLLATE pg_catalog."C",
    goal text NOT NULL COLLATE pg_catalog."C",
    record text NOT NULL
);
CREATE TABLE public.homes (
    workspace text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    info text NOT NULL
);
CREATE TABLE public.last_good_images (
    workspace text NOT NULL COLLATE pg_catalog."C",
    environment text NOT NULL COLLATE pg_catalog."C",
    image text NOT NULL
);
CREATE TABLE public.leases (
    name text NOT NULL COLLATE pg_catalog."C",
    owner text NOT NULL COLLATE pg_catalog."C",
    ticket text NOT NULL
);
CREATE TABLE public.published_images (
    source text NOT NULL COLLATE pg_catalog."C",
    pinned text NOT NULL
);
CREATE TABLE public.rated_runs (
    workspace text NOT NULL COLLATE pg_catalog."C",
    agent text NOT NULL COLLATE pg_catalog."C",
    number bigint NOT NULL,
    at bigint NOT NULL
);
CREATE TABLE public.rates (
    workspace text NOT NULL COLLATE pg_catalog."C",
    agent text NOT NULL COLLATE pg_catalog."C",
    accepted bigint NOT NULL,
    refusals bigint NOT NULL
);
CREATE TABLE public.replicas (
    id text NOT NULL COLLATE pg_catalog."C",
    seat text NOT NULL,
    address text NOT NULL,
    proof text NOT NULL,
    expires timestamp with time zone NOT NULL
);
CREATE TABLE public.resolutions (
    scope text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    lock text NOT NULL
);
CREATE TABLE public.revisions (
    workspace text NOT NULL COLLATE pg_catalog."C",
    revision bigint NOT NULL
);
CREATE TABLE public.runs (
    id text NOT NULL COLLATE pg_catalog."C",
    workspace text NOT NULL COLLATE pg_catalog."C",
    chat text NOT NULL COLLATE pg_catalog."C",
    message text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL COLLATE pg_catalog."C",
    summary text NOT NULL,
    record text NOT NULL,
    code text NOT NULL,
    agent text NOT NULL COLLATE pg_catalog."C",
    idempotency_key text COLLATE pg_catalog."C",
    request_digest text,
    output_count bigint NOT NULL,
    environment text NOT NULL COLLATE pg_catalog."C",
    created bigint NOT NULL,
    duration_ms bigint NOT NULL,
    bytes bigint NOT NULL,
    owner text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.schedules (
    workspace text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    schedule text NOT NULL,
    served_until bigint NOT NULL
);
CREATE TABLE public.secrets (
    workspace text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    sealed text NOT NULL,
    updated_at text NOT NULL
);
CREATE TABLE public.sessions (
    workspace text NOT NULL COLLATE pg_catalog."C",
    agent text NOT NULL COLLATE pg_catalog."C",
    chat text NOT NULL COLLATE pg_catalog."C",
    ending text NOT NULL
);
CREATE TABLE public.settings (
    name text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL
);
CREATE TABLE public.sign_ins (
    hash text NOT NULL COLLATE pg_catalog."C",
    holder text NOT NULL,
    ends bigint NOT NULL
);
CREATE TABLE public.tokens (
    hash text NOT NULL COLLATE pg_catalog."C",
    workspace text NOT NULL COLLATE pg_catalog."C",
    agent text NOT NULL COLLATE pg_catalog."C",
    info text NOT NULL
);
CREATE TABLE public.usage (
    workspace text NOT NULL COLLATE pg_catalog."C",
    bytes bigint NOT NULL
);
INSERT INTO public._sqlx_migrations VALUES (1, 'tables', '2027-01-02 09:17:21.705117+00', true, '\xbcff463d60b92a07b90e30e68ad0032fbc18c7018b484cf5df6016bbea16d1861c27c74d990faeff6b64c6103914efde', 35820924);
INSERT INTO public.audit VALUES ('01a2d5b077fd77cbbaec5af447fa22cc', 'default', '{"id":"01a2d5b077fd77cbbaec5af447fa22cc","at":"2027-01-02T09:17:21.789532054Z","role":"operator","token":null,"workspace":"default","action":"create hook","subject":"a-echoes","fields":[]}');
INSERT INTO public.audit VALUES ('01a2d5b077fd77cbbaec5af59ed8ebdc', 'default', '{"id":"01a2d5b077fd77cbbaec5af59ed8ebdc","at":"2027-01-02T09:17:21.789533887Z","role":"operator","token":null,"workspace":"default","action":"create hook","subject":"b-guard","fields":[]}');
INSERT INTO public.audit VALUES ('01a2d5b077fd77cbbaec5af6b4ec02dd', 'default', '{"id":"01a2d5b077fd77cbbaec5af6b4ec02dd","at":"2027-01-02T09:17:21.789534678Z","role":"operator","token":null,"workspace":"default","action":"create hook","subject":"c-async","fields":[]}');
INSERT INTO public.audit VALUES ('01a2d5b08bfe73f2a15cfb591fa6b757', '', '{"id":"01a2d5b08bfe73f2a15cfb591fa6b757","at":"2027-01-02T09:17:26.910627009Z","role":"operator","token":null,"workspace":null,"action":"stop service","subject":"df94c36b31c563673dc5951a5b14c561","fields":[]}');
INSERT INTO public.calls VALUES ('01a2d5b07a87756ba092f038ff7130f7', 'default', 'hook', 'a-echoes', 'failed', '{"id":"01a2d5b07a87756ba092f038ff7130f7","event":"PostToolUse","session_id":"01a2d5b07806771b9bc8c4a0b3b0dab9","tool_call_id":"01a2d5b07806771b9bc8c4a20c092d8a","status":"failed","created_at":"2027-01-02T09:17:22.439152568Z","duration_ms":21,"exit_code":1,"stdout":"{\"event\":\"post_tool_use\",\"timestamp\":\"2027-01-02T09:17:22.439128011Z\",\"session_id\":\"01a2d5b07806771b9bc8c4a0b3b0dab9\",\"tool_call_id\":\"01a2d5b07806771b9bc8c4a20c092d8a\",\"agent_id\":null,\"user_id\":null,\"source\":\"hotbed\",\"depth\":0,\"tool_name\":\"run_code\",\"parameters\":{\"code\":\"print(''deny'', 4111 * 10**12, chr(0))\",\"environment\":\"default\",\"inputs\":[]},\"result\":{\"status\":\"succeeded\",\"exit_code\":0,\"stdout\":\"deny 4111000000000000 \\u0000\\n\",\"stderr\":\"\",\"value\":null,\"hint\":null,\"outputs\":[]},\"metadata\":{\"tokens\":0,\"duration_ms\":0}}\n","stderr":"","reason":"it exited with 1","notes":[]}', '{"event":"post_tool_use","timestamp":"2027-01-02T09:17:22.439128011Z","session_id":"01a2d5b07806771b9bc8c4a0b3b0dab9","tool_call_id":"01a2d5b07806771b9bc8c4a20c092d8a","agent_id":null,"user_id":null,"source":"hotbed","depth":0,"tool_name":"run_code","parameters":{"code":"print(''deny'', 4111 * 10**12, chr(0))","environment":"default","inputs":[]},"result":{"status":"succeeded","exit_code":0,"stdout":"deny 4111000000000000 \u0000\n","stderr":"","value":null,"hint":null,"outputs":[]},"metadata":{"tokens":0,"duration_ms":0}}', '01a2d5b077d470a6a9bf92dac803f78b');
INSERT INTO public.calls VALUES ('01a2d5b07d397169a135a37d40cf5d23', 'default', 'hook', 'b-guard', 'denied', '{"id":"01a2d5b07d397169a135a37d40cf5d23","event":"PostToolUse","session_id":"01a2d5b07806771b9bc8c4a0b3b0dab9","tool_call_id":"01a2d5b07806771b9bc8c4a20c092d8a","status":"denied","created_at":"2027-01-02T09:17:23.129400252Z","duration_ms":1,"exit_code":2,"stdout":"","stderr":"","reason":"Denied by the hook `b-guard`.","notes":[]}', '{"event":"post_tool_use","timestamp":"2027-01-02T09:17:22.439128011Z","session_id":"01a2d5b07806771b9bc8c4a0b3b0dab9","tool_call_id":"01a2d5b07806771b9bc8c4a20c092d8a","agent_id":null,"user_id":null,"source":"hotbed","depth":0,"tool_name":"run_code","parameters":{"code":"print(''deny'', 4111 * 10**12, chr(0))","environment":"default","inputs":[]},"result":{"status":"succeeded","exit_code":0,"stdout":"deny 4111000000000000 \u0000\n","stderr":"","value":null,"hint":null,"outputs":[]},"metadata":{"tokens":0,"duration_ms":0}}', '01a2d5b077d470a6a9bf92dac803f78b');
INSERT INTO public.calls VALUES ('01a2d5b07d3d74bfb9ed802b3f6f78c5', 'default', 'hook', 'c-async', 'failed', '{"id":"01a2d5b07d3d74bfb9ed802b3f6f78c5","event":"PostToolUse","session_id":"01a2d5b07806771b9bc8c4a0b3b0dab9","tool_call_id":"01a2d5b07806771b9bc8c4a20c092d8a","status":"failed","created_at":"2027-01-02T09:17:23.13397551Z","duration_ms":11,"exit_code":1,"stdout":"{\"event\":\"post_tool_use\",\"timestamp\":\"2027-01-02T09:17:22.439128011Z\",\"session_id\":\"01a2d5b07806771b9bc8c4a0b3b0dab9\",\"tool_call_id\":\"01a2d5b07806771b9bc8c4a20c092d8a\",\"agent_id\":null,\"user_id\":null,\"source\":\"hotbed\",\"depth\":0,\"tool_name\":\"run_code\",\"parameters\":{\"code\":\"print(''deny'', 4111 * 10**12, chr(0))\",\"environment\":\"default\",\"inputs\":[]},\"result\":{\"status\":\"succeeded\",\"exit_code\":0,\"stdout\":\"deny 4111000000000000 \\u0000\\n\",\"stderr\":\"\",\"value\":null,\"hint\":null,\"outputs\":[]},\"metadata\":{\"tokens\":0,\"duration_ms\":0}}\n","stderr":"","reason":"it exited with 1","notes":[]}', '{"event":"post_tool_use","timestamp":"2027-01-02T09:17:22.439128011Z","session_id":"01a2d5b07806771b9bc8c4a0b3b0dab9","tool_call_id":"01a2d5b07806771b9bc8c4a20c092d8a","agent_id":null,"user_id":null,"source":"hotbed","depth":0,"tool_name":"run_code","parameters":{"code":"print(''deny'', 4111 * 10**12, chr(0))","environment":"default","inputs":[]},"result":{"status":"succeeded","exit_code":0,"stdout":"deny 4111000000000000 \u0000\n","stderr":"","value":null,"hint":null,"outputs":[]},"metadata":{"tokens":0,"duration_ms":0}}', '01a2d5b077d470a6a9bf92dac803f78b');
INSERT INTO public.calls VALUES ('01a2d5b07d4e7458942b9c2af44934a9', 'default', 'hook', 'a-echoes', 'failed', '{"id":"01a2d5b07d4e7458942b9c2af44934a9","event":"PostToolUse","session_id":"01a2d5b07d4a7256b9aeaeb3e899dec1","tool_call_id":"01a2d5b07d4a7256b9aeaeb56bcc6fe6","status":"failed","created_at":"2027-01-02T09:17:23.150592186Z","duration_ms":13,"exit_code":1,"stdout":"{\"event\":\"post_tool_use\",\"timestamp\":\"2027-01-02T09:17:23.150572126Z\",\"session_id\":\"01a2d5b07d4a7256b9aeaeb3e899dec1\",\"tool_call_id\":\"01a2d5b07d4a7256b9aeaeb56bcc6fe6\",\"agent_id\":null,\"user_id\":null,\"source\":\"hotbed\",\"depth\":0,\"tool_name\":\"run_code\",\"parameters\":{\"code\":\"print(''rewrite'', 4111 * 10**12, chr(0))\",\"environment\":\"default\",\"inputs\":[]},\"result\":{\"status\":\"succeeded\",\"exit_code\":0,\"stdout\":\"rewrite 4111000000000000 \\u0000\\n\",\"stderr\":\"\",\"value\":null,\"hint\":null,\"outputs\":[]},\"metadata\":{\"tokens\":0,\"duration_ms\":1}}\n","stderr":"","reason":"it exited with 1","notes":[]}', '{"event":"post_tool_use","timestamp":"2027-01-02T09:17:23.150572126Z","session_id":"01a2d5b07d4a7256b9aeaeb3e899dec1","tool_call_id":"01a2d5b07d4a7256b9aeaeb56bcc6fe6","agent_id":null,"user_id":null,"source":"hotbed","depth":0,"tool_name":"run_code","parameters":{"code":"print(''rewrite'', 4111 * 10**12, chr(0))","environment":"default","inputs":[]},"result":{"status":"succeeded","exit_code":0,"stdout":"rewrite 4111000000000000 \u0000\n","stderr":"","value":null,"hint":null,"outputs":[]},"metadata":{"tokens":0,"duration_ms":1}}', '01a2d5b077d470a6a9bf92dac803f78b');
INSERT INTO public.calls VALUES ('01a2d5b07d6575d1862d1ceb20d41d45', 'default', 'hook', 'b-guard', 'succeeded', '{"id":"01a2d5b07d6575d1862d1ceb20d41d45","event":"PostToolUse","session_id":"01a2d5b07d4a7256b9aeaeb3e899dec1","tool_call_id":"01a2d5b07d4a7256b9aeaeb56bcc6fe6","status":"succeeded","created_at":"2027-01-02T09:17:23.173537577Z","duration_ms":1,"exit_code":0,"stdout":"{\"updatedToolOutput\": \"hidden\"}\n","stderr":"","reason":null,"notes":[]}', NULL, '01a2d5b077d470a6a9bf92dac803f78b');
INSERT INTO public.calls VALUES ('01a2d5b07d7c75c9aecded4d4fd074e1', 'default', 'hook', 'a-echoes', 'failed', '{"id":"01a2d5b07d7c75c9aecded4d4fd074e1","event":"PostToolUse","session_id":"01a2d5b07d7873beba319b8d56486938","tool_call_id":"01a2d5b07d7873beba319b8f062ddbd1","status":"failed","created_at":"2027-01-02T09:17:23.196529136Z","duration_ms":11,"exit_code":1,"stdout":"{\"event\":\"post_tool_use\",\"timestamp\":\"2027-01-02T09:17:23.196510558Z\",\"session_id\":\"01a2d5b07d7873beba319b8d56486938\",\"tool_call_id\":\"01a2d5b07d7873beba319b8f062ddbd1\",\"agent_id\":null,\"user_id\":null,\"source\":\"hotbed\",\"depth\":0,\"tool_name\":\"run_code\",\"parameters\":{\"code\":\"print(''crash'', 4111 * 10**12, chr(0))\",\"environment\":\"default\",\"inputs\":[]},\"result\":{\"status\":\"succeeded\",\"exit_code\":0,\"stdout\":\"crash 4111000000000000 \\u0000\\n\",\"stderr\":\"\",\"value\":null,\"hint\":null,\"outputs\":[]},\"metadata\":{\"tokens\":0,\"duration_ms\":1}}\n","stderr":"","reason":"it exited with 1","notes":[]}', '{"event":"post_tool_use","timestamp":"2027-01-02T09:17:23.196510558Z","session_id":"01a2d5b07d7873beba319b8d56486938","tool_call_id":"01a2d5b07d7873beba319b8f062ddbd1","agent_id":null,"user_id":null,"source":"hotbed","depth":0,"tool_name":"run_code","parameters":{"code":"print(''crash'', 4111 * 10**12, chr(0))","environment":"default","inputs":[]},"result":{"status":"succeeded","exit_code":0,"stdout":"crash 4111000000000000 \u0000\n","stderr":"","value":null,"hint":null,"outputs":[]},"metadata":{"tokens":0,"duration_ms":1}}', '01a2d5b077d470a6a9bf92dac803f78b');
INSERT INTO public.calls VALUES ('01a2d5b07d6a7017b80f6ee84327e16e', 'default', 'hook', 'c-async', 'failed', '{"id":"01a2d5b07d6a7017b80f6ee84327e16e","event":"PostToolUse","session_id":"01a2d5b07d4a7256b9aeaeb3e899dec1","tool_call_id":"01a2d5b07d4a7256b9aeaeb56bcc6fe6","status":"failed","created_at":"2027-01-02T09:17:23.178121758Z","duration_ms":21,"exit_code":1,"stdout":"{\"event\":\"post_tool_use\",\"timestamp\":\"2027-01-02T09:17:23.150572126Z\",\"session_id\":\"01a2d5b07d4a7256b9aeaeb3e899dec1\",\"tool_call_id\":\"01a2d5b07d4a7256b9aeaeb56bcc6fe6\",\"agent_id\":null,\"user_id\":null,\"source\":\"hotbed\",\"depth\":0,\"tool_name\":\"run_code\",\"parameters\":{\"code\":\"print(''rewrite'', 4111 * 10**12, chr(0))\",\"environment\":\"default\",\"inputs\":[]},\"result\":\"hidden\",\"metadata\":{\"tokens\":0,\"duration_ms\":1}}\n","stderr":"","reason":"it exited with 1","notes":[]}', '{"event":"post_tool_use","timestamp":"2027-01-02T09:17:23.150572126Z","session_id":"01a2d5b07d4a7256b9aeaeb3e899dec1","tool_call_id":"01a2d5b07d4a7256b9aeaeb56bcc6fe6","agent_id":null,"user_id":null,"source":"hotbed","depth":0,"tool_name":"run_code","parameters":{"code":"print(''rewrite'', 4111 * 10**12, chr(0))","environment":"default","inputs":[]},"result":"hidden","metadata":{"tokens":0,"duration_ms":1}}', '01a2d5b077d470a6a9bf92dac803f78b');
INSERT INTO public.calls VALUES ('01a2d5b0800f742cb909bc6c0bb1385b', 'default', 'hook', 'b-guard', 'failed', '{"id":"01a2d5b0800f742cb909bc6c0bb1385b","event":"PostToolUse","session_id":"01a2d5b07d7873beba319b8d56486938","tool_call_id":"01a2d5b07d7873beba319b8f062ddbd1","status":"failed","created_at":"2027-01-02T09:17:23.855817907Z","duration_ms":2,"exit_code":1,"stdout":"","stderr":"Traceback (most recent call last):\n  File \"/tmp/default/hook/b-guard/main.py\", line 4, in <module>\n    if ''crash'' in out: int(out)\n                       ^^^^^^^^\nValueError: invalid literal for int() with base 10: ''crash 4111000000000000 \\x00\\n''\n","reason":"it exited with 1: ValueError: invalid literal for int() with base 10: ''crash 4111000000000000 \\x00\\n''","notes":[]}', '{"event":"post_tool_use","timestamp":"2027-01-02T09:17:23.196510558Z","session_id":"01a2d5b07d7873beba319b8d56486938","tool_call_id":"01a2d5b07d7873beba319b8f062ddbd1","agent_id":null,"user_id":null,"source":"hotbed","depth":0,"tool_name":"run_code","parameters":{"code":"print(''crash'', 4111 * 10**12, chr(0))","environment":"default","inputs":[]},"result":{"status":"succeeded","exit_code":0,"stdout":"crash 4111000000000000 \u0000\n","stderr":"","value":null,"hint":null,"outputs":[]},"metadata":{"tokens":0,"duration_ms":1}}', '01a2d5b077d470a6a9bf92dac803f78b');
INSERT INTO public.calls VALUES ('01a2d5b08037754082afd0784a15b12a', 'default', 'hook', 'b-guard', 'succeeded', '{"id":"01a2d5b08037754082afd0784a15b12a","event":"PostToolUse","session_id":"01a2d5b0802176eeabed27e9ab27079a","tool_call_id":"01a2d5b0802176eeabed27ebfd7c3488","status":"succeeded","created_at":"2027-01-02T09:17:23.895071949Z","duration_ms":2,"exit_code":0,"stdout":"","stderr":"","reason":null,"notes":[]}', NULL, '01a2d5b077d470a6a9bf92dac803f78b');
INSERT INTO public.calls VALUES ('01a2d5b080147457984853a8889eaa14', 'default', 'hook', 'c-async', 'failed', '{"id":"01a2d5b080147457984853a8889eaa14","event":"PostToolUse","session_id":"01a2d5b07d7873beba319b8d56486938","tool_call_id":"01a2d5b07d7873beba319b8f062ddbd1","status":"failed","created_at":"2027-01-02T09:17:23.86086583Z","duration_ms":16,"exit_code":1,"stdout":"{\"event\":\"post_tool_use\",\"timestamp\":\"2027-01-02T09:17:23.196510558Z\",\"session_id\":\"01a2d5b07d7873beba319b8d56486938\",\"tool_call_id\":\"01a2d5b07d7873beba319b8f062ddbd1\",\"agent_id\":null,\"user_id\":null,\"source\":\"hotbed\",\"depth\":0,\"tool_name\":\"run_code\",\"parameters\":{\"code\":\"print(''crash'', 4111 * 10**12, chr(0))\",\"environment\":\"default\",\"inputs\":[]},\"result\":{\"status\":\"succeeded\",\"exit_code\":0,\"stdout\":\"crash 4111000000000000 \\u0000\\n\",\"stderr\":\"\",\"value\":null,\"hint\":null,\"outputs\":[]},\"metadata\":{\"tokens\":0,\"duration_ms\":1}}\n","stderr":"","reason":"it exited with 1","notes":[]}', '{"event":"post_tool_use","timestamp":"2027-01-02T09:17:23.196510558Z","session_id":"01a2d5b07d7873beba319b8d56486938","tool_call_id":"01a2d5b07d7873beba319b8f062ddbd1","agent_id":null,"user_id":null,"source":"hotbed","depth":0,"tool_name":"run_code","parameters":{"code":"print(''crash'', 4111 * 10**12, chr(0))","environment":"default","inputs":[]},"result":{"status":"succeeded","exit_code":0,"stdout":"crash 4111000000000000 \u0000\n","stderr":"","value":null,"hint":null,"outputs":[]},"metadata":{"tokens":0,"duration_ms":1}}', '01a2d5b077d470a6a9bf92dac803f78b');
INSERT INTO public.calls VALUES ('01a2d5b0803c71678c4661543f58b14a', 'default', 'hook', 'c-async', 'failed', '{"id":"01a2d5b0803c71678c4661543f58b14a","event":"PostToolUse","session_id":"01a2d5b0802176eeabed27e9ab27079a","tool_call_id":"01a2d5b0802176eeabed27ebfd7c3488","status":"failed","created_at":"2027-01-02T09:17:23.900786016Z","duration_ms":17,"exit_code":1,"stdout":"{\"event\":\"post_tool_use\",\"timestamp\":\"2027-01-02T09:17:23.877418876Z\",\"session_id\":\"01a2d5b0802176eeabed27e9ab27079a\",\"tool_call_id\":\"01a2d5b0802176eeabed27ebfd7c3488\",\"agent_id\":null,\"user_id\":null,\"source\":\"hotbed\",\"depth\":0,\"tool_name\":\"run_code\",\"parameters\":{\"code\":\"print(''harmless'')\",\"environment\":\"default\",\"inputs\":[]},\"result\":{\"status\":\"succeeded\",\"exit_code\":0,\"stdout\":\"harmless\\n\",\"stderr\":\"\",\"value\":null,\"hint\":null,\"outputs\":[]},\"metadata\":{\"tokens\":0,\"duration_ms\":1}}\n","stderr":"","reason":"it exited with 1","notes":[]}', '{"event":"post_tool_use","timestamp":"2027-01-02T09:17:23.877418876Z","session_id":"01a2d5b0802176eeabed27e9ab27079a","tool_call_id":"01a2d5b0802176eeabed27ebfd7c3488","agent_id":null,"user_id":null,"source":"hotbed","depth":0,"tool_name":"run_code","parameters":{"code":"print(''harmless'')","environment":"default","inputs":[]},"result":{"status":"succeeded","exit_code":0,"stdout":"harmless\n","stderr":"","value":null,"hint":null,"outputs":[]},"metadata":{"tokens":0,"duration_ms":1}}', '01a2d5b077d470a6a9bf92dac803f78b');
INSERT INTO public.calls VALUES ('01a2d5b08025734eb2962827223f8e1d', 'default', 'hook', 'a-echoes', 'failed', '{"id":"01a2d5b08025734eb2962827223f8e1d","event":"PostToolUse","session_id":"01a2d5b0802176eeabed27e9ab27079a","tool_call_id":"01a2d5b0802176eeabed27ebfd7c3488","status":"failed","created_at":"2027-01-02T09:17:23.877431355Z","duration_ms":14,"exit_code":1,"stdout":"{\"event\":\"post_tool_use\",\"timestamp\":\"2027-01-02T09:17:23.877418876Z\",\"session_id\":\"01a2d5b0802176eeabed27e9ab27079a\",\"tool_call_id\":\"01a2d5b0802176eeabed27ebfd7c3488\",\"agent_id\":null,\"user_id\":null,\"source\":\"hotbed\",\"depth\":0,\"tool_name\":\"run_code\",\"parameters\":{\"code\":\"print(''harmless'')\",\"environment\":\"default\",\"inputs\":[]},\"result\":{\"status\":\"succeeded\",\"exit_code\":0,\"stdout\":\"harmless\\n\",\"stderr\":\"\",\"value\":null,\"hint\":null,\"outputs\":[]},\"metadata\":{\"tokens\":0,\"duration_ms\":1}}\n","stderr":"","reason":"it exited with 1","notes":[]}', '{"event":"post_tool_use","timestamp":"2027-01-02T09:17:23.877418876Z","session_id":"01a2d5b0802176eeabed27e9ab27079a","tool_call_id":"01a2d5b0802176eeabed27ebfd7c3488","agent_id":null,"user_id":null,"source":"hotbed","depth":0,"tool_name":"run_code","parameters":{"code":"print(''harmless'')","environment":"default","inputs":[]},"result":{"status":"succeeded","exit_code":0,"stdout":"harmless\n","stderr":"","value":null,"hint":null,"outputs":[]},"metadata":{"tokens":0,"duration_ms":1}}', '01a2d5b077d470a6a9bf92dac803f78b');
INSERT INTO public.definitions VALUES ('default', 'hook', 'a-echoes', '{"definition":{"kind":"Hook","name":"a-echoes","event":"PostToolUse","parallel":true,"language":"bash","code":"cat; exit 1"},"lock":null,"origin":{"file":"documents[0]","full_path":"","first_line":0,"keys":{},"code_start":null}}');
INSERT INTO public.definitions VALUES ('default', 'hook', 'b-guard', '{"definition":{"kind":"Hook","name":"b-guard","event":"PostToolUse","on_error":"deny","parallel":true,"language":"python","code":"import json, sys\nout = json.load(sys.stdin)[''result''][''stdout'']\nif ''deny'' in out: sys.exit(2)\nif ''crash'' in out: int(out)\nif ''rewrite'' in out: print(json.dumps({''updatedToolOutput'': ''hidden''}))"},"lock":null,"origin":{"file":"documents[1]","full_path":"","first_line":0,"keys":{},"code_start":null}}');
INSERT INTO public.definitions VALUES ('default', 'hook', 'c-async', '{"definition":{"kind":"Hook","name":"c-async","event":"PostToolUse","async":true,"parallel":true,"language":"bash","code":"cat; exit 1"},"lock":null,"origin":{"file":"documents[2]","full_path":"","first_line":0,"keys":{},"code_start":null}}');
INSERT INTO public.last_good_images VALUES ('default', 'default', 'hotbed/environment:0d8602019b27ba8e84d2e6ced30ffa02380180b0c74639489a16c5f8ea696a3e');
INSERT INTO public.last_good_images VALUES ('default', '.hooks', 'hotbed/environment:88a99213e89adbd5e488adde81a52c9b99c5819a96bdbf08bac673b64d2c5399');
INSERT INTO public.revisions VALUES ('default', 1);
INSERT INTO public.runs VALUES ('01a2d5b07806771b9bc8c4a20c092d8a', 'default', '01a2d5b07806771b9bc8c4a0b3b0dab9', '01a2d5b07806771b9bc8c4a1f57c64d6', 'denied', '{"id":"01a2d5b07806771b9bc8c4a20c092d8a","workspace":"default","agent":null,"chat":"01a2d5b07806771b9bc8c4a0b3b0dab9","message":"01a2d5b07806771b9bc8c4a1f57c64d6","user_id":null,"environment":"default","snippet":null,"status":"denied","exit_code":0,"created_at":"2027-01-02T09:17:21.798506557Z","duration_ms":0}', '{"id":"01a2d5b07806771b9bc8c4a20c092d8a","workspace":"default","agent":null,"chat":"01a2d5b07806771b9bc8c4a0b3b0dab9","message":"01a2d5b07806771b9bc8c4a1f57c64d6","user_id":null,"environment":"default","snippet":null,"status":"denied","exit_code":0,"created_at":"2027-01-02T09:17:21.798506557Z","duration_ms":0,"stdout":"","stderr":"","truncated":false,"value":null,"value_is_repr":false,"reason":"Denied by the hook `b-guard`.","hint":"The code has run, and a hook withheld its result.","input_dir":"/tmp/default/01a2d5b07806771b9bc8c4a0b3b0dab9/01a2d5b07806771b9bc8c4a1f57c64d6/input","output_dir":"/tmp/default/01a2d5b07806771b9bc8c4a0b3b0dab9/01a2d5b07806771b9bc8c4a1f57c64d6/output","peak_memory_bytes":15380480,"peak_storage_bytes":24576,"limits":{"memory_bytes":268435456,"storage_bytes":10737418240,"timeout_seconds":900,"cpus":2,"processes":512},"outputs":[],"skipped":[],"state_kept":false,"state_lost":null,"additional_context":null}', 'print(''deny'', 4111 * 10**12, chr(0))', '', NULL, NULL, 0, 'default', 1798881441, 0, 0, '01a2d5b077d470a6a9bf92dac803f78b');
INSERT INTO public.runs VALUES ('01a2d5b07d4a7256b9aeaeb56bcc6fe6', 'default', '01a2d5b07d4a7256b9aeaeb3e899dec1', '01a2d5b07d4a7256b9aeaeb44a10e004', 'succeeded', '{"id":"01a2d5b07d4a7256b9aeaeb56bcc6fe6","workspace":"default","agent":null,"chat":"01a2d5b07d4a7256b9aeaeb3e899dec1","message":"01a2d5b07d4a7256b9aeaeb44a10e004","user_id":null,"environment":"default","snippet":null,"status":"succeeded","exit_code":0,"created_at":"2027-01-02T09:17:23.146221174Z","duration_ms":1}', '{"id":"01a2d5b07d4a7256b9aeaeb56bcc6fe6","workspace":"default","agent":null,"chat":"01a2d5b07d4a7256b9aeaeb3e899dec1","message":"01a2d5b07d4a7256b9aeaeb44a10e004","user_id":null,"environment":"default","snippet":null,"status":"succeeded","exit_code":0,"created_at":"2027-01-02T09:17:23.146221174Z","duration_ms":1,"stdout":"hidden","stderr":"","truncated":false,"value":null,"value_is_repr":false,"reason":null,"hint":null,"input_dir":"/tmp/default/01a2d5b07d4a7256b9aeaeb3e899dec1/01a2d5b07d4a7256b9aeaeb44a10e004/input","output_dir":"/tmp/default/01a2d5b07d4a7256b9aeaeb3e899dec1/01a2d5b07d4a7256b9aeaeb44a10e004/output","peak_memory_bytes":15265792,"peak_storage_bytes":24576,"limits":{"memory_bytes":268435456,"storage_bytes":10737418240,"timeout_seconds":900,"cpus":2,"processes":512},"outputs":[],"skipped":[],"state_kept":false,"state_lost":null,"additional_context":null}', 'print(''rewrite'', 4111 * 10**12, chr(0))', '', NULL, NULL, 0, 'default', 1798881443, 1, 0, '01a2d5b077d470a6a9bf92dac803f78b');
INSERT INTO public.runs VALUES ('01a2d5b07d7873beba319b8f062ddbd1', 'default', '01a2d5b07d7873beba319b8d56486938', '01a2d5b07d7873beba319b8ecb9344e9', 'denied', '{"id":"01a2d5b07d7873beba319b8f062ddbd1","workspace":"default","agent":null,"chat":"01a2d5b07d7873beba319b8d56486938","message":"01a2d5b07d7873beba319b8ecb9344e9","user_id":null,"environment":"default","snippet":null,"status":"denied","exit_code":0,"created_at":"2027-01-02T09:17:23.192369098Z","duration_ms":1}', '{"id":"01a2d5b07d7873beba319b8f062ddbd1","workspace":"default","agent":null,"chat":"01a2d5b07d7873beba319b8d56486938","message":"01a2d5b07d7873beba319b8ecb9344e9","user_id":null,"environment":"default","snippet":null,"status":"denied","exit_code":0,"created_at":"2027-01-02T09:17:23.192369098Z","duration_ms":1,"stdout":"","stderr":"","truncated":false,"value":null,"value_is_repr":false,"reason":"Denied, since the hook `b-guard` did not work: it exited with 1: ValueError: invalid literal for int() with base 10: ''crash 4111000000000000 \\x00\\n''","hint":"The code has run, and a hook withheld its result.","input_dir":"/tmp/default/01a2d5b07d7873beba319b8d56486938/01a2d5b07d7873beba319b8ecb9344e9/input","output_dir":"/tmp/default/01a2d5b07d7873beba319b8d56486938/01a2d5b07d7873beba319b8ecb9344e9/output","peak_memory_bytes":15265792,"peak_storage_bytes":24576,"limits":{"memory_bytes":268435456,"storage_bytes":10737418240,"timeout_seconds":900,"cpus":2,"processes":512},"outputs":[],"skipped":[],"state_kept":false,"state_lost":null,"additional_context":null}', 'print(''crash'', 4111 * 10**12, chr(0))', '', NULL, NULL, 0, 'default', 1798881443, 1, 0, '01a2d5b077d470a6a9bf92dac803f78b');
INSERT INTO public.runs VALUES ('01a2d5b0802176eeabed27ebfd7c3488', 'default', '01a2d5b0802176eeabed27e9ab27079a', '01a2d5b0802176eeabed27ea7f44165b', 'succeeded', '{"id":"01a2d5b0802176eeabed27ebfd7c3488","workspace":"default","agent":null,"chat":"01a2d5b0802176eeabed27e9ab27079a","message":"01a2d5b0802176eeabed27ea7f44165b","user_id":null,"environment":"default","snippet":null,"status":"succeeded","exit_code":0,"created_at":"2027-01-02T09:17:23.873648049Z","duration_ms":1}', '{"id":"01a2d5b0802176eeabed27ebfd7c3488","workspace":"default","agent":null,"chat":"01a2d5b0802176eeabed27e9ab27079a","message":"01a2d5b0802176eeabed27ea7f44165b","user_id":null,"environment":"default","snippet":null,"status":"succeeded","exit_code":0,"created_at":"2027-01-02T09:17:23.873648049Z","duration_ms":1,"stdout":"harmless\n","stderr":"","truncated":false,"value":null,"value_is_repr":false,"reason":null,"hint":null,"input_dir":"/tmp/default/01a2d5b0802176eeabed27e9ab27079a/01a2d5b0802176eeabed27ea7f44165b/input","output_dir":"/tmp/default/01a2d5b0802176eeabed27e9ab27079a/01a2d5b0802176eeabed27ea7f44165b/output","peak_memory_bytes":15265792,"peak_storage_bytes":24576,"limits":{"memory_bytes":268435456,"storage_bytes":10737418240,"timeout_seconds":900,"cpus":2,"processes":512},"outputs":[],"skipped":[],"state_kept":false,"state_lost":null,"additional_context":null}', 'print(''harmless'')', '', NULL, NULL, 0, 'default', 1798881443, 1, 0, '01a2d5b077d470a6a9bf92dac803f78b');
INSERT INTO public.settings VALUES ('id', '01a2d5b077d470a6a9bf92db7139b9e0');
ALTER TABLE ONLY public._sqlx_migrations
    ADD CONSTRAINT _sqlx_migrations_pkey PRIMARY KEY (version);
ALTER TABLE ONLY public.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.calls
    ADD CONSTRAINT calls_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.definitions
    ADD CONSTRAINT definitions_pkey PRIMARY KEY (workspace, kind, name);
ALTER TABLE ONLY public.files
    ADD CONSTRAINT files_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.goals
    ADD CONSTRAINT goals_pkey PRIMARY KEY (workspace, agent, session, goal);
ALTER TABLE ONLY public.homes
    ADD CONSTRAINT homes_pkey PRIMARY KEY (workspace, kind, name);
ALTER TABLE ONLY public.last_good_images
    ADD CONSTRAINT last_good_images_pkey PRIMARY KEY (workspace, environment);
ALTER TABLE ONLY public.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.published_images
    ADD CONSTRAINT published_images_pkey PRIMARY KEY (source);
ALTER TABLE ONLY public.rated_runs
    ADD CONSTRAINT rated_runs_pkey PRIMARY KEY (workspace, agent, number);
ALTER TABLE ONLY public.rates
    ADD CONSTRAINT rates_pkey PRIMARY KEY (workspace, agent);
ALTER TABLE ONLY public.replicas
    ADD CONSTRAINT replicas_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.resolutions
    ADD CONSTRAINT resolutions_pkey PRIMARY KEY (scope, key);
ALTER TABLE ONLY public.revisions
    ADD CONSTRAINT revisions_pkey PRIMARY KEY (workspace);
ALTER TABLE ONLY public.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.schedules
    ADD CONSTRAINT schedules_pkey PRIMARY KEY (workspace, name);
ALTER TABLE ONLY public.secrets
    ADD CONSTRAINT secrets_pkey PRIMARY KEY (workspace, name);
ALTER TABLE ONLY public.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (workspace, agent, chat);
ALTER TABLE ONLY public.settings
    ADD CONSTRAINT settings_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.sign_ins
    ADD CONSTRAINT sign_ins_pkey PRIMARY KEY (hash);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (hash);
ALTER TABLE ONLY public.usage
    ADD CONSTRAINT usage_pkey PRIMARY KEY (workspace);
CREATE INDEX audit_by_workspace ON public.audit USING btree (workspace, id);
CREATE INDEX calls_by_handler ON public.calls USING btree (workspace, kind, name, id);
CREATE INDEX calls_unfinished ON public.calls USING btree (id) WHERE (status = ANY (ARRAY['queued'::text, 'running'::text]));
CREATE INDEX files_by_workspace ON public.files USING btree (workspace, id);
CREATE INDEX files_unfinished ON public.files USING btree (id) WHERE (info IS NULL);
CREATE INDEX goals_by_workspace ON public.goals USING btree (workspace, id);
CREATE INDEX revisions_in_order ON public.revisions USING btree (revision);
CREATE INDEX runs_by_agent ON public.runs USING btree (workspace, agent, id) WHERE (agent <> ''::text);
CREATE INDEX runs_by_chat ON public.runs USING btree (workspace, chat, id);
CREATE INDEX runs_by_environment ON public.runs USING btree (workspace, environment, id);
CREATE UNIQUE INDEX runs_by_key ON public.runs USING btree (workspace, agent, idempotency_key) WHERE (idempotency_key IS NOT NULL);
CREATE INDEX runs_by_status ON public.runs USING btree (workspace, status, id) WHERE (status <> 'succeeded'::text);
CREATE INDEX runs_by_workspace ON public.runs USING btree (workspace, id) INCLUDE (status, environment, created, duration_ms);
CREATE INDEX runs_unfinished ON public.runs USING btree (id) WHERE (status = 'running'::text);
CREATE INDEX runs_with_outputs ON public.runs USING btree (workspace, id) WHERE (output_count > 0);
CREATE TRIGGER files_counted AFTER INSERT OR DELETE OR UPDATE OF bytes ON public.files FOR EACH ROW EXECUTE FUNCTION public.count_bytes();
CREATE TRIGGER runs_counted AFTER INSERT OR DELETE OR UPDATE OF bytes ON public.runs FOR EACH ROW EXECUTE FUNCTION public.count_bytes();
ALTER TABLE ONLY public.leases
    ADD CONSTRAINT leases_owner_fkey FOREIGN KEY (owner) REFERENCES public.replicas(id) ON DELETE CASCADE;
