//! Deserializes a list and discards irrelevant entries, so that many empty entries cannot amplify memory use.

use std::{fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{Error, SeqAccess, Visitor},
};

/// Exceeds the number of images that fit in an object within etcd's size limit.
const MAX_ENTRIES: usize = 100_000;

/// A list entry that can be discarded during deserialization.
pub trait ListEntry {
    fn is_relevant(&self) -> bool;
}

/// Deserializes `null` as an empty list.
pub fn deserialize_relevant_entries<'de, D, T>(deserializer: D) -> Result<Vec<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + ListEntry,
{
    deserializer.deserialize_any(ListVisitor(PhantomData))
}

struct ListVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de> + ListEntry> Visitor<'de> for ListVisitor<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_unit<E>(self) -> Result<Vec<T>, E> {
        Ok(Vec::new())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<Vec<T>, A::Error> {
        let mut list = Vec::new();
        while let Some(entry) = entries.next_element::<Option<T>>()? {
            if list.len() == MAX_ENTRIES {
                return Err(A::Error::custom(format!(
                    "a list has more than {MAX_ENTRIES} entries"
                )));
            }
            list.extend(entry.filter(T::is_relevant));
        }
        Ok(list)
    }
}
