//! One job in one sandbox, from its first frame to its verdict.

mod capture;
mod compressed;
mod exchange;
mod file_filter;
mod hint;
mod input;
mod mask;
mod message;
mod outputs;
mod tools;
mod verdict;

use secrecy::SecretSlice;
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::io::AsyncBufRead;
use tokio_util::sync::CancellationToken;

use crate::model::{ModuleName, Run, SecretName, Status};
use crate::sandbox::link::LinkError;
use crate::sandbox::protocol::{Breach, Home};
use crate::sandbox::{Fate, Sandbox, Spec};
use crate::store::{PackWriter, StoreError};
use crate::updates::Updates;
use exchange::{Exchange, Interruption};
pub use input::{Earlier, Input, Source};
pub use mask::{MIN_SECRET_BYTES, Mask};
pub use tools::{Request, Tools};

#[derive(Default)]
pub struct Job {
    pub code: String,
    pub program: Program,
    pub inputs: Vec<Input>,
    pub modules: Vec<(ModuleName, String)>,
    pub secrets: Vec<Secret>,
    /// Made from the secrets.
    pub mask: Mask,
    pub has_network: bool,
    /// Set in a session.
    pub earlier: Option<Earlier>,
    pub extras: Extras,
}

/// What comes of hooks and actions.
#[derive(Default)]
pub struct Extras {
    /// By name, beside the code's own file.
    pub files: Vec<(&'static str, String)>,
    pub stdin: Option<String>,
    pub arguments: Vec<String>,
    pub variables: BTreeMap<String, String>,
    pub home: Option<Home>,
    /// Secrets that the job is not given, and must not show either.
    pub also_masked: Arc<[Secret]>,
    pub tools: Option<Arc<dyn Tools>>,
    /// How much of stdout is kept, where that is an answer and so must be whole.
    pub answer_bytes: Option<usize>,
}

/// What a job's code is.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Program {
    #[default]
    Script,
    /// A script that may have a top-level `return`.
    Function,
    /// The stdin of this command.
    Command(Vec<String>),
    /// A file of this name, for another language's interpreter.
    Foreign { interpreter: &'static [&'static str], file: &'static str },
}

#[derive(Clone)]
pub struct Secret {
    pub name: SecretName,
    /// The variable then holds the path of a file with the value.
    pub is_file: bool,
    pub value: SecretSlice<u8>,
}

pub type ByteStream = Box<dyn AsyncBufRead + Send + Unpin>;

/// Whoever waits for a run.
pub struct Caller {
    /// The bytes of the inputs that it sends itself, end to end.
    pub input_bytes: ByteStream,
    pub updates: Updates,
    pub cancel: CancellationToken,
}

impl Caller {
    /// One that sends nothing and listens to nothing.
    pub fn silent(cancel: CancellationToken) -> Self {
        Self { input_bytes: Box::new(tokio::io::empty()), updates: Updates::default(), cancel }
    }
}

/// Is told whether a job leaves the processors idle, so that another can use them.
pub trait Activity: Sync {
    fn set_waiting(&self, is_waiting: bool);
}

/// What has become of a sandbox after a job.
pub enum Afterwards {
    Reusable(Box<Sandbox>),
    /// Destroyed although its job ended well, so more jobs are likely to need one like it.
    WornOut(Box<Spec>),
    Destroyed,
}

/// Fills in the run, with its outputs safely on disk.
pub async fn execute(
    mut sandbox: Sandbox,
    job: &Job,
    run: &mut Run,
    mut pack: PackWriter,
    caller: &mut Caller,
    slot: &dyn Activity,
) -> Result<Afterwards, StoreError> {
    sandbox.link.tunnels.desk = job.extras.tools.clone().map(tools::desk);
    let mut exchange = Exchange::new(&mut sandbox.link, job, run, &mut pack, caller, slot);
    let interruption = exchange.converse().await.err();
    let mut facts = exchange.finish();
    facts.setback = sandbox.link.tunnels.take_setback();
    let is_whole = interruption.is_none() && (job.earlier.is_none() || facts.ended.is_kept);
    let is_slow_to_wipe = facts.done.as_ref().is_some_and(|done| done.is_slow_to_wipe);
    match interruption {
        None => {}
        Some(Interruption::Store(error)) => return Err(error),
        Some(Interruption::CallerGone) => facts.stopped_as = Some(Status::Cancelled),
        Some(Interruption::SlowInputs) => facts.had_slow_inputs = true,
        Some(Interruption::Link(error)) => {
            let has_died = matches!(error, LinkError::Closed | LinkError::Broken(_));
            let mut why = sandbox.explain(&error);
            match if has_died { sandbox.fate().await } else { Fate::Other(None) } {
                Fate::OutOfMemory => facts.ended.breach = Some(Breach::Memory),
                Fate::OutOfStorage => facts.ended.breach = Some(Breach::Storage),
                Fate::Other(cause) => why = cause.unwrap_or(why),
            }
            facts.broken_link = Some(job.mask.text(&why).into_owned());
        }
    }
    verdict::decide(run, job, facts, &sandbox.scratch);
    pack.finish(run.output_bytes()).await?;
    Ok(if !is_whole || !matches!(run.summary.status, Status::Succeeded | Status::Failed) {
        Afterwards::Destroyed
    } else if is_slow_to_wipe {
        Afterwards::WornOut(sandbox.spec.into())
    } else {
        Afterwards::Reusable(sandbox.into())
    })
}
