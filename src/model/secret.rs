use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::{Parsing, Problem, Time, checked_string};

/// A run could not start, or would not mean the same, with one of these changed.
const RESERVED: [&str; 9] = ["HOME", "INPUT_DIR", "LANG", "LOGNAME", "OUTPUT_DIR", "PATH", "PWD", "TMPDIR", "USER"];

checked_string!(
    /// The name of a secret, and of the variable that a run finds it in.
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

/// A secret's name, or the name with `file: true`.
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
    /// The variable then holds the path of a file with the value.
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

// A derived `untagged` would hide what is wrong, and where.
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

/// All that can be read back of a secret.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SecretInfo {
    pub name: SecretName,
    pub updated_at: Time,
}
