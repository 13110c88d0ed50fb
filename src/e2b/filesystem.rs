//! The service `filesystem.Filesystem`: all that concerns files, other than their content.

use std::sync::Arc;

use axum::response::Response;
use axum::routing::post;
use axum::{Extension, Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};

use super::connect::{self, Access, Answer, Failure, Message};
use super::listing::in_microseconds;
use super::streaming::KEEP_ALIVE_EVERY;
use crate::model::{ChangeKind, DiskChange, DiskEntry, DiskRequest, EntryKind, Name, Time};
use crate::runs::{Disk, LiveAccess};
use crate::service::Service;

pub fn routes() -> Router<Arc<Service>> {
    Router::new()
        .route("/filesystem.Filesystem/Stat", post(stat))
        .route("/filesystem.Filesystem/MakeDir", post(make_folder))
        .route("/filesystem.Filesystem/Move", post(rename))
        .route("/filesystem.Filesystem/ListDir", post(list))
        .route("/filesystem.Filesystem/Remove", post(remove))
        .route("/filesystem.Filesystem/WatchDir", post(watch))
        .route("/filesystem.Filesystem/CreateWatcher", post(add_watcher))
        .route("/filesystem.Filesystem/GetWatcherEvents", post(take_events))
        .route("/filesystem.Filesystem/RemoveWatcher", post(remove_watcher))
}

/// The fields of all of this service's calls.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Call {
    #[serde(alias = "source")]
    path: String,
    destination: String,
    depth: u32,
    recursive: bool,
    include_entry: bool,
    watcher_id: String,
}

/// A watcher's id has this at its end if its events are to have entries.
const WITH_ENTRIES: &str = "+entries";

pub fn name_of(entry: &DiskEntry) -> &str {
    entry.path.rsplit('/').next().unwrap_or_default()
}

fn describe(entry: &DiskEntry) -> Value {
    let kind = match entry.kind {
        EntryKind::File => "FILE_TYPE_FILE",
        EntryKind::Folder => "FILE_TYPE_DIRECTORY",
        EntryKind::Link => "FILE_TYPE_SYMLINK",
    };
    let owner = if entry.is_users { "user" } else { "root" };
    let modified = jiff::Timestamp::from_nanosecond(entry.modified_ns.into()).unwrap_or_default();
    json!({
        "name": name_of(entry), "type": kind, "path": entry.path, "size": entry.size.to_string(),
        "mode": entry.mode, "permissions": entry.permissions, "owner": owner, "group": owner,
        "modifiedTime": in_microseconds(Time(modified)), "symlinkTarget": entry.target, "metadata": entry.labels,
    })
}

async fn ask_about_one(access: &LiveAccess, request: DiskRequest) -> Answer {
    Ok(Json(json!({"entry": Disk(access).ask(request).await?.first().map(describe)})))
}

async fn stat(Extension(access): Access, Message(Call { path, .. }): Message<Call>) -> Answer {
    ask_about_one(&access, DiskRequest::Stat { path }).await
}

async fn make_folder(Extension(access): Access, Message(Call { path, .. }): Message<Call>) -> Answer {
    ask_about_one(&access, DiskRequest::MakeFolder { path }).await
}

async fn rename(Extension(access): Access, Message(Call { path, destination, .. }): Message<Call>) -> Answer {
    ask_about_one(&access, DiskRequest::Move { path, to: destination }).await
}

async fn list(Extension(access): Access, Message(Call { path, depth, .. }): Message<Call>) -> Answer {
    let entries = Disk(&access).ask(DiskRequest::List { path, depth }).await?;
    Ok(Json(json!({"entries": Vec::from_iter(entries.iter().map(describe))})))
}

async fn remove(Extension(access): Access, Message(Call { path, .. }): Message<Call>) -> Answer {
    Disk(&access).ask(DiskRequest::Remove { path }).await?;
    Ok(Json(json!({})))
}

fn describe_change(change: &DiskChange, with_entry: bool) -> Value {
    let kind = match change.kind {
        ChangeKind::Created => "EVENT_TYPE_CREATE",
        ChangeKind::Written => "EVENT_TYPE_WRITE",
        ChangeKind::Attributes => "EVENT_TYPE_CHMOD",
        ChangeKind::Moved => "EVENT_TYPE_RENAME",
        ChangeKind::Removed => "EVENT_TYPE_REMOVE",
    };
    json!({"name": change.name, "type": kind, "entry": change.entry.as_ref().filter(|_| with_entry).map(describe)})
}

async fn watch(Extension(access): Access, Message(call): Message<Call>) -> Response {
    connect::stream(async move |messages| {
        let disk = Disk(&access);
        let mut watch = disk.watch(&call.path, call.recursive).await?;
        messages.send(json!({"start": {}})).await;
        loop {
            access.actor.check_not_revoked()?;
            let changes = match disk.changes(&mut watch, KEEP_ALIVE_EVERY).await {
                Err(_) if !access.session.is_running() => return Err(Failure::of_ended_sandbox()),
                changes => changes?,
            };
            if changes.is_empty() {
                messages.send(json!({"keepalive": {}})).await;
            }
            for change in &changes {
                messages.send(json!({"filesystem": describe_change(change, call.include_entry)})).await;
            }
        }
    })
}

async fn add_watcher(Extension(access): Access, Message(call): Message<Call>) -> Answer {
    let disk = Disk(&access);
    let id = disk.keep(disk.watch(&call.path, call.recursive).await?);
    Ok(Json(json!({"watcherId": format!("{id}{}", if call.include_entry { WITH_ENTRIES } else { "" })})))
}

fn watch_of(call: &Call) -> Name {
    call.watcher_id.trim_end_matches(WITH_ENTRIES).parse().unwrap_or_default()
}

async fn take_events(Extension(access): Access, Message(call): Message<Call>) -> Answer {
    let changes = Disk(&access).changes_of_kept(&watch_of(&call)).await?;
    let events = changes.iter().map(|change| describe_change(change, call.watcher_id.ends_with(WITH_ENTRIES)));
    Ok(Json(json!({"events": Vec::from_iter(events)})))
}

async fn remove_watcher(Extension(access): Access, Message(call): Message<Call>) -> Answer {
    Disk(&access).end_kept(&watch_of(&call))?;
    Ok(Json(json!({})))
}
