//! Walks the syntax tree of the marked code, and replaces each marker with its value. Line numbers do not change.

use std::collections::BTreeSet;

use ruff_python_ast::token::TokenKind;
use ruff_python_ast::visitor::{Visitor, walk_expr};
use ruff_python_ast::{
    AnyStringFlags, BytesLiteral, Expr, ExprContext, FString, InterpolatedStringElement, InterpolatedStringElements,
    StringFlags, StringLiteral,
};
use ruff_text_size::{Ranged, TextRange};
use serde_json::Value;

use super::literal::{self, Quoting};
use super::placeholders::Template;
use crate::python::{self, Dialect, Fault};

/// Returns the rendered code, and the indexes of the parameters that it uses.
pub fn render(template: &Template, values: &[Value], dialect: Dialect) -> Result<(String, BTreeSet<usize>), Fault> {
    let source = &template.marked;
    let mut renderer =
        Renderer { template, values, edits: Vec::new(), filled: BTreeSet::new(), open_quotes: Vec::new() };
    let comments = python::with_tree(source, dialect, |parsed| {
        renderer.visit_body(parsed.suite());
        let comments = parsed.tokens().iter().filter(|token| token.kind() == TokenKind::Comment);
        comments.map(Ranged::range).collect::<Vec<_>>()
    })?;
    let used = renderer.filled.iter().map(|&number| template.placeholders[number].parameter).collect();
    for comment in comments {
        renderer.rewrite_in_place(comment, |_, number| template.placeholders[number].text.to_owned());
    }
    if let Some((_, stray)) =
        template.placeholders.iter().enumerate().find(|(number, _)| !renderer.filled.contains(number))
    {
        let message = format!("{} stands where only a name can; it must be a whole value, or in a string", stray.text);
        return Err(Fault::at(source, (stray.offset as u32).into(), message));
    }

    renderer.edits.sort_by_key(|(range, _)| range.start());
    let mut code = String::new();
    let mut copied = 0;
    for (range, replacement) in renderer.edits {
        let Some(between) = source.get(copied..range.start().into()) else { continue };
        code += between;
        code += &replacement;
        copied = range.end().into();
    }
    Ok((code + &source[copied..], used))
}

struct Renderer<'a> {
    template: &'a Template<'a>,
    values: &'a [Value],
    edits: Vec<(TextRange, String)>,
    /// The numbers of the placeholders that have been dealt with.
    filled: BTreeSet<usize>,
    /// The quotes of the f-strings that enclose the current node.
    open_quotes: Vec<&'static str>,
}

