//! All that the CLI prints. Data goes to stdout, and everything else to stderr.

use std::borrow::Cow;
use std::io::{IsTerminal, Write};
use std::sync::Mutex;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use super::terminal::EscapeFilter;
use crate::client::Audience;
use crate::model::{Problem, Refusal, Report};
use crate::updates::Update;

/// The exit status of `run` when hotbed itself refuses or fails. The code being run may use any lower number.
pub const RUN_REFUSED: u8 = 125;

/// What a shell reports for a program that SIGPIPE has ended.
const READER_GONE: i32 = 141;

pub struct Printer {
    json: bool,
    spinner: Mutex<Option<ProgressBar>>,
    /// Set for a stream that goes to a terminal. A pipe or a file gets the run's bytes as they are.
    stdout_filter: Option<Mutex<EscapeFilter>>,
    stderr_filter: Option<Mutex<EscapeFilter>>,
}

impl Printer {
    pub fn new(json: bool) -> Self {
        Self {
            json,
            spinner: Mutex::default(),
            stdout_filter: std::io::stdout().is_terminal().then(Mutex::default),
            stderr_filter: std::io::stderr().is_terminal().then(Mutex::default),
        }
    }

    pub fn is_json(&self) -> bool {
        self.json
    }

    pub fn print(&self, text: &str) {
        self.end_spinner();
        let mut stdout = std::io::stdout().lock();
        if let Err(error) =
            stdout.write_all(filtered(&self.stdout_filter, text).as_bytes()).and_then(|()| stdout.flush())
        {
            if error.kind() == std::io::ErrorKind::BrokenPipe {
                std::process::exit(READER_GONE);
            }
            self.note(format_args!("cannot write to stdout: {error}"));
            std::process::exit(RUN_REFUSED.into());
        }
    }

    fn print_to_stderr(&self, text: &str) {
        self.end_spinner();
        let _ = std::io::stderr().write_all(filtered(&self.stderr_filter, text).as_bytes());
    }

    pub fn note(&self, text: impl std::fmt::Display) {
        // A run may have printed an unfinished escape sequence, which would swallow the note.
        if let Some(filter) = &self.stderr_filter {
            *filter.lock().unwrap() = EscapeFilter::default();
        }
        self.print_to_stderr(&format!("hotbed: {text}\n"));
    }

    /// Prints the value as JSON, or else the text made from it.
    pub fn result<T: Serialize>(&self, value: &T, text: impl FnOnce(&T) -> String) {
        let text =
            if self.json { serde_json::to_string_pretty(value).expect("results are plain data") } else { text(value) };
        if !text.is_empty() {
            self.print(&format!("{}\n", text.trim_end()));
        }
    }

    pub fn problem(&self, problem: Problem) {
        if self.json {
            self.result(&Refusal { error: problem }, |_| String::new());
        } else {
            self.print_to_stderr(&format!("error: {}\nhint: {}\n", problem.message, problem.hint));
        }
    }

    /// Returns the exit status.
    pub fn report(&self, report: &Report) -> u8 {
        self.result(report, |report| {
            table(report.checks.iter().map(|check| {
                [if check.passed { "ok" } else { "FAILED" }.to_owned(), check.name.clone(), check.detail.clone()]
            }))
        });
        u8::from(!report.passed)
    }

    fn end_spinner(&self) {
        if let Some(spinner) = self.spinner.lock().unwrap().take() {
            spinner.finish_and_clear();
        }
    }
}

impl Audience for Printer {
    fn note(&self, text: &str) {
        self.note(text);
    }

    fn update(&self, update: Update) {
        match update {
            Update::Stdout(text) if !self.json => self.print(&text),
            Update::Stderr(text) if !self.json => self.print_to_stderr(&text),
            Update::StdoutBase64(digits) => self.update(Update::Stdout(crate::text::from_base64(&digits))),
            Update::StderrBase64(digits) => self.update(Update::Stderr(crate::text::from_base64(&digits))),
            Update::Accepted(_) | Update::Started(_) | Update::Stdout(_) | Update::Stderr(_) => {}
            Update::Step(text) => {
                self.note(text);
                if std::io::stderr().is_terminal() {
                    let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg:.dim}");
                    let spinner = ProgressBar::new_spinner().with_style(style.expect("the template is valid"));
                    spinner.enable_steady_tick(Duration::from_millis(100));
                    *self.spinner.lock().unwrap() = Some(spinner);
                }
            }
            Update::Log(line) => match self.spinner.lock().unwrap().as_ref() {
                Some(spinner) => spinner.set_message(line),
                None => drop(writeln!(std::io::stderr(), "  {line}")),
            },
        }
    }
}

fn filtered<'a>(filter: &Option<Mutex<EscapeFilter>>, text: &'a str) -> Cow<'a, str> {
    filter.as_ref().map_or(text.into(), |filter| filter.lock().unwrap().push(text).into())
}

/// Lines up all columns but the last, which may run over several lines.
pub fn table<const COLUMNS: usize>(rows: impl IntoIterator<Item = [String; COLUMNS]>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let widths: [usize; COLUMNS] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let mut text = String::new();
    for row in &rows {
        let Some((last, others)) = row.split_last() else { continue };
        let start: String = others.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        let indent = format!("\n{:1$}", "", start.chars().count());
        text += (start + &last.trim_end().replace('\n', &indent)).trim_end();
        text.push('\n');
    }
    text
}

/// A table of names and values, without the values that are empty.
pub fn fields<'a>(rows: impl IntoIterator<Item = (&'a str, String)>) -> String {
    table(rows.into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| [name.to_owned(), value]))
}
