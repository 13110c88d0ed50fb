//! The keys that sign a URL hook's requests and authenticate a webhook's sender.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

const PREFIX: &str = "whsec_";

/// The key is in hex, because hex digits are also valid base64 and need no escaping in a URL.
pub fn new_key() -> String {
    let mut bits = [0; 24];
    getrandom::fill(&mut bits).expect("the system has random numbers");
    format!("{PREFIX}{}", hex::encode(bits))
}

fn mac(key: &[u8]) -> Hmac<Sha256> {
    Hmac::new_from_slice(key).expect("HMAC takes a key of any length")
}

/// Signs as the Standard Webhooks specification says, so that the receiver can verify the request with its libraries.
pub fn sign(key: &str, id: &str, timestamp: &str, body: &str) -> String {
    let decoded = key.strip_prefix(PREFIX).and_then(|digits| BASE64_STANDARD.decode(digits).ok());
    let signed = [id, ".", timestamp, ".", body]
        .iter()
        .fold(mac(decoded.as_deref().unwrap_or(key.as_bytes())), Mac::chain_update);
    format!("v1,{}", BASE64_STANDARD.encode(signed.finalize().into_bytes()))
}

/// How a webhook's sender shows that it has the key.
pub enum Proof {
    Key(String),
    /// `sha256=` and the body's HMAC in hex.
    Signature(String),
}

impl Proof {
    /// Checks the proof in a way whose timing does not reveal how close a wrong one was.
    pub fn holds(&self, key: &str, body: &[u8]) -> bool {
        match self {
            Self::Key(given) => Sha256::digest(given) == Sha256::digest(key),
            Self::Signature(given) => hex::decode(given.trim_start_matches("sha256="))
                .is_ok_and(|given| mac(key.as_bytes()).chain_update(body).verify_slice(&given).is_ok()),
        }
    }
}
