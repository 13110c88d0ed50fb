//! One suite for each database with each file store.

use std::time::Duration;

use futures_util::future::join_all;
use hotbed::model::{
    AuditEntry, Call, CallStatus, Document, Event, EventContext, EventName, FileInfo, Goal, HandlerId, Kind, Limits,
    Name, Output, Role, Run, RunFilter, Shortage, Size, Status, Time,
};
use hotbed::store::{Refused, Retry, SecretsKey, Slice, Store};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use crate::support::cluster::{new_database, new_prefix};

const LEASE: Duration = Duration::from_secs(600);

struct Place {
    folder: tempfile::TempDir,
    settings: Value,
}

impl Place {
    fn new(has_postgres: bool, has_bucket: bool) -> Self {
        #[expect(deprecated, reason = "it is the provider that the program uses")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let settings = json!({"database": has_postgres.then(new_database), "files": has_bucket.then(new_prefix)});
        Self { folder: tempfile::tempdir().unwrap(), settings }
    }

    /// Each is another process, as it were. One takes over the seat of an earlier one of the same name.
    async fn open(&self, seat: &str) -> Store {
        let store =
            Store::open(self.folder.path(), &serde_json::from_value(self.settings.clone()).unwrap()).await.unwrap();
        store.join(seat, seat, LEASE).await.unwrap();
        store
    }
}

macro_rules! suite {
    ($($test:ident),* $(,)?) => {
        suite!(sqlite_and_disk, false, false: $($test)*);
        suite!(sqlite_and_s3, false, true: $($test)*);
        suite!(postgres_and_disk, true, false: $($test)*);
        suite!(postgres_and_s3, true, true: $($test)*);
    };
    ($name:ident, $postgres:literal, $bucket:literal: $($test:ident)*) => {
        mod $name {
            $(#[tokio::test]
            async fn $test() {
                super::$test(super::Place::new($postgres, $bucket)).await
            })*
        }
    };
}

suite!(
    packs_give_back_any_part_of_what_was_finished,
    bytes_that_are_taken_back_leave_the_pack,
    runs_are_listed_filtered_and_counted,
    a_key_makes_one_run_however_many_ask,
    usage_follows_what_is_stored_expired_and_deleted,
    what_a_dead_process_left_is_settled_once,
    a_time_of_a_schedule_and_a_goal_are_each_first_once,
    no_window_holds_more_than_the_limit,
    a_backup_restores_into_every_other_kind,
);

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

fn new_run(workspace: &str, chat: &str) -> Run {
    Run::new(name(workspace), name(chat), name("m"), Name::default(), Limits::DEFAULT)
}

fn entry() -> AuditEntry {
    let (id, at, (token, workspace, action, subject, fields)) = (Name::generate(), Time::now(), Default::default());
    AuditEntry { id, at, role: Role::Operator, token, workspace, action, subject, fields }
}

async fn write(store: &Store, id: &Name, bytes: &[u8], length: usize) {
    let mut pack = store.write_pack(id);
    for chunk in bytes.chunks(300_001) {
        pack.append(chunk).await.unwrap();
    }
    pack.finish(length as u64).await.unwrap();
}

async fn read(slice: Slice) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    slice.open().await.ok()?.read_to_end(&mut bytes).await.unwrap();
    Some(bytes)
}

async fn finished_run(store: &Store, workspace: &str, chat: &str, status: Status, output: &[u8]) -> Run {
    let mut run = new_run(workspace, chat);
    assert!(store.insert_run(&run, "a\0é", None, false).await.unwrap());
    write(store, &run.summary.id, output, output.len()).await;
    let (path, (sha256, media_type)) = ("a".parse().unwrap(), Default::default());
    run.outputs.extend((!output.is_empty()).then_some(Output { path, size: output.len() as u64, sha256, media_type }));
    (run.summary.status, run.stdout) = (status, "nul \0 here".to_owned());
    assert!(store.update_run(&run).await.unwrap());
    run
}

async fn define_action(store: &Store) -> (HandlerId, Event) {
    let definition = json!({"kind": "Action", "name": "a", "event": "scheduled_run", "code": ""});
    let document: Document = serde_json::from_value(json!({"definition": definition})).unwrap();
    store.write_documents(&[(&name("w"), &document.definition.key(), Some(&document))], &[entry()]).await.unwrap();
    let event = Event::own(EventName::ScheduledRun, &EventContext::default(), json!({"text": "\0"}));
    (HandlerId { workspace: name("w"), kind: Kind::Action, name: name("a") }, event)
}

