//! E2B's protocol, on the API's own port. A sandbox is a live session, its id is the session's chat, and a template is
//! an environment. `docs/guides/e2b.md` lists the differences.

mod caller;
mod connect;
mod control;
mod errors;
mod files;
mod filesystem;
mod interpreter;
mod listing;
mod process;
mod streaming;

use std::sync::Arc;

use axum::Router;
use axum::middleware::from_fn_with_state;

use crate::service::Service;

pub fn router(service: &Arc<Service>) -> Router<Arc<Service>> {
    let control_plane = control::routes().merge(listing::routes());
    let in_sandbox = process::routes().merge(filesystem::routes()).merge(files::routes()).merge(interpreter::routes());
    control_plane
        .route_layer(from_fn_with_state(service.clone(), caller::admit_with_key))
        .merge(in_sandbox.route_layer(from_fn_with_state(service.clone(), caller::admit_to_sandbox)))
}
