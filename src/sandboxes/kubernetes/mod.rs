//! The backend that runs each sandbox as a Kubernetes pod.

mod exec;
mod phase;
mod pods;
mod request;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, try_join_all};
use kube::api::{ListParams, PostParams};
use kube::{Api, Client, Config, ResourceExt};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::backend::{Backend, Enforcement, WaitReason};
use crate::config::{Isolation, Kubernetes};
use crate::context::{Context, Pending};
use crate::engine::OWNER_LABEL;
use crate::guest::{Caps, EndCause, Sandbox, Scratch, Spec};
use crate::model::{Code, Limits, Name, Problem, Report};
use phase::Phase;
use pods::{Held, Pods};

const STORE_LABEL: &str = "hotbed.store";
const REPLICA_LABEL: &str = "hotbed.replica";
/// Long enough for the cluster to add a node, and for that node to pull a large image.
const START_TIMEOUT: Duration = Duration::from_secs(600);
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(1);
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
    /// The architecture is that of the images, if it is known.
    pub async fn connect(
        settings: &Kubernetes,
        architecture: Option<String>,
        context: &Context,
    ) -> Result<Self, Problem> {
        let mut settings = settings.clone();
        if let Some(architecture) = architecture {
            settings.node_selector.entry("kubernetes.io/arch".to_owned()).or_insert(architecture);
        }
        let unusable = |error: &dyn std::error::Error| {
            Problem::caused_by(Code::EngineUnavailable, error, "Set KUBECONFIG, or run hotbed in the cluster.")
        };
        let mut config = Config::infer().await.map_err(|error| unusable(&error))?;
        if let Some(namespace) = &settings.namespace {
            config.default_namespace.clone_from(namespace);
        }
        let address = config.cluster_url.to_string();
        let for_streams = exec::client(&config);
        let client = Client::try_from(config).map_err(|error| unusable(&error))?;
        let labels = [
            ("app.kubernetes.io/name", "hotbed-sandbox"),
            (OWNER_LABEL, &context.service_id),
            (STORE_LABEL, &context.store_id),
            (REPLICA_LABEL, context.store.replica()),
        ];
        Ok(Self {
            settings,
            address,
            for_streams: for_streams.map_err(|error| unusable(&error))?,
            pods: Pods::watch(Api::default_namespaced(client.clone()), &format!("{STORE_LABEL}={}", context.store_id)),
            client,
            labels: labels.map(|(name, value)| (name, value.to_owned())).into(),
            stopping: context.stopping.clone(),
        })
    }

    async fn start_pod(&self, spec: &Spec, caps: Caps, wait_reason: &WaitReason) -> Result<Sandbox, Problem> {
        let mut held = self.pods.hold(format!("hotbed-sandbox-{}", Name::generate()));
        // A pod's limits cannot be lowered, so it gets just what its first job needs.
        let exact =
            Spec { limits: Limits { memory: caps.memory, storage: caps.storage, ..spec.limits }, ..spec.clone() };
        let deadline = Instant::now() + START_TIMEOUT;
        let started = async {
            self.create(&held, &exact, wait_reason, deadline).await?;
            await_start(&mut held, spec, wait_reason, deadline).await
        };
        self.stopping.run_until_cancelled(started).await.ok_or_else(Problem::cut_off_while_waiting)??;
        let pipes = exec::open(&self.for_streams, &held.name, held.stderr.clone(), held.cut.clone());
        let pipes = ask("open a pod's stream", pipes).await?;
        let scratch = match self.settings.storage_class {
            Some(_) => Scratch::Disk,
            None => Scratch::Memory { because: "config.yaml names no `storage_class`".to_owned() },
        };
        let mut sandbox = Sandbox::new(spec, caps, scratch, held, pipes);
        sandbox.greet(&request::confinement(&exact, &self.settings)).await.map(|()| sandbox)
    }

    /// Creates the pod. A full ResourceQuota rejects a pod instead of leaving it pending, so this retries in that case.
    async fn create(
        &self,
        held: &Held,
        spec: &Spec,
        wait_reason: &WaitReason,
        deadline: Instant,
    ) -> Result<(), Problem> {
        let pod = request::pod(&held.name, &self.labels, spec, &self.settings);
        loop {
            let created = ask("create a pod", self.pods.api.create(&PostParams::default(), &pod)).await;
            match created.as_ref().err().and_then(|refusal| refusal.message.split_once("exceeded quota")) {
                Some((_, why))
                    if Instant::now() < deadline && report_wait(wait_reason, format!("a quota is used up{why}")) =>
                {
                    self.pods.note_room(&held.name, true);
                    tokio::time::sleep(ASK_AGAIN_AFTER).await;
                }
                _ => return created.map(drop),
            }
        }
    }

    /// Describes the cluster. Fails if the cluster does not answer, or does not let this service list its pods.
    async fn describe(&self) -> Result<String, Problem> {
        let version = ask("describe itself", self.client.apiserver_version()).await?.git_version;
        ask("list pods", self.pods.api.list_metadata(&self.of_this_store().limit(1))).await?;
        Ok(format!("Kubernetes {version} at {}, in the namespace {}", self.address, self.client.default_namespace()))
    }

    fn of_this_store(&self) -> ListParams {
        ListParams::default().labels(&format!("{STORE_LABEL}={}", self.labels[STORE_LABEL]))
    }
}

