//! The list of a save's files, and of where their content is stored.

use std::collections::HashMap;
use std::io;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;

use crate::guest::protocol::{Entry, EntryKind};
use crate::model::{Folders, Name, SessionFile, SessionKey};
use crate::runner::input::SessionHistory;
use crate::store::{Save, Store, StoreError};

#[derive(Default, Serialize, Deserialize)]
pub struct Manifest {
    /// A folder comes before its content.
    pub(super) entries: Vec<Entry>,
    /// By stamp.
    pub(super) places: HashMap<String, Place>,
    pub history: SessionHistory,
    /// What the session's first run began by importing.
    pub libraries: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    /// An index into the save's `files`.
    pub pack: usize,
    pub offset: u64,
    pub size: u64,
}

impl Manifest {
    pub async fn read(store: &Store, key: &SessionKey, save: &Save) -> Result<Self, StoreError> {
        let mut json = Vec::new();
        store.read_sealed_pack(&save.state, save.variable_bytes..save.state.size).await?.read_to_end(&mut json).await?;
        let parsed = tokio::task::spawn_blocking(move || serde_json::from_slice::<Self>(&json)).await;
        let mut manifest = parsed.map_err(io::Error::from)?.map_err(io::Error::from)?;
        if save.chat != key.chat {
            manifest.move_chat(&key.workspace, &save.chat, &key.chat);
        }
        Ok(manifest)
    }

    /// Gives a fork the folders of its own chat. The old name becomes a link, since variables may hold paths.
    fn move_chat(&mut self, workspace: &Name, old_chat: &Name, new_chat: &Name) {
        let old = Folders::of_chat(workspace, old_chat);
        let new = Folders::of_chat(workspace, new_chat);
        let moved = |path: &str| match path.strip_prefix(&old) {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => format!("{new}{rest}"),
            _ => path.to_owned(),
        };
        // An earlier fork may have left a link of the new name.
        self.entries.retain(|entry| entry.path != new);
        for entry in &mut self.entries {
            entry.path = moved(&entry.path);
            if let EntryKind::Link { target } = &mut entry.kind {
                *target = moved(target);
            }
        }
        self.history.change_paths(moved);
        self.entries.push(Entry { path: old, mode: 0o777, is_roots: true, kind: EntryKind::Link { target: new } });
    }

    pub(super) fn place_of(&self, entry: &Entry) -> Option<Place> {
        let EntryKind::File { stamp, .. } = &entry.kind else { return None };
        self.places.get(stamp).copied()
    }

    /// The files in the working folders, other than those that could not be outputs because of their names.
    pub fn working_files(&self, key: &SessionKey) -> impl Iterator<Item = (SessionFile, Place)> {
        let chat_folder = format!("{}/", Folders::of_chat(&key.workspace, &key.chat));
        self.entries.iter().filter_map(move |entry| {
            let place = self.place_of(entry)?;
            let (message, rest) = entry.path.strip_prefix(&chat_folder)?.split_once('/')?;
            let path = percent_decode_str(rest.strip_prefix("output/")?).decode_utf8().ok()?.parse().ok()?;
            Some((SessionFile { message: message.parse().ok()?, path, size: place.size }, place))
        })
    }
}
