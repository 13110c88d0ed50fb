//! A run's result as text that is short enough for a model's context.

use std::fmt;

use crate::model::Run;
use crate::text::without_middle;

/// Of stdout and of the value. The start and the end are kept.
const SHOWN_RESULT_BYTES: usize = 16_000;
/// Of any other text.
const SHOWN_BYTES: usize = 4000;
pub const LISTED_OUTPUTS: usize = 20;

pub fn shorten(text: &str) -> String {
    without_middle(text, SHOWN_BYTES)
}

pub fn report(run: &Run) -> String {
    Report::of(run).to_string()
}

/// The fields of a result that a model is shown, each with its text. It prints as `name: text` lines.
#[derive(Default)]
pub struct Report {
    pub fields: Vec<(&'static str, String)>,
    /// Whether part of the result is left out.
    pub is_cut: bool,
}

impl Report {
    pub fn of(run: &Run) -> Self {
        let or_empty = |text: &Option<String>| text.clone().unwrap_or_default();
        let state_lost = run.state_lost.as_ref().map(|why| format!("{why} Earlier variables and files are gone."));
        let skipped = run.skipped.iter().take(LISTED_OUTPUTS).map(|file| format!("{}: {}", file.path, file.reason));
        let mut report = Self { fields: Vec::new(), is_cut: run.outputs.len() > LISTED_OUTPUTS };
        for (name, text) in [
            ("status", run.summary.status.to_string()),
            ("run", run.summary.id.to_string()),
            ("environment", run.summary.environment.to_string()),
            ("environment_reason", or_empty(&run.environment_reason)),
            ("state_restored", run.state_restored.as_ref().map(ToString::to_string).unwrap_or_default()),
            ("state_lost", or_empty(&state_lost)),
            ("stdout", run.stdout.clone()),
            ("stderr", without_overwritten_text(&run.stderr)),
            ("value", value_as_text(run)),
            ("outputs", list_outputs(run)),
            ("skipped", skipped.collect::<Vec<_>>().join("; ")),
            ("context", or_empty(&run.additional_context)),
            ("reason", or_empty(&run.reason)),
            ("hint", or_empty(&run.hint)),
        ] {
            report.add(name, &text);
        }
        report
    }

    /// An empty text is left out. The reason and the hint stay last.
    pub fn add(&mut self, name: &'static str, text: &str) {
        let room = if ["stdout", "value"].contains(&name) { SHOWN_RESULT_BYTES } else { SHOWN_BYTES };
        self.is_cut |= text.len() > room;
        if !text.is_empty() {
            self.fields.push((name, without_middle(text, room)));
            self.fields.sort_by_key(|(name, _)| ["reason", "hint"].iter().position(|last| last == name));
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |(name, text): &(&str, String)| {
            let text = text.trim_end();
            format!("{name}:{}{text}", if text.contains('\n') { '\n' } else { ' ' })
        };
        f.write_str(&self.fields.iter().map(line).collect::<Vec<_>>().join("\n"))
    }
}

/// As JSON, so that the string "1" differs from the number. A repr is shown as it is.
fn value_as_text(run: &Run) -> String {
    match run.value.as_str() {
        Some(repr) if run.value_is_repr => repr.to_owned(),
        _ if run.value.is_null() => String::new(),
        _ => run.value.to_string(),
    }
}

/// A progress bar redraws its line after a carriage return. Like a terminal, this keeps only its last frame.
pub fn without_overwritten_text(text: &str) -> String {
    let last_frame = |line| str::rsplit(line, '\r').find(|frame| !frame.trim().is_empty()).unwrap_or_default();
    text.split('\n').map(last_frame).collect::<Vec<_>>().join("\n")
}

fn list_outputs(run: &Run) -> String {
    let listed = run.outputs.iter().take(LISTED_OUTPUTS).map(|file| format!("{} ({} bytes)", file.path, file.size));
    let listed = listed.collect::<Vec<_>>().join(", ");
    match run.outputs.len().saturating_sub(LISTED_OUTPUTS) {
        0 => listed,
        more => format!("{listed} and {more} more"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::{Limits, Name, Output, Status};

    fn run() -> Run {
        let mut run = Run::new(Name::default(), Name::default(), Name::default(), Name::default(), Limits::DEFAULT);
        run.summary.id = "r1".parse().unwrap();
        run.summary.status = Status::Succeeded;
        run
    }

    #[test]
    fn empty_fields_are_left_out_and_several_lines_start_on_their_own() {
        let run = Run { stdout: "a\nb\n".to_owned(), stderr: "c\n".to_owned(), ..run() };
        assert_eq!(report(&run), "status: succeeded\nrun: r1\nenvironment: default\nstdout:\na\nb\nstderr: c");
    }

    #[test]
    fn a_string_is_quoted_and_a_repr_is_not() {
        assert!(report(&Run { value: json!("1"), ..run() }).ends_with("value: \"1\""));
        assert!(report(&Run { value: json!("<Figure>"), value_is_repr: true, ..run() }).ends_with("value: <Figure>"));
    }

    #[test]
    fn a_long_text_keeps_its_ends_and_the_hint_comes_last() {
        let stdout = format!("start{}end", "é".repeat(100_000));
        let text = report(&Run { stdout, hint: Some("Do less.".to_owned()), ..run() });
        assert!(
            text.len() < SHOWN_RESULT_BYTES + 200 && text.contains("start") && text.ends_with("end\nhint: Do less.")
        );
    }

    #[test]
    fn a_progress_bar_leaves_its_last_frame_and_does_not_push_out_a_warning() {
        let frames = |range: std::ops::Range<u32>| range.map(|done| format!("\r{done}/5000 ")).collect::<String>();
        let stderr = format!("{}Warning: slow\r\n{}\n", frames(0..2500), frames(2500..5001));
        assert!(report(&Run { stderr, ..run() }).ends_with("stderr:\n2499/5000 Warning: slow\n5000/5000"));
    }

    #[test]
    fn outputs_past_the_twentieth_are_counted() {
        let output = |number| Output {
            path: format!("{number}.txt").parse().unwrap(),
            size: 3,
            sha256: String::new(),
            media_type: String::new(),
        };
        let text = report(&Run { outputs: (1..=23).map(output).collect(), ..run() });
        assert!(text.ends_with("19.txt (3 bytes), 20.txt (3 bytes) and 3 more"), "{text}");
    }
}
