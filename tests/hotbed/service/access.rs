use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::harness::*;
use crate::support::http::*;

const TICKETED: &str = "GET /links/{workspace}/{run}/{ticket}/{path}";
const OPEN: [&str; 2] = ["GET /healthz", "GET /readyz"];

/// The least role that each route takes. Stopping comes last.
const ROLES: [(&str, &str); 3] = [
    (
        "agent",
        "POST /v1/runs, GET /v1/runs, GET /v1/runs/{id}, GET /v1/runs/{id}/follow, POST /v1/runs/{id}/cancel, \
         GET /v1/runs/{id}/outputs/{path}, GET /v1/runs/{id}/pack, GET /v1/outputs, POST /v1/links, \
         POST /v1/files, GET /v1/files, GET /v1/files/{id}, GET /v1/files/{id}/content, DELETE /v1/files/{id}, \
         GET /v1/sessions, GET /v1/sessions/{chat}/inputs, DELETE /v1/sessions/{chat}, \
         GET /v1/sessions/{chat}/files, GET /v1/sessions/{chat}/files/{path}, POST /v1/sessions/{chat}/fork, \
         PUT /v1/sessions/{chat}/live, GET /v1/sessions/{chat}/live, GET /v1/sessions/{chat}/live/activity, \
         POST /v1/sessions/{chat}/live/processes/{pid}, POST /v1/sessions/{chat}/live/disk, \
         POST /v1/sessions/{chat}/live/contexts, DELETE /v1/sessions/{chat}/live/contexts/{id}, \
         GET /v1/sessions/{chat}/live/file, PUT /v1/sessions/{chat}/live/file, POST /v1/sessions/{chat}/live/watches, \
         GET /v1/sessions/{chat}/live/watches/{id}, DELETE /v1/sessions/{chat}/live/watches/{id}, \
         POST /v1/sessions/{chat}/live/pause, \
         GET /v1/environments, GET /v1/environments/{name}, POST /v1/select, \
         GET /v1/tools, GET /v1/snippets, GET /v1/snippets/{name}, POST /v1/snippets/{name}/render, \
         GET /v1/chats/{chat}/notebook, GET /v1/events, POST /v1/events/{event}, GET /v1/goals, \
         GET /v1/whoami, GET /openapi.json, POST /mcp",
    ),
    (
        "admin",
        "DELETE /v1/runs/{id}, POST /v1/apply, POST /v1/console, POST /v1/locks, GET /v1/audit, GET /v1/usage, \
         POST /v1/environments/{name}/build, POST /v1/environments/{name}/verify, DELETE /v1/environments/{name}, \
         POST /v1/environments/{name}/add, GET /v1/libraries, GET /v1/failures, GET /v1/refusals, \
         DELETE /v1/snippets/{name}, GET /v1/modules, GET /v1/modules/{name}, DELETE /v1/modules/{name}, \
         GET /v1/agents, GET /v1/agents/{name}, DELETE /v1/agents/{name}, \
         GET /v1/hooks, GET /v1/hooks/{name}, DELETE /v1/hooks/{name}, POST /v1/hooks/{name}/test, \
         GET /v1/hooks/{name}/calls, GET /v1/hooks/{name}/calls/{id}, POST /v1/hooks/{name}/key, \
         GET /v1/hooks/{name}/home, DELETE /v1/hooks/{name}/home, \
         GET /v1/actions, GET /v1/actions/{name}, DELETE /v1/actions/{name}, POST /v1/actions/{name}/test, \
         GET /v1/actions/{name}/calls, GET /v1/actions/{name}/calls/{id}, POST /v1/actions/{name}/key, \
         GET /v1/actions/{name}/home, DELETE /v1/actions/{name}/home, POST /v1/actions/{name}/calls/{id}/retry, \
         GET /v1/secrets, PUT /v1/secrets/{name}, DELETE /v1/secrets/{name}, \
         POST /v1/tokens, GET /v1/tokens, DELETE /v1/tokens/{id}",
    ),
    (
        "operator",
        "GET /v1/workspaces, GET /v1/workspaces/{name}, DELETE /v1/workspaces/{name}, \
         GET /v1/backup, GET /metrics, GET /v1/status, POST /v1/doctor, POST /v1/prune, POST /v1/stop",
    ),
];

/// No token opens it, but only its own key.
const KEYED: &str = "POST /webhooks/{workspace}/{name}";

