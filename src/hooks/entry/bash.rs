//! Outlines a Bash hook line by line, which works because function definitions start a line. A line that is not
//! recognised counts as work, which makes the hook a script.

use std::sync::LazyLock;

use regex::Regex;

use super::outline::{Function, Outline};

pub fn outline(code: &str) -> Outline {
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        let head = r"\A(?:function\s+([\w-]+)|([\w-]+)\s*\(\))";
        let setting = r"\A(\w+=|(IFS=\S* )?read\s|(set|export|readonly|declare)\s)[^;&|]*\z";
        [head, setting, r"[\w-]+"].map(|pattern| Regex::new(pattern).expect("valid"))
    });
    let [head, setting, word] = &*PATTERNS;
    let mut outline = Outline::default();
    let mut start = 0;
    for line in code.split_inclusive('\n') {
        let range = start..start + line.len();
        start = range.end;
        if line.trim_start().starts_with('#') {
            continue;
        }
        let words = word.find_iter(line).map(|found| (found.as_str().to_owned(), range.start + found.start()));
        outline.references.extend(words);
        if let Some((_, [name])) = head.captures(line).map(|found| found.extract()) {
            // What follows the name may be a call, as in `f() { :; }; f`.
            let name_end = range.start + head.find(line).map_or(0, |found| found.end());
            outline.functions.push(Function::new(name, range.start..name_end));
            outline.has_other_statements |= line.contains("};");
        } else if setting.is_match(line) {
            outline.assignments.push(range);
        } else {
            let is_in_function = line.starts_with(char::is_whitespace) && !outline.functions.is_empty();
            outline.has_other_statements |= !is_in_function && !["", "{", "}"].contains(&line.trim());
        }
    }
    outline
}
