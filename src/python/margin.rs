//! Removes what a chat puts around code: a Markdown fence, or indentation.

/// Removes a Markdown code fence that wraps the whole source.
/// This is safe because valid Python never starts with a backtick.
pub fn without_fence(source: String) -> String {
    without_fence_of(source, &["", "py", "py3", "python", "python3", "ipython"])
}

/// Removes a fence and Windows line ends, each of which bash would take for part of a command.
pub fn as_shell_script(source: String) -> String {
    let is_from_windows = source.contains('\n') && source.matches('\n').count() == source.matches("\r\n").count();
    let source = if is_from_windows { source.replace("\r\n", "\n") } else { source };
    without_fence_of(source, &["", "bash", "sh", "shell"])
}

fn without_fence_of(source: String, labels: &[&str]) -> String {
    let inside = || {
        let text = source.trim();
        let ticks = &text[..text.len() - text.trim_start_matches('`').len()];
        let (language, rest) = text[ticks.len()..].split_once('\n').filter(|_| ticks.len() >= 3)?;
        let code = rest.strip_suffix(ticks)?.trim_end_matches([' ', '\t']);
        let indent = source[..source.len() - source.trim_start().len()].rsplit('\n').next().unwrap_or_default();
        let has_label = labels.contains(&&*language.trim().to_lowercase());
        has_label.then(|| code.split_inclusive('\n').map(|line| line.strip_prefix(indent).unwrap_or(line)).collect())
    };
    inside().unwrap_or(source)
}

/// Removes the indentation of code that is indented as a whole.
/// This is safe because the first statement of valid Python is never indented.
pub fn without_margin(source: String) -> String {
    let first = source.lines().find(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#'));
    let margin = first.map_or("", |line| &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]);
    if margin.is_empty() {
        return source;
    }
    source.split_inclusive('\n').map(|line| line.strip_prefix(margin).unwrap_or(line)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_outer_fence_of_python_is_removed() {
        for (fenced, code) in [
            ("```python\nx = 1\n```", "x = 1\n"),
            ("\n```Py \r\nx = 1\r\n```\r\n", "x = 1\r\n"),
            ("  ```\n  if x:\n      y\n  ```", "if x:\n    y\n"),
            ("````\n'''\n```\n'''\n````", "'''\n```\n'''\n"),
        ] {
            assert_eq!(without_fence(fenced.to_owned()), code);
        }
        for other in ["s = \"\"\"\n```python\nx\n```\n\"\"\"", "```bash\nls\n```", "```python\ncut off", "```", "~~~x"]
        {
            assert_eq!(without_fence(other.to_owned()), other);
        }
    }

    #[test]
    fn only_code_that_is_indented_as_a_whole_loses_its_margin() {
        assert_eq!(without_margin("\n# a\n  if x:\r\n    y\n\n  z".to_owned()), "\n# a\nif x:\r\n  y\n\nz");
        for valid in ["", "  \n", "  # a\nif x:\n  y", "'''\n  a\n'''"] {
            assert_eq!(without_margin(valid.to_owned()), valid);
        }
    }
}
