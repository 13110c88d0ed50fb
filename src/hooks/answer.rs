//! Parses a hook's answer from its stdout.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::model::{EventName, Permission};

/// Large enough for a hook that echoes the largest event back with indentation.
pub const MAX_ANSWER_BYTES: usize = 32 << 20;

/// The keys that count in an answer to any event. `EventName::honours` lists the others.
const KEYS: [&str; 5] = ["continue", "stopReason", "additionalContext", "reason", "permissionDecisionReason"];

// Guards that were written for other agent runtimes express a denial in many ways. Each way counts on every event, so
// that no denial is mistaken for an approval.
const VERDICT_KEYS: [&str; 6] = ["decision", "permissiondecision", "permission", "behavior", "action", "verdict"];
const DENYING_WORDS: [&str; 7] = ["deny", "denied", "block", "blocked", "reject", "rejected", "drop"];
const ALLOWING_KEYS: [&str; 4] = ["allow", "allowed", "approve", "approved"];

#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    #[serde(rename = "continue")]
    pub goes_on: Option<bool>,
    pub stop_reason: Option<String>,
    pub additional_context: Option<String>,
    pub updated_input: Option<Map<String, Value>>,
    pub updated_tool_output: Option<Value>,
    pub permission_decision: Option<Permission>,
    pub permission_decision_reason: Option<String>,
    pub custom_instructions: Option<String>,
    pub message: Option<String>,
    pub verdict: Option<Verdict>,
    pub payload: Option<Map<String, Value>>,
    pub met: Option<bool>,
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass,
    Rewrite,
}

impl Answer {
    /// A line that starts with `{` begins a JSON object, and everything else is plain text. The error says what is
    /// wrong with the answer.
    pub fn read(stdout: &str, event: EventName) -> Result<Self, String> {
        let mut fields = Map::new();
        let mut plain = String::new();
        let mut rest = stdout.trim_start_matches('\u{feff}');
        while !rest.is_empty() {
            let mut length = rest.find('\n').map_or(rest.len(), |end| end + 1);
            let start = rest[..length].find('{').unwrap_or(length);
            let begins_line = rest[..start].trim().is_empty();
            let mut objects = serde_json::Deserializer::from_str(&rest[start..]).into_iter();
            let said = match (start < length)
                .then(|| objects.next())
                .flatten()
                .map(|object| object.map(|object| recognised_fields(object, event)))
            {
                // A denial counts even in the middle of a line, and whatever is printed after it.
                Some(Ok(said)) if let Some(denial) = Self::of(said.clone()).ok().filter(Self::stops) => {
                    return Ok(denial);
                }
                Some(Ok(said)) if begins_line => {
                    length = start + objects.byte_offset();
                    said
                }
                Some(Err(error)) if begins_line && event != EventName::SessionStart => {
                    return Err(format!("it printed malformed JSON: {error}"));
                }
                _ => Map::new(),
            };
            if said.is_empty() {
                plain += &rest[..length];
            }
            Self::of(said.clone())?;
            let is_asking = fields.get("permissionDecision").is_some_and(|decision| decision == "ask");
            fields.extend(said.into_iter().filter(|(key, _)| !is_asking || key != "permissionDecision"));
            rest = &rest[length..];
        }
        if event != EventName::SessionStart && is_denying_word(plain.trim()) {
            return Ok(Self::denying(""));
        }
        let mut answer = Self::of(fields)?;
        if event == EventName::SessionStart && answer.additional_context.is_none() {
            answer.additional_context = Some(plain.trim().to_owned());
        }
        match (event, &answer) {
            (EventName::GoalCheck, Self { met: None, .. }) => Err("its answer has no `met`".to_owned()),
            (_, Self { verdict: Some(Verdict::Rewrite), payload: None, .. }) => {
                Err("it rewrites, and gives no `payload`".to_owned())
            }
            _ => Ok(answer),
        }
    }

    fn of(fields: Map<String, Value>) -> Result<Self, String> {
        serde_path_to_error::deserialize(Value::from(fields))
            .map_err(|error| format!("its answer is malformed: {error}"))
    }

