//! What is particular to Kubernetes. `scripts/test-cluster` runs these, one at a time.

use serde_json::{Value, json};

use crate::runs::caps::check_storage_cap;
use crate::support::cluster::{kubectl, program, variable};
use crate::support::harness::*;
use crate::support::http::*;

const REACH_API: &str = "import socket; socket.socket().connect_ex(('10.96.0.1', 443))";

fn with_settings(settings: Value) -> Hotbed {
    let mut hotbed = Hotbed::new();
    hotbed.configure(json!({"kubernetes": settings}));
    hotbed
}

fn pod(hotbed: &Hotbed) -> Value {
    serde_json::from_str(&kubectl(&["get", &hotbed.sandboxes()[0], "--output=json"]).concat()).unwrap()
}

fn create(object: Value) {
    program("kubectl", &["apply", "--filename=-"], &object.to_string());
}

#[test]
#[ignore = "needs scripts/test-cluster"]
fn a_pod_has_no_network_no_token_and_no_log_and_cannot_write_to_its_node() {
    let hotbed = with_settings(json!({"node_selector": {"kubernetes.io/hostname": "node-2"}}));
    assert_eq!(hotbed.succeed(REACH_API, &[])["value"], 101, "the network should be unreachable");
    let code = "
import os, sys
print('private'); print('private', file=sys.stderr)
mounts = [line.split()[4] for line in open('/proc/self/mountinfo')]
[
    sorted(path for path in mounts if os.access(path, os.W_OK) and (os.path.isdir(path) or os.path.isfile(path))),
    os.path.exists('/var/run/secrets'), [name for name in os.environ if 'KUBERNETES' in name],
]";
    assert_eq!(hotbed.succeed(code, &[])["value"], json!([["/dev/mqueue", "/dev/shm", "/tmp"], false, []]));
    assert_eq!(kubectl(&["logs", "--all-containers", &hotbed.sandboxes()[0]]), [""; 0]);
    let spec = &pod(&hotbed)["spec"];
    assert_eq!(spec["nodeName"], "node-2");
    assert_mentions(&spec["containers"][0]["image"], &format!("{}@sha256:", variable("HOTBED_TEST_REPOSITORY")));
    assert_eq!(hotbed.json(&["doctor"])["passed"], true);
    let selector = hotbed.owned();
    hotbed.json(&["stop"]);
    assert_eq!(kubectl(&["get", "pods", "-oname", "-l", selector.trim_start_matches("label=")]), [""; 0]);
}

#[test]
#[ignore = "needs scripts/test-cluster"]
fn reliance_on_a_network_policy_must_be_chosen() {
    let strict = json!({"pod-security.kubernetes.io/enforce": "baseline"});
    create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "strict", "labels": strict}}));
    eventually("it is ready", || !kubectl(&["get", "serviceaccounts", "-oname", "--namespace=strict"]).is_empty());
    let mut hotbed = with_settings(json!({"namespace": "strict"}));
    let refusal = hotbed.run("pass", &LIGHT);
    assert_refused(&refusal, "engine_unavailable", "NET_ADMIN");
    assert_mentions(&refusal["error"]["hint"], "isolation: network_policy");
    hotbed.configure(json!({"kubernetes": {"isolation": "network_policy"}}));
    assert_eq!(hotbed.succeed(REACH_API, &[])["value"], 0, "this cluster enforces no policy");
}

#[test]
#[ignore = "needs scripts/test-cluster"]
fn a_runtime_class_is_asked_for() {
    let hotbed = with_settings(json!({"runtime_class": "plain"}));
    create(
        json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "plain"}, "handler": "runc"}),
    );
    hotbed.succeed("pass", &[]);
    assert_eq!(pod(&hotbed)["spec"]["runtimeClassName"], "plain");
    hotbed.apply("{kind: Environment, name: guarded, description: d, runtime: runsc}");
    assert_refused(
        &hotbed.run("pass", &["--env", "guarded"]),
        "engine_unavailable",
        "RuntimeClass \"gvisor\" not found",
    );
}

/// Stands in for a provisioner: whenever the class's volume has been used, there is another on the same path.
fn with_volumes(class: &str, work: impl FnOnce(&Hotbed) + Send) {
    let metadata = json!({"name": class});
    create(
        json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": metadata, "provisioner": "kubernetes.io/no-provisioner"}),
    );
    let on_node =
        json!([{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["node-1"]}]}]);
    let spec = json!({
        "storageClassName": class, "capacity": {"storage": "200Mi"}, "accessModes": ["ReadWriteOnce"],
        "local": {"path": format!("{}/node-1/volumes/{class}", variable("CLUSTER"))},
        "nodeAffinity": {"required": {"nodeSelectorTerms": on_node}},
    });
    let hotbed = with_settings(json!({"storage_class": class}));
    std::thread::scope(|scope| {
        let working = scope.spawn(|| work(&hotbed));
        while !working.is_finished() {
            create(json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec}));
            if kubectl(&["get", "pv", class, "--output=jsonpath={.status.phase}"]) == ["Released"] {
                kubectl(&["delete", "pv", class]);
            }
            std::thread::sleep(std::time::Duration::from_millis(300));
        }
    });
}