async fn packs_give_back_any_part_of_what_was_finished(place: Place) {
    let store = place.open("a").await;
    let bytes: Vec<u8> = (0..251).collect::<Vec<_>>().repeat(150_000);
    for (written, length) in [(0, 0), (9, 0), (9, 5), (16 << 20, 16 << 20), (bytes.len(), bytes.len() - 7)] {
        let id = Name::generate();
        write(&store, &id, &bytes[..written], length).await;
        for offset in [0, length / 3, length] {
            assert!(
                read(store.slice(&id, 0, length as u64).skip(offset as u64)).await.unwrap() == bytes[offset..length]
            );
        }
        for _ in 0..2 {
            store.remove_pack(&id).await.unwrap();
        }
        assert_eq!(read(store.slice(&id, 0, 1)).await, None);
    }
}

async fn bytes_that_are_taken_back_leave_the_pack(place: Place) {
    let store = place.open("a").await;
    let large = vec![7; 17 << 20];
    let kept_and_not: [&[(&[u8], bool)]; 3] = [
        &[(b"x", false)],
        &[(b"a", true), (b"xy", false), (b"b", true), (b"z", false)],
        &[(&large, false), (&large, true), (b"c", true)],
    ];
    for files in kept_and_not {
        let id = Name::generate();
        let mut pack = store.write_pack(&id);
        let mut kept = Vec::new();
        for &(bytes, is_kept) in files {
            pack.append(bytes).await.unwrap();
            if is_kept { kept.extend(bytes) } else { pack.take_back(bytes.len() as u64) }
        }
        pack.finish(kept.len() as u64).await.unwrap();
        assert!(read(store.slice(&id, 0, kept.len() as u64 + 1)).await == Some(kept).filter(|kept| !kept.is_empty()));
    }
}

async fn runs_are_listed_filtered_and_counted(place: Place) {
    let (store, began, mut runs) = (place.open("a").await, Time::now(), Vec::new());
    for (workspace, chat, status, output) in [
        ("w", "c", Status::Succeeded, "x"),
        ("w", "C", Status::Failed, ""),
        ("W-1", "c", Status::Failed, ""),
        ("w", "c", Status::Failed, ""),
    ] {
        runs.push(finished_run(&store, workspace, chat, status, output.as_bytes()).await);
    }
    let listed = async |filter: RunFilter, before: Option<&str>| {
        let found = store.runs(&name("w"), &filter, before, 2).await.unwrap();
        Vec::from_iter(found.iter().map(|found| runs.iter().position(|run| run.summary.id == found.id).unwrap()))
    };
    assert_eq!(listed(RunFilter::default(), None).await, [3, 1]);
    assert_eq!(listed(RunFilter::default(), Some(&format!("{}~", runs[1].summary.id))).await, [1, 0]);
    assert_eq!(listed(RunFilter::default(), Some("!\0")).await, [0; 0]);
    assert_eq!(listed(RunFilter { chat: Some(name("c")), ..Default::default() }, None).await, [3, 0]);
    assert_eq!(listed(RunFilter { status: Some(Status::Succeeded), ..Default::default() }, None).await, [0]);
    let with_outputs = store.newest_run_with_outputs(&name("w"), &RunFilter::default(), None).await.unwrap();
    assert_eq!(json!(with_outputs), json!(runs[0].summary));
    assert!(store.run(&name("W-1"), &runs[0].summary.id).await.unwrap().is_none());
    assert_eq!(store.workspaces().await.unwrap(), ["W-1", "default", "w"].map(name));
    assert!(store.count_runs(&name("w"), began, 3600).await.unwrap().contains(&(0, Status::Failed, 0, 2)));
}

async fn a_key_makes_one_run_however_many_ask(place: Place) {
    let (store, runs) = (place.open("a").await, Vec::from_iter((0..8).map(|_| new_run("w", "c"))));
    let retry = Retry { key: "k".parse().unwrap(), request_digest: "d".to_owned() };
    let inserted =
        join_all(runs.iter().map(async |run| store.insert_run(run, "", Some(&retry), true).await.unwrap())).await;
    let winners =
        runs.iter().zip(inserted).filter(|(_, is_in)| *is_in).map(|(run, _)| (run.summary.id.clone(), "d".to_owned()));
    assert_eq!(
        Vec::from_iter(winners),
        Vec::from_iter(store.run_with_key(&name("w"), &None, &retry.key).await.unwrap())
    );
}

