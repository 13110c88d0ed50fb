//! The validator, with the checks that several kinds of definition share.

use crate::definitions::catalog::Catalog;
use crate::model::{Limits, Mistakes, Network, Origin, Problem};

const MAX_DESTINATIONS: usize = 100;

/// Checks one document against the catalog that it would be part of.
pub struct Validator<'a> {
    pub catalog: &'a Catalog,
    pub ceiling: Limits,
    pub mistakes: &'a mut Mistakes,
}

impl Validator<'_> {
    pub(super) fn code<'a>(&mut self, code: Option<&'a str>, origin: &Origin) -> Option<&'a str> {
        if code.is_none() {
            self.refuse(origin, "code", "there is no code", "Give `code: |` with the code below it, or `file`.");
        }
        code
    }

    pub(super) fn check_network(&mut self, network: &Network, origin: &Origin) {
        if network.0.len() > MAX_DESTINATIONS {
            let message = format!("`network` lists more than {MAX_DESTINATIONS} hosts");
            self.refuse(origin, "network", message, "Use a wildcard such as \"*.example.com\", or `public`.");
        }
    }

    pub(super) fn check_unread(&mut self, file: Option<&String>, origin: &Origin) {
        if let Some(file) = file {
            self.refuse(origin, "name", format!("the service does not open {file}"), "Send its content instead.");
        }
    }

    pub(super) fn refuse(&mut self, origin: &Origin, key: &str, message: impl Into<String>, hint: &str) {
        self.mistakes.add(origin.of_key(key), Problem::invalid(message, hint));
    }
}
