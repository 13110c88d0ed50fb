//! The `install` setting: which packages a run may add with pip.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::model::Requirement;

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Install {
    #[default]
    Nothing,
    Anything,
    /// These, and what they depend on. The list is never empty.
    Only(Vec<Requirement>),
}

impl Install {
    pub fn is_off(&self) -> bool {
        *self == Self::Nothing
    }
}

/// A sentence for a model.
impl fmt::Display for Install {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nothing => f.write_str("Nothing can be installed."),
            Self::Anything => f.write_str("`!pip install NAME` adds a package."),
            Self::Only(listed) => {
                let names: Vec<_> = listed.iter().map(Requirement::without_hashes).collect();
                write!(f, "`!pip install NAME` adds only these packages: {}.", names.join(", "))
            }
        }
    }
}

impl Serialize for Install {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Only(listed) => listed.serialize(serializer),
            _ => serializer.serialize_bool(!self.is_off()),
        }
    }
}

impl<'de> Deserialize<'de> for Install {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Install;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("true, false or a list of packages such as [polars]")
            }

            fn visit_bool<E: de::Error>(self, is_on: bool) -> Result<Install, E> {
                Ok(if is_on { Install::Anything } else { Install::Nothing })
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Install, A::Error> {
                let listed = Vec::deserialize(de::value::SeqAccessDeserializer::new(items))?;
                Ok(if listed.is_empty() { Install::Nothing } else { Install::Only(listed) })
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}

impl JsonSchema for Install {
    fn schema_name() -> Cow<'static, str> {
        "Install".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"type": "boolean"}, generator.subschema_for::<Vec<Requirement>>()]})
    }
}
