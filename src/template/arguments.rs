//! Checks a caller's values against a snippet's declared parameters.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::model::{Arguments, Code, Parameter, ParameterType, Problem, Snippet};

/// An `f64` represents every integer up to this value exactly.
const LARGEST_EXACT_FLOAT: f64 = (1u64 << 53) as f64;
const SHOWN_CHARACTERS: usize = 60;

/// Returns a value for each parameter, in the order in which they are declared.
pub fn bind(snippet: &Snippet, arguments: Arguments) -> Result<Vec<Value>, Problem> {
    let declared = || snippet.parameters.keys().map(|name| &**name);
    let usage = match snippet.parameters.is_empty() {
        true => format!("`{}` takes no parameters.", snippet.name),
        false => format!("`{}` takes: {}.", snippet.name, declared().collect::<Vec<_>>().join(", ")),
    };
    let find = |name: &str| {
        let found = snippet.parameters.iter().find(|(declared, _)| ***declared == *name);
        let unknown =
            || Problem { code: Code::InvalidInput, ..Problem::unknown("parameter", name, declared(), &usage) };
        found.map(|(_, parameter)| parameter).ok_or_else(unknown)
    };
    let mut given = arguments.parameters;
    given.keys().try_for_each(|name| find(name).map(drop))?;
    for (name, text) in arguments.parameter_texts {
        let value = read(find(&name)?, text.clone());
        if !value.is_string() {
            check_integers(&text, &format!("the parameter `{name}`"))?;
        }
        if given.insert(name.clone(), value).is_some() {
            return Err(Problem::invalid(format!("the parameter `{name}` is given twice"), "Give it once."));
        }
    }
    let bound = snippet.parameters.iter().map(|(name, parameter)| {
        let value = given.remove(&**name).or_else(|| parameter.default.clone());
        let value = value.ok_or_else(|| Problem::invalid(format!("the parameter `{name}` is missing"), &usage))?;
        admit(parameter, value).map_err(|fault| {
            Problem::invalid(
                format!("the parameter `{name}` {fault}"),
                format!("Give it as `{}` declares it.", snippet.name),
            )
        })
    });
    bound.collect()
}

/// Rejects JSON that has an integer of more than 64 bits. Parsing would round it to a float, and so corrupt a long id.
pub fn check_integers(json: &str, what: &str) -> Result<(), Problem> {
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|-?[0-9][0-9.eE+-]*"#).expect("valid"));
    let is_too_long = |token: &&str| {
        !token.contains(['"', '.', 'e', 'E']) && token.parse::<i64>().is_err() && token.parse::<u64>().is_err()
    };
    match TOKEN.find_iter(json).map(|token| token.as_str()).find(is_too_long) {
        Some(integer) => Err(Problem::invalid(
            format!("{what} has {integer:.SHOWN_CHARACTERS$}, which is past 64 bits"),
            "Pass it as a string.",
        )),
        None => Ok(()),
    }
}

/// Checks that a parameter's own default and `enum` values are valid for it.
pub fn check_declaration(parameter: &Parameter) -> Result<(), String> {
    if parameter.choices.as_ref().is_some_and(Vec::is_empty) {
        return Err("has an empty `enum`".to_owned());
    }
    let mut own_values = parameter.default.iter().chain(parameter.choices.iter().flatten());
    own_values.try_for_each(|value| admit(parameter, value.clone()).map(drop))
}

/// Parses text according to the parameter's type. Text that does not parse stays a string, for `admit` to judge.
fn read(parameter: &Parameter, text: String) -> Value {
    let is_a_choice = parameter.choices.iter().flatten().any(|choice| *choice == text);
    let json = match parameter.kind {
        Some(ParameterType::String) => return Value::String(text),
        None if is_a_choice => return Value::String(text),
        Some(ParameterType::Boolean) => serde_json::from_str(&text.to_lowercase()),
        _ => serde_json::from_str(&text),
    };
    json.unwrap_or(Value::String(text))
}

fn admit(parameter: &Parameter, value: Value) -> Result<Value, String> {
    if value.is_null() && parameter.default == Some(Value::Null) {
        return Ok(value);
    }
    let whole = value.as_f64().filter(|number| number.fract() == 0.0 && number.abs() < LARGEST_EXACT_FLOAT);
    let (fits, wanted) = match (parameter.kind, whole) {
        (None, _) => (true, ""),
        (Some(ParameterType::Integer), Some(whole)) if value.is_f64() => {
            return admit(parameter, (whole as i64).into());
        }
        (Some(ParameterType::Integer), _) => (value.is_i64() || value.is_u64(), "an integer of at most 64 bits"),
        (Some(ParameterType::String), _) => (value.is_string(), "a string"),
        (Some(ParameterType::Number), _) => (value.is_number(), "a number"),
        (Some(ParameterType::Boolean), _) => (value.is_boolean(), "true or false"),
        (Some(ParameterType::Array), _) => (value.is_array(), "an array"),
        (Some(ParameterType::Object), _) => (value.is_object(), "an object"),
    };
    let is_same =
        |choice: &Value| *choice == value || (choice.is_f64() || value.is_f64()) && choice.as_f64() == value.as_f64();
    let wanted = match &parameter.choices {
        _ if !fits => wanted.to_owned(),
        Some(choices) if !choices.iter().any(is_same) => format!("one of {}", Value::from(choices.clone())),
        _ => return Ok(value),
    };
    Err(format!("must be {wanted}, not {:.SHOWN_CHARACTERS$}", value.to_string()))
}
