//! Draws a document's pages as pictures. The document is untrusted, so a run does that.

use crate::auth::Admin;
use crate::context::Context;
use crate::model::{InputRequest, Name, Output, Problem, RelativePath, Run, RunRequest, Status};
use crate::runs::Runs;

const CODE: &str = include_str!("../../images/document_pages.py");
const EXTENSIONS: [&str; 11] = ["pdf", "docx", "doc", "odt", "rtf", "pptx", "ppt", "odp", "xlsx", "xls", "ods"];
/// A document could take over the run that draws it.
const MAX_PICTURES: usize = 4;
const MAX_PICTURE_BYTES: u64 = 8 << 20;
const TIME_CAP: crate::model::Duration = crate::model::Duration::seconds(120);

pub struct Preview {
    pub caption: String,
    /// Each is a PNG, if the run is to be believed.
    pub pictures: Vec<Vec<u8>>,
}

/// None unless the output is a document that has pages.
pub fn extension_of(output: &Output) -> Option<&'static str> {
    let (_, extension) = output.path.rsplit_once('.')?;
    EXTENSIONS.into_iter().find(|known| known.eq_ignore_ascii_case(extension))
}

pub fn request_for(run: &Name, output: &Output, first_page: u32) -> Result<RunRequest, Problem> {
    let extension = extension_of(output).ok_or_else(|| Problem::invalid("that file has no pages", "Download it."))?;
    let named = InputRequest::named(format!("document.{extension}").parse()?);
    Ok(RunRequest {
        code: Some(CODE.to_owned()),
        environment: Some(Name::default()),
        inputs: vec![InputRequest { run: Some(run.clone()), path: Some(output.path.clone()), ..named }],
        variables: [("FIRST_PAGE".parse()?, first_page.to_string())].into(),
        ..RunRequest::default()
    })
}

pub fn check_drawn(run: &Run) -> Result<(), Problem> {
    match run.summary.status {
        Status::Succeeded => Ok(()),
        _ => Err(Problem::invalid(run.reason.as_deref().or(run.stderr.lines().last()).unwrap_or_default(), "")),
    }
}

/// The run leaves no record, so that no copy of the document outlasts the document.
pub(super) async fn draw(
    context: &Context,
    runs: &Runs,
    admin: &Admin,
    run: &Name,
    path: &RelativePath,
    first_page: u32,
) -> Result<Preview, Problem> {
    let (output, _) = runs.outputs.get(admin, run, path).await?;
    let cancel = admin.lifetime().child_token();
    let drawing = runs.flow.run_without_events(admin, request_for(run, &output, first_page)?, None, cancel.clone());
    let give_up = async {
        tokio::time::sleep(TIME_CAP.0).await;
        cancel.cancel();
        std::future::pending().await
    };
    let drawn = tokio::select! { drawn = Box::pin(drawing) => drawn?, never = give_up => never };
    let id = &drawn.summary.id;
    let read = async {
        check_drawn(&drawn)?;
        let mut pictures = Vec::new();
        for page in
            Vec::from_iter(drawn.outputs.iter().filter(|page| page.size <= MAX_PICTURE_BYTES).take(MAX_PICTURES))
        {
            pictures.push(runs.outputs.read(admin, id, &page.path).await?);
        }
        Ok(Preview { caption: drawn.stdout.split('.').next().unwrap_or_default().to_owned(), pictures })
    };
    let preview = read.await;
    context.store.remove_pack(id).await?;
    context.store.withdraw_run(id).await?;
    preview
}
