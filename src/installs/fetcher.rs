//! Finds a package in an environment's indexes. This is what all runs share: connections, pages and files.

use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use tokio::io::AsyncReadExt;
use tokio::sync::OnceCell;
use tokio::time::Instant;
use tokio_util::io::StreamReader;
use url::Url;

use super::cache::Cache;
use super::page::{self, PackageFile};
use super::upstream::{Upstream, failed, hide_url};
use crate::config::downloads;
use crate::context::Context;
use crate::definitions::ResolvedEnvironment;
use crate::images::{Access, Images};
use crate::model::{Name, Problem};

const PAGE_IS_FRESH_FOR: Duration = Duration::from_secs(600);
const CACHED_PAGES: usize = 128;
const MAX_PAGE_BYTES: u64 = 16 << 20;

pub struct Fetcher {
    images: Arc<Images>,
    hosts_indexes: OnceCell<Vec<Arc<Upstream>>>,
    /// By the index's owner and the page's address.
    pages: quick_cache::sync::Cache<(Option<Name>, Url), Page>,
    pub cache: Cache,
}

#[derive(Clone)]
struct Page {
    files: Arc<[PackageFile]>,
    fetched_at: Instant,
}

/// A package's files, in the first index that has any.
pub struct Found {
    pub upstream: Arc<Upstream>,
    pub files: Arc<[PackageFile]>,
}

impl Fetcher {
    pub fn new(context: &Context, images: &Arc<Images>) -> Self {
        let pages = quick_cache::sync::Cache::new(CACHED_PAGES);
        Self { images: images.clone(), hosts_indexes: OnceCell::new(), pages, cache: Cache::new(context) }
    }

    pub async fn own_indexes(
        &self,
        workspace: &Name,
        environment: &ResolvedEnvironment,
    ) -> Result<Vec<Arc<Upstream>>, Problem> {
        let Access { indexes, .. } = self.images.recipes.index_access(workspace, environment).await?;
        let upstreams = indexes.into_iter().map(|(index, password)| {
            let credentials = password.map(|password| (index.username().to_owned(), password));
            Upstream::new(&index.url, Some(workspace), credentials).map(Arc::new)
        });
        upstreams.collect()
    }

    /// Searches in the order that builds use, so that a public package cannot replace a private one.
    pub async fn find(&self, own_indexes: &[Arc<Upstream>], package: &str) -> Result<Option<Found>, Problem> {
        match self.find_among(own_indexes, package).await? {
            None => {
                self.find_among(self.hosts_indexes.get_or_try_init(|| self.read_hosts_indexes()).await?, package).await
            }
            found => Ok(found),
        }
    }

    pub async fn forget(&self, workspace: &Name) {
        self.pages.retain(|(owner, _), _| owner.as_ref() != Some(workspace));
        self.cache.forget(workspace).await;
    }

    async fn read_hosts_indexes(&self) -> Result<Vec<Arc<Upstream>>, Problem> {
        let default = match downloads::default_index() {
            Some(url) => url,
            None => self.images.public_index().await?,
        };
        let extra = downloads::extra_indexes().unwrap_or_default();
        extra.split_whitespace().chain([&*default]).map(|url| Upstream::new(url, None, None).map(Arc::new)).collect()
    }

    async fn find_among(&self, indexes: &[Arc<Upstream>], package: &str) -> Result<Option<Found>, Problem> {
        for upstream in indexes {
            let files = self.files_of(upstream, package).await?;
            if !files.is_empty() {
                return Ok(Some(Found { upstream: upstream.clone(), files }));
            }
        }
        Ok(None)
    }

    async fn files_of(&self, upstream: &Upstream, package: &str) -> Result<Arc<[PackageFile]>, Problem> {
        let url = upstream.url.join(&format!("{package}/")).map_err(|error| failed(&error))?;
        let key = (upstream.owner.clone(), url);
        let known = self.pages.get(&key);
        if let Some(page) = known.as_ref().filter(|page| page.fetched_at.elapsed() < PAGE_IS_FRESH_FOR) {
            return Ok(page.files.clone());
        }
        match fetch_page(upstream, &key.1).await {
            Ok(files) => {
                self.pages.insert(key, Page { files: files.clone(), fetched_at: Instant::now() });
                Ok(files)
            }
            // While an index is down, what has been installed from it before can still be installed.
            Err(problem) => known.map(|page| page.files).ok_or(problem),
        }
    }
}

async fn fetch_page(upstream: &Upstream, url: &Url) -> Result<Arc<[PackageFile]>, Problem> {
    let Some(response) = upstream.get(url).await? else { return Ok(Arc::default()) };
    let address = response.url().clone();
    let chunks = response.bytes_stream().map_err(|error| std::io::Error::other(hide_url(error)));
    let mut html = Vec::new();
    StreamReader::new(chunks).take(MAX_PAGE_BYTES).read_to_end(&mut html).await.map_err(|error| failed(&error))?;
    let files = tokio::task::spawn_blocking(move || page::read(&String::from_utf8_lossy(&html), &address));
    Ok(files.await.map_err(|panic| failed(&panic))?.into())
}
