//! The settings for running on more than one machine: the S3 bucket and Kubernetes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{ImageReference, Problem, Size, checked_string};

checked_string!(BucketUrl, |text: &str| match text.strip_prefix("s3://") {
    Some(rest) if rest.starts_with(|first: char| first.is_ascii_alphanumeric()) => Ok(()),
    _ => Err(Problem::invalid(format!("{text:?} names no bucket"), "Write one such as s3://bucket/hotbed.")),
});

impl BucketUrl {
    pub fn bucket(&self) -> &str {
        self.split('/').nth(2).expect("it has been checked")
    }

    pub fn prefix(&self) -> &str {
        self.splitn(4, '/').nth(3).unwrap_or_default()
    }
}

checked_string!(Repository, |text: &str| match text.parse::<ImageReference>()?.split_once('/') {
    Some((_, path)) if !path.is_empty() && !path.ends_with('/') && !path.contains([':', '@']) => Ok(()),
    _ => Err(Problem::invalid(
        format!("{text:?} names no repository"),
        "Write one such as registry.example.com/hotbed, with no tag."
    )),
});

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kubernetes {
    /// The repository to which images are pushed, and from which the nodes pull them.
    pub repository: Repository,
    /// The namespace for pods. The default is the kubeconfig's namespace, or the one in which the service runs.
    pub namespace: Option<String>,
    #[serde(default)]
    pub pull_secrets: Vec<String>,
    pub runtime_class: Option<String>,
    /// The runtime class for environments that have `runtime: runsc`.
    pub gvisor_class: Option<String>,
    #[serde(default)]
    pub node_selector: BTreeMap<String, String>,
    #[serde(default)]
    pub tolerations: Vec<Toleration>,
    pub storage_class: Option<String>,
    #[serde(default)]
    pub isolation: Isolation,
    #[serde(default)]
    pub requests: Requests,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Toleration {
    key: Option<String>,
    operator: Option<String>,
    value: Option<String>,
    effect: Option<String>,
    toleration_seconds: Option<i64>,
}

/// How a sandbox's pod is cut off from the network.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Isolation {
    #[default]
    InterfacesDown,
    NetworkPolicy,
}

/// The resources that the scheduler reserves for each sandbox. A run's limits are maximums, and reserve nothing.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Requests {
    pub memory: Size,
    pub millicores: u32,
}

impl Default for Requests {
    fn default() -> Self {
        Self { memory: Size::megabytes(256), millicores: 100 }
    }
}