async fn usage_follows_what_is_stored_expired_and_deleted(place: Place) {
    let (store, workspace, upload) = (place.open("a").await, name("w"), Name::generate());
    store.begin_file(&workspace, &None, &upload).await.unwrap();
    let info = FileInfo { id: upload, agent: None, size: 5 << 30, sha256: String::new(), created_at: Time::now() };
    store.finish_file(&info).await.unwrap();
    tokio::time::sleep(Duration::from_millis(2)).await;
    let between = Time::now();
    let runs = join_all((0..6).map(|_| finished_run(&store, "w", "c", Status::Succeeded, b"abc"))).await;
    let record_bytes = |run: &Run| json!(run).to_string().len() + json!(run.summary).to_string().len() + "a␀é".len();
    let records = runs.iter().map(record_bytes).sum::<usize>() as u64;
    let usage = store.usage(&workspace).await.unwrap();
    assert_eq!((usage.records, usage.all), (Size(records), Size(records + (5 << 30) + 18)));
    assert_eq!(store.expire(&workspace, between).await.unwrap(), [info.id]);
    store.delete_run(&workspace, &runs[0].summary.id, entry()).await.unwrap();
    let allowance = store.allowance(&workspace, Some(Size(records - record_bytes(&runs[0]) as u64 + 20)));
    assert_eq!(allowance.take_for_file(6).await.unwrap(), Some(Shortage::Quota));
    assert_eq!(allowance.take_for_record(5).await.unwrap(), None);

    store.begin_deleting_workspace(&workspace, entry()).await.unwrap();
    // As after a crash, with a new tenant of the same name meanwhile.
    let store = place.open("a").await;
    let new = finished_run(&store, "w", "c", Status::Succeeded, b"").await;
    assert_eq!(store.workspaces_with_deletions().await.unwrap(), std::slice::from_ref(&workspace));
    store.finish_deletions(&workspace).await.unwrap();
    assert!(store.workspaces_with_deletions().await.unwrap().is_empty());
    assert_eq!(store.usage(&workspace).await.unwrap().all, Size(record_bytes(&new) as u64));
    assert_eq!(read(store.slice(&runs[1].summary.id, 0, 3)).await, None);
}

async fn what_a_dead_process_left_is_settled_once(place: Place) {
    let (dead, mut run, upload) = (place.open("a").await, new_run("w", "c"), Name::generate());
    let (action, event) = define_action(&dead).await;
    let (queued, running) = (Call::queued(&event), Call { status: CallStatus::Running, ..Call::queued(&event) });
    dead.insert_calls(&[(&action, &queued, Some(&event.line())), (&action, &running, None)]).await.unwrap();
    dead.insert_run(&run, "", None, false).await.unwrap();
    dead.begin_file(&name("w"), &None, &upload).await.unwrap();
    join_all([&run.summary.id, &upload].map(|id| write(&dead, id, b"half", 4))).await;

    let (heir, own) = (place.open("a").await, new_run("w", "c"));
    heir.insert_run(&own, "", None, false).await.unwrap();
    for expected in [vec![(action.clone(), queued.id.clone())], vec![]] {
        heir.settle_abandoned_runs().await.unwrap();
        heir.delete_abandoned_files().await.unwrap();
        assert_eq!(heir.adopt_abandoned_calls().await.unwrap(), expected);
    }
    run.summary.status = Status::Succeeded;
    assert!(!dead.update_run(&run).await.unwrap(), "it should have no say any more");
    let runs = heir.runs(&name("w"), &RunFilter::default(), None, 9).await.unwrap();
    assert_eq!(Vec::from_iter(runs.iter().map(|run| run.status)), [Status::Running, Status::Lost]);
    assert_eq!(heir.call(&action, &running.id).await.unwrap().unwrap().0.status, CallStatus::Lost);
    assert_eq!(heir.call(&action, &queued.id).await.unwrap().unwrap().1.unwrap().fields, event.fields);
    assert_eq!(join_all([&run.summary.id, &upload].map(|id| read(heir.slice(id, 0, 4)))).await, [None, None]);
}

async fn a_time_of_a_schedule_and_a_goal_are_each_first_once(place: Place) {
    let store = place.open("a").await;
    let (action, event) = define_action(&store).await;
    assert_eq!(
        [store.note_schedule(&action, "*", 5).await.unwrap(), store.note_schedule(&action, "*", 9).await.unwrap()],
        [5, 5]
    );
    let serve = async |_| store.insert_scheduled_call((&action, &Call::queued(&event), None), 60).await.unwrap();
    assert_eq!(join_all((0..8).map(serve)).await.into_iter().filter(|&is_new| is_new).count(), 1);
    assert_eq!(store.calls(&action, None, 9).await.unwrap().len(), 1);

    let session: String = (0..400).map(|_| format!("{}\0", Name::generate())).collect();
    let judge = async |_| {
        let goal =
            json!({"id": Name::generate(), "goal": "g", "session_id": session, "met": true, "checked_at": Time::now()});
        store.keep_goal(&name("w"), &serde_json::from_value::<Goal>(goal).unwrap()).await.unwrap()
    };
    assert_eq!(join_all((0..8).map(judge)).await.iter().filter(|earlier| earlier.is_none()).count(), 1);
    assert_eq!(store.goals(&name("w"), (None, Some(&session)), None, 9).await.unwrap().len(), 1);
}

