use serde_json::{Value, json};

use crate::support::cluster::{self, kubectl, program, variable};
use crate::support::harness::*;
use crate::support::http::*;

#[test]
fn the_chart_denies_sandboxes_all_traffic_and_keeps_them_from_the_services_secrets() {
    let render = |settings: &str| {
        let mut helm = std::process::Command::new(repository("target/programs/helm/bin/helm"));
        helm.args([
            "template",
            "hotbed",
            &repository("deploy/chart"),
            "--namespace=own",
            "--kube-version=1.34",
            "--set",
            settings,
        ]);
        let output = helm.output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let required = "image=i,config.files=s3://b,config.kubernetes.repository=r.example.com/h";
    let rendered = render(&format!("{required},builder.tlsSecret=t,secrets.registry=r"));
    let objects: Vec<Value> = rendered.split("\n---\n").map(|text| serde_yaml::from_str(text).unwrap()).collect();
    let of_kind = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap();
    let policy = json!({"podSelector": {"matchLabels": {"app.kubernetes.io/name": "hotbed-sandbox"}}, "policyTypes": ["Ingress", "Egress"]});
    assert_eq!(of_kind("NetworkPolicy")["spec"], policy);
    let config: hotbed::config::Config =
        serde_yaml::from_str(text(&of_kind("ConfigMap")["data"]["config.yaml"])).unwrap();
    let namespace = json!(config.kubernetes.unwrap().namespace);
    assert_eq!(["NetworkPolicy", "Role"].map(|kind| &of_kind(kind)["metadata"]["namespace"]), [&namespace; 2]);
    assert!(render(&format!("{required},sandboxes.namespace=own")).contains("must not be the release's own"));
    assert!(render("image=i").contains("set config.files"));
}

#[test]
#[ignore = "needs scripts/test-cluster"]
fn the_chart_installs_two_replicas_that_serve_as_one() {
    let (single, repository_name) = (Hotbed::new(), variable("HOTBED_TEST_REPOSITORY"));
    let (image, base) = (format!("{repository_name}/service:1"), hotbed::images::Recipe::base());
    std::fs::create_dir(single.path("context")).unwrap();
    std::fs::copy(env!("CARGO_BIN_EXE_hotbed"), single.path("context/hotbed")).unwrap();
    std::fs::copy(repository("deploy/Dockerfile"), single.path("context/Dockerfile")).unwrap();
    let path = |name| single.path(name).display().to_string();
    docker(&[
        "build",
        "--quiet",
        "--tag",
        &image,
        "--build-arg",
        &format!("BASE={}", base.reference()),
        &path("context"),
    ]);
    docker(&["push", &image]);
    docker(&["rmi", &image]);

    single.set_secret("KEY", "moved-over", &[]);
    single.apply("{kind: Environment, name: bare, description: d, secrets: [KEY]}");
    let token = single.json(&["token", "create", "--admin"]);
    single.json(&["backup", "all.tar"]);

    let own = |arguments: &[&str]| kubectl(&[&["--namespace=charted"], arguments].concat());
    let variables = std::env::vars()
        .filter(|(name, _)| name.starts_with("AWS_"))
        .chain([("HOTBED_DATABASE_URL".to_owned(), cluster::new_database())]);
    single.write("variables", variables.map(|(name, value)| format!("{name}={value}\n")).collect::<String>());
    kubectl(&["create", "namespace", "charted"]);
    kubectl(&["label", "namespace", "charted", "pod-security.kubernetes.io/enforce=restricted"]);
    own(&["create", "secret", "generic", "hotbed-variables", "--from-env-file", &path("variables")]);
    own(&["create", "secret", "generic", "hotbed-key", "--from-file", &path("home/secrets.key")]);
    let values = json!({
        "image": image, "builder": {"host": format!("tcp://{}:2375", variable("HOTBED_TEST_ADDRESS"))},
        "config": {"files": cluster::new_prefix(), "kubernetes": {"repository": repository_name}},
    });
    program(
        "helm",
        &["install", "hotbed", &repository("deploy/chart"), "--namespace=charted", "--values=-"],
        &values.to_string(),
    );
    own(&["rollout", "status", "deploy/hotbed", "--timeout=200s"]);
    let restore =
        format!("kubectl --namespace=charted exec -i deploy/hotbed -- hotbed restore /dev/stdin <{}", path("all.tar"));
    program("sh", &["-c", &restore], "");
    own(&["exec", "deploy/hotbed", "--", "hotbed", "doctor"]);

    let addresses = own(&["get", "pods", "--no-headers", "--output=custom-columns=:status.podIP"]);
    let callers = addresses.iter().map(|address| Caller::at(&format!("http://{address}:8420"), text(&token["token"])));
    let code = "import os; n = globals().get('n', 0) + 1; n, len(os.environ['KEY'])";
    let run = |caller: Caller| {
        caller.succeed(json!({"code": code, "environment": "bare", "chat": "c", "keep_state": true}))["value"].take()
    };
    assert_eq!(Value::from_iter(callers.map(run)), json!([[1, 10], [2, 10]]));

    let rights = |namespace| {
        kubectl(&[
            "auth",
            "can-i",
            "--list",
            "--no-headers",
            "--as=system:serviceaccount:charted:hotbed",
            "--namespace",
            namespace,
        ])
    };
    let is_granted = |line: &&String| !line.starts_with([' ']) && !line.starts_with("selfsubject");
    let granted = |namespace| {
        Vec::from_iter(
            rights(namespace).iter().filter(is_granted).map(|line| line.split(' ').next().unwrap().to_owned()),
        )
    };
    assert_eq!(
        (granted("hotbed-sandboxes"), granted("charted")),
        (vec!["pods".to_owned(), "pods/exec".to_owned()], vec![])
    );

    own(&["scale", "deploy/hotbed", "--replicas=0"]);
    eventually("they have drained", || own(&["get", "pods", "--output=name"]).is_empty());
    assert_eq!(kubectl(&["get", "pods", "--output=name", "--namespace=hotbed-sandboxes"]), [""; 0]);
    program("helm", &["uninstall", "hotbed", "--namespace=charted"], "");
}
