//! What a sandbox must find around itself before it serves, beside its caps. `confinement.py` checks it.

use serde::Serialize;

#[derive(Default, Serialize)]
pub struct Confinement {
    /// Under gVisor and the like it cannot, and the backend answers for the limits.
    pub sees_cgroup: bool,
    /// Whether a cgroup above the sandbox's own has the same memory limit.
    pub has_limited_parent: bool,
    pub cores: u32,
    /// A pod's cgroup does not, so its guest counts them.
    pub limits_processes: bool,
    /// The type of the file system at `/tmp`, if that is known.
    pub scratch_kind: Option<&'static str>,
    pub largest_scratch_bytes: u64,
    /// Whether all of its interfaces but loopback must be down.
    pub is_unplugged: bool,
}
