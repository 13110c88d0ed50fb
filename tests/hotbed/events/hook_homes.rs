use serde_json::json;

use crate::support::harness::*;

#[test]
fn ordinary_scripts_keep_their_files_and_parallel_calls_lose_no_update() {
    let hotbed = Hotbed::for_hooks();
    hotbed.write("seed/users/7/preferences.json", "metric\r\n");
    hotbed.write("seed/count", "0");
    let script = r#"set -e; test -d empty; read -r EVENT
        echo "$EVENT" >>/var/log/agent-tools.log; echo x >>~/agent-logs/tools.log; echo 1,2 >>costs.csv
        count=$(cat count); sleep 0.02; echo $((count + 1)) >count; cat ~/users/7/preferences.json"#;
    let home = json!({"home": {"from": "seed", "folders": ["empty"]}});
    let definitions =
        [hook("log", "Stop", "bash", script, home), hook("next", "Stop", "bash", "ls -A ~ /tmp/*/hook/", json!({}))];
    hotbed.define(&definitions);
    std::thread::scope(|scope| (0..12).for_each(|_| drop(scope.spawn(|| hotbed.fire("Stop", json!({}))))));
    hotbed.json(&["stop"]);
    assert_eq!(hotbed.json(&["hook", "test", "log"])["stdout"], "metric\n");
    assert_eq!(hotbed.home_file("log", "count"), "12\n");
    for log in ["agent-tools.log", "agent-logs/tools.log", "costs.csv"] {
        assert_eq!(hotbed.home_file("log", log).lines().count(), 12);
    }
    assert!(hotbed.calls("hook", "next", 12).iter().all(|call| !text(&call["stdout"]).contains("count")));

    hotbed.write("seed/users/7/preferences.json", "imperial");
    hotbed.define(&definitions);
    hotbed.fire("Stop", json!({}));
    assert_eq!(
        [hotbed.home_file("log", "count"), hotbed.home_file("log", "users/7/preferences.json")],
        ["13\n", "imperial"]
    );
    hotbed.json(&["hook", "clear", "log"]);
    hotbed.fire("Stop", json!({}));
    assert_eq!(hotbed.home_file("log", "count"), "1\n");
    hotbed.json(&["hook", "delete", "log"]);
    hotbed.json(&["hook", "delete", "next"]);
    assert_eq!(hotbed.stored_packs(), 0);
}

#[test]
fn a_call_that_is_cut_off_leaves_the_home_as_it_was_and_no_link_is_followed() {
    let hotbed = Hotbed::for_hooks();
    let obeys =
        hook("h", "Stop", "bash", r#"eval "$(jq -r .message)""#, json!({"timeout": "1s", "home": {"size": "1MB"}}));
    let in_default = hook(
        "p",
        "Notification",
        "python",
        "import pandas; open('/var/log/v', 'a').write('v')",
        json!({"environment": "default"}),
    );
    hotbed.define(&[obeys, in_default]);
    let orders = [
        "echo whole >é; mkdir -m 700 empty; ln -s /etc/shadow link; mkfifo pipe; printf '#!/bin/sh\\necho ran' >tool; chmod +x tool; exit 1",
        "echo half >é; sleep 900",
        "echo half >é; head -c 2M /dev/zero >large",
        "sleep 900 & test -d empty -a -L link && ./tool && cat é",
    ];
    orders.iter().for_each(|order| drop(hotbed.fire("Stop", json!({"message": order}))));
    let calls = hotbed.calls("hook", "h", 4);
    assert_eq!(crate::support::http::field(&calls, "status"), ["failed", "timed_out", "failed", "succeeded"]);
    assert_eq!(calls[3]["stdout"], "ran\nwhole\n");
    assert_eq!(hotbed.json(&["hook", "calls", "h", text(&calls[1]["id"])])["input"]["message"], orders[1]);
    assert_eq!(
        hotbed.json(&["hook", "fetch", "h", "--output", "out"]),
        json!({"files": ["tool", "é"], "skipped": ["link", "pipe"]})
    );

    (0..2).for_each(|_| drop(hotbed.fire("Notification", json!({}))));
    assert_eq!(hotbed.home_file("p", "v"), "vv");
}

#[test]
fn a_large_home_that_changes_a_little_is_stored_whole() {
    let hotbed = Hotbed::for_hooks();
    let script = "import json, os, sys\nexec(json.load(sys.stdin)['message'])";
    hotbed.define(&[hook("h", "Stop", "python", script, json!({}))]);
    let mut expected = "0123456789".repeat(200_000);
    hotbed
        .fire("Stop", json!({"message": "open('log', 'w').write('0123456789' * 200_000); open('z', 'w').write('z')"}));
    for round in 0..8 {
        let line = round.to_string().repeat(3000);
        let change = format!(
            "file = open('log', 'r+'); file.seek({round}); file.write('x'); file.seek(0, 2); file.write('{line}')"
        );
        hotbed.fire("Stop", json!({"message": change}));
        expected.replace_range(round..=round, "x");
        expected += &line;
        assert!(hotbed.home_file("h", "log") == expected, "in round {round}");
        // A new sandbox has no copy of the home.
        if round == 4 {
            hotbed.json(&["stop"]);
        }
    }
    hotbed.fire("Stop", json!({"message": "os.truncate('log', 1_990_000)"}));
    assert!(hotbed.home_file("h", "log") == expected[..1_990_000]);
    assert_eq!(hotbed.home_file("h", "z"), "z");
}
