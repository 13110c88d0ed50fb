//! The routes that hooks and actions have beyond those of any definition.

use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::answer::{Answer, Download};
use super::body::Sent;
use super::extract::{Named, Options, Shared};
use super::openapi::Routes;
use super::work::Work;
use crate::auth::Admin;
use crate::model::{Call, Kind, Name, Paging};

#[derive(Deserialize, JsonSchema)]
struct Renewal {
    /// Create a new key, and invalidate the old one.
    #[serde(default)]
    renew: bool,
}

#[derive(Serialize, JsonSchema)]
struct Cleared {
    cleared: bool,
}

pub fn add_to(routes: &mut Routes) {
    for kind in [Kind::Hook, Kind::Action] {
        let test = async move |admin: Admin, work: Work, Named(name): Named, Sent(fields): Sent<Map<String, Value>>| {
            let answer = work.answer(admin.lifetime().clone(), async move |service, updates, cancel| {
                service.events.handlers.test(&admin, (kind, &name), fields, &updates, &cancel).await
            });
            answer.await
        };
        let calls =
            async move |State(service): Shared, admin: Admin, Named(name): Named, Options(paging): Options<Paging>| {
                service.events.handlers.calls(&admin, (kind, &name), &paging).await.map(Json)
            };
        let call = async move |State(service): Shared, admin: Admin, Named((name, id)): Named<(Name, Name)>| {
            service.events.handlers.call(&admin, (kind, &name), &id).await.map(Json)
        };
        let home = async move |State(service): Shared, admin: Admin, Named(name): Named| {
            Download::of(
                service.events.handlers.home(&admin, (kind, &name)).await?,
                &format!("{name}.tar"),
                "application/x-tar",
            )
            .await
        };
        let clear = async move |State(service): Shared, admin: Admin, Named(name): Named| {
            service.events.handlers.clear_home(&admin, (kind, &name)).await.map(|()| Json(Cleared { cleared: true }))
        };
        let key =
            async move |State(service): Shared, admin: Admin, Named(name): Named, Options(asked): Options<Renewal>| {
                service.events.handlers.key(&admin, (kind, &name), asked.renew).await.map(Json)
            };
        let route = |method, end| format!("{method} /v1/{kind}s/{{name}}/{end}");
        routes.add(
            &route("POST", "test"),
            &format!("test_{kind}"),
            "Call it on a sample event with these fields",
            test,
        );
        routes.add(&route("GET", "calls"), &format!("list_{kind}_calls"), "List its calls, newest first", calls);
        routes.add(&route("GET", "calls/{id}"), &format!("get_{kind}_call"), "Show a call with its event", call);
        routes.add(&route("GET", "home"), &format!("download_{kind}_home"), "Download its home as a tar archive", home);
        routes.add(&route("DELETE", "home"), &format!("clear_{kind}_home"), "Empty its home", clear);
        routes.add(&route("POST", "key"), &format!("get_{kind}_key"), "Show the key that hotbed has made for it", key);
    }
    routes.add("POST /v1/actions/{name}/calls/{id}/retry", "retry_call", "Deliver a call's event once more", retry);
}

async fn retry(State(service): Shared, admin: Admin, Named((name, id)): Named<(Name, Name)>) -> Answer<Call> {
    service.events.handlers.retry_call(&admin, &name, &id).await.map(Json)
}
