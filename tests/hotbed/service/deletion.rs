use serde_json::json;

use crate::support::harness::*;
use crate::support::http::*;

fn database_bytes(hotbed: &Hotbed) -> u64 {
    ["home/hotbed.db", "home/hotbed.db-wal"].iter().map(|file| hotbed.path(file).metadata().unwrap().len()).sum()
}

#[test]
fn a_deleted_workspace_leaves_no_text_and_gives_its_space_back() {
    let served = Served::new(Hotbed::new());
    let [leaving, staying] = ["leaving", "staying"].map(|name| served.caller(&["--admin", "--workspace", name]));
    // Of many sizes and in turns, so that the two share pages and those are rearranged.
    for number in 0..120 {
        let repeats = [1, 3, 40, 150, 700, 40_000][number % 6] + number;
        leaving.succeed(json!({"code": format!("print('private-' 'words ' * {repeats})")}));
        staying.succeed(json!({"code": format!("print('x' * {})", number * 7)}));
    }
    let before = database_bytes(&served);
    assert!(served.has_stored("private-words") && before > 10 << 20);
    assert_eq!(served.json(&["workspace", "delete", "leaving"])["name"], "leaving");
    assert!(!served.has_stored("private-"));
    assert!(database_bytes(&served) < 1 << 20, "{}", database_bytes(&served));
    assert_eq!(staying.all("/v1/runs").len(), 120);
}

#[test]
fn a_deleted_hooks_calls_are_gone_and_a_new_one_of_its_name_has_none() {
    let hotbed = Hotbed::for_hooks();
    let echoes = [hook("echoes", "Stop", "bash", "cat", json!({}))];
    hotbed.define(&echoes);
    hotbed.fire("Stop", json!({"message": "private-words"}));
    hotbed.json(&["hook", "delete", "echoes"]);
    assert!(!hotbed.has_stored("private-words"));
    hotbed.define(&echoes);
    hotbed.calls("hook", "echoes", 0);
}
