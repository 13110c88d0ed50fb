//! Builds the container configurations for a sandbox, and for the helper that creates its scratch disk.

use std::collections::HashMap;

use bollard::models::{
    ContainerCreateBody, DeviceMapping, HealthConfig, HostConfig, HostConfigCgroupnsModeEnum, Mount, MountType,
    MountVolumeOptions, MountVolumeOptionsDriverConfig, ResourcesUlimits,
};

use crate::engine::{Engine, locked_down};
use crate::guest::setup::inodes;
use crate::guest::{Caps, HOOK_HOME, Spec, setup};
use crate::model::{Runtime, Size};

/// Room for the supervisor and the fork servers, which count towards the cap but belong to other users.
const GUEST_PROCESSES: u32 = 8;

pub fn sandbox(
    engine: &Engine,
    spec: &Spec,
    caps: Caps,
    device: Option<&str>,
    image_volumes: &[String],
) -> ContainerCreateBody {
    let limits = spec.limits;
    let memory = Some(caps.memory.0 as i64);
    let mut tmpfs: HashMap<_, _> = image_volumes
        .iter()
        .filter(|path| path.trim_end_matches('/') != "/tmp")
        .map(|path| (path.clone(), "ro,size=4k".to_owned()))
        .collect();
    if engine.is_podman {
        // Podman would make both writable. It has to put files of its own into /run.
        tmpfs.insert("/var/tmp".to_owned(), "ro,size=4k,notmpcopyup".to_owned());
        tmpfs.insert("/run".to_owned(), "rw,size=64k,mode=700,notmpcopyup".to_owned());
    }
    tmpfs.extend(device.is_none().then(|| ("/tmp".to_owned(), writable_tmpfs(engine, caps.storage))));
    tmpfs.extend(spec.hook_options.home.map(|size| (HOOK_HOME.to_owned(), writable_tmpfs(engine, size))));
    let ulimit = |name: &str, most| ResourcesUlimits { name: Some(name.into()), soft: Some(most), hard: Some(most) };
    let mut ulimits = vec![ulimit("core", 0), ulimit("nofile", setup::MAX_OPEN_FILES)];
    let runs_processes = limits.processes.saturating_sub(GUEST_PROCESSES).max(1);
    ulimits.extend(is_under_gvisor(engine, spec).then(|| ulimit("nproc", runs_processes.into())));
    let inputs = spec.mounts.iter().map(|input| Mount {
        source: Some(input.file.display().to_string()),
        target: Some(input.mount_point()),
        typ: Some(MountType::BIND),
        read_only: Some(true),
        ..Default::default()
    });
    let host = HostConfig {
        memory,
        memory_swap: memory,
        // Keeps a run out of swap on cgroup v1 kernels that have no swap accounting.
        memory_swappiness: (!engine.has_cgroup_v2()).then_some(0),
        // Its contents count towards the memory cap, which may be raised later.
        shm_size: Some(limits.memory.0 as i64),
        nano_cpus: Some(i64::from(limits.cpus) * 1_000_000_000),
        pids_limit: Some(pids_limit(engine, spec)),
        ulimits: Some(ulimits),
        // The guest reads its limits at the root of its cgroups.
        cgroupns_mode: engine.has_cgroup_v2().then_some(HostConfigCgroupnsModeEnum::PRIVATE),
        // On Podman, the guest forbids new privileges itself.
        security_opt: locked_down().security_opt.filter(|_| !engine.is_podman),
        cap_add: Some(strings(&setup::capabilities(spec))),
        runtime: spec.runtime.map(|Runtime::Runsc| "runsc".to_owned()),
        ipc_mode: Some("private".to_owned()),
        extra_hosts: Some(setup::hosts(spec).iter().map(|(name, address)| format!("{name}:{address}")).collect()),
        tmpfs: Some(tmpfs),
        // Turns off TIME_WAIT, in which a closed connection would keep the next run from using its port for a minute.
        sysctls: Some(HashMap::from([("net.ipv4.tcp_max_tw_buckets".to_owned(), "0".to_owned())])),
        mounts: Some(
            device.map(|device| volume(engine, "/tmp", Some(disk(device)))).into_iter().chain(inputs).collect(),
        ),
        ..locked_down()
    };
    ContainerCreateBody {
        hostname: Some(setup::HOSTNAME.to_owned()),
        env: Some(setup::variables(spec)),
        ..python(&spec.image, &[setup::BOOT], host)
    }
}

