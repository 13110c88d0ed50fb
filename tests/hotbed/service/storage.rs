use serde_json::json;

use crate::support::harness::*;
use crate::support::http::*;

fn writing(files: &str) -> serde_json::Value {
    json!({"code": format!("for name, size in {files}.items(): open(name, 'wb').write(b'x' * size)")})
}

/// The bytes of outputs and uploads.
fn stored_files(hotbed: &Hotbed) -> u64 {
    let usage = hotbed.json(&["usage"]);
    usage["stored_bytes"].as_u64().unwrap() - usage["record_bytes"].as_u64().unwrap()
}

#[test]
fn a_quota_holds_over_outputs_and_uploads_however_many_come_at_once() {
    let served = Served::new(Hotbed::new());
    served.apply("{kind: Workspace, name: default, storage_quota: 1000KB}");
    let admin = served.caller(&["--admin"]);
    let stored_kb = || stored_files(&served) >> 10;
    let upload = admin.upload(vec![0; 300 << 10]);
    assert_refused(&admin.upload(vec![0; 701 << 10]), "too_large", "quota");
    let unannounced = reqwest::blocking::Body::new(std::io::Cursor::new(vec![0; 701 << 10]));
    assert_refused(&admin.upload(unannounced), "too_large", "quota");
    let run = admin.run(writing("dict(a=100 << 10, b=601 << 10, c=100 << 10)"));
    assert_status(&run, "storage_exceeded");
    assert!(
        output_paths(&run) == ["a", "c"] && run["skipped"][0]["path"] == "b" && text(&run["reason"]).contains("quota")
    );
    assert_eq!(stored_kb(), 500);

    std::thread::scope(|scope| (0..6).for_each(|_| drop(scope.spawn(|| admin.run(writing("dict(a=200 << 10)"))))));
    assert!(stored_kb() == 700 || stored_kb() == 900, "{}", stored_kb());
    admin.succeed(json!({"code": "print('no files')"}));
    served.caller(&["--admin", "--workspace", "other"]).succeed(writing("dict(a=5000 << 10)"));
    admin.ask(&format!("DELETE /v1/files/{}", text(&upload["id"])));
    admin.ask(&format!("DELETE /v1/runs/{}", text(&run["id"])));
    admin.succeed(writing("dict(a=550 << 10)"));

    let settle = |more| {
        admin.post(
            "/v1/apply",
            json!({"documents": [{"definition": with(json!({"kind": "Workspace", "name": "default"}), more)}]}),
        )
    };
    assert_refused(&settle(json!({})), "forbidden", "storage_quota");
    assert_refused(&settle(json!({"storage_quota": 900, "retention": 30})), "invalid_input", "shorter than an hour");
    assert!(settle(json!({"storage_quota": 900, "retention": "30d"}))["changes"].is_array());
}

#[test]
fn records_count_towards_the_quota() {
    let served = Served::new(Hotbed::new());
    served.apply("{kind: Workspace, name: default, storage_quota: 1MB}");
    let admin = served.caller(&["--admin"]);
    let printing = |bytes: u32| admin.run(json!({"code": format!("print('x' * {bytes})")}));
    let first = printing(900_000);
    assert!(first["status"] == "succeeded" && first["truncated"] == false);
    let cut = printing(900_000);
    assert!(cut["status"] == "storage_exceeded" && cut["truncated"] == true && text(&cut["reason"]).contains("quota"));
    assert_status(
        &admin.run(json!({"code": "for n in range(5000): open(str(n), 'w').close()", "storage": "1GB"})),
        "storage_exceeded",
    );

    let refusal = (0..1000).map(|_| printing(4000)).find(|answer| answer["error"].is_object());
    assert_refused(&refusal.unwrap(), "too_large", "quota");
    assert!(served.json(&["usage"])["stored_bytes"].as_u64() <= Some(1 << 20));
    served.caller(&["--admin", "--workspace", "other"]).succeed(json!({"code": "print('x' * 900_000)"}));
    admin.ask(&format!("DELETE /v1/runs/{}", text(&first["id"])));
    assert_status(&printing(4000), "succeeded");
}

