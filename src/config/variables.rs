//! The environment variables that change what a service does. The CLI restarts its background service when one changes.

/// Overrides the `database` setting, so that a URL with a password need not be written in `config.yaml`.
pub const DATABASE_VARIABLE: &str = "HOTBED_DATABASE_URL";
/// The package index for builds. The first that is set wins.
pub const INDEX_VARIABLES: [&str; 3] = ["UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"];
const OTHER_BUILD_VARIABLES: [&str; 6] = [
    "HOTBED_BUILD_NETWORK",
    "HOTBED_DEBIAN_MIRROR",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "PIP_CONFIG_FILE",
    "PIP_EXTRA_INDEX_URL",
];
const EMBEDDING_MODEL_VARIABLES: [&str; 4] = ["HOTBED_MODEL", "HF_ENDPOINT", "HF_HUB_OFFLINE", "HF_TOKEN"];

pub fn affects_service(variable: &str) -> bool {
    let lists: [&[&str]; 4] =
        [&INDEX_VARIABLES, &OTHER_BUILD_VARIABLES, &EMBEDDING_MODEL_VARIABLES, &[DATABASE_VARIABLE, "KUBECONFIG"]];
    lists.iter().any(|list| list.contains(&variable)) || variable.starts_with("DOCKER_") || variable.ends_with("_PROXY")
}

/// These affect a service only if it keeps its files in a bucket.
pub fn is_for_bucket(variable: &str) -> bool {
    variable.starts_with("AWS_")
}
