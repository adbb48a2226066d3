//! Deserializes a [`Node`] from JSON in bounded memory.

use std::{cell::Cell, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor},
};

use super::{Content, Node};

/// An object at etcd's limit of 1.5 MiB has about half this many values. This many take about 16 MiB.
const MAX_VALUES: usize = 200_000;

impl<'de: 'a, 'a> Deserialize<'de> for Node<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        NodeSeed(&Cell::new(0)).deserialize(deserializer)
    }
}

/// Counts deserialized values to enforce `MAX_VALUES`.
#[derive(Clone, Copy)]
struct NodeSeed<'c>(&'c Cell<usize>);

impl<'de> DeserializeSeed<'de> for NodeSeed<'_> {
    type Value = Node<'de>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Node<'de>, D::Error> {
        self.0.update(|count| count + 1);
        if self.0.get() > MAX_VALUES {
            return Err(D::Error::custom(format!(
                "the object has more than {MAX_VALUES} values"
            )));
        }
        deserializer.deserialize_any(self).map(Node::new)
    }
}

fn build_plain_scalar<E>(value: impl ToString) -> Result<Content<'static>, E> {
    Ok(Content::Plain(value.to_string().into()))
}

impl<'de> Visitor<'de> for NodeSeed<'_> {
    type Value = Content<'de>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Content<'de>, E> {
        Ok(Content::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Content<'de>, E> {
        build_plain_scalar(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<Content<'de>, E> {
        build_plain_scalar(value)
    }

    fn visit_u64<E>(self, value: u64) -> Result<Content<'de>, E> {
        build_plain_scalar(value)
    }

    fn visit_f64<E>(self, value: f64) -> Result<Content<'de>, E> {
        build_plain_scalar(value)
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Content<'de>, E> {
        Ok(Content::Quoted(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Content<'de>, E> {
        Ok(Content::Quoted(text.to_owned().into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Content<'de>, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = input.next_element_seed(self)? {
            items.push(item);
        }
        Ok(Content::List(items.into()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Content<'de>, A::Error> {
        let mut entries = Vec::new();
        while let Some(key) = input.next_key::<String>()? {
            entries.push((key.into(), input.next_value_seed(self)?));
        }
        Ok(Content::Map(entries.into()))
    }
}
