//! Outputs that are not text: their pages as pictures for the model, and a link for the user.

use rmcp::model::ContentBlock;

use super::server::Server;
use crate::client::Inputs;
use crate::model::{InputRequest, Link, LinkRequest, Name, Output, Problem, RunRequest, Status};

const PAGES: &str = include_str!("../../images/document_pages.py");
const EXTENSIONS: [&str; 11] = ["pdf", "docx", "doc", "odt", "rtf", "pptx", "ppt", "odp", "xlsx", "xls", "ods"];

/// None unless the output is a document that has pages.
pub fn extension_of(output: &Output) -> Option<&'static str> {
    let (_, extension) = output.path.rsplit_once('.')?;
    EXTENSIONS.into_iter().find(|known| known.eq_ignore_ascii_case(extension))
}

impl Server {
    /// The document is untrusted, so it is drawn by a run, which takes the caller's right to run code.
    pub async fn pages(
        &self,
        run: &Name,
        output: &Output,
        extension: &str,
        first: u32,
    ) -> Result<Vec<ContentBlock>, Problem> {
        let named = InputRequest::named(format!("document.{extension}").parse()?);
        let request = RunRequest {
            code: Some(PAGES.to_owned()),
            environment: Some(Name::default()),
            chat: Some(self.chat.clone()),
            inputs: vec![InputRequest { run: Some(run.clone()), path: Some(output.path.clone()), ..named }],
            variables: [("FIRST_PAGE".parse()?, first.to_string())].into(),
            ..RunRequest::default()
        };
        let drawn = self.client.run(&request, &Inputs::default()).await?;
        if drawn.summary.status != Status::Succeeded {
            let why = drawn.reason.as_deref().or(drawn.stderr.lines().last()).unwrap_or_default();
            return Err(Problem::invalid(why, ""));
        }
        let (images, _) = self.images(&drawn).await;
        Ok([ContentBlock::text(drawn.stdout.trim_end())].into_iter().chain(images).collect())
    }

    pub async fn link(&self, run: &Name, output: &Output) -> Result<ContentBlock, Problem> {
        let request = LinkRequest { run: run.clone(), path: output.path.clone(), origin: self.origin.clone() };
        let Link { url, expires_at } = self.client.post("links", &request).await?;
        Ok(ContentBlock::text(format!("The user can download {} until {expires_at} at {url}", output.path)))
    }
}
