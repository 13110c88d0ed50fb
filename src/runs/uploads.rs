//! Uploads, which any number of runs can then take as inputs.

use std::sync::Arc;

use sha2::{Digest, Sha256};
use tokio::io::AsyncBufReadExt;

use crate::auth::Actor;
use crate::context::Context;
use crate::definitions::Catalogs;
use crate::guest::link::STALL_TIMEOUT;
use crate::model::{Code, FileInfo, Name, Page, Paging, Problem, Size, Time};
use crate::runner::Caller;
use crate::sandboxes::Sandboxes;
use crate::store::{Allowance, Slice};

/// The free space is checked again after this many bytes, since other uploads fill the disk too.
const ROOM_CHECK_BYTES: u64 = 16 << 20;

pub struct Uploads {
    pub(super) context: Arc<Context>,
    pub(super) catalogs: Arc<Catalogs>,
    pub(super) sandboxes: Arc<Sandboxes>,
}

impl Uploads {
    /// `announced` is the size, if the caller gave one.
    /// Await this to its end, so that it can remove an upload that breaks off.
    pub async fn upload(&self, actor: &Actor, announced: Option<u64>, caller: Caller) -> Result<FileInfo, Problem> {
        self.check_upload(0, announced.unwrap_or(0))?;
        let id = Name::generate();
        let allowance = self.catalogs.get(&actor.workspace).await?.allowance(&self.context.store);
        check_quota(&allowance, announced.unwrap_or(0)).await?;
        self.context.store.begin_file(&actor.workspace, &actor.agent, &id).await?;
        let received = self.receive(actor, &id, caller, announced.is_none().then_some(&allowance)).await;
        if received.is_err() {
            self.context.store.delete_file(&id).await?;
        }
        received
    }

    async fn receive(
        &self,
        actor: &Actor,
        id: &Name,
        mut caller: Caller,
        allowance: Option<&Allowance>,
    ) -> Result<FileInfo, Problem> {
        let mut pack = self.context.store.write_pack(id);
        let mut digest = Sha256::new();
        let mut size = 0;
        let mut checked = 0;
        loop {
            let next =
                caller.cancel.run_until_cancelled(tokio::time::timeout(STALL_TIMEOUT, caller.input_bytes.fill_buf()));
            let Some(Ok(Ok(chunk))) = next.await else {
                return Err(Problem::invalid("the upload broke off, or came too slowly", "Send it again."));
            };
            let length = chunk.len();
            if length == 0 || size - checked >= ROOM_CHECK_BYTES {
                self.check_upload(size, length as u64)?;
                checked = size;
            }
            if length == 0 {
                break;
            }
            if let Some(allowance) = allowance {
                check_quota(allowance, length as u64).await?;
            }
            digest.update(chunk);
            pack.append(chunk).await?;
            caller.input_bytes.consume(length);
            size += length as u64;
        }
        pack.finish(size).await?;
        let sha256 = hex::encode(digest.finalize());
        let info = FileInfo { id: id.clone(), agent: actor.agent.clone(), size, sha256, created_at: Time::now() };
        self.context.store.finish_file(&info).await?;
        Ok(info)
    }

    fn check_upload(&self, written: u64, coming: u64) -> Result<(), Problem> {
        let most = self.context.config.ceiling().storage;
        if Size(written.saturating_add(coming)) > most {
            let message = format!("an upload has at most {most}, since no run could hold more");
            return Err(Problem::new(Code::TooLarge, message, "Split or compress the file."));
        }
        if coming > self.sandboxes.capacity.room_for_files() {
            let hint = "Delete uploads or runs, or ask the operator for more disk.";
            return Err(Problem::new(Code::TooLarge, "the service's disk has no room for the upload", hint));
        }
        Ok(())
    }

    pub async fn list(&self, actor: &Actor, paging: &Paging) -> Result<Page<FileInfo>, Problem> {
        let size = paging.size()?;
        let files = self
            .context
            .store
            .files(&actor.workspace, actor.agent.as_ref(), paging.cursor.as_deref(), size + 1)
            .await?;
        Ok(Page::first_of(files, size, |file| file.id.to_string()))
    }

    pub async fn get(&self, actor: &Actor, id: &Name) -> Result<(FileInfo, Slice), Problem> {
        let found = self.context.store.file(&actor.workspace, id).await?.filter(|file| actor.sees_work_of(&file.agent));
        let hint = "Upload the file, and use the id that comes back.";
        let info = found.ok_or_else(|| Problem::new(Code::NotFound, format!("there is no upload `{id}`"), hint))?;
        let bytes = self.context.store.slice(id, 0, info.size);
        Ok((info, bytes))
    }

    pub async fn delete(&self, actor: &Actor, id: &Name) -> Result<FileInfo, Problem> {
        let (info, _) = self.get(actor, id).await?;
        self.context.store.delete_file(id).await?;
        self.sandboxes.unmount(id);
        Ok(info)
    }
}

async fn check_quota(allowance: &Allowance, bytes: u64) -> Result<(), Problem> {
    allowance.take_for_file(bytes).await?.map_or(Ok(()), |shortage| Err(shortage.refuse("the upload")))
}
