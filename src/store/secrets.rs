//! Secrets, encrypted under a key that is kept apart from the database.

use std::io::Write;

use chacha20poly1305::aead::{Aead, Generate, Key, KeyInit, Payload};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};
use hmac::Hmac;
use secrecy::{ExposeSecret, SecretSlice};
use sha2::Sha256;

use super::{Store, StoreError};
use crate::model::{AuditEntry, Name, SecretInfo, SecretName, Time};

const NONCE_BYTES: usize = 24;

impl Store {
    pub async fn set_secret(
        &self,
        workspace: &Name,
        name: &str,
        value: &SecretSlice<u8>,
        audit: AuditEntry,
    ) -> Result<Time, StoreError> {
        let updated_at = Time::now();
        let query = "INSERT INTO secrets (workspace, name, sealed, updated_at) VALUES ($1, $2, $3, $4)
                     ON CONFLICT (workspace, name) DO UPDATE SET sealed = $3, updated_at = $4";
        let query =
            sqlx::query(query).bind(&**workspace).bind(name).bind(self.seal(workspace, name, value.expose_secret())?);
        let mut transaction = self.begin_audited(&[audit]).await?;
        query.bind(updated_at.0.to_string()).execute(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(updated_at)
    }

    pub async fn add_secret_if_missing(
        &self,
        workspace: &Name,
        name: &str,
        value: &SecretSlice<u8>,
    ) -> Result<(), StoreError> {
        let query = sqlx::query(
            "INSERT INTO secrets (workspace, name, sealed, updated_at)
                         VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
        )
        .bind(&**workspace);
        let query =
            query.bind(name).bind(self.seal(workspace, name, value.expose_secret())?).bind(Time::now().0.to_string());
        query.execute(&self.database).await?;
        Ok(())
    }

    pub(super) fn seal(&self, workspace: &str, name: &str, value: &[u8]) -> Result<String, StoreError> {
        self.make_key_if_missing()?;
        let nonce = XNonce::generate();
        let payload = Payload { msg: value, aad: &label(workspace, name) };
        let sealed = self.cipher()?.encrypt(&nonce, payload).expect("secrets are far below the cipher's limit");
        Ok(hex::encode(nonce) + &hex::encode(sealed))
    }

    pub async fn secret(&self, workspace: &Name, name: &str) -> Result<Option<SecretSlice<u8>>, StoreError> {
        let query = sqlx::query_scalar::<_, String>("SELECT sealed FROM secrets WHERE workspace = $1 AND name = $2");
        let sealed = query.bind(&**workspace).bind(name).fetch_optional(&self.database).await?;
        sealed.map(|sealed| self.unseal(workspace, name, &sealed)).transpose()
    }

    pub(super) fn unseal(&self, workspace: &str, name: &str, sealed: &str) -> Result<SecretSlice<u8>, StoreError> {
        let opened = self.cipher().ok().and_then(|cipher| open(&cipher, workspace, name, sealed));
        opened.ok_or_else(|| StoreError::Unseal(name.to_owned()))
    }

    /// Lists a workspace's secrets. The signing keys of hooks and actions are in the same table, but are left out
    /// because their names, such as `hook:NAME`, are not valid secret names.
    pub async fn secrets(&self, workspace: &Name) -> Result<Vec<SecretInfo>, StoreError> {
        let query = sqlx::query_as("SELECT name, updated_at FROM secrets WHERE workspace = $1 ORDER BY name");
        let rows: Vec<(String, String)> = query.bind(&**workspace).fetch_all(&self.database).await?;
        let info = |(name, time): (String, String)| {
            Some(SecretInfo { name: name.parse().ok()?, updated_at: Time(time.parse().ok()?) })
        };
        Ok(rows.into_iter().filter_map(info).collect())
    }

    pub async fn delete_secret(
        &self,
        workspace: &Name,
        name: &SecretName,
        audit: AuditEntry,
    ) -> Result<(), StoreError> {
        let delete = async {
            let mut transaction = self.begin_audited(&[audit]).await?;
            let query = sqlx::query("DELETE FROM secrets WHERE workspace = $1 AND name = $2");
            query.bind(&**workspace).bind(&**name).execute(&mut *transaction).await?;
            Ok(transaction.commit().await?)
        };
        self.erasing(delete).await?;
        self.clear_wal().await;
        Ok(())
    }

    /// For signatures that every replica can check. Its key is the text of the encryption key, and so not that key.
    pub fn signer(&self) -> Result<Hmac<Sha256>, StoreError> {
        self.make_key_if_missing()?;
        Hmac::new_from_slice(std::fs::read(&self.key_file)?.trim_ascii()).map_err(|_| StoreError::Key)
    }

    pub(super) fn cipher(&self) -> Result<XChaCha20Poly1305, StoreError> {
        cipher(&std::fs::read(&self.key_file)?)
    }

    /// Generates the key on first use. It is fully on disk before anything is encrypted with it,
    /// and never replaces a key.
    fn make_key_if_missing(&self) -> std::io::Result<()> {
        self.keep_key(&hex::encode(Key::<XChaCha20Poly1305>::generate()))
    }

    /// Writes the key file, unless it already exists.
    pub(super) fn keep_key(&self, digits: &str) -> std::io::Result<()> {
        if self.key_file.exists() {
            return Ok(());
        }
        let folder = self.key_file.with_file_name("");
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        writeln!(file, "{digits}")?;
        file.as_file().sync_all()?;
        match file.persist_noclobber(&self.key_file) {
            Err(refusal) if refusal.error.kind() != std::io::ErrorKind::AlreadyExists => Err(refusal.error),
            _ => std::fs::File::open(folder)?.sync_all(),
        }
    }
}

pub(super) fn cipher(digits: &[u8]) -> Result<XChaCha20Poly1305, StoreError> {
    let key = hex::decode(digits.trim_ascii()).ok();
    key.and_then(|key| XChaCha20Poly1305::new_from_slice(&key).ok()).ok_or(StoreError::Key)
}

pub(super) fn open(cipher: &XChaCha20Poly1305, workspace: &str, name: &str, sealed: &str) -> Option<SecretSlice<u8>> {
    let sealed = hex::decode(sealed).ok()?;
    let (nonce, msg) = sealed.split_first_chunk::<NONCE_BYTES>()?;
    cipher.decrypt(nonce.into(), Payload { msg, aad: &label(workspace, name) }).ok().map(Into::into)
}

/// The associated data for a secret's encryption. It prevents a row from being moved to another name or workspace.
fn label(workspace: &str, name: &str) -> Vec<u8> {
    format!("{workspace}/{name}").into_bytes()
}
