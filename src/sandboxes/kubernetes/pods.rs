//! Tracks this replica's pods. A single watch on all of the store's pods keeps their phases up to date.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use k8s_openapi::api::core::v1::Pod;
use kube::api::DeleteParams;
use kube::runtime::watcher::Event;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::phase::{self, DELETED, Phase};
use crate::engine::Tail;
use crate::guest::{EndCause, Instance};

/// A node reports a container's end a second or two after its stream has closed.
const END_STATUS_WAIT: Duration = Duration::from_secs(10);
/// How long the stream stays open after a pod has ended, because the pod's last output may still be in transit.
const LAST_OUTPUT_WAIT: Duration = Duration::from_secs(2);

pub struct Pods {
    pub api: Api<Pod>,
    held: Mutex<HashMap<String, Entry>>,
    /// The pods that are waiting for cluster capacity. Other replicas' pods are included, because this replica's idle
    /// pods may be using the capacity that they need.
    lacking_room: Mutex<HashSet<String>>,
}

struct Entry {
    phase: watch::Sender<Phase>,
    cut: CancellationToken,
}

/// A handle to one of this replica's pods. Dropping it deletes the pod.
pub struct Held {
    pods: Arc<Pods>,
    pub name: String,
    pub phase: watch::Receiver<Phase>,
    pub stderr: Tail,
    /// Cancelled once no more output can arrive. Without it, the stream from a dead node would stay open and silent.
    pub cut: CancellationToken,
}

impl Pods {
    pub fn watch(api: Api<Pod>, selector: &str) -> Arc<Self> {
        let mut events = watcher(api.clone(), watcher::Config::default().labels(selector)).default_backoff().boxed();
        let pods = Arc::new(Self { api, held: Mutex::default(), lacking_room: Mutex::default() });
        let watched = pods.clone();
        tokio::spawn(async move {
            // When the watch restarts, it lists all pods again. These are the known pods that it has not listed yet.
            let mut unlisted = HashSet::new();
            while let Some(event) = events.next().await {
                match event {
                    Ok(Event::Init) => unlisted = watched.known(),
                    Ok(Event::Apply(pod) | Event::InitApply(pod)) => {
                        unlisted.remove(&pod.name_any());
                        watched.note(&pod.name_any(), phase::of(&pod));
                    }
                    Ok(Event::Delete(pod)) => watched.note(&pod.name_any(), phase::ended(DELETED)),
                    Ok(Event::InitDone) => unlisted.drain().for_each(|name| watched.note(&name, phase::ended(DELETED))),
                    Err(error) => tracing::warn!(%error, "the watch of the pods broke"),
                }
            }
        });
        pods
    }

    /// The names of the pods that have certainly been created.
    fn known(&self) -> HashSet<String> {
        let mut known = self.lacking_room.lock().unwrap().clone();
        let held = self.held.lock().unwrap();
        known.retain(|name| !held.contains_key(name));
        known.extend(
            held.iter().filter(|(_, entry)| *entry.phase.borrow() != Phase::Starting).map(|(name, _)| name.clone()),
        );
        known
    }

    pub fn note_room(&self, name: &str, is_lacking: bool) {
        let mut all = self.lacking_room.lock().unwrap();
        if is_lacking {
            all.insert(name.to_owned())
        } else {
            all.remove(name)
        };
    }

    pub fn is_any_lacking_room(&self) -> bool {
        !self.lacking_room.lock().unwrap().is_empty()
    }

    /// Records a pod's phase. Once a pod has ended, later updates are ignored, so the first reported cause is kept.
    fn note(&self, name: &str, news: Phase) {
        self.note_room(name, matches!(news, Phase::Unschedulable(_)));
        let held = self.held.lock().unwrap();
        let Some(Entry { phase, cut }) = held.get(name) else { return };
        if matches!(*phase.borrow(), Phase::Ended(_)) {
            return;
        }
        if matches!(news, Phase::Ended(_)) {
            let cut = cut.clone();
            tokio::spawn(async move {
                tokio::time::sleep(LAST_OUTPUT_WAIT).await;
                cut.cancel();
            });
        }
        phase.send_replace(news);
    }

    /// Call this before creating the pod, so that the pod is deleted even if the response to its creation is lost.
    pub fn hold(self: &Arc<Self>, name: String) -> Held {
        let (sender, phase) = watch::channel(Phase::Starting);
        let cut = CancellationToken::new();
        self.held.lock().unwrap().insert(name.clone(), Entry { phase: sender, cut: cut.clone() });
        Held { pods: self.clone(), name, phase, stderr: Tail::default(), cut }
    }

    pub fn holds(&self, name: &str) -> bool {
        self.held.lock().unwrap().contains_key(name)
    }

    /// Deletes the pod immediately, even if its node can no longer confirm the deletion.
    pub async fn delete(&self, name: &str) -> kube::Result<()> {
        match self.api.delete(name, &DeleteParams::default().grace_period(0)).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            deleted => deleted.map(drop),
        }
    }
}

impl Instance for Held {
    fn stderr(&self) -> String {
        self.stderr.text()
    }

    fn has_ended(&self) -> bool {
        matches!(*self.phase.borrow(), Phase::Ended(_))
    }

    fn end_cause(&mut self) -> BoxFuture<'_, EndCause> {
        Box::pin(async {
            let ended = self.phase.wait_for(|phase| matches!(phase, Phase::Ended(_)));
            match tokio::time::timeout(END_STATUS_WAIT, ended).await.as_ref().map(Result::as_deref) {
                Ok(Ok(Phase::Ended(end_cause))) => end_cause.clone(),
                _ => EndCause::Other(None),
            }
        })
    }
}

impl Drop for Held {
    /// If the deletion fails, the next sweep deletes the pod.
    fn drop(&mut self) {
        let pods = self.pods.clone();
        let name = std::mem::take(&mut self.name);
        pods.held.lock().unwrap().remove(&name);
        pods.note_room(&name, false);
        self.cut.cancel();
        tokio::spawn(async move { pods.delete(&name).await });
    }
}
