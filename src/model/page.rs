//! Cursor-based pagination of lists.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Problem;

pub const MAX_PAGE_ITEMS: usize = 1000;
const USUAL_PAGE_ITEMS: usize = 100;

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Paging {
    /// The maximum number of items in the page. The default is 100.
    #[schemars(range(min = 1, max = MAX_PAGE_ITEMS))]
    pub limit: Option<usize>,
    /// The `next` value of the previous page.
    pub cursor: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}Page")]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The cursor of the next page, or null if this is the last page.
    pub next: Option<String>,
}

impl Paging {
    pub fn size(&self) -> Result<usize, Problem> {
        match self.limit.unwrap_or(USUAL_PAGE_ITEMS) {
            size @ 1..=MAX_PAGE_ITEMS => Ok(size),
            size => Err(Problem::invalid(
                format!("a page cannot have {size} items"),
                format!("Ask for 1 to {MAX_PAGE_ITEMS}, and follow `next` for more."),
            )),
        }
    }

    /// Sorts a complete list by key, and returns the requested page of it.
    pub fn cut<T>(&self, all: impl IntoIterator<Item = T>, key: impl Fn(&T) -> String) -> Result<Page<T>, Problem> {
        let is_later = |item: &T| self.cursor.as_ref().is_none_or(|cursor| key(item) > *cursor);
        let mut later: Vec<_> = all.into_iter().filter(is_later).collect();
        later.sort_by_cached_key(&key);
        Ok(Page::first_of(later, self.size()?, key))
    }
}

impl<T> Page<T> {
    /// Makes a page of the first `size` items. Pass at least one more item to indicate that there is a next page.
    pub fn first_of(mut items: Vec<T>, size: usize, key: impl Fn(&T) -> String) -> Self {
        let has_more = items.len() > size;
        items.truncate(size);
        Self { next: items.last().filter(|_| has_more).map(key), items }
    }
}