    pub fn denying(reason: &str) -> Self {
        Self { goes_on: Some(false), stop_reason: Some(reason.to_owned()), ..Self::default() }
    }

    pub fn stops(&self) -> bool {
        self.goes_on == Some(false)
    }

    /// Whether it denies, asks or rewrites.
    pub fn objects(&self) -> bool {
        let rewrites = self.updated_input.is_some()
            || self.updated_tool_output.is_some()
            || self.message.is_some()
            || self.payload.is_some();
        self.stops() || rewrites || self.permission_decision == Some(Permission::Ask)
    }

    pub fn why(&self) -> Option<&str> {
        let given = [&self.stop_reason, &self.permission_decision_reason, &self.reason];
        given.into_iter().flatten().map(|reason| reason.trim()).find(|reason| !reason.is_empty())
    }
}

/// Keeps the keys that count for this event, under their canonical names. Case and underscores in a key are ignored.
/// Any form of denial becomes `continue: false`.
fn recognised_fields(mut object: Map<String, Value>, event: EventName) -> Map<String, Value> {
    if let Some(Value::Object(nested)) = object.remove("hookSpecificOutput") {
        object.extend(nested);
    }
    let mut said = Map::new();
    let mut is_denial = false;
    for (key, value) in object {
        let key = key.replace('_', "").to_lowercase();
        let verdict = value.get("behavior").unwrap_or(&value).as_str().filter(|_| VERDICT_KEYS.contains(&&*key));
        if verdict.is_some_and(is_denying_word)
            || (value == true && is_denying_word(&key))
            || (value == false && ALLOWING_KEYS.contains(&&*key))
        {
            is_denial = true;
        } else if verdict == Some("ask") && event.is_deciding() {
            said.insert("permissionDecision".to_owned(), "ask".into());
        } else if let Some(proper) = KEYS.iter().chain(event.honours()).find(|known| known.eq_ignore_ascii_case(&key)) {
            said.entry(*proper).or_insert(value);
        }
    }
    if is_denial {
        said.insert("continue".to_owned(), false.into());
    }
    said
}

fn is_denying_word(word: &str) -> bool {
    DENYING_WORDS.iter().any(|denying| denying.eq_ignore_ascii_case(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_way_of_saying_no_is_taken_for_a_yes() {
        for printed in [
            r#"{"continue": false}"#,
            "checking\n  {\n \"continue\": false\n}\ndone",
            "{\"permission_decision\": \"deny\"}\n{\"log\": 1}",
            r#"{"hookSpecificOutput": {"permissionDecision": "deny"}}"#,
            r#"{"decision": "block", "reason": "no"}"#,
            r#"{"hookSpecificOutput": {"decision": {"behavior": "deny"}}}"#,
            r#"{"permission": "deny"}"#,
            "{\"continue\": false}\n{\"continue\": true}",
            r#"checking... {"continue": false}"#,
            "{'continue': False}",
            r#"{"continue": "false"}"#,
            r#"{"permissionDecision": "Deny"}"#,
            r#"{"continue": false"#,
            r#"{"allow": false, "continue": true}"#,
            r#"{"blocked": true}"#,
            r#"{"decision": "Reject"}"#,
            r#"{"action": "deny"}"#,
            r#"{"verdict": "drop"}"#,
            "DENY\n",
        ] {
            for event in [EventName::PreToolUse, EventName::PostToolUse, EventName::PreProcessor] {
                assert!(Answer::read(printed, event).map_or(true, |answer| answer.stops()), "{event}: {printed}");
            }
        }
        for printed in ["", "fine {so far}\n", r#"{"event": "pre_tool_use", "message": 7, "continue": true}"#] {
            assert!(!Answer::read(printed, EventName::PreToolUse).unwrap().stops(), "{printed}");
        }
    }

    #[test]
    fn what_is_no_answer_is_a_sessions_context() {
        for printed in ["Hello", "Likes:\n{\"units\": \"metric\"}", "{not json}\nat all"] {
            assert_eq!(Answer::read(printed, EventName::SessionStart).unwrap().additional_context.unwrap(), printed);
        }
    }
}
