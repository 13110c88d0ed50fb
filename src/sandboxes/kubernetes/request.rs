//! Builds the specification of a sandbox's pod.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use crate::config::{Isolation, Kubernetes};
use crate::guest::{Confinement, HOOK_HOME, Spec, setup};
use crate::model::{Runtime, Size};

pub const CONTAINER: &str = "sandbox";
pub const HAND_OVER: [&str; 5] = ["python3", "-I", "-S", "-c", include_str!("../../../images/pod/hand_over.py")];
const START: &str = include_str!("../../../images/pod/start.py");
const UNPLUG: &str = include_str!("../../../images/pod/unplug.py");
/// Providers round a small volume up.
const MAX_ROUNDING: Size = Size::megabytes(16 << 10);

pub fn pod(name: &str, labels: &BTreeMap<&str, String>, spec: &Spec, settings: &Kubernetes) -> Pod {
    let limits = spec.limits;
    let is_unplugged = settings.isolation == Isolation::InterfacesDown;
    let container = |name: &str, command: &[&str], capabilities: &[&str]| {
        let millicores = settings.requests.millicores.min(limits.cpus * 1000);
        json!({
            "name": name, "image": spec.image, "imagePullPolicy": "IfNotPresent", "command": command, "workingDir": "/",
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "resources": {
                "limits": {"memory": bytes(limits.memory), "cpu": limits.cpus.to_string()},
                "requests": {"memory": bytes(settings.requests.memory.min(limits.memory)), "cpu": format!("{millicores}m")},
            },
            "securityContext": {
                "readOnlyRootFilesystem": true, "allowPrivilegeEscalation": false,
                "capabilities": {"drop": ["ALL"], "add": capabilities},
            },
        })
    };
    let mut volumes =
        vec![("scratch", "/tmp", scratch(spec, labels, settings)), ("shm", "/dev/shm", in_memory(limits.memory))];
    volumes.extend(spec.hook_options.home.map(|size| ("home", HOOK_HOME, in_memory(size))));
    let for_start = json!({
        "open_files": setup::MAX_OPEN_FILES,
        "writable": Vec::from_iter(volumes.iter().map(|(_, path, _)| path)),
    });
    let mut main = container(
        CONTAINER,
        &["python3", "-I", "-S", "-c", START, &for_start.to_string(), setup::BOOT],
        &setup::capabilities(spec),
    );
    let variable = |line: &String| line.split_once('=').map(|(name, value)| json!({"name": name, "value": value}));
    main["env"] = setup::variables(spec).iter().filter_map(variable).collect();
    main["volumeMounts"] = volumes.iter().map(|(name, path, _)| json!({"name": name, "mountPath": path})).collect();
    let unplug = is_unplugged.then(|| container("unplug", &["python3", "-I", "-S", "-c", UNPLUG], &["NET_ADMIN"]));
    let runtime_class = match spec.runtime {
        Some(Runtime::Runsc) => Some(settings.gvisor_class.as_deref().unwrap_or("gvisor")),
        None => settings.runtime_class.as_deref(),
    };
    let named = |(name, _, mut source): (&str, &str, Value)| {
        source["name"] = name.into();
        source
    };
    serde_json::from_value(json!({
        "metadata": {"name": name, "labels": labels, "annotations": {
            // An autoscaler would otherwise evict a run or a session to free its node.
            "cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true",
        }},
        "spec": {
            "initContainers": Vec::from_iter(unplug), "containers": [main],
            "volumes": Vec::from_iter(volumes.into_iter().map(named)),
            "restartPolicy": "Never", "terminationGracePeriodSeconds": 0,
            "automountServiceAccountToken": false, "enableServiceLinks": false,
            "securityContext": {"runAsUser": 0, "runAsGroup": 0, "seccompProfile": {"type": "RuntimeDefault"}},
            "hostname": setup::HOSTNAME, "dnsPolicy": "None", "dnsConfig": {"nameservers": ["127.0.0.1"]},
            "hostAliases": Vec::from_iter(setup::hosts(spec).into_iter().map(|(name, ip)| json!({"ip": ip, "hostnames": [name]}))),
            "runtimeClassName": runtime_class, "nodeSelector": settings.node_selector, "tolerations": settings.tolerations,
            "imagePullSecrets": Vec::from_iter(settings.pull_secrets.iter().map(|name| json!({"name": name}))),
        },
    })).expect("it is a pod")
}

pub fn confinement(spec: &Spec, settings: &Kubernetes) -> Confinement {
    let cap = spec.limits.storage.0;
    let has_own_runtime = spec.runtime.is_some() || settings.runtime_class.is_some();
    let has_volume = settings.storage_class.is_some();
    Confinement {
        sees_cgroup: !has_own_runtime,
        has_limited_parent: true,
        cores: spec.limits.cpus,
        limits_processes: false,
        scratch_kind: (!has_volume && !has_own_runtime).then_some("tmpfs"),
        largest_scratch_bytes: if has_volume { 2 * cap + MAX_ROUNDING.0 } else { cap.next_multiple_of(1 << 20) },
        is_unplugged: settings.isolation == Isolation::InterfacesDown,
    }
}

/// The volume for `/tmp`. An emptyDir on disk is never used, because only eviction enforces its size, and too late.
fn scratch(spec: &Spec, labels: &BTreeMap<&str, String>, settings: &Kubernetes) -> Value {
    let cap = spec.limits.storage;
    let Some(class) = &settings.storage_class else { return in_memory(cap) };
    // Leave room for the file system's journal, tables and reserved blocks. The guest fills any space above the limit.
    let size = bytes(Size((cap.0 + cap.0 / 8 + (64 << 20)).next_multiple_of(1 << 20)));
    let claim = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": class, "resources": {"requests": {"storage": size}}});
    json!({"ephemeral": {"volumeClaimTemplate": {"metadata": {"labels": labels}, "spec": claim}}})
}

fn in_memory(size: Size) -> Value {
    json!({"emptyDir": {"medium": "Memory", "sizeLimit": bytes(size)}})
}

fn bytes(size: Size) -> String {
    size.0.to_string()
}
