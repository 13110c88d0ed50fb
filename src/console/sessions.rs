//! The list of sessions, from which they are forked and closed.

use axum::routing::{get, post};
use serde_json::json;

use super::form::Form;
use super::visit::{Routes, Shown, Visit};
use crate::model::{ForkRequest, ListedSession, Name, Page, Problem, Size};

const ROWS: usize = 50;

pub fn routes() -> Routes {
    Routes::new()
        .route("/w/{workspace}/sessions", get(list))
        .route("/w/{workspace}/sessions/{chat}/fork", post(fork))
        .route("/w/{workspace}/sessions/{chat}/close", post(close))
}

async fn list(visit: Visit) -> Shown {
    let Page { items, next } = visit.service.runs.sessions.list(&visit.admin, &visit.paging(ROWS)).await?;
    let row = |session: &ListedSession| {
        let size = (session.saved_bytes > 0).then(|| Size(session.saved_bytes).to_string());
        json!({"session": session, "state": session.state(), "size": size})
    };
    let values = json!({"sessions": Vec::from_iter(items.iter().map(row)), "next": visit.next_page(next)});
    Ok(visit.page("sessions", "Sessions", values).await)
}

fn session_of(visit: &Visit, form: &Form) -> Result<(Name, Option<Name>), Problem> {
    Ok((visit.named("chat")?, Some(form.get("agent")).filter(|name| !name.is_empty()).map(str::parse).transpose()?))
}

async fn fork(visit: Visit, form: Form) -> Shown {
    let ((chat, agent), request) = (session_of(&visit, &form)?, ForkRequest { chat: form.get("new").trim().parse()? });
    let (forks, admin) = (visit.service.runs.session_forks.clone(), visit.admin.clone());
    visit.service.run_to_end(async move { forks.fork(&admin, chat, agent, request).await }).await?;
    visit.go_to("sessions?done=forked")
}

async fn close(visit: Visit, form: Form) -> Shown {
    let (chat, agent) = session_of(&visit, &form)?;
    let (sessions, admin) = (visit.service.runs.sessions.clone(), visit.admin.clone());
    visit.service.run_to_end(async move { sessions.close(&admin, chat, agent).await }).await?;
    visit.go_to("sessions?done=closed")
}
