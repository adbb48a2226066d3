//! The functions that modify a map in place.
//!
//! A Go map is a reference, and a `gotmpl` map is immutable. So the modified content is stored here by the map's
//! identity, and each read of the dot or a variable looks it up.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use gotmpl::{Result, Value};

use super::arguments::{Arguments, Map, create_error};
use crate::yaml::MAX_NESTING;

/// Limits the values that one execution copies.
const MAX_COPY_COUNT: usize = 2_000_000;

pub type Mutator = fn(&mut MapStore, Arguments) -> Result<()>;

/// Each function modifies its first argument.
pub fn find_mutator(name: &str) -> Option<Mutator> {
    Some(match name {
        "set" => |store, args| {
            let (key, value) = (args.get_text(1)?.into(), args.get_value(2)?.clone());
            store.edit_map(args.get_map(0)?).insert(key, value);
            Ok(())
        },
        "unset" => |store, args| {
            store.edit_map(args.get_map(0)?).remove(args.get_text(1)?);
            Ok(())
        },
        "merge" | "mustMerge" => |store, args| store.merge_arguments(args, false),
        "mergeOverwrite" | "mustMergeOverwrite" => |store, args| store.merge_arguments(args, true),
        _ => return None,
    })
}

#[derive(Default)]
pub struct MapStore {
    /// From the address of a map to that of its original. The `Weak` prevents reuse of the address.
    identities: HashMap<usize, (usize, Weak<Map>)>,
    /// The modified maps, by identity.
    contents: HashMap<usize, Map>,
    copy_count: usize,
}

impl MapStore {
    /// Returns a copy of `value` in which each map has its current content.
    pub fn read_value(&mut self, value: &Value) -> Result<Value> {
        self.copy_value(value, 0)
    }

    fn copy_value(&mut self, value: &Value, depth: usize) -> Result<Value> {
        self.copy_count += 1;
        if depth > MAX_NESTING || self.copy_count > MAX_COPY_COUNT {
            return Err(create_error(format!(
                "modified maps exceed {MAX_NESTING} nesting levels or {MAX_COPY_COUNT} reads"
            )));
        }
        Ok(match value {
            Value::List(items) => {
                let items = items.iter().map(|item| self.copy_value(item, depth + 1));
                Value::List(items.collect::<Result<_>>()?)
            }
            Value::Map(map) => {
                let identity = self.register_map(map, None);
                let mut entries = self.contents.get(&identity).unwrap_or(map).clone();
                for item in entries.values_mut() {
                    *item = self.copy_value(item, depth + 1)?;
                }
                let copy = Arc::new(entries);
                self.register_map(&copy, Some(identity));
                Value::Map(copy)
            }
            scalar => scalar.clone(),
        })
    }

    /// Returns the identity of `map`. A map that is new gets `identity`, or else its own.
    fn register_map(&mut self, map: &Arc<Map>, identity: Option<usize>) -> usize {
        let address = Arc::as_ptr(map).addr();
        let create_entry = || (identity.unwrap_or(address), Arc::downgrade(map));
        self.identities
            .entry(address)
            .or_insert_with(create_entry)
            .0
    }

    fn edit_map(&mut self, map: &Arc<Map>) -> &mut Map {
        let identity = self.register_map(map, None);
        let entry = self.contents.entry(identity);
        entry.or_insert_with(|| Map::clone(map))
    }

    fn merge_arguments(&mut self, args: Arguments, overwrites: bool) -> Result<()> {
        let target = args.get_map(0)?;
        for index in 1..args.0.len() {
            // A missing key is an empty map in Go.
            if *args.get_value(index)? != Value::Nil {
                self.merge_maps(target, args.get_map(index)?, overwrites);
            }
        }
        Ok(())
    }

    fn merge_maps(&mut self, target: &Arc<Map>, source: &Map, overwrites: bool) {
        for (key, value) in source {
            let entry = self.edit_map(target).entry(key.clone());
            match (entry.or_insert(Value::Nil), value) {
                (Value::Map(existing), Value::Map(nested)) => {
                    let existing = Arc::clone(existing);
                    self.merge_maps(&existing, nested, overwrites);
                }
                (existing, _) if overwrites || !existing.is_truthy() => *existing = value.clone(),
                _ => {}
            }
        }
    }
}
