//! The libraries that runs have lacked or installed, and the step that adds one to an environment.

use axum::routing::get;
use serde_json::json;

use super::visit::{Routes, Shown, Visit};
use crate::model::{LibraryKind, Problem, WantedLibrary};

const PERIOD: &str = "30d";

pub fn routes() -> Routes {
    Routes::new().route("/w/{workspace}/libraries", get(list)).route("/w/{workspace}/libraries/add", get(confirm))
}

async fn wanted(visit: &Visit) -> Result<Vec<WantedLibrary>, Problem> {
    visit.service.insights.libraries(&visit.admin, PERIOD.parse()?).await
}

async fn list(visit: Visit) -> Shown {
    let all = wanted(&visit).await?;
    let titles = [
        (LibraryKind::MissingModule, "Modules that were not found"),
        (LibraryKind::MissingProgram, "Programs that were not found"),
        (LibraryKind::Installed, "Packages that runs installed"),
    ];
    let groups = titles.map(|(kind, title)| {
        json!({"title": title, "libraries": Vec::from_iter(all.iter().filter(|library| library.kind == kind))})
    });
    Ok(visit.page("libraries", "Libraries", json!({"has_any": !all.is_empty(), "groups": groups})).await)
}

/// The query only picks one of the listed libraries, so a crafted link cannot suggest a package.
async fn confirm(visit: Visit) -> Shown {
    let is_meant = |library: &WantedLibrary| {
        let listed = json!(library);
        ["kind", "name", "environment"].into_iter().all(|field| listed[field].as_str() == visit.query(field))
    };
    let Some(library) = wanted(&visit).await?.into_iter().find(is_meant) else { return visit.go_to("libraries") };
    let values = json!({"library": library, "is_program": library.kind == LibraryKind::MissingProgram});
    Ok(visit.page("add_package", &format!("Add a package to {}", library.environment), values).await)
}
