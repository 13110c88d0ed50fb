//! Keeps a client from giving up on a long call: with notifications, and in the end with the output so far.

use std::time::Duration;

use rmcp::RoleServer;
use rmcp::model::{CallToolResult, ContentBlock, ProgressNotificationParam};
use rmcp::service::RequestContext;
use tokio::sync::watch;

use crate::agent_text::{GET_OUTPUT, Report};
use crate::client::Audience;
use crate::model::{Name, RUN_CODE};
use crate::updates::Update;

const NOTIFY_EVERY: Duration = Duration::from_secs(2);
const KEPT_BYTES: usize = 4000;

#[derive(Default)]
pub struct Progress(watch::Sender<SoFar>);

#[derive(Default)]
struct SoFar {
    run: Option<Name>,
    /// What hotbed is doing, until the code prints something.
    step: String,
    stdout: String,
    stderr: String,
}

impl Audience for Progress {
    fn update(&self, update: Update) {
        self.0.send_modify(|so_far| {
            let (printed, text) = match update {
                Update::Accepted(id) => return so_far.run = Some(id),
                Update::Step(text) => return so_far.step = text,
                Update::Log(_) | Update::Started(_) | Update::StdoutBase64(_) | Update::StderrBase64(_) => return,
                Update::Stdout(text) => (&mut so_far.stdout, text),
                Update::Stderr(text) => (&mut so_far.stderr, text),
            };
            *printed += &text;
            printed.drain(..printed.ceil_char_boundary(printed.len().saturating_sub(KEPT_BYTES)));
            so_far.step.clear();
        });
    }
}

impl Progress {
    /// Never returns. A client that wants notifications sends a token for them.
    pub async fn notify(&self, context: &RequestContext<RoleServer>) -> ! {
        let mut elapsed = Duration::ZERO;
        loop {
            tokio::time::sleep(NOTIFY_EVERY).await;
            elapsed += NOTIFY_EVERY;
            if let Some(token) = context.meta.get_progress_token() {
                let message = Some(self.0.borrow().step.clone()).filter(|step| !step.is_empty());
                let notification = ProgressNotificationParam::new(token, elapsed.as_secs_f64());
                let _ = context
                    .peer
                    .notify_progress(notification.with_message(message.unwrap_or("Running".to_owned())))
                    .await;
            }
        }
    }

    /// Returns after `delay`, but not before there is a run that the model can ask about.
    pub async fn answer_after(&self, delay: Duration) -> CallToolResult {
        tokio::time::sleep(delay).await;
        let mut changes = self.0.subscribe();
        let so_far = changes.wait_for(|so_far| so_far.run.is_some()).await.expect("the sender is here");
        let run = so_far.run.as_deref().unwrap_or_default();
        let hint = format!(
            "The run goes on, so do not start it again. Call {GET_OUTPUT} with this `run` and `wait` for its result, \
             or {RUN_CODE} with it as `cancel` to stop it."
        );
        let stderr = crate::agent_text::without_overwritten_text(&so_far.stderr);
        let mut report = Report::default();
        let fields = [
            ("status", "running"),
            ("run", run),
            ("step", &so_far.step),
            ("stdout", &so_far.stdout),
            ("stderr", &stderr),
            ("hint", &hint),
        ];
        for (name, text) in fields {
            report.add(name, text);
        }
        let mut answer = CallToolResult::success(vec![ContentBlock::text(report.to_string())]);
        answer.structured_content = Some(report.fields.into_iter().collect());
        answer
    }
}