#[test]
#[ignore = "needs scripts/test-cluster"]
fn the_storage_cap_holds_on_a_volume_and_a_shared_disk_is_refused() {
    with_volumes("folder", |hotbed| {
        assert_refused(
            &hotbed.run("pass", &["--storage", "50MB", LIGHT[0], LIGHT[1]]),
            "cap_unenforceable",
            "not the scratch space",
        );
    });
    with_volumes("disk", |hotbed| {
        check_storage_cap(hotbed);
        let run = hotbed.run(
            "import os; os.posix_fallocate(os.open('/tmp/a', os.O_CREAT | os.O_WRONLY), 0, 90 << 20)",
            &["--storage", "100MB", "--memory", "64MB"],
        );
        assert_status(&run, "succeeded");
    });
}

#[test]
#[ignore = "needs scripts/test-cluster"]
fn a_memory_kill_that_takes_the_whole_container_is_named_and_keeps_what_was_streamed() {
    let served = Served::new(Hotbed::new());
    let admin = served.caller(&["--admin"]);
    let id = admin.start(json!({"code": "import os, time; print('began')\nwhile not os.path.exists('/tmp/go'): time.sleep(0.1)\nheld = b'x' * (1 << 30)"}));
    // As on cgroup v2, the supervisor is then among the killed.
    let favour_the_run = "for p in /proc/[0-9]*; do [ $(stat -c %u $p) = 61000 ] && setpriv --reuid 61000 --regid 61000 --clear-groups sh -c \"echo 0 >$p/oom_score_adj\"; done
for p in $(cat /proc/1/task/1/children) 1; do echo 1000 >/proc/$p/oom_score_adj; done; touch /tmp/go";
    kubectl(&["exec", &served.sandboxes()[0], "--container=sandbox", "--", "sh", "-c", favour_the_run]);
    let run = admin.ask(&format!("GET /v1/runs/{id}/follow"));
    assert_status(&run, "memory_exceeded");
    assert_eq!((&run["stdout"], &run["exit_code"]), (&json!("began\n"), &Value::Null));
}

#[test]
#[ignore = "needs scripts/test-cluster"]
fn a_run_is_lost_with_its_pod_or_its_node() {
    let served = Served::new(Hotbed::new());
    let admin = served.caller(&["--admin"]);
    let id = admin.start(json!({"code": SLEEP}));
    kubectl(&["delete", &served.sandboxes()[0]]);
    assert_status(&admin.ask(&format!("GET /v1/runs/{id}/follow")), "lost");

    let id = admin.start(json!({"code": SLEEP}));
    let node = text(&pod(&served)["spec"]["nodeName"]).to_owned();
    program("ip", &["link", "set", &node, "nomaster"], "");
    let run = admin.ask(&format!("GET /v1/runs/{id}/follow"));
    let next = admin.run(json!({"code": "6 * 7"}));
    let left = served.sandboxes();
    program("ip", &["link", "set", &node, "master", "cluster"], "");
    kubectl(&["wait", "--for=condition=Ready", "--timeout=120s", "node", &node]);
    assert_status(&run, "lost");
    assert_mentions(&run["reason"], "its node stopped answering");
    assert_eq!((&run["stdout"], &next["value"], left.len()), (&json!("began\n"), &json!(42), 1));
}

#[test]
#[ignore = "needs scripts/test-cluster"]
fn code_stops_with_its_service_though_no_replica_is_left_to_remove_the_pod() {
    let mut served = Served::new(Hotbed::new());
    let id = served.caller(&["--admin"]).start(json!({"code": SLEEP}));
    let pod = served.sandboxes().remove(0);
    served.process.kill().unwrap();
    kubectl(&["wait", "--for=jsonpath={.status.phase}=Succeeded", &pod]);
    served.crash_and_restart();
    assert_status(&served.json(&["runs", "show", &id]), "lost");
    eventually("the pod is removed", || served.sandboxes().is_empty());
}

