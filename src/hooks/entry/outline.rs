//! What each language's parser finds at the top level of a hook's code.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

#[derive(Default)]
pub struct Outline {
    pub functions: Vec<Function>,
    /// Each name that the code uses, with its offset.
    pub references: Vec<(String, usize)>,
    /// Statements that only set something up, such as assignments. They count as work only if they use one of the
    /// functions.
    pub assignments: Vec<Range<usize>>,
    pub has_other_statements: bool,
    /// Whether the code returns a literal value outside any function, which JavaScript allows and ignores.
    pub returns_value: bool,
}

pub struct Function {
    /// Empty for an anonymous function.
    pub name: String,
    pub range: Range<usize>,
    pub is_exported: bool,
    pub takes_only_event: bool,
}

impl Function {
    pub fn new(name: &str, range: Range<usize>) -> Self {
        Self { name: name.to_owned(), range, is_exported: false, takes_only_event: true }
    }
}

impl Outline {
    pub fn uncalled_functions(&self) -> Vec<&Function> {
        let mut extents = HashMap::<&str, (usize, usize)>::new();
        for (name, offset) in &self.references {
            let (first, last) = extents.entry(name).or_insert((*offset, *offset));
            *first = (*first).min(*offset);
            *last = (*last).max(*offset);
        }
        // A function that is referenced only from inside itself counts as uncalled.
        let is_uncalled = |function: &&Function| {
            let is_own =
                |(first, last): &(usize, usize)| function.range.contains(first) && function.range.contains(last);
            extents.get(&*function.name).is_none_or(is_own)
        };
        self.functions.iter().filter(is_uncalled).collect()
    }

    pub fn does_work(&self) -> bool {
        let names: HashSet<_> = self.functions.iter().map(|function| &function.name).collect();
        let is_in_assignment = |offset: usize| {
            let next = self.assignments.partition_point(|range| range.end <= offset);
            self.assignments.get(next).is_some_and(|range| range.contains(&offset))
        };
        self.has_other_statements
            || self.references.iter().any(|(name, offset)| names.contains(name) && is_in_assignment(*offset))
    }
}
