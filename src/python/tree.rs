//! Parses Python source, however deeply it is nested.

use ruff_python_ast::token::TokenKind;
use ruff_python_ast::{ModModule, PythonVersion};
use ruff_python_parser::{Mode, ParseOptions, Parsed};

/// The limit on nesting. It is far higher than what Python itself accepts.
const MAX_DEPTH: usize = 10_000;
const STACK_BYTES_PER_LEVEL: usize = 32 << 10;

/// Parses code, even with syntax errors, and calls `read` on the tree. Walking and dropping a tree are recursive, so
/// both happen here, on a stack that is large enough for the code's depth. Returns None if it is nested too deeply.
pub fn parse<T>(
    source: &str,
    mode: Mode,
    version: PythonVersion,
    read: impl FnOnce(&Parsed<ModModule>) -> T,
) -> Option<T> {
    let depth = Some(depth_bound(source, mode)).filter(|&depth| depth <= MAX_DEPTH)?;
    let stack_bytes = (depth + 16) * STACK_BYTES_PER_LEVEL;
    Some(stacker::maybe_grow(stack_bytes, stack_bytes, || {
        let options = ParseOptions::from(mode).with_target_version(version);
        read(&ruff_python_parser::parse_unchecked(source, options).try_into_module().expect("parsed as a module"))
    }))
}

/// Accepts the latest syntax, and IPython's shell lines and magics.
pub fn parse_cell<T>(source: &str, read: impl FnOnce(&Parsed<ModModule>) -> T) -> Option<T> {
    parse(source, Mode::Ipython, PythonVersion::latest(), read)
}

/// Returns an upper bound on the depth of the syntax tree, without parsing. Any token may add a level, but a comma or a
/// new statement returns to the level of its list or block.
fn depth_bound(source: &str, mode: Mode) -> usize {
    let mut lexer = ruff_python_parser::lexer::lex(source, mode);
    let mut outer = Vec::new();
    let mut floor = 0;
    let mut depth = 0;
    let mut deepest = 0;
    let mut indents = 0;
    while deepest <= MAX_DEPTH {
        match lexer.next_token() {
            TokenKind::EndOfFile => break,
            TokenKind::Indent => indents += 1,
            TokenKind::Dedent => indents -= usize::from(indents > 0),
            TokenKind::Newline if outer.is_empty() => (floor, depth) = (0, 0),
            TokenKind::Comma => depth = floor,
            TokenKind::Lpar | TokenKind::Lsqb | TokenKind::Lbrace => {
                outer.push((floor, depth + 1));
                (floor, depth) = (depth + 1, depth + 1);
            }
            TokenKind::Rpar | TokenKind::Rsqb | TokenKind::Rbrace => {
                (floor, depth) = outer.pop().unwrap_or((floor, depth))
            }
            TokenKind::True | TokenKind::False | TokenKind::None => depth += 1,
            TokenKind::Comment | TokenKind::NonLogicalNewline => {}
            // A keyword raises the floor, because constructs such as `lambda a, b:` stay nested after a comma.
            kind if kind.is_keyword() => (floor, depth) = (depth + 1, depth + 1),
            _ => depth += 1,
        }
        deepest = deepest.max(depth + indents);
    }
    deepest
}