pub fn is_under_gvisor(engine: &Engine, spec: &Spec) -> bool {
    spec.runtime.is_some() || engine.info.default_runtime.as_deref() == Some("runsc")
}

/// Under gVisor the cgroup also counts gVisor's own threads, and the sandbox crashes at its limit. So that limit is only
/// a backstop there, and gVisor itself holds the cap, as `nproc`.
pub fn pids_limit(engine: &Engine, spec: &Spec) -> i64 {
    let processes = i64::from(spec.limits.processes);
    if is_under_gvisor(engine, spec) { 4 * processes + 256 } else { processes }
}

/// Podman takes no limit on inodes. They count towards the memory cap, and the guest ends a run that has too many.
fn writable_tmpfs(engine: &Engine, size: Size) -> String {
    let last = if engine.is_podman { "notmpcopyup".to_owned() } else { format!("nr_inodes={}", inodes(size)) };
    format!("rw,exec,nosuid,nodev,size={},{last}", size.0)
}

pub fn loop_helper(engine: &Engine, image: &str) -> ContainerCreateBody {
    let control = Some("/dev/loop-control".to_owned());
    let host = HostConfig {
        cap_add: Some(strings(&["MKNOD"])),
        devices: Some(vec![DeviceMapping {
            path_on_host: control.clone(),
            path_in_container: control,
            cgroup_permissions: Some("rw".to_owned()),
        }]),
        device_cgroup_rules: Some(strings(&["b 7:* rmw"])),
        mounts: Some(vec![volume(engine, "/disk", None)]),
        ..locked_down()
    };
    python(image, &[include_str!("../../../images/loop_device.py")], host)
}

/// Runs `python3 -c` as root, overriding the image's entrypoint, command, user, working folder and health check.
fn python(image: &str, arguments: &[&str], host: HostConfig) -> ContainerCreateBody {
    ContainerCreateBody {
        image: Some(image.to_owned()),
        entrypoint: Some(strings(&["python3", "-c"])),
        cmd: Some(strings(arguments)),
        user: Some("0:0".to_owned()),
        working_dir: Some("/".to_owned()),
        healthcheck: Some(HealthConfig { test: Some(strings(&["NONE"])), ..Default::default() }),
        host_config: Some(host),
        ..Default::default()
    }
}

/// An anonymous volume, so that it is removed with its container and can never be mounted again.
fn volume(engine: &Engine, target: &str, driver_config: Option<MountVolumeOptionsDriverConfig>) -> Mount {
    let options =
        MountVolumeOptions { no_copy: Some(true), labels: Some(engine.labels()), driver_config, ..Default::default() };
    Mount {
        target: Some(target.to_owned()),
        typ: Some(MountType::VOLUME),
        volume_options: Some(options),
        ..Default::default()
    }
}

fn disk(device: &str) -> MountVolumeOptionsDriverConfig {
    // `discard` gives a wiped run's blocks back to the host. Nothing here needs to survive a crash.
    let options = [("type", "ext4"), ("device", device), ("o", "nosuid,nodev,noatime,discard,nobarrier,noinit_itable")];
    MountVolumeOptionsDriverConfig {
        name: Some("local".to_owned()),
        options: Some(options.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()),
    }
}

fn strings(words: &[&str]) -> Vec<String> {
    words.iter().map(ToString::to_string).collect()
}
