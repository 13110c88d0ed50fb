//! Storing definitions.

use crate::management::Saving;
use crate::model::{Applied, ApplyRequest};
use crate::testing::*;

const MODULE: &str = "---\n{kind: Module, name: helpers.py, code: x = 1}\n";

fn changes(applied: Applied) -> Vec<String> {
    applied.changes.iter().map(|change| format!("{} {}", change.action, change.name)).collect()
}

async fn modules(hotbed: &TestService) -> usize {
    hotbed.definitions.list(&hotbed.operator(), Kind::Module, &Paging::default()).await.unwrap().items.len()
}

#[tokio::test]
async fn one_mistake_keeps_all_from_being_stored() {
    let hotbed = TestService::new().await;
    let wrong = agent("a", json!({"snippets": ["nothing"]}));
    assert_refused(hotbed.apply_as(&hotbed.operator(), &(wrong + MODULE)).await, Code::NotFound, "`nothing`");
    assert_eq!(modules(&hotbed).await, 0);
}

#[tokio::test]
async fn a_dry_run_stores_nothing() {
    let hotbed = TestService::new().await;
    let request = ApplyRequest { dry_run: true, ..hotbed.apply_request(MODULE).unwrap() };
    assert_eq!(changes(hotbed.changes.apply(&hotbed.operator(), request).await.unwrap()), ["create helpers.py"]);
    assert_eq!(modules(&hotbed).await, 0);
}

#[tokio::test]
async fn pruning_deletes_what_the_files_lack() {
    let hotbed = TestService::with_definitions(&(agent("a", json!({})) + MODULE)).await;
    let request = ApplyRequest { prune: true, ..hotbed.apply_request(MODULE).unwrap() };
    assert_eq!(
        changes(hotbed.changes.apply(&hotbed.operator(), request).await.unwrap()),
        ["unchanged helpers.py", "delete a"]
    );
}

#[tokio::test]
async fn files_with_only_a_workspaces_settings_prune_nothing() {
    let hotbed = TestService::with_definitions(MODULE).await;
    let request = ApplyRequest { prune: true, ..hotbed.apply_request("{kind: Workspace, name: default}").unwrap() };
    hotbed.changes.apply(&hotbed.operator(), request).await.unwrap();
    assert_eq!(modules(&hotbed).await, 1);
}

#[tokio::test]
async fn a_secret_that_is_not_set_yet_is_only_a_note() {
    let applied = TestService::new().await.apply("{kind: Environment, name: default, secrets: [KEY]}").await;
    assert!(applied.notes[0].contains("`KEY` is not set yet"), "{:?}", applied.notes);
}

#[tokio::test]
async fn an_editor_cannot_overwrite_a_change_that_it_has_not_seen() {
    let hotbed = TestService::with_definitions(MODULE).await;
    let seen = hotbed.definitions.get(&hotbed.operator(), Kind::Module, "helpers.py").await.unwrap();
    hotbed.apply(&MODULE.replace('1', "2")).await;
    let saving = hotbed.changes.save(&hotbed.operator(), seen.clone(), Some(&seen.revision())).await.unwrap();
    assert!(matches!(saving, Saving::Overtaken(_)));
}

#[tokio::test]
async fn a_change_that_waits_in_one_workspace_holds_up_no_other() {
    let hotbed = TestService::new().await;
    let other = hotbed.admin("other").await;
    let _held = hotbed.definitions.catalogs.lock([name("default")].into()).await.unwrap();
    hotbed.apply_as(&other, MODULE).await.unwrap();
    assert_eq!(hotbed.run("").await.summary.status, Status::Succeeded);
}

#[tokio::test]
async fn changes_are_audited_with_their_fields_and_an_unchanged_definition_is_not() {
    let hotbed = TestService::with_definitions(MODULE).await;
    let admin = hotbed.admin("default").await;
    for _ in 0..2 {
        hotbed.apply_as(&admin, &MODULE.replace('1', "2")).await.unwrap();
    }
    hotbed.set_secret("KEY", "the-value").await;
    let log = hotbed.auth.audit_log(&admin, &Paging::default()).await.unwrap().items;
    let actions = Vec::from_iter(log.iter().map(|entry| &*entry.action));
    assert_eq!(actions, ["set secret", "update module", "create token", "create module"]);
    assert_eq!((&log[1].fields, &log[1].token), (&vec!["code".to_owned()], &admin.token));
}
