//! Finds the entry point of a hook's code. Most hooks are scripts, but many are written as a function for the runtime
//! to call. If such a guard ran as a script, it would do nothing and so allow everything. hotbed therefore calls the
//! function, or rejects the hook if it cannot.

mod bash;
mod javascript;
mod outline;
mod python;

use std::sync::LazyLock;

use regex::Regex;

use outline::Function;

use crate::model::{Language, Problem};

pub(super) const CALLED_NAMES: [&str; 5] = ["handle", "handler", "callback", "hook", "main"];

#[derive(Debug, Clone, PartialEq)]
pub enum Entry {
    Script,
    Function(String),
    /// The function that a JavaScript module exports.
    Export,
}

pub fn find(language: Language, code: &str) -> Result<Entry, Problem> {
    let outline = match language {
        Language::Bash => bash::outline(code),
        Language::Javascript => javascript::outline(code),
        Language::Python => python::outline(code),
    };
    let hint = "Name one function `handle(event)`, and return the answer from it. Or write a script that reads the \
                event from stdin and prints its answer.";
    if outline.returns_value {
        return Err(Problem::invalid("the hook returns a value from its top level, where nothing reads it", hint));
    }
    let uncalled = outline.uncalled_functions();
    let is_script = outline.does_work() && (language == Language::Bash || reads_event(code, &uncalled));
    if uncalled.iter().any(|function| function.is_exported && (!is_script || function.name.is_empty())) {
        return Ok(Entry::Export);
    }
    let named: Vec<_> = uncalled.iter().filter(|function| CALLED_NAMES.contains(&&*function.name)).collect();
    let never_called = match (&named[..], uncalled.last()) {
        ([function], _) if function.takes_only_event => return Ok(Entry::Function(function.name.clone())),
        ([function, ..], _) => function,
        ([], Some(function)) if !is_script => function,
        ([], _) => return Ok(Entry::Script),
    };
    let name = if never_called.name.is_empty() { "function".to_owned() } else { format!("`{}`", never_called.name) };
    Err(Problem::invalid(format!("nothing calls the hook's {name}"), hint))
}

/// Whether the code appears to read the event, as from stdin or its arguments, outside the uncalled functions.
fn reads_event(code: &str, uncalled: &[&Function]) -> bool {
    static READING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"stdin|argv|input\(|\(\s*0\b|/fd/0|subprocess|child_process").expect("valid"));
    let mut ranges: Vec<_> = uncalled.iter().map(|function| &function.range).collect();
    ranges.sort_by_key(|range| range.start);
    READING.find_iter(code).any(|found| {
        let next = ranges.partition_point(|range| range.end <= found.start());
        ranges.get(next).is_none_or(|range| !range.contains(&found.start()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Language::{Bash, Javascript, Python};

    #[test]
    fn a_function_that_nothing_calls_is_the_entry() {
        for (language, code, name) in [
            (Python, "# handle each call\ndef handle(event):\n  'handle'\n  return log.handle(event)", "handle"),
            (
                Python,
                "import logging\nlogging.basicConfig()\nasync def callback(event, ctx=None): check()\ndef check(): 1",
                "callback",
            ),
            (Python, "callback = lambda event: False", "callback"),
            (Python, "def main():\n  print(input())", "main"),
            (Javascript, "// callback\nconst callback = async (e) => /'/.test(`callback`);", "callback"),
            (Javascript, "const e = require('fs').readFileSync(0);\nfunction handle(event) {}", "handle"),
            (Bash, "# handle it\nset -e\nhandle() {\n  exit 2\n}", "handle"),
        ] {
            assert_eq!(find(language, code).unwrap(), Entry::Function(name.to_owned()), "{code}");
        }
    }

    #[test]
    fn an_exported_function_is_the_entry() {
        for code in [
            "module.exports = (event) => ({continue: false});",
            "exports.handler = async function (event) {};",
            "function guard(e) {}\nmodule.exports = {guard};",
            "module.exports = {handle(event) {}};",
            "export default function (event) {}",
            "const guard = () => {};\nexport default guard;",
            "export const check = (event) => false;",
            "function guard(e) {}\nexport {guard as default};",
        ] {
            assert_eq!(find(Javascript, code).unwrap(), Entry::Export, "{code}");
        }
    }

    #[test]
    fn a_script_is_run_as_it_is() {
        for (language, code) in [
            (Python, "pass"),
            (Python, "def main(): print(1)\nif __name__ == '__main__': main()"),
            (Python, "import sys\ndef unused(): 1\nprint(sys.stdin.read())"),
            (Python, "def unused(): 1\ndef check(): print(input())\nresult = check()"),
            (
                Javascript,
                "function main() { fs.readFileSync(0) }\nmodule.exports = main;\nif (require.main === module) main();",
            ),
            (Javascript, "export function main() {}\nmain();"),
            (Javascript, "const handle = (text) => 1;\nprocess.stdin.on('data', handle);"),
            (Javascript, "if (process.env.OFF) return;\nconsole.log(1)"),
            (Bash, "unused() { :; }\njq ."),
            (Bash, "function main {\n  cat\n}\nmain \"$@\""),
        ] {
            assert_eq!(find(language, code).unwrap(), Entry::Script, "{code}");
        }
    }

    #[test]
    fn code_that_could_never_answer_is_refused() {
        for (language, code) in [
            (Python, "def check(event): return False"),
            (Python, "import json, sys\nevent = json.load(sys.stdin)\ndef check(event): sys.exit(2)"),
            (Python, "print('loaded')\ndef guard(event): return False"),
            (Python, "class Guard:\n  def handle(self, event): return False"),
            (Python, "def handle(event, ctx): 1"),
            (Python, "def handle(event): 1\ndef callback(event): 1"),
            (Javascript, "(event) => ({continue: false})"),
            (Javascript, "function preToolUse(event) { return false; }"),
            (Javascript, "if (bad) { return {continue: false}; }"),
            (Bash, "read -r EVENT\nguard() {\n  exit 2\n}"),
        ] {
            assert!(find(language, code).is_err(), "{code}");
        }
    }
}
