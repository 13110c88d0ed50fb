//! The host's settings for downloading packages: its indexes, and the certificate authorities that it trusts.

use std::env;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::variables::INDEX_VARIABLES;
use crate::model::{Code, Problem};

/// None if the host leaves it at pip's default.
pub fn default_index() -> Option<String> {
    INDEX_VARIABLES.into_iter().find_map(variable).or_else(|| pip_setting("index-url"))
}

/// Separated by white space.
pub fn extra_indexes() -> Option<String> {
    variable("PIP_EXTRA_INDEX_URL").or_else(|| pip_setting("extra-index-url"))
}

/// None if it is empty too.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn pip_setting(key: &str) -> Option<String> {
    let home = env::home_dir().unwrap_or_default();
    let config = variable("XDG_CONFIG_HOME").map_or_else(|| home.join(".config"), PathBuf::from);
    let files = [config.join("pip/pip.conf"), home.join(".pip/pip.conf"), "/etc/pip.conf".into()];
    let options =
        || ini::ParseOption { enabled_escape: false, enabled_indented_mutiline_value: true, ..Default::default() };
    variable("PIP_CONFIG_FILE").map(PathBuf::from).into_iter().chain(files).find_map(|path| {
        let file = ini::Ini::load_from_file_opt(path, options()).ok()?;
        ["install", "global"].into_iter().find_map(|section| file.get_from(Some(section), key).map(str::to_owned))
    })
}

/// The host's trusted root certificates, as one PEM bundle.
pub fn authorities() -> Result<String, Problem> {
    let found = rustls_native_certs::load_native_certs();
    if let (true, Some(error)) = (found.certs.is_empty(), found.errors.first()) {
        return Err(Problem::caused_by(Code::BuildFailed, error, "Point SSL_CERT_FILE at a readable PEM bundle."));
    }
    let mut bundle = String::new();
    for certificate in found.certs {
        let lines: Vec<_> = certificate.chunks(48).map(|line| BASE64_STANDARD.encode(line)).collect();
        bundle += &format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"));
    }
    Ok(bundle)
}
