//! One shared value for each key, such as a lock for each workspace. A value lasts only while it is in use.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, Weak};

pub struct Keyed<Key, Value>(Mutex<HashMap<Key, Weak<Value>>>);

impl<Key, Value> Default for Keyed<Key, Value> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<Key: Hash + Eq + Clone, Value> Keyed<Key, Value> {
    pub fn get(&self, key: &Key) -> Option<Arc<Value>> {
        self.0.lock().unwrap().get(key)?.upgrade()
    }

    pub fn get_or_insert_with(&self, key: &Key, new: impl FnOnce() -> Value) -> Arc<Value> {
        let mut values = self.0.lock().unwrap();
        if let Some(value) = values.get(key).and_then(Weak::upgrade) {
            return value;
        }
        // Only when the map would have to grow, so that an insert takes constant time on average.
        if values.len() == values.capacity() {
            values.retain(|_, value| value.strong_count() > 0);
        }
        let value = Arc::new(new());
        values.insert(key.clone(), Arc::downgrade(&value));
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_of_one_key_share_its_value() {
        let values = Keyed::default();
        let _held = values.get_or_insert_with(&"a", || 1);
        assert_eq!([*values.get_or_insert_with(&"a", || 2), *values.get_or_insert_with(&"b", || 3)], [1, 3]);
    }

    #[test]
    fn keys_that_nobody_uses_take_no_memory() {
        let values = Keyed::default();
        for key in 0..10_000 {
            values.get_or_insert_with(&key, || ());
        }
        assert!(values.0.lock().unwrap().len() < 100);
    }
}
