//! Serving the TCP port over TLS.

use std::path::Path;
use std::sync::Arc;

use axum::extract::Request;
use axum::http::HeaderValue;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use crate::model::Problem;

pub fn load(certificate: &Path, key: &Path) -> Result<TlsAcceptor, Problem> {
    let unusable = |path: &Path, fault: &dyn std::fmt::Display| {
        let hint = "Give the certificate with its chain, and its key without a password, each as PEM.";
        Problem::invalid(format!("{} cannot be used for TLS: {fault}", path.display()), hint)
    };
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let chain = chain.map_err(|fault| unusable(certificate, &fault))?;
    let private_key = PrivateKeyDer::from_pem_file(key).map_err(|fault| unusable(key, &fault))?;
    let provider = CryptoProvider::get_default().expect("it is installed at the start").clone();
    let config = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = config.expect("the provider has them").with_no_client_auth().with_single_cert(chain, private_key);
    Ok(Arc::new(config.map_err(|fault| unusable(certificate, &fault))?).into())
}

/// Says so as a proxy would, so that links get `https` and cookies are `Secure`.
pub async fn mark_as_secure(mut request: Request) -> Request {
    request.headers_mut().insert("x-forwarded-proto", HeaderValue::from_static("https"));
    request
}
