//! Outputs that are not text: their pages as pictures for the model, and a link for the user.

use rmcp::model::ContentBlock;

use super::server::Server;
use crate::client::Inputs;
use crate::insights::pages;
use crate::model::{Link, LinkRequest, Name, Output, Problem, RunRequest};

impl Server {
    /// This takes the caller's right to run code.
    pub async fn pages(&self, run: &Name, output: &Output, first: u32) -> Result<Vec<ContentBlock>, Problem> {
        let request = RunRequest { chat: Some(self.chat.clone()), ..pages::request_for(run, output, first)? };
        let drawn = self.client.run(&request, &Inputs::default()).await?;
        pages::check_drawn(&drawn)?;
        let (images, _) = self.images(&drawn).await;
        Ok([ContentBlock::text(drawn.stdout.trim_end())].into_iter().chain(images).collect())
    }

    pub async fn link(&self, run: &Name, output: &Output) -> Result<ContentBlock, Problem> {
        let request = LinkRequest { run: run.clone(), path: output.path.clone(), origin: self.origin.clone() };
        let Link { url, expires_at } = self.client.post("links", &request).await?;
        Ok(ContentBlock::text(format!("The user can download {} until {expires_at} at {url}", output.path)))
    }
}
