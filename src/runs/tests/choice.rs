use serde_json::json;

use crate::testing::*;

async fn with_environments() -> TestService {
    let module = "---\n{kind: Module, name: atlas.py, code: pass}\n";
    let maps = environment("maps", json!({"modules": ["atlas.py"], "extends": null}));
    let office = environment("office", json!({"modules": ["atlas.py"]}));
    let watcher = hook("watcher", "PreToolUse", "pass", json!({}));
    TestService::with_definitions(&[module, &maps, &office, &watcher, &agent("plain", json!({}))].concat()).await
}

#[tokio::test]
async fn an_import_that_default_lacks_leads_to_an_environment_that_has_it() {
    let hotbed = with_environments().await;
    let run = hotbed.run("import atlas").await;
    assert_mentions(&run.environment_reason, "imports atlas, which `default` lacks and `maps` has");
    assert_eq!(hotbed.world.events()[0]["parameters"]["environment"], "maps");
    assert_eq!(&*hotbed.run("import atlas, docx").await.summary.environment, "office");
}

#[tokio::test]
async fn nothing_else_leads_away_from_default() {
    let hotbed = with_environments().await;
    for request in [
        json!({"code": "import docx, json, nowhere"}),
        json!({"code": "try: import atlas\nexcept ImportError: pass"}),
        json!({"code": "import atlas", "environment": "default"}),
        json!({"code": "import atlas", "inputs": [{"name": "atlas.py", "text": ""}]}),
    ] {
        let run = hotbed.request(request.clone()).await.unwrap();
        assert!(run.summary.environment.is_default() && run.environment_reason.is_none(), "{request}");
    }
    let unassigned = hotbed.request_as(&hotbed.agent("plain").await, json!({"code": "import atlas"})).await;
    assert!(unassigned.unwrap().summary.environment.is_default());
}

#[tokio::test]
async fn a_session_is_left_only_on_request_and_then_for_one_in_the_other_environment() {
    let hotbed = with_environments().await;
    let place = async |code: &str, may_leave: bool| {
        let request = json!({"code": code, "keep_state": true, "chat": "c", "session_per_environment": may_leave});
        let run = hotbed.request(request).await.unwrap().summary;
        format!("{} in {}", run.chat, run.environment)
    };
    assert_eq!(place("import atlas", true).await, "c in maps");
    assert_eq!(place("", true).await, "c in maps");
    assert_eq!(place("import docx", false).await, "c in maps");
    assert_eq!(place("import docx", true).await, "c.default in default");
}