#[test]
#[ignore = "needs scripts/test-cluster"]
fn idle_pods_make_room_and_a_pod_that_nobody_waits_for_is_not_left_pending() {
    let cores = std::thread::available_parallelism().unwrap().get();
    let mut crowded = with_settings(
        json!({"requests": {"millicores": cores * 600}, "node_selector": {"kubernetes.io/hostname": "node-1"}}),
    );
    crowded.configure(json!({"ceiling": {"cpus": cores.max(4)}}));
    crowded.apply(&format!("{{kind: Environment, name: default, limits: {{cpus: {cores}}}}}"));
    kubectl(&["create", "namespace", "rationed"]);
    kubectl(&["create", "quota", "one", "--hard=pods=1", "--namespace=rationed"]);
    eventually("it is ready", || !kubectl(&["get", "serviceaccounts", "-oname", "--namespace=rationed"]).is_empty());
    for (hotbed, cause) in
        [(crowded, "Insufficient cpu"), (with_settings(json!({"namespace": "rationed"})), "a quota is used up")]
    {
        hotbed.succeed("pass", &[]);
        let output = hotbed.output(&["run", "-c", "pass", "--memory", "200MB"]);
        assert!(output.status.success() && String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
    }

    let served = Served::new(with_settings(json!({"node_selector": {"pool": "none"}})));
    let id = text(&served.caller(&["--admin"]).run(json!({"code": "pass", "wait": false}))["id"]).to_owned();
    eventually("its pod is there", || served.sandboxes().len() == 1);
    assert_status(&served.json(&["runs", "cancel", &id]), "cancelled");
    eventually("its pod is gone", || served.sandboxes().is_empty());
}

#[test]
#[ignore = "needs scripts/test-cluster"]
fn an_image_is_built_once_runs_with_no_builder_and_comes_back_to_a_registry_that_lost_it() {
    let (first, mut second) = (Hotbed::new(), Hotbed::new());
    second.configure(first.settings.clone());
    [&first, &second].iter().for_each(|replica| replica.write("home/secrets.key", "7".repeat(64)));
    let (repository, folder) = (variable("HOTBED_TEST_REPOSITORY"), hotbed::model::Name::generate());
    let (base, own) = (hotbed::images::Recipe::base(), format!("hotbed-test/own:{folder}"));
    program(
        "docker",
        &["build", "--quiet", "--tag", &own, "-"],
        &format!("FROM {}\nRUN mkdir -m 777 /{folder}\nVOLUME /{folder}", base.reference()),
    );
    first.apply(&format!("{{kind: Environment, name: own, description: d, image: '{own}'}}"));
    first.apply("{kind: Environment, name: bare, description: d}");
    let built = std::thread::scope(|scope| {
        let ask = |replica: &Hotbed| replica.output(&["env", "build", "bare"]).stderr;
        [&first, &second]
            .map(|replica| scope.spawn(move || ask(replica)))
            .map(|asked| String::from_utf8(asked.join().unwrap()).unwrap())
    });
    assert_eq!(built.concat().matches("Pushing").count(), 1, "{built:?}");

    let image = first.json(&["env", "build", "own"]);
    let (host, digest) = (repository.split('/').next().unwrap(), text(&image["image"]).split_once('@').unwrap().1);
    program("curl", &["--fail", "--request", "DELETE", &format!("http://{host}/v2/hotbed/manifests/{digest}")], "");
    let may_write = format!("import os; os.access('/{folder}', os.W_OK)");
    assert_eq!(first.succeed(&may_write, &["--env", "own"])["value"], false);

    first.apply(&format!("{{kind: Environment, name: derived, description: d, base: '{own}'}}"));
    assert_eq!(first.json(&["env", "build", "derived"])["cached"], false);
    docker(&["rmi", &own]);
    second.set("DOCKER_HOST", "unix:///nowhere");
    for environment in ["bare", "own", "derived"] {
        assert_eq!(second.succeed("6 * 7", &["--env", environment])["value"], 42);
    }
    first.apply("{kind: Environment, name: derived, description: d}");
    first.json(&["env", "prune"]);
}

#[test]
#[ignore = "needs scripts/test-cluster"]
fn a_spare_pod_serves_the_next_chat_of_any_workspace() {
    let hotbed = Hotbed::with_config("spares: 1");
    hotbed.succeed("pass", &[]);
    eventually("a spare is ready", || hotbed.json(&["status"])["idle_sandboxes"] == 2);
    let before = hotbed.sandboxes();
    hotbed.succeed("open('/tmp/mark', 'w')", &["--workspace", "other", "--keep-state", "--chat", "c"]);
    let list = |pod: &String| kubectl(&["exec", pod, "--", "ls", "/tmp"]);
    assert!(before.iter().any(|pod| list(pod).contains(&"mark".to_owned())));
}