const TEAM: &str = "
{kind: Environment, name: open, description: Shapefiles and maps., extends: default, file_types: [shp]}
---
{kind: Environment, name: vault, description: Payroll ledgers., extends: default, file_types: [pay], secrets: [PAY_KEY]}
---
{kind: Snippet, name: pay, environment: vault, mode: function, code: \"import os; return len(os.environ['PAY_KEY'])\"}
---
{kind: Snippet, name: private, mode: script, code: pass}
---
{kind: Snippet, name: shown, environment: open, mode: guide, code: pass}
---
{kind: Snippet, name: unshown, environment: open, mode: guide, code: pass}
---
{kind: Agent, name: analyst, environments: [open], snippets: [pay, shown]}
---
{kind: Agent, name: clerk, code: false, snippets: [pay], rate_limit: 2/hour}
";

fn team() -> Served {
    let mut hotbed = Hotbed::new();
    hotbed.set("HOTBED_MODEL", "none");
    let served = Served::new(hotbed);
    served.set_secret("PAY_KEY", "12345678", &[]);
    served.apply(TEAM);
    served
}

#[test]
fn every_route_takes_exactly_its_role_and_no_other_workspaces() {
    let served = team();
    let callers = [&["--agent", "analyst"][..], &["--admin"], &["--operator"]].map(|options| served.caller(options));
    let strangers = ["", "hb_0000", &callers[2].token[..60]].map(|token| served.holder_of(token));
    let neighbour = served.caller(&["--admin", "--workspace", "other"]);

    let document = callers[0].ask("GET /openapi.json");
    let paths = document["paths"].as_object().unwrap().iter();
    let routes = paths.flat_map(|(path, methods)| {
        methods.as_object().unwrap().keys().map(move |method| format!("{} {path}", method.to_uppercase()))
    });
    let ruled = ROLES.iter().flat_map(|(_, routes)| routes.split(", ")).chain([KEYED, TICKETED]).chain(OPEN);
    let ruled: BTreeSet<_> = ruled.map(str::to_owned).collect();
    for caller in callers.iter().chain(&strangers) {
        for route in [KEYED, TICKETED] {
            assert_eq!(caller.request(&route.replace(['{', '}'], "")).send().unwrap().status(), 401);
        }
    }
    assert_eq!(routes.chain(["POST /mcp".to_owned()]).collect::<BTreeSet<_>>(), ruled, "each route needs a row");

    for (least, (role, routes)) in ROLES.iter().enumerate() {
        for route in routes.split(", ") {
            let status = |caller: &Caller, query: &str| {
                caller
                    .request(&format!("{}{query}", route.replace(['{', '}'], "")))
                    .body("{}")
                    .send()
                    .unwrap()
                    .status()
                    .as_u16()
            };
            assert_eq!(strangers.each_ref().map(|caller| status(caller, "")), [401; 3], "{route}");
            assert_eq!(status(&neighbour, "?workspace=default"), 403, "{route}");
            for (rank, caller) in callers.iter().enumerate() {
                let status = status(caller, "");
                assert!(
                    if rank < least { status == 403 } else { status < 500 && ![401, 403, 405].contains(&status) },
                    "{route} takes {role}: {status}"
                );
            }
        }
    }
}

#[test]
fn an_agent_sees_and_uses_only_what_is_assigned_to_it() {
    let served = team();
    let (analyst, clerk) = (served.caller(&["--agent", "analyst"]), served.caller(&["--agent", "clerk"]));
    let environments = analyst.all("/v1/environments");
    assert_eq!(field(&environments, "name"), ["default", "open"]);
    assert!(environments[1]["source"].is_null());
    assert_eq!(field(&analyst.all("/v1/snippets"), "name"), ["pay", "shown"]);
    for hidden in [
        "GET /v1/environments/vault",
        "GET /v1/environments/vaul",
        "GET /v1/snippets/private",
        "GET /v1/snippets/privat",
    ] {
        let answer = analyst.ask(hidden);
        assert_refused(&answer, "not_found", "assigned");
        assert!(
            !text(&answer["error"]["hint"]).contains("vault") && !text(&answer["error"]["hint"]).contains("private")
        );
    }
    assert_refused(&analyst.post("/v1/snippets/private/render", json!({})), "not_found", "private");
    assert_refused(&analyst.run(json!({"code": "1", "environment": "vault"})), "not_found", "vault");
    assert_refused(&analyst.run(json!({"snippet": "private"})), "not_found", "private");
    assert_refused(&analyst.run(json!({"snippet": "pay", "code": "1"})), "invalid_input", "either");
    assert_refused(&analyst.run(json!({"snippet": "pay", "keep_state": true, "chat": "c"})), "invalid_input", "afresh");
    assert_eq!(analyst.succeed(json!({"snippet": "pay"}))["value"], 8);

    let task = json!({"task": "Payroll ledgers in march.pay"});
    assert_eq!(served.caller(&["--admin"]).post("/v1/select", task.clone())["environment"], "vault");
    assert!(!analyst.post("/v1/select", task.clone()).to_string().contains("vault"));
    assert_eq!(analyst.succeed(json!({"code": "1", "task": task["task"]}))["environment"], "default");
    assert_eq!(names(&analyst.post("/v1/select", json!({"task": "read a.shp"}))["snippets"]), ["shown"]);

    assert!(clerk.all("/v1/environments").is_empty());
    assert_refused(&clerk.run(json!({"code": "1"})), "forbidden", "only call its snippets");
    assert_refused(&clerk.post("/v1/select", task), "forbidden", "only call its snippets");
    for _ in 0..2 {
        clerk.succeed(json!({"snippet": "pay"}));
    }
    let limited =
        served.caller(&["--agent", "clerk"]).request("POST /v1/runs").json(&json!({"snippet": "pay"})).send().unwrap();
    assert_eq!(limited.status(), 429);
    assert!((3000..=3600).contains(&limited.headers()["retry-after"].to_str().unwrap().parse::<u32>().unwrap()));
    assert_refused(&served.json(&["snippet", "delete", "shown"]), "conflict", "analyst");
    assert_refused(&served.try_apply("{kind: Agent, name: a, environments: [opn]}"), "not_found", "opn");
}

#[test]
fn no_run_upload_or_session_crosses_between_agents_or_workspaces() {
    let served = team();
    served.apply("{kind: Agent, name: analyst, workspace: other}\n---\n{kind: Agent, name: peer}");
    let owner = served.caller(&["--agent", "analyst"]);
    let run = owner.succeed(json!({"code": "x = open('a', 'w').write('a')", "chat": "c", "keep_state": true}));
    let (id, file) = (text(&run["id"]), owner.upload("mine")["id"].clone());
    for options in [
        &["--agent", "peer"][..],
        &["--admin", "--workspace", "other"],
        &["--agent", "analyst", "--workspace", "other"],
    ] {
        let other = served.caller(options);
        for list in ["runs", "outputs", "files", "sessions"] {
            assert!(other.all(&format!("/v1/{list}")).is_empty(), "{options:?} {list}");
        }
        let of_run = ["", "/follow", "/pack", "/outputs/a"].map(|end| format!("GET /v1/runs/{id}{end}"));
        let of_file = ["GET /v1/files/ID", "GET /v1/files/ID/content", "DELETE /v1/files/ID"]
            .map(|route| route.replace("ID", text(&file)));
        let changes = [format!("POST /v1/runs/{id}/cancel"), "DELETE /v1/sessions/c?agent=analyst".to_owned()];
        for route in of_run.iter().chain(&of_file).chain(&changes) {
            assert_eq!(other.ask(route)["error"]["code"], "not_found", "{options:?} {route}");
        }
        for input in [json!({"name": "a", "file": file}), json!({"name": "a", "run": id, "path": "a"})] {
            assert_eq!(other.run(json!({"code": "", "inputs": [input]}))["error"]["code"], "not_found");
        }
        assert_mentions(&other.run(json!({"code": "x", "chat": "c", "keep_state": true}))["stderr"], "NameError");
    }
    assert_refused(&owner.ask("GET /v1/runs?agent=peer"), "forbidden", "own");
    assert_refused(&owner.run(json!({"code": "", "workspace": "other"})), "forbidden", "other");
    assert_eq!(field(&served.caller(&["--admin"]).all("/v1/runs?agent=analyst"), "id"), [id]);

    let tenant = served.caller(&["--admin", "--workspace", "other"]);
    let upload = tenant.upload("theirs");
    served.json(&["workspace", "delete", "other"]);
    assert_refused(&tenant.ask("GET /v1/whoami"), "unauthorized", "not known");
    assert!(!served.path("home/outputs").join(text(&upload["id"])).exists());
    let successor = served.caller(&["--admin", "--workspace", "other"]);
    assert_eq!(field(&successor.all("/v1/audit"), "action"), ["create token"]);
    assert!(successor.all("/v1/sessions").is_empty());
}

#[test]
fn a_token_is_stored_hashed_and_ends_at_once_with_its_runs() {
    let mut served = team();
    let (admin, operator) = (served.caller(&["--admin"]), served.caller(&["--operator"]));
    let made = admin.post("/v1/tokens", json!({"role": "agent", "agent": "analyst", "note": "CI"}));
    let (agent, second) = (served.holder_of(text(&made["token"])), served.caller(&["--agent", "analyst"]));
    assert!(
        !served.has_stored(&agent.token[3..]) && !json!(admin.all("/v1/tokens")).to_string().contains(&agent.token)
    );
    assert_refused(&admin.post("/v1/tokens", json!({"role": "operator"})), "forbidden", "operator");
    assert_refused(&admin.post("/v1/tokens", json!({"role": "agent", "agent": "nobody"})), "not_found", "nobody");
    assert_refused(
        &admin.ask(&format!("DELETE /v1/tokens/{}", text(&operator.ask("GET /v1/whoami")["token"]))),
        "not_found",
        "token",
    );

    let id = agent.start(json!({"code": SLEEP}));
    served.json(&["token", "revoke", text(&made["id"])]);
    assert_refused(&agent.ask("GET /v1/whoami"), "unauthorized", "not known");
    assert_status(&second.ask(&format!("GET /v1/runs/{id}/follow")), "cancelled");

    second.succeed(json!({"code": "", "chat": "c", "keep_state": true}));
    admin.ask("DELETE /v1/agents/analyst");
    assert!(admin.all("/v1/sessions").is_empty());
    served.apply(TEAM);
    served.crash_and_restart();
    for gone in [agent, second] {
        assert_refused(&gone.ask("GET /v1/whoami"), "unauthorized", "not known");
    }
    assert_eq!(admin.ask("GET /v1/whoami")["role"], "admin");
}

#[test]
fn only_the_operator_grants_what_reaches_past_a_workspace_and_changes_are_audited() {
    let served = Served::new(Hotbed::without_images());
    let admin = served.caller(&["--admin"]);
    let apply = |definition: Value| admin.post("/v1/apply", json!({"documents": [{"definition": definition}]}));
    let environment =
        |key: &str, value: Value| json!({"kind": "Environment", "name": "e", "description": "Two.", key: value});
    for (definition, part) in [
        (environment("image", json!("python:3")), "`image`"),
        (environment("base", json!("debian:12")), "`base`"),
        (environment("network", json!(["10.0.0.1:5432"])), "10.0.0.1"),
        (environment("network", json!(["LOCALHOST"])), "localhost"),
        (environment("workspace", json!("other")), "other"),
        (json!({"kind": "Workspace", "name": "default", "custom_environments": false}), "custom_environments"),
    ] {
        assert_refused(&apply(definition.clone()), "forbidden", part);
        assert_refused(&admin.post("/v1/locks", json!({"documents": [{"definition": definition}]})), "forbidden", part);
    }
    served.apply("{kind: Environment, name: e, description: One., image: 'python:3', network: ['10.0.0.1:5432']}");
    let mut kept = environment("image", json!("python:3"));
    kept["network"] = json!(["10.0.0.1:5432"]);
    for _ in 0..2 {
        assert!(apply(kept.clone())["changes"].is_array());
    }
    admin.request("PUT /v1/secrets/KEY").body("the-value").send().unwrap();
    admin.ask("DELETE /v1/secrets/KEY");
    admin.ask("DELETE /v1/environments/e");
    served.caller(&["--operator"]);

    let log = admin.all("/v1/audit");
    let actions = [
        "delete environment",
        "delete secret",
        "set secret",
        "update environment",
        "create environment",
        "create token",
    ];
    assert_eq!(field(&log, "action"), actions);
    assert_eq!((&log[3]["fields"], &log[3]["token"]), (&json!(["description"]), &admin.ask("GET /v1/whoami")["token"]));
    assert_eq!(log[4]["role"], "operator");
    assert_eq!(served.json(&["audit"]).as_array().unwrap().len(), actions.len() + 1);
    assert!(!served.has_stored("the-value"));
}
