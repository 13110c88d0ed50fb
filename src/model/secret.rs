//! What a job finds in its environment variables: plain values, and the secrets that its definitions name.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::{Parsing, Problem, Size, Time, checked_string};

/// Variables that a secret may not override, because a run would fail to start or would behave differently.
const RESERVED: [&str; 9] = ["HOME", "INPUT_DIR", "LANG", "LOGNAME", "OUTPUT_DIR", "PATH", "PWD", "TMPDIR", "USER"];

checked_string!(
    /// The name of a secret, which is also the name of the environment variable that holds it in a run.
    #[schemars(extend("pattern" = "^[A-Za-z_][A-Za-z0-9_]{0,127}$"))]
    SecretName,
    check
);

fn check(text: &str) -> Result<(), Problem> {
    if super::is_identifier(text) && !RESERVED.contains(&text) {
        return Ok(());
    }
    Err(Problem::invalid(
        format!("{text:?} cannot name a secret or a variable"),
        format!("Use letters, digits and '_', as in MAPS_KEY, and none of {}.", RESERVED.join(", ")),
    ))
}

const MAX_VALUE: Size = Size(64 << 10);
/// Well below the 2 MB with which Linux refuses to start a program.
const MAX_TOTAL: Size = Size(512 << 10);

pub type Variables = BTreeMap<SecretName, String>;

pub fn check_variables(variables: &Variables) -> Result<(), Problem> {
    let refuse = |message| Err(Problem::invalid(message, "Pass large or binary data in a file."));
    for (name, value) in variables {
        if value.contains('\0') || value.len() as u64 > MAX_VALUE.0 {
            return refuse(format!("the variable {name} must be text of at most {MAX_VALUE}, with no NUL in it"));
        }
    }
    if variables.iter().map(|(name, value)| (name.len() + value.len()) as u64).sum::<u64>() > MAX_TOTAL.0 {
        return refuse(format!("the variables are larger than {MAX_TOTAL} in all"));
    }
    Ok(())
}

/// A secret to provide: either its name, or an object with `name` and `file: true`.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum SecretUse {
    Plain(SecretName),
    Detailed(SecretDetails),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretDetails {
    name: SecretName,
    /// With `true`, the variable holds the path of a file that contains the value, instead of the value itself.
    #[serde(default)]
    file: bool,
}

impl SecretUse {
    pub fn name(&self) -> &SecretName {
        match self {
            Self::Plain(name) | Self::Detailed(SecretDetails { name, .. }) => name,
        }
    }

    pub fn is_file(&self) -> bool {
        matches!(self, Self::Detailed(SecretDetails { file: true, .. }))
    }
}

// This is written by hand because a derived `untagged` implementation would not say what is wrong, or where.
impl<'de> Deserialize<'de> for SecretUse {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = SecretUse;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("a secret's name, or {name: NAME, file: true}")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<SecretUse, E> {
                Parsing(std::marker::PhantomData).visit_str(text).map(SecretUse::Plain)
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<SecretUse, A::Error> {
                SecretDetails::deserialize(de::value::MapAccessDeserializer::new(map)).map(SecretUse::Detailed)
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}

/// A secret's details. Its value cannot be read back.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SecretInfo {
    pub name: SecretName,
    pub updated_at: Time,
}
