//! Sizes and durations, parsed from human-readable text such as `512MB` or `5m`.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Parsing, Problem};

const UNITS: [(&str, u64); 5] = [("TB", 1 << 40), ("GB", 1 << 30), ("MB", 1 << 20), ("KB", 1 << 10), ("B", 1)];

/// A number of bytes. Units count in powers of 1024, as Docker's do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Size(pub u64);

/// A length of time. It is serialized as a number of seconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Duration(pub std::time::Duration);

impl Size {
    pub const fn megabytes(count: u64) -> Self {
        Self(count << 20)
    }
}

impl Duration {
    pub const fn seconds(count: u64) -> Self {
        Self(std::time::Duration::from_secs(count))
    }
}

impl FromStr for Size {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let upper = text.trim().to_ascii_uppercase();
        let (number, unit) = upper.split_at(upper.find(char::is_alphabetic).unwrap_or(upper.len()));
        let scale = match unit {
            "" | "B" | "BYTES" => Some(1),
            _ => UNITS[..4]
                .iter()
                .find(|(name, _)| matches!(unit.strip_prefix(&name[..1]), Some("" | "B" | "I" | "IB")))
                .map(|&(_, scale)| scale),
        };
        match (number.trim().parse::<f64>(), scale) {
            (Ok(number), Some(scale)) if number >= 0.0 => Ok(Self((number * scale as f64) as u64)),
            _ => Err(Problem::invalid(format!("{text:?} is not a size"), "Write a size such as 512MB or 1.5GB.")),
        }
    }
}

impl FromStr for Duration {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let parsed = match text.trim().parse::<f64>() {
            Ok(seconds) => std::time::Duration::try_from_secs_f64(seconds).ok(),
            Err(_) => text
                .trim()
                .to_lowercase()
                .parse::<jiff::Span>()
                .ok()
                .and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()),
        };
        parsed.map(Self).ok_or_else(|| {
            Problem::invalid(format!("{text:?} is not a duration"), "Write a duration such as 30s, 5m, 1h or 7d.")
        })
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, scale) = UNITS.into_iter().find(|&(_, scale)| self.0 >= scale).unwrap_or(UNITS[4]);
        write!(f, "{} {name}", (self.0 as f64 / scale as f64 * 100.0).round() / 100.0)
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", jiff::SignedDuration::try_from(self.0).unwrap_or(jiff::SignedDuration::MAX))
    }
}

impl Serialize for Duration {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.subsec_nanos() {
            0 => serializer.serialize_u64(self.0.as_secs()),
            _ => serializer.serialize_f64(self.0.as_secs_f64()),
        }
    }
}

struct NumberOrText<T>(PhantomData<T>);

impl<T: FromStr<Err = Problem>> de::Visitor<'_> for NumberOrText<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a positive number with its unit")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        Parsing(PhantomData).visit_str(text)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }
}

macro_rules! number_or_text {
    ($name:ident, $description:literal) => {
        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any(NumberOrText(PhantomData))
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({"type": ["string", "number"], "description": $description})
            }
        }
    };
}
number_or_text!(Size, "A size such as 512MB or 4GB. A bare number counts bytes.");
number_or_text!(Duration, "A duration such as 30s or 5m. A bare number counts seconds.");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_read_as_people_write_them() {
        for text in ["10GB", "10gb", "10 GB", " 10g ", "10GiB", "10Gi", "10240MB", "10737418240"] {
            assert_eq!(text.parse::<Size>().unwrap(), Size(10 << 30), "{text}");
        }
        assert_eq!("1.5kb".parse::<Size>().unwrap(), Size(1536));
        for text in ["", "GB", "-1GB", "1,5GB", "10 gigs", "nan", "1e9", "１GB"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
        assert_eq!(Size(1536 << 20).to_string(), "1.5 GB");
    }

    #[test]
    fn durations_read_as_people_write_them() {
        for text in ["15m", "15 min", "15 Minutes", "900", "900s", "14m 60s", "0.25h"] {
            assert_eq!(text.parse::<Duration>().unwrap(), Duration::seconds(900), "{text}");
        }
        for text in ["", "soon", "-5s", "-5", "inf"] {
            assert!(text.parse::<Duration>().is_err(), "{text}");
        }
        assert_eq!(Duration::seconds(90).to_string(), "1m 30s");
    }
}
