use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::harness::*;
use crate::support::http::*;

#[test]
fn a_log_that_is_closed_or_stalls_drops_lines_and_holds_up_nothing() {
    for is_closed in [true, false] {
        let hotbed = Hotbed::new();
        let mut service = hotbed.command(&["serve", "--listen", "127.0.0.1:0"]).stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(service.stderr.take().unwrap()).lines();
        let listening: Value = serde_json::from_str(&log.next().unwrap().unwrap()).unwrap();
        let _unread = (!is_closed).then_some(log);
        let operator =
            Caller::at(text(&listening["url"]), text(&hotbed.json(&["token", "create", "--operator"])["token"]));

        // Each request is a line, and the pipe and the log's own buffer hold some thousands.
        let has_dropped =
            |_| !operator.request("GET /metrics").send().unwrap().text().unwrap().contains("dropped_log_lines_total 0");
        assert!((0..20_000).any(has_dropped));
        assert_status(&operator.run(json!({"code": SLEEP, "timeout": "1s"})), "timed_out");
        assert_eq!(operator.succeed(json!({"code": "6 * 7"}))["value"], 42);
        signal("INT", service.id());
        assert!(service.wait().unwrap().success());
    }
}
