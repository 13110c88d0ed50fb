//! The pods that this replica holds, each with the latest word on it from one watch over all.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use k8s_openapi::api::core::v1::Pod;
use kube::api::DeleteParams;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::phase::{self, Phase};
use crate::engine::Tail;
use crate::sandbox::backend::{Enclosure, Fate};

/// A node reports a container's end a second or two after its stream has closed.
const WORD_WAIT: Duration = Duration::from_secs(10);
/// What a pod sent before its end may still be on its way.
const LAST_WORDS_WAIT: Duration = Duration::from_secs(2);

pub struct Pods {
    pub api: Api<Pod>,
    held: Mutex<HashMap<String, Entry>>,
}

struct Entry {
    phase: watch::Sender<Phase>,
    cut: CancellationToken,
}

/// Dropping it deletes the pod.
pub struct Held {
    pods: Arc<Pods>,
    pub name: String,
    pub phase: watch::Receiver<Phase>,
    pub stderr: Tail,
    /// Cancelled once nothing more can come. The stream from a dead node would otherwise just stay silent.
    pub cut: CancellationToken,
}

impl Pods {
    pub fn watch(api: Api<Pod>, selector: &str) -> Arc<Self> {
        let mut events = watcher(api.clone(), watcher::Config::default().labels(selector)).default_backoff().boxed();
        let pods = Arc::new(Self { api, held: Mutex::default() });
        let watched = pods.clone();
        tokio::spawn(async move {
            while let Some(event) = events.next().await {
                match event {
                    Ok(watcher::Event::Apply(pod) | watcher::Event::InitApply(pod)) => {
                        watched.note(&pod, phase::of(&pod))
                    }
                    Ok(watcher::Event::Delete(pod)) => watched.note(&pod, phase::ended("its pod was deleted")),
                    Ok(_) => {}
                    Err(error) => tracing::warn!(%error, "the watch of the pods broke"),
                }
            }
        });
        pods
    }

    /// The first word of an end stands.
    fn note(&self, pod: &Pod, news: Phase) {
        let held = self.held.lock().unwrap();
        let Some(Entry { phase, cut }) = held.get(&pod.name_any()) else { return };
        if matches!(*phase.borrow(), Phase::Ended(_)) {
            return;
        }
        if matches!(news, Phase::Ended(_)) {
            let cut = cut.clone();
            tokio::spawn(async move {
                tokio::time::sleep(LAST_WORDS_WAIT).await;
                cut.cancel();
            });
        }
        phase.send_replace(news);
    }

    /// From before it exists, so that it is deleted even if the cluster's answer is cut off.
    pub fn hold(self: &Arc<Self>, name: String) -> Held {
        let ((sender, phase), cut) = (watch::channel(Phase::Waiting(None)), CancellationToken::new());
        self.held.lock().unwrap().insert(name.clone(), Entry { phase: sender, cut: cut.clone() });
        Held { pods: self.clone(), name, phase, stderr: Tail::default(), cut }
    }

    pub fn holds(&self, name: &str) -> bool {
        self.held.lock().unwrap().contains_key(name)
    }

    /// At once, even where its node can no longer confirm it.
    pub async fn delete(&self, name: &str) -> kube::Result<()> {
        match self.api.delete(name, &DeleteParams::default().grace_period(0)).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            deleted => deleted.map(drop),
        }
    }
}

impl Enclosure for Held {
    fn stderr(&self) -> String {
        self.stderr.text()
    }

    fn has_ended(&self) -> bool {
        matches!(*self.phase.borrow(), Phase::Ended(_))
    }

    fn fate(&mut self) -> BoxFuture<'_, Fate> {
        Box::pin(async {
            let ended = self.phase.wait_for(|phase| matches!(phase, Phase::Ended(_)));
            match tokio::time::timeout(WORD_WAIT, ended).await.as_ref().map(Result::as_deref) {
                Ok(Ok(Phase::Ended(fate))) => fate.clone(),
                _ => Fate::Other(None),
            }
        })
    }
}

impl Drop for Held {
    /// One that this fails to delete goes with the next sweep.
    fn drop(&mut self) {
        let (pods, name) = (self.pods.clone(), std::mem::take(&mut self.name));
        pods.held.lock().unwrap().remove(&name);
        self.cut.cancel();
        tokio::spawn(async move { pods.delete(&name).await });
    }
}