/// Publishes why the sandbox has not started yet, and returns whether anyone is still listening.
fn report_wait(wait_reason: &WaitReason, why: String) -> bool {
    wait_reason.send_if_modified(|told| std::mem::replace(told, why) != *told);
    !wait_reason.is_closed()
}

async fn await_start(held: &mut Held, spec: &Spec, wait_reason: &WaitReason, deadline: Instant) -> Result<(), Problem> {
    let why = loop {
        let phase = held.phase.borrow_and_update().clone();
        let is_late = Instant::now() > deadline;
        match phase {
            Phase::Running => return Ok(()),
            Phase::LacksImage => {
                let message = format!("the registry does not have {}", spec.image);
                return Err(Problem::new(Code::NotFound, message, "Check the image's name."));
            }
            Phase::Unschedulable(why) if is_late || !report_wait(wait_reason, why.clone()) => break why,
            Phase::Starting if is_late => break "its pod is still pending".to_owned(),
            Phase::Ended(EndCause::Other(why)) => break why.unwrap_or_else(|| "its container ended".to_owned()),
            Phase::Ended(_) => break "its caps are too small to start in".to_owned(),
            Phase::Starting | Phase::Unschedulable(_) => {
                drop(tokio::time::timeout(ASK_AGAIN_AFTER, held.phase.changed()).await)
            }
        }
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
    fn start<'a>(&'a self, spec: &'a Spec, caps: Caps, wait_reason: &'a WaitReason) -> Pending<'a, Sandbox> {
        Box::pin(self.start_pod(spec, caps, wait_reason))
    }

    fn is_short_of_room(&self) -> bool {
        self.pods.is_any_lacking_room()
    }

    fn check(&self) -> Pending<'_, ()> {
        Box::pin(async { self.describe().await.map(drop) })
    }

    fn diagnose<'a>(&'a self, ceiling: Limits, report: &'a mut Report) -> BoxFuture<'a, Option<Enforcement>> {
        Box::pin(async move {
            let described = self.describe().await;
            let can_serve = described.is_ok();
            report.add("cluster", described.map_err(Problem::with_hint_below));
            let processes = "held by the guest, which ends a run that has more. Set the kubelets' podPidsLimit as well";
            let network = match self.settings.isolation {
                Isolation::InterfacesDown => "off, since each pod's interfaces are taken down and checked",
                Isolation::NetworkPolicy => {
                    "off only if the cluster enforces the NetworkPolicy, which hotbed cannot check"
                }
            };
            can_serve.then(|| Enforcement {
                memory: format!("up to {}, held by the pod's limit", ceiling.memory),
                disk: "a volume of the pod's own",
                cpu: format!("up to {} cores, held by the pod's limit", ceiling.cpus),
                processes: format!("up to {}, {processes}", ceiling.processes),
                network: Some(network),
            })
        })
    }

    fn sweep<'a>(&'a self, living: Pending<'a, BTreeSet<String>>) -> Pending<'a, ()> {
        Box::pin(async {
            let found = ask("list pods", self.pods.api.list_metadata(&self.of_this_store())).await?;
            let living = living.await?;
            let left = found.iter().filter(|pod| match pod.labels().get(REPLICA_LABEL) {
                Some(replica) if !living.contains(replica) => true,
                replica => replica == self.labels.get(REPLICA_LABEL) && !self.pods.holds(&pod.name_any()),
            });
            let names = Vec::from_iter(left.map(ResourceExt::name_any));
            ask("delete pods", try_join_all(names.iter().map(|name| self.pods.delete(name)))).await.map(drop)
        })
    }
}
