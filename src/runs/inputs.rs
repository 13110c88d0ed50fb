//! From the inputs that a request names to their bytes.

use std::collections::HashMap;
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::records::Records;
use super::uploads::Uploads;
use crate::auth::Actor;
use crate::context::Context;
use crate::model::{
    Code, InputRequest, MAX_FILES, MAX_RECORDED_INPUTS, Name, PathSet, Problem, RecordedInput, RelativePath,
    RunSummary, Size, decode_base64,
};
use crate::runner::{Input, Job, Source};
use crate::store::OutputIndex;

/// The limit for inputs whose content is in the request itself, since that stays in memory while the run is queued.
const MAX_GIVEN_BYTES: Size = Size::megabytes(8);

/// A source, its size and its checksum.
type Content = (Source, u64, Option<String>);

/// The earlier runs that inputs come from, so that each record is read once.
type Packs = HashMap<Name, (RunSummary, Arc<OutputIndex>)>;

pub struct InputResolver {
    pub context: Arc<Context>,
    pub uploads: Arc<Uploads>,
    pub records: Arc<Records>,
}

/// Call this before the requests are resolved, and `complete_records` afterwards.
pub fn begin_records(requests: &[InputRequest]) -> Vec<RecordedInput> {
    let record = |InputRequest { file, run, path, .. }: &InputRequest| RecordedInput {
        name: String::new(),
        size: None,
        file: file.clone(),
        run: run.clone(),
        path: path.clone(),
    };
    requests.iter().take(MAX_RECORDED_INPUTS).map(record).collect()
}

pub fn complete_records(records: Vec<RecordedInput>, job: &Job) -> Vec<RecordedInput> {
    let complete = |(record, input): (RecordedInput, &Input)| {
        let slash = if matches!(input.source, Source::Folder) { "/" } else { "" };
        let size = (!matches!(input.source, Source::Held(_))).then_some(input.size);
        RecordedInput { name: format!("{}{slash}", job.mask.text(&input.name)), size, ..record }
    };
    records.into_iter().zip(&job.inputs).map(complete).collect()
}

impl InputResolver {
    pub async fn resolve(&self, actor: &Actor, requests: Vec<InputRequest>) -> Result<Vec<Input>, Problem> {
        check_names(&requests)?;
        let mut inputs = Vec::new();
        let mut packs = Packs::new();
        let mut given_bytes = 0;
        for request in requests {
            let name = request.name.clone();
            let (source, size, sha256) = self.content(actor, request, &mut packs).await?;
            given_bytes += if matches!(source, Source::Given(_)) { size } else { 0 };
            if Size(given_bytes) > MAX_GIVEN_BYTES {
                let message = format!("inputs given as `text` or `base64` take more than {MAX_GIVEN_BYTES}");
                return Err(Problem::new(Code::LimitExceeded, message, "Upload them, and name each by `file`."));
            }
            inputs.push(Input { name, size, sha256: sha256.map(Into::into).unwrap_or_default(), source });
        }
        Ok(inputs)
    }

    async fn content(&self, actor: &Actor, request: InputRequest, packs: &mut Packs) -> Result<Content, Problem> {
        let InputRequest { name, file, run, path, text, base64, size, sha256, folder } = request;
        let what = format!("the input {:?}", &*name);
        let given = |bytes: Vec<u8>| {
            let size = bytes.len() as u64;
            let sha256 = hex::encode(Sha256::digest(&bytes));
            (Source::Given(bytes.into()), size, Some(sha256))
        };
        Ok(match (file, run, path, text, base64, size, sha256, folder) {
            (Some(id), None, None, None, None, None, None, false) => {
                let (info, bytes) = self.uploads.get(actor, &id).await?;
                (Source::Stored(bytes), info.size, Some(info.sha256))
            }
            (None, Some(id), Some(path), None, None, None, None, false) => {
                self.earlier_output(actor, id, &path, packs).await?
            }
            (None, None, None, Some(text), None, None, None, false) => given(text.into_bytes()),
            (None, None, None, None, Some(digits), None, None, false) => given(decode_base64(digits, &what)?),
            (None, None, None, None, None, Some(size), None, false) => (Source::Caller, size, None),
            (None, None, None, None, None, None, Some(sha256), false) => (Source::Held(String::new()), 0, Some(sha256)),
            (None, None, None, None, None, None, None, true) => (Source::Folder, 0, None),
            _ => {
                let hint = "Give exactly one of `file`, `run` with `path`, `text` and `base64`.";
                return Err(Problem::invalid(format!("{what} has no source, or more than one"), hint));
            }
        })
    }

    async fn earlier_output(
        &self,
        actor: &Actor,
        id: Name,
        path: &RelativePath,
        packs: &mut Packs,
    ) -> Result<Content, Problem> {
        if !packs.contains_key(&id) {
            let run = self.records.find_summary(actor, &id).await?;
            let index = self.context.store.output_index(&run).await?;
            packs.insert(id.clone(), (run, index));
        }
        let (run, index) = &packs[&id];
        let (output, offset) = index.find(run, path)?;
        Ok((
            Source::Stored(self.context.store.slice(&id, *offset, output.size)),
            output.size,
            Some(output.sha256.clone()),
        ))
    }
}

fn check_names(inputs: &[InputRequest]) -> Result<(), Problem> {
    if inputs.len() > MAX_FILES {
        let message = format!("a run takes at most {MAX_FILES} input files");
        return Err(Problem::new(Code::LimitExceeded, message, "Put the files into one archive."));
    }
    let mut names = PathSet::default();
    inputs.iter().try_for_each(|input| names.insert(&input.name)).map_err(|name| {
        Problem::invalid(
            format!("two inputs are both named {name:?}"),
            "Rename one, or pass the folders that hold them.",
        )
    })
}

pub(super) fn check_total(inputs: &[Input], storage: Size) -> Result<(), Problem> {
    let total = Size(inputs.iter().map(|input| input.size).fold(0, u64::saturating_add));
    if total > storage {
        let message = format!("the inputs take {total}, which is more than the storage cap of {storage}");
        return Err(Problem::new(Code::LimitExceeded, message, "Pass less, or ask for more storage."));
    }
    Ok(())
}
