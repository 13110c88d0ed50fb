//! Lists and reads the files in a session's working folders. They come from its save, so no session has to wake.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use quick_cache::sync::Cache;
use reqwest::Method;
use tokio::io::AsyncRead;
use tokio::sync::OwnedMutexGuard;
use tokio_util::io::ReaderStream;

use super::directory::{Found, Sessions};
use super::saver::Saver;
use super::table::SessionHandle;
use super::waker::digests;
use crate::auth::Actor;
use crate::context::Context;
use crate::definitions::{Definitions, OwnResources, give_resources};
use crate::model::{Code, Name, Page, Paging, Problem, RelativePath, SessionFile};
use crate::runner::saves::{Manifest, Place};
use crate::runner::{ByteStream, Content, FileFilter, Job, Mask};
use crate::store::Save;

const CHUNK_BYTES: usize = 256 << 10;
const CACHED_INDEXES: usize = 4;

/// By `MESSAGE/PATH`, with any secret in the path masked.
type Index = BTreeMap<String, (SessionFile, Place)>;

pub struct SessionFiles {
    context: Arc<Context>,
    definitions: Arc<Definitions>,
    sessions: Arc<Sessions>,
    saver: Arc<Saver>,
    /// By the pack that holds the manifest, so that fetching many files parses it once.
    indexes: Cache<Name, Arc<Index>>,
}

/// A save whose files may be shown, with the job whose secrets must be masked in them.
struct Readable {
    save: Save,
    index: Arc<Index>,
    job: Job,
    lock: OwnedMutexGuard<()>,
}

impl SessionFiles {
    pub(in crate::runs) fn new(
        context: &Arc<Context>,
        definitions: &Arc<Definitions>,
        sessions: &Arc<Sessions>,
        saver: &Arc<Saver>,
    ) -> Self {
        Self {
            context: context.clone(),
            definitions: definitions.clone(),
            sessions: sessions.clone(),
            saver: saver.clone(),
            indexes: Cache::new(CACHED_INDEXES),
        }
    }

    /// Await this to its end.
    pub async fn list(
        &self,
        actor: &Actor,
        chat: Name,
        agent: Option<Name>,
        paging: Paging,
    ) -> Result<Page<SessionFile>, Problem> {
        let session = match self.sessions.find(actor, &chat, agent.clone()).await? {
            Found::Here(session) => session,
            Found::Elsewhere(owner) => {
                let path = format!("sessions/{chat}/files?{}", query("agent", &agent));
                return self.sessions.forwarder.forward(&owner, owner.client.call(Method::GET, &path, &paging)).await;
            }
        };
        let size = paging.size()?;
        let index = self.readable(actor, &session).await?.index;
        let after = paging.cursor.unwrap_or_default();
        let later = index.range(after.clone()..).filter(|(key, _)| **key != after).take(size + 1);
        Ok(Page::first_of(later.map(|(_, (file, _))| file.clone()).collect(), size, key_of))
    }

    /// Await this to its end. Without a `message`, the file is that of the current working folder.
    pub async fn read(
        &self,
        actor: &Actor,
        chat: Name,
        agent: Option<Name>,
        message: Option<Name>,
        path: RelativePath,
    ) -> Result<Content, Problem> {
        let session = match self.sessions.find(actor, &chat, agent.clone()).await? {
            Found::Here(session) => session,
            Found::Elsewhere(owner) => {
                let path = utf8_percent_encode(&path, NON_ALPHANUMERIC);
                let url =
                    format!("sessions/{chat}/files/{path}?{}&{}", query("agent", &agent), query("message", &message));
                let bytes = self.sessions.forwarder.forward(&owner, owner.client.download(&url)).await?;
                return Ok(chunks_of(bytes));
            }
        };
        let terms = session.terms();
        let Readable { save, index, job, lock } = self.readable(actor, &session).await?;
        let message = message.unwrap_or(terms.info.message);
        let Some(&(_, place)) = index.get(&format!("{message}/{path}")) else {
            let message = format!("the session has no file {:?} in the folder of the message `{message}`", &*path);
            return Err(Problem::new(Code::NotFound, message, format!("`hotbed session files {chat}` lists them.")));
        };
        let bytes = self.open(&save, place).await?;
        let new_filter = || Mask::for_files(job.secrets.iter()).map(|mask| FileFilter::new(mask, terms.storage.0));
        let Some((first, second)) = new_filter().zip(new_filter()) else {
            return Ok(chunks_of(bytes));
        };
        let bytes_again = self.open(&save, place).await?;
        drop(lock);
        // Only the file's last byte may show that it must be withheld, so it is read once before any of it is sent.
        match first.apply_to(chunks_of(bytes)).try_for_each(|_| async { Ok(()) }).await {
            Ok(()) => Ok(second.apply_to(chunks_of(bytes_again))),
            Err(why) if why.kind() == io::ErrorKind::PermissionDenied => {
                let hint = "Write it again without the secret.";
                Err(Problem::new(Code::Forbidden, format!("{:?} is withheld: {why}", &*path), hint))
            }
            Err(error) => Err(crate::store::StoreError::from(error).into()),
        }
    }

    async fn open(&self, save: &Save, Place { pack, offset, size }: Place) -> Result<ByteStream, Problem> {
        if size == 0 {
            return Ok(Box::new(tokio::io::empty()));
        }
        Ok(self.context.store.read_sealed_pack(&save.files[pack], offset..offset + size).await?)
    }

    async fn readable(&self, actor: &Actor, session: &SessionHandle) -> Result<Readable, Problem> {
        if session.terms().live.is_some() {
            // Those routes take the files past the hooks.
            return Err(Problem::new(
                Code::Conflict,
                "the session is live",
                "Use `hotbed session shell`, or the route /v1/sessions/CHAT/live/file.",
            ));
        }
        let catalog = self.definitions.catalogs.get(&actor.workspace).await?;
        let environment = &catalog.environment(&session.terms().info.environment)?.definition;
        let mut job = Job::default();
        give_resources(&mut job, &catalog, &self.definitions.secrets, environment, OwnResources::default()).await?;
        let (lock, save) = self.saver.current_save(session, actor.lifetime()).await?;
        if !save.secrets.is_subset(&digests(&job.secrets)) {
            let message =
                "the session's files may hold a secret that has since been changed, which could not be masked";
            return Err(Problem::new(Code::Conflict, message, "Fetch the outputs of its runs instead."));
        }
        let make_index = async {
            let manifest = Manifest::read(&self.context.store, session.key(), &save).await?;
            let masked = manifest.working_files(session.key()).filter_map(|(file, place)| {
                let file = SessionFile { path: job.mask.text(&file.path).parse().ok()?, ..file };
                Some((key_of(&file), (file, place)))
            });
            Ok::<_, Problem>(Arc::new(masked.collect::<Index>()))
        };
        let index = self.indexes.get_or_insert_async(&save.state.id, make_index).await?;
        Ok(Readable { save, index, job, lock })
    }
}

fn key_of(file: &SessionFile) -> String {
    format!("{}/{}", file.message, file.path)
}

fn query(name: &str, value: &Option<Name>) -> String {
    value.as_ref().map(|value| format!("{name}={value}")).unwrap_or_default()
}

fn chunks_of(bytes: impl AsyncRead + Send + 'static) -> Content {
    ReaderStream::with_capacity(bytes, CHUNK_BYTES).boxed()
}
