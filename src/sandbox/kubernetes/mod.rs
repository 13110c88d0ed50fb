//! Sandboxes as pods.

mod exec;
mod phase;
mod pods;
mod request;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use kube::api::{ListParams, PostParams};
use kube::{Api, Client, Config, ResourceExt};
use tokio_util::sync::CancellationToken;

use super::backend::{Backend, Fate, Pending, Scratch};
use super::{Sandbox, Spec};
use crate::config::Kubernetes;
use crate::engine::OWNER_LABEL;
use crate::model::{Code, Limits, Name, Problem};
use phase::Phase;
use pods::{Held, Pods};

const STORE_LABEL: &str = "hotbed.store";
const REPLICA_LABEL: &str = "hotbed.replica";
/// Long enough for a new node to come and pull a large image.
const START_TIMEOUT: Duration = Duration::from_secs(600);
const CALL_TIMEOUT: Duration = Duration::from_secs(30);

pub struct KubernetesBackend {
    settings: Kubernetes,
    address: String,
    client: Client,
    for_streams: Client,
    pods: Arc<Pods>,
    labels: BTreeMap<&'static str, String>,
    stopping: CancellationToken,
}

impl KubernetesBackend {
    /// The ids are of the service, of its store, and of this process.
    pub async fn connect(
        settings: &Kubernetes,
        [owner, store, replica]: [&str; 3],
        stopping: CancellationToken,
    ) -> Result<Self, Problem> {
        let unusable = |error: &dyn std::error::Error| {
            Problem::caused_by(Code::EngineUnavailable, error, "Set KUBECONFIG, or run hotbed in the cluster.")
        };
        let mut config = Config::infer().await.map_err(|error| unusable(&error))?;
        settings.namespace.iter().for_each(|namespace| config.default_namespace.clone_from(namespace));
        let (address, for_streams) = (config.cluster_url.to_string(), exec::client(&config));
        let client = Client::try_from(config).map_err(|error| unusable(&error))?;
        let labels = [
            ("app.kubernetes.io/name", "hotbed-sandbox"),
            (OWNER_LABEL, owner),
            (STORE_LABEL, store),
            (REPLICA_LABEL, replica),
        ];
        Ok(Self {
            settings: settings.clone(),
            address,
            for_streams: for_streams.map_err(|error| unusable(&error))?,
            pods: Pods::watch(Api::default_namespaced(client.clone()), &format!("{REPLICA_LABEL}={replica}")),
            client,
            labels: labels.map(|(name, value)| (name, value.to_owned())).into(),
            stopping,
        })
    }

    async fn start_pod(&self, spec: &Spec) -> Result<Sandbox, Problem> {
        let mut held = self.pods.hold(format!("hotbed-sandbox-{}", Name::generate()));
        let pod = request::pod(&held.name, &self.labels, spec, &self.settings);
        let pod = pod.map_err(|error| Problem::invalid(error.to_string(), "Correct `kubernetes` in config.yaml."))?;
        ask("create a pod", self.pods.api.create(&PostParams::default(), &pod)).await?;
        let stopped = || Problem::new(Code::ServiceStopping, "the service is stopping", "Try again.");
        self.stopping.run_until_cancelled(await_start(&mut held, spec)).await.ok_or_else(stopped)??;
        let pipes = exec::open(&self.for_streams, &held.name, held.stderr.clone(), held.cut.clone());
        let pipes = ask("open a pod's stream", pipes).await?;
        let scratch = match self.settings.storage_class {
            Some(_) => Scratch::Disk,
            None => Scratch::Memory { because: "config.yaml names no `storage_class`".to_owned() },
        };
        let mut sandbox = Sandbox::new(spec, scratch, held, pipes);
        sandbox.greet(true).await.map(|()| sandbox)
    }

    fn of_this_store(&self) -> ListParams {
        ListParams::default().labels(&format!("{STORE_LABEL}={}", self.labels[STORE_LABEL]))
    }
}

async fn await_start(held: &mut Held, spec: &Spec) -> Result<(), Problem> {
    let _ = tokio::time::timeout(START_TIMEOUT, held.phase.wait_for(|phase| !matches!(phase, Phase::Waiting(_)))).await;
    let why = match held.phase.borrow().clone() {
        Phase::Running => return Ok(()),
        Phase::LacksImage => {
            return Err(Problem::new(
                Code::NotFound,
                format!("the registry does not have {}", spec.image),
                "Check the image's name.",
            ));
        }
        Phase::Waiting(why) => why.unwrap_or_else(|| "its pod is still pending".to_owned()),
        Phase::Ended(Fate::Other(why)) => why.unwrap_or_else(|| "its container ended".to_owned()),
        Phase::Ended(_) => "its caps are too small to start in".to_owned(),
    };
    let message = format!("a sandbox of `{}` did not start: {why}", spec.environment);
    Err(Problem::new(Code::SandboxFailed, message, "`kubectl get events` in the sandboxes' namespace tells more."))
}

async fn ask<T>(step: &str, call: impl Future<Output = kube::Result<T>>) -> Result<T, Problem> {
    let cause = match tokio::time::timeout(CALL_TIMEOUT, call).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(kube::Error::Api(status))) => status.message,
        Ok(Err(error)) => Problem::caused_by(Code::EngineUnavailable, &error, "").message,
        Err(_) => "it did not answer".to_owned(),
    };
    let hint = match cause.contains("NET_ADMIN") {
        true => {
            "Allow NET_ADMIN in the sandboxes' namespace, or rely on an enforced NetworkPolicy with `isolation: network_policy`."
        }
        false => "Check the cluster, the service's rights in it, and `kubernetes` in config.yaml.",
    };
    Err(Problem::new(Code::EngineUnavailable, format!("the cluster could not {step}: {cause}"), hint))
}

impl Backend for KubernetesBackend {
    fn start<'a>(&'a self, spec: &'a Spec) -> Pending<'a, Sandbox> {
        Box::pin(self.start_pod(spec))
    }

    fn check(&self) -> Pending<'_, String> {
        Box::pin(async {
            let version = ask("describe itself", self.client.apiserver_version()).await?.git_version;
            ask("list pods", self.pods.api.list_metadata(&self.of_this_store().limit(1))).await?;
            Ok(format!(
                "Kubernetes {version} at {}, in the namespace {}",
                self.address,
                self.client.default_namespace()
            ))
        })
    }

    fn fit(&self, limits: Limits) -> Result<Limits, Problem> {
        Ok(limits)
    }

    fn may_mount(&self) -> bool {
        false
    }

    fn sweep<'a>(&'a self, living: Pending<'a, BTreeSet<String>>) -> Pending<'a, ()> {
        Box::pin(async {
            let (found, living) =
                (ask("list pods", self.pods.api.list_metadata(&self.of_this_store())).await?, living.await?);
            let left = found.iter().filter(|pod| match pod.labels().get(REPLICA_LABEL) {
                Some(replica) if !living.contains(replica) => true,
                replica => replica == self.labels.get(REPLICA_LABEL) && !self.pods.holds(&pod.name_any()),
            });
            let names = Vec::from_iter(left.map(ResourceExt::name_any));
            ask("delete pods", try_join_all(names.iter().map(|name| self.pods.delete(name)))).await.map(drop)
        })
    }
}