impl<'a> Renderer<'a> {
    fn source(&self, range: TextRange) -> &'a str {
        &self.template.marked[range]
    }

    fn is_marked(&self, range: TextRange) -> bool {
        self.source(range).contains(&self.template.marker_start)
    }

    fn value(&mut self, number: usize) -> &'a Value {
        self.filled.insert(number);
        &self.values[self.template.placeholders[number].parameter]
    }

    fn free_quote(&self) -> Option<char> {
        ["'", "\""].into_iter().find(|quote| !self.open_quotes.contains(quote)).and_then(|quote| quote.chars().next())
    }

    /// Replaces the markers in a range, and leaves the rest of its text unchanged.
    fn rewrite_in_place(&mut self, range: TextRange, replacement: impl Fn(&mut Self, usize) -> String) {
        let mut text = String::new();
        for (before, number) in self.template.split(self.source(range).as_bytes()) {
            text += &String::from_utf8_lossy(before);
            if let Some(number) = number {
                self.filled.insert(number);
                text += &replacement(self, number);
            }
        }
        self.edits.push((range, text));
    }

    fn rewrite_name(&mut self, range: TextRange) {
        let [(b"", Some(number)), (b"", None)] = self.template.split(self.source(range).as_bytes())[..] else { return };
        let value = self.value(number);
        let quote = self.free_quote();
        let text = if self.open_quotes.is_empty() {
            let text = literal::expression(value, &literal::quoted);
            let is_dotted = self.template.marked[range.end().into()..].starts_with('.');
            if value.is_number() && (is_dotted || text.starts_with('-')) { format!("({text})") } else { text }
        } else {
            format!("({})", literal::expression(value, &|text| literal::without_escapes(text.as_bytes(), false, quote)))
        };
        self.edits.push((range, text));
    }

    /// Fills in a string's decoded content and escapes all of it again, so that an inserted value cannot combine with
    /// an adjacent backslash or quote.
    fn escape_content(&mut self, content: &[u8], range: TextRange, flags: AnyStringFlags) -> String {
        let quote = flags.quote_style().as_char();
        let quoting =
            Quoting { quote, is_bytes: flags.is_byte_string(), doubles_braces: flags.is_interpolated_string() };
        let mut line_breaks = self.source(range).matches('\n').count();
        let mut text = String::new();
        for (own, number) in self.template.split(content) {
            for (index, line) in own.split(|&byte| byte == b'\n').enumerate() {
                if index > 0 {
                    let stays = flags.is_triple_quoted() && line_breaks > 0;
                    line_breaks -= usize::from(stays);
                    text += if stays { "\n" } else { "\\n" };
                }
                text += &literal::escape(line, quoting);
            }
            if let Some(number) = number {
                text += &literal::escape(literal::text(self.value(number)).as_bytes(), quoting);
            }
        }
        text + &"\\\n".repeat(line_breaks)
    }

    fn rewrite_string(&mut self, content: &[u8], range: TextRange, flags: AnyStringFlags) {
        if self.is_marked(range) {
            let prefix = if flags.is_byte_string() { "b" } else { "" };
            let quotes = flags.quote_str();
            let content = self.escape_content(content, range, flags);
            // The literal may lose its `r` prefix or become empty,
            // so a space keeps its quotes apart from an adjacent string's.
            let touches = |side: Option<char>| if matches!(side, Some('"' | '\'')) { " " } else { "" };
            let before = touches(self.template.marked[..range.start().into()].chars().next_back());
            let after = touches(self.template.marked[range.end().into()..].chars().next());
            self.edits.push((range, format!("{before}{prefix}{quotes}{content}{quotes}{after}")));
        }
    }

    /// Fills in a string that is inside an f-string's braces, where escapes are not allowed.
    fn text_without_escapes(&mut self, content: &[u8], is_bytes: bool) -> String {
        let mut filled = Vec::new();
        for (own, number) in self.template.split(content) {
            filled.extend(own);
            filled.extend(number.map(|number| literal::text(self.value(number))).unwrap_or_default().bytes());
        }
        literal::without_escapes(&filled, is_bytes, self.free_quote())
    }

    fn replace_keeping_lines(&mut self, range: TextRange, expression: &str) {
        self.edits.push((range, format!("({expression}{})", "\n".repeat(self.source(range).matches('\n').count()))));
    }

    /// Rewrites the parts of an f-string. `escapable` is set if its literal parts may contain escapes. Otherwise each
    /// value is inserted as a separate `{...}` field.
    fn rewrite_elements(&mut self, elements: &InterpolatedStringElements, escapable: Option<AnyStringFlags>) {
        for element in elements {
            match (element, escapable) {
                (InterpolatedStringElement::Interpolation(field), _) => {
                    self.visit_expr(&field.expression);
                    if let Some(format) = &field.format_spec {
                        self.rewrite_elements(&format.elements, None);
                    }
                }
                (InterpolatedStringElement::Literal(part), _) if !self.is_marked(part.range) => {}
                (InterpolatedStringElement::Literal(part), Some(flags)) => {
                    let text = self.escape_content(part.value.as_bytes(), part.range, flags);
                    // If the f-string became empty, its quotes could form a triple quote with the next,
                    // so add an empty field.
                    self.edits.push((part.range, if text.is_empty() { "{0!s:.0}".to_owned() } else { text }));
                }
                (InterpolatedStringElement::Literal(part), None) => {
                    self.rewrite_in_place(part.range, |this, number| {
                        let text = literal::text(this.value(number));
                        format!("{{({})}}", literal::without_escapes(text.as_bytes(), false, this.free_quote()))
                    })
                }
            }
        }
    }
}

impl<'tree> Visitor<'tree> for Renderer<'_> {
    fn visit_expr(&mut self, expression: &'tree Expr) {
        let range = expression.range();
        let is_in_braces = !self.open_quotes.is_empty();
        match expression {
            Expr::Name(name) if name.ctx == ExprContext::Load => self.rewrite_name(range),
            Expr::StringLiteral(string) if is_in_braces && self.is_marked(range) => {
                let text = self.text_without_escapes(string.value.to_str().as_bytes(), false);
                self.replace_keeping_lines(range, &text);
            }
            Expr::BytesLiteral(bytes) if is_in_braces && self.is_marked(range) => {
                let text = self.text_without_escapes(&bytes.value.bytes().collect::<Vec<_>>(), true);
                self.replace_keeping_lines(range, &text);
            }
            // Placeholders in t-strings are left unfilled, which makes `render` reject them.
            Expr::TString(_) => {}
            Expr::FString(string) if is_in_braces => {
                string.value.f_strings().for_each(|part| self.visit_f_string(part))
            }
            _ => walk_expr(self, expression),
        }
    }

    fn visit_string_literal(&mut self, string: &'tree StringLiteral) {
        self.rewrite_string(string.value.as_bytes(), string.range, string.flags.into());
    }

    fn visit_bytes_literal(&mut self, bytes: &'tree BytesLiteral) {
        self.rewrite_string(&bytes.value, bytes.range, bytes.flags.into());
    }

    fn visit_f_string(&mut self, string: &'tree FString) {
        let flags = AnyStringFlags::from(string.flags);
        let escapable = (self.open_quotes.is_empty() && !flags.is_raw_string()).then_some(flags);
        self.open_quotes.push(flags.quote_str());
        self.rewrite_elements(&string.elements, escapable);
        self.open_quotes.pop();
    }
}
