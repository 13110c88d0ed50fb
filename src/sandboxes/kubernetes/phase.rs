//! Derives a sandbox's phase from its pod's status.

use k8s_openapi::api::core::v1::{ContainerState, Pod};

use crate::guest::EndCause;

pub const DELETED: &str = "its pod was deleted";
const FATAL_WAIT_REASONS: [&str; 5] =
    ["ErrImagePull", "ImagePullBackOff", "InvalidImageName", "CreateContainerError", "CreateContainerConfigError"];
/// The kubelet tries such a pull again, and it may well work then.
const PASSING_PULL_FAULTS: [&str; 7] = [
    "QPS exceeded",
    "Too Many Requests",
    "toomanyrequests",
    "Service Unavailable",
    "timeout",
    "connection reset",
    "unexpected EOF",
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Phase {
    Starting,
    /// No node can take the pod yet. The text is the scheduler's explanation.
    Unschedulable(String),
    Running,
    LacksImage,
    Ended(EndCause),
}

pub fn ended(why: impl Into<String>) -> Phase {
    Phase::Ended(EndCause::Other(Some(why.into())))
}

pub fn of(pod: &Pod) -> Phase {
    let Some(status) = &pod.status else { return Phase::Starting };
    let condition = |name: &str| status.conditions.iter().flatten().find(|condition| condition.type_ == name);
    let is = |name, value: &str| condition(name).is_some_and(|condition| condition.status == value);
    let message = status.message.as_deref().unwrap_or_default().trim();
    // An evicted pod's containers may be in any state.
    match status.reason.as_deref() {
        Some("Evicted") if message.starts_with("Usage of EmptyDir volume") => {
            return Phase::Ended(EndCause::OutOfStorage);
        }
        Some(reason) if status.phase.as_deref() == Some("Failed") => {
            return ended(format!("its pod was ended ({reason}): {message}"));
        }
        _ if pod.metadata.deletion_timestamp.is_some() => return ended(DELETED),
        // When the control plane loses contact with a node, it clears `Ready` but leaves `ContainersReady` set.
        _ if is("Ready", "False") && is("ContainersReady", "True") => return ended("its node stopped answering"),
        _ => {}
    }
    let first = status.init_container_statuses.iter().flatten().map(|container| (container, true));
    let containers = first.chain(status.container_statuses.iter().flatten().map(|container| (container, false)));
    let mut decided = containers.filter_map(|(container, is_init)| of_container(container.state.as_ref()?, is_init));
    let wait_reason =
        condition("PodScheduled").filter(|found| found.status == "False").and_then(|found| found.message.clone());
    decided.next().unwrap_or_else(|| wait_reason.map_or(Phase::Starting, Phase::Unschedulable))
}

fn of_container(state: &ContainerState, is_init: bool) -> Option<Phase> {
    if let Some(end) = &state.terminated {
        let last_words = end.message.as_deref().and_then(|message| message.lines().last());
        return match (end.reason.as_deref(), last_words) {
            _ if is_init && end.exit_code == 0 => None,
            (Some("OOMKilled"), _) => Some(Phase::Ended(EndCause::OutOfMemory)),
            (_, Some(words)) => Some(ended(format!("its container ended: {words}"))),
            _ => Some(Phase::Ended(EndCause::Other(None))),
        };
    }
    let fatal_wait = state
        .waiting
        .as_ref()
        .filter(|wait| wait.reason.as_deref().is_some_and(|reason| FATAL_WAIT_REASONS.contains(&reason)));
    match fatal_wait.map(|wait| wait.message.as_deref().unwrap_or_default()) {
        Some(why) if why.contains("code = NotFound") || why.contains("manifest unknown") => Some(Phase::LacksImage),
        Some(why) if PASSING_PULL_FAULTS.iter().any(|fault| why.contains(fault)) => Some(Phase::Starting),
        Some(why) => Some(ended(why)),
        None => (state.running.is_some() && !is_init).then_some(Phase::Running),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pull_that_may_work_next_time_does_not_end_the_pod() {
        let waiting = |reason: &str, message: &str| {
            let container = json!({"name": "sandbox", "state": {"waiting": {"reason": reason, "message": message}}});
            of(&serde_json::from_value(json!({"status": {"containerStatuses": [container]}})).unwrap())
        };
        assert_eq!(waiting("ErrImagePull", "pull QPS exceeded"), Phase::Starting);
        assert_eq!(
            waiting("ImagePullBackOff", "Back-off pulling image: ErrImagePull: pull QPS exceeded"),
            Phase::Starting
        );
        assert_eq!(waiting("ErrImagePull", "401 Unauthorized"), ended("401 Unauthorized"));
    }

    #[test]
    fn an_eviction_is_a_breach_only_if_the_pods_own_volume_caused_it() {
        let evicted = |message: &str| {
            let waiting = json!({"name": "sandbox", "state": {"waiting": {"reason": "ContainerCreating"}}});
            let status =
                json!({"phase": "Failed", "reason": "Evicted", "message": message, "containerStatuses": [waiting]});
            of(&serde_json::from_value(json!({"status": status})).unwrap())
        };
        assert_eq!(
            evicted("Usage of EmptyDir volume \"scratch\" exceeds the limit \"10Mi\". "),
            Phase::Ended(EndCause::OutOfStorage)
        );
        assert_eq!(
            evicted("The node was low on memory. "),
            ended("its pod was ended (Evicted): The node was low on memory.")
        );
    }
}
