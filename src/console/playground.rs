//! The playground page, where an admin runs code and tries out the selection of an environment.

use axum::response::{Html, IntoResponse};
use axum::routing::{get, post};
use serde_json::json;

use super::form::Form;
use super::lists;
use super::visit::{Routes, Shown, Visit};
use crate::model::{Kind, RecordedInput, RunLanguage, Task};
use crate::updates::Updates;

const CANDIDATES: usize = 5;
const FIRST_CODE: &str =
    "import matplotlib.pyplot as plt\n\nplt.plot([1, 4, 9, 16])\nplt.show()\nprint(\"Hello from the sandbox\")\n";

pub fn routes() -> Routes {
    Routes::new().route("/w/{workspace}/playground", get(open)).route("/w/{workspace}/playground/select", post(select))
}

/// Opens the playground with an earlier run's code (`?run=`), empty in a given environment (`?environment=`), or
/// otherwise with sample code.
async fn open(visit: Visit) -> Shown {
    let (mut language, mut inputs) = (RunLanguage::Python, Vec::new());
    let (code, chosen) = match visit.query("run") {
        Some(id) => {
            let (run, code) = visit.service.runs.records.find_with_code(&visit.admin, &id.parse()?).await?;
            language = run.language;
            for input in &run.inputs {
                inputs.push(json!({"name": input.name, "request": request_if_stored(&visit, input).await}));
            }
            (code, Some(run.summary.environment.to_string()))
        }
        None if visit.query("environment").is_some() => (String::new(), visit.query("environment").map(str::to_owned)),
        None => (FIRST_CODE.to_owned(), None),
    };
    let names = lists::names(&visit, Kind::Environment).await?;
    let environments: Vec<_> =
        names.iter().map(|name| json!({"name": name, "is_chosen": Some(name) == chosen.as_ref()})).collect();
    let values = json!({"code": code, "language": language, "inputs": inputs, "environments": environments});
    Ok(visit.page("playground", "Playground", values).await)
}

/// The entry for a request's `inputs`, as JSON.
async fn request_if_stored(
    visit: &Visit,
    RecordedInput { name, file, run, path, .. }: &RecordedInput,
) -> Option<String> {
    let (runs, admin) = (&visit.service.runs, &visit.admin);
    let request = match (name.strip_suffix('/'), file, run, path) {
        (Some(folder), ..) => json!({"name": folder, "folder": true}),
        (_, Some(file), ..) if runs.uploads.get(admin, file).await.is_ok() => json!({"name": name, "file": file}),
        (_, _, Some(run), Some(path)) if runs.outputs.get(admin, run, path).await.is_ok() => {
            json!({"name": name, "run": run, "path": path})
        }
        _ => return None,
    };
    Some(request.to_string())
}

async fn select(visit: Visit, form: Form) -> Shown {
    let files = form.all("file_name").into_iter().map(str::to_owned).collect();
    let task = Task { task: form.get("task").to_owned(), code: Some(form.get("code").to_owned()), files };
    let page = match visit.service.selector.select(&visit.admin, task, &Updates::default()).await {
        Ok(selection) => {
            let best = selection.candidates.iter().take(CANDIDATES);
            let scores: Vec<_> = best
                .map(|candidate| json!({"name": candidate.name, "score": format!("{:.2}", candidate.score)}))
                .collect();
            visit.fragment("selection", json!({"selection": selection, "scores": scores}))
        }
        Err(problem) => visit.fragment("problem", json!(problem)),
    };
    Ok(Html(page).into_response())
}