#[test]
fn a_large_stored_input_is_mounted_read_only_and_counts_towards_the_cap() {
    let served = Served::new(Hotbed::new());
    let admin = served.caller(&["--admin"]);
    let upload = admin.upload(vec![7; 260 << 20]);
    let run = |code: &str| {
        admin.run(json!({"code": code, "storage": "300MB", "inputs": [{"name": "in/é", "file": upload["id"]}]}))
    };
    let read = "import os, hashlib; path = os.environ['INPUT_DIR'] + '/in/é'\n\
                [os.stat(path).st_dev != os.stat('.').st_dev, hashlib.file_digest(open(path, 'rb'), 'sha256').hexdigest()]";
    assert_eq!(run(read)["value"], json!([true, upload["sha256"]]));
    let archive = "import os, tarfile\nstatus = os.lstat(os.environ['INPUT_DIR'] + '/in/é')\n\
                   [oct(status.st_mode), status.st_size, tarfile.open('/dev/null', 'w').gettarinfo(os.environ['INPUT_DIR'] + '/in/é').isfile()]";
    assert_eq!(run(archive)["value"], json!(["0o100444", 260 << 20, true]));
    let beside = |name: &str| {
        let inputs = json!([{"name": "in/é", "file": upload["id"]}, {"name": name, "text": "small"}]);
        let code = "import glob, os; sorted(glob.glob('**', root_dir=os.environ['INPUT_DIR'], recursive=True))";
        admin.succeed(json!({"code": code, "storage": "300MB", "inputs": inputs}))["value"].take()
    };
    assert_eq!([beside("a/b"), beside("in/c")], [json!(["a", "a/b", "in", "in/é"]), json!(["in", "in/c", "in/é"])]);
    assert_mentions(&run("import os; open(os.environ['INPUT_DIR'] + '/in/é', 'a')")["stderr"], "Error");
    assert_eq!(served.sandboxes().len(), 1);
    assert_eq!(
        admin.succeed(json!({"code": "import glob; glob.glob('/tmp/**/é', recursive=True)", "storage": "40MB"}))["value"],
        json!([])
    );
    admin.ask(&format!("DELETE /v1/files/{}", text(&upload["id"])));
    eventually("its sandbox lets go of it", || served.sandboxes().len() == 1);

    let made = admin.succeed(json!({"code": "open('a', 'wb').truncate(260 << 20)"}));
    let inputs = json!([{"name": "a", "run": made["id"], "path": "a"}]);
    assert_status(
        &admin.run(json!({"code": "open('b', 'wb').write(b'x' * (50 << 20))", "storage": "300MB", "inputs": inputs})),
        "storage_exceeded",
    );
}

#[test]
fn a_backup_of_a_busy_service_restores_whole_and_needs_its_key() {
    let served = Served::new(Hotbed::for_hooks());
    served.set_secret("KEY", "kept-apart", &[]);
    served.define(&[
        hook("count", "PostToolUse", "bash", "echo >>calls", json!({})),
        json!({"kind": "Snippet", "name": "s", "mode": "function", "secrets": ["KEY"], "code": "import os; return len(os.environ['KEY'])"}),
    ]);
    let admin = served.caller(&["--admin"]);
    let (upload, early) = (admin.upload("uploaded"), admin.succeed(writing("{'é': 3_000_000, 'empty': 0}")));
    let live = text(&admin.run(json!({"code": SLEEP, "wait": false}))["id"]).to_owned();
    std::thread::scope(|scope| {
        let load = scope.spawn(|| (0..40).for_each(|_| drop(admin.succeed(writing("dict(a=50_000)")))));
        while !load.is_finished() {
            assert!(served.json(&["backup", "all.tar"])["size"].is_u64());
        }
    });
    assert_refused(&served.json(&["backup", "home/secrets.key"]), "invalid_input", "is no backup");
    let (archive, key) = (std::fs::read(served.path("all.tar")).unwrap(), served.read("home/secrets.key"));
    assert!([key.trim(), "kept-apart"].iter().all(|part| !String::from_utf8_lossy(&archive).contains(part)));

    let new = Hotbed::new();
    new.write("key", &key);
    new.write("wrong", "0".repeat(64));
    let restore = |archive: &[u8], options: &[&str]| {
        new.write("all.tar", archive);
        new.json(&[&["restore", "all.tar"], options].concat())
    };
    let mut flipped = archive.clone();
    flipped[archive.len() / 2] ^= 1;
    for (archive, options, cause) in [
        (&archive[..], &[][..], "--key"),
        (&archive, &["--key", "wrong"], "is not the one"),
        (&archive[..archive.len() - 4096], &["--key", "key"], "damaged"),
        (&flipped, &["--key", "key"], "damaged"),
    ] {
        assert_refused(&restore(archive, options), "store_failed", cause);
        assert_eq!(new.stored_packs(), 0);
    }
    assert_eq!(restore(&archive, &["--key", "key"])["restored"], true);
    assert_refused(&restore(&archive, &[]), "store_failed", "of its own");

    let new = Served::new(new);
    let same_admin = new.holder_of(&admin.token);
    assert_eq!(same_admin.recorded(text(&early["id"])), early);
    assert_status(&same_admin.ask(&format!("GET /v1/runs/{live}")), "lost");
    let mut bytes = 8;
    for run in same_admin.all("/v1/runs?status=succeeded") {
        let fetched = new.json(&["runs", "fetch", text(&run["id"]), "--output", "out"]);
        bytes +=
            fetched["outputs"].as_array().unwrap().iter().map(|output| output["size"].as_u64().unwrap()).sum::<u64>();
    }
    assert!(bytes > 3_050_000 && stored_files(&new) == bytes);
    assert_eq!(
        same_admin.request(&format!("GET /v1/files/{}/content", text(&upload["id"]))).send().unwrap().text().unwrap(),
        "uploaded"
    );
    assert!(new.home_file("count", "calls").len() > 1);
    assert_eq!(same_admin.succeed(json!({"snippet": "s"}))["value"], 10);
}
