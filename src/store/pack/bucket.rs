//! Stores packs as objects in S3. The endpoint, region and credentials come from the standard `AWS_*` variables.

use std::io;
use std::sync::Arc;

use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::{ClientConfigKey, GetOptions, ObjectStore, ObjectStoreExt, RetryConfig, WriteMultipart};
use tokio_util::io::StreamReader;

use super::{Bytes, StoreError};
use crate::config::BucketUrl;
use crate::model::Name;

const RETRY_FOR: std::time::Duration = std::time::Duration::from_secs(20);
/// S3 allows 10,000 parts per object, so this limits a pack to 160 GB.
const PART_BYTES: usize = 16 << 20;
const PARTS_UNDER_WAY: usize = 2;

pub struct Bucket {
    client: Arc<AmazonS3>,
    url: BucketUrl,
}

pub struct Writer {
    client: Arc<AmazonS3>,
    path: Path,
    /// Holds the whole pack for as long as it is small enough to upload in one request.
    buffer: Vec<u8>,
    parts: Option<WriteMultipart>,
}

impl From<object_store::Error> for StoreError {
    fn from(error: object_store::Error) -> Self {
        Self::Bucket(error.into())
    }
}

impl Bucket {
    pub fn open(url: &BucketUrl) -> Result<Self, StoreError> {
        let builder = AmazonS3Builder::from_env().with_bucket_name(url.bucket());
        let is_plain =
            std::env::vars().any(|(name, value)| name.starts_with("AWS_ENDPOINT") && value.starts_with("http:"));
        let builder = builder
            .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::AllowHttp), is_plain.to_string())
            // A download is as slow as its reader, so the overall timeout is long and only a stalled read fails.
            .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), "1day")
            .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::ReadTimeout), "60s")
            // Long enough for S3 to scale up after it has answered SlowDown.
            .with_retry(RetryConfig { max_retries: 12, retry_timeout: RETRY_FOR, ..RetryConfig::default() });
        Ok(Self { client: builder.build()?.into(), url: url.clone() })
    }

    pub fn location(&self) -> String {
        self.url.trim_end_matches('/').to_owned()
    }

    fn path(&self, pack: &Name) -> Path {
        Path::from(format!("{}/{pack}", self.url.prefix()))
    }

    pub async fn read(&self, pack: &Name, offset: u64, size: u64) -> Result<Bytes, StoreError> {
        let options = GetOptions { range: Some((offset..offset + size).into()), ..GetOptions::default() };
        match self.client.get_opts(&self.path(pack), options).await {
            Err(error @ object_store::Error::NotFound { .. }) => Err(io::Error::from(error).into()),
            found => Ok(Box::new(StreamReader::new(found?.into_stream().map_err(io::Error::from)))),
        }
    }

    pub fn write(&self, pack: &Name) -> super::Writer {
        super::Writer::Bucket(Writer {
            client: self.client.clone(),
            path: self.path(pack),
            buffer: Vec::new(),
            parts: None,
        })
    }

    pub async fn remove(&self, pack: &Name) -> Result<(), StoreError> {
        match self.client.delete(&self.path(pack)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            removed => Ok(removed?),
        }
    }
}

impl Writer {
    pub async fn append(&mut self, data: &[u8]) -> Result<(), StoreError> {
        if self.parts.is_none() && self.buffer.len() + data.len() > PART_BYTES {
            let upload = self.client.put_multipart(&self.path).await?;
            let parts = self.parts.insert(WriteMultipart::new_with_chunk_size(upload, PART_BYTES));
            parts.put(std::mem::take(&mut self.buffer).into());
        }
        match &mut self.parts {
            Some(parts) => parts.wait_for_capacity(PARTS_UNDER_WAY).await.map(|()| parts.write(data))?,
            None => self.buffer.extend_from_slice(data),
        }
        Ok(())
    }

    /// Completes the upload. A multipart upload cannot be truncated to `length`, but no reader goes past that length.
    pub async fn finish(mut self, length: u64) -> Result<(), StoreError> {
        self.buffer.truncate(length as usize);
        if length > 0 {
            match self.parts.take() {
                Some(parts) => parts.finish().await?,
                None => self.client.put(&self.path, std::mem::take(&mut self.buffer).into()).await?,
            };
        }
        Ok(())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if let Some(unfinished) = self.parts.take() {
            tokio::spawn(unfinished.abort());
        }
    }
}
