//! State that one part of the service keeps about an object of another part, for as long as that object lives.
//!
//! For example, `images` remembers which image serves each environment of a catalog. When `apply` replaces the catalog,
//! the new environments start with no state, and nobody has to tell `images` about it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

/// By the owner's address. The weak reference keeps that address from being used again.
type States<Owner, State> = HashMap<usize, (Weak<Owner>, Arc<State>)>;

pub struct Attached<Owner, State>(Mutex<States<Owner, State>>);

impl<Owner, State> Default for Attached<Owner, State> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<Owner, State: Default> Attached<Owner, State> {
    pub fn of(&self, owner: &Arc<Owner>) -> Arc<State> {
        let address = Arc::as_ptr(owner).addr();
        let mut states = self.0.lock().unwrap();
        if !states.contains_key(&address) {
            states.retain(|_, (owner, _)| owner.strong_count() > 0);
        }
        states.entry(address).or_insert_with(|| (Arc::downgrade(owner), Arc::default())).1.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn state_belongs_to_one_owner_and_goes_with_it() {
        let states = Attached::<&str, Mutex<u8>>::default();
        let first = Arc::new("same");
        *states.of(&first).lock().unwrap() = 7;
        assert_eq!(*states.of(&first).lock().unwrap(), 7);

        let state_of_first = Arc::downgrade(&states.of(&first));
        drop(first);
        assert_eq!(*states.of(&Arc::new("same")).lock().unwrap(), 0);
        assert!(state_of_first.upgrade().is_none());
    }
}