async fn no_window_holds_more_than_the_limit(place: Place) {
    let (store, mut waits) = (place.open("a").await, Vec::new());
    let count = async |second| {
        let now = Time(jiff::Timestamp::from_second(second).unwrap());
        store.count_run((&name("w"), &name("a")), (2, Duration::from_secs(10)), now).await.unwrap()
    };
    for second in [0, 6, 7, 9, 10, 11, 16] {
        waits.push(count(second).await.map(|Refused { wait, is_first_in_a_row }| (wait.as_secs(), is_first_in_a_row)));
    }
    assert_eq!(waits, [None, None, Some((3, true)), Some((1, false)), None, Some((5, true)), None]);
    assert_eq!(join_all([99; 8].map(&count)).await.iter().filter(|refused| refused.is_none()).count(), 2);
}

async fn a_backup_restores_into_every_other_kind(place: Place) {
    let (store, mut archive) = (place.open("a").await, Vec::new());
    let (action, _) = define_action(&store).await;
    let run = finished_run(&store, "w", "c", Status::Succeeded, b"output").await;
    store.set_secret(&name("w"), "KEY", &b"value".to_vec().into(), entry()).await.unwrap();
    let mut home = store.home(&action).await.unwrap();
    let mut pack = store.write_home(&action, &home);
    pack.append(b"home").await.unwrap();
    pack.finish(4).await.unwrap();
    home.move_to_next_pack(4, "first".to_owned());
    store.keep_home(&action, &home).await.unwrap();
    store.back_up(&mut archive).await.unwrap();

    let key = SecretsKey::Given(std::fs::read_to_string(place.folder.path().join("secrets.key")).unwrap());
    for other in [Place::new(false, false), Place::new(true, true)] {
        let new = other.open("b").await;
        new.restore(&archive[..], &key).await.unwrap();
        assert_eq!(json!(new.run(&name("w"), &run.summary.id).await.unwrap()), json!(run));
        assert_eq!(read(new.slice(&run.summary.id, 0, 6)).await.unwrap(), b"output");
        assert_eq!(read(new.home_archive(&action, &new.home(&action).await.unwrap())).await.unwrap(), b"home");
        assert_eq!(new.secret(&name("w"), "KEY").await.unwrap().unwrap().expose_secret(), b"value");
        assert_eq!(new.usage(&name("w")).await.unwrap().all, store.usage(&name("w")).await.unwrap().all);
        assert_eq!(new.documents(&name("w")).await.unwrap().len(), 1);
        assert!(new.restore(&archive[..], &key).await.is_err());
    }
}

#[tokio::test]
async fn a_lease_has_one_holder_and_ends_with_it() {
    let place = Place::new(true, true);
    let (one, other) = (place.open("one").await, place.open("other").await);
    let claims = join_all([&one, &other, &one, &other].map(async |store| store.claim("x").await.unwrap())).await;
    assert_eq!(claims.iter().flatten().count(), 1);
    drop(claims);
    let (_held, run) = (one.lock("x").await.unwrap(), new_run("w", "c"));
    one.insert_run(&run, "", None, false).await.unwrap();
    other.settle_abandoned_runs().await.unwrap();
    assert_eq!(other.holder_elsewhere("x").await.unwrap().unwrap().address, "one");
    assert_eq!(other.owner_of_run(&run.summary.id).await.unwrap().unwrap().address, "one");

    assert!(one.renew(Duration::ZERO).await.unwrap());
    assert_eq!(Vec::from_iter(other.living_replicas().await.unwrap()), [other.replica().to_string()]);
    assert!(!one.renew(LEASE).await.unwrap() && one.claim("y").await.is_err());
    assert!(other.claim("x").await.unwrap().is_some());
}

#[tokio::test]
async fn both_databases_have_the_same_tables() {
    let (local, shared) = (Place::new(false, false), Place::new(true, false));
    drop((local.open("a").await, shared.open("a").await));
    let columns = async |url: &str, query: &'static str| -> Vec<String> {
        sqlx::query_scalar(query).fetch_all(&sqlx::AnyPool::connect(url).await.unwrap()).await.unwrap()
    };
    // Each database indexes the words of runs in its own way.
    let sqlite = "SELECT t.name || '.' || c.name FROM sqlite_schema t, pragma_table_info(t.name) c
                  WHERE t.type = 'table' AND t.name NOT IN ('replicas', 'indexed_runs') AND t.name NOT LIKE 'run_words%'
                  ORDER BY t.name, c.cid";
    let postgres =
        "SELECT table_name || '.' || column_name FROM information_schema.columns WHERE table_schema = 'public'
                    AND table_name NOT IN ('replicas', 'leases', 'revisions', 'run_words')
                    ORDER BY table_name, ordinal_position";
    assert_eq!(
        columns(&format!("sqlite:{}/hotbed.db", local.folder.path().display()), sqlite).await,
        columns(shared.settings["database"].as_str().unwrap(), postgres).await
    );
}
