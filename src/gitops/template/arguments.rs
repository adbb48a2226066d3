//! Typed access to the arguments of a template function, and size limits for its result.

use std::{collections::BTreeMap, sync::Arc};

use gotmpl::{Result, TemplateError, Value};

use super::MAX_OUTPUT_BYTES;
use crate::yaml::MAX_NESTING;

pub type Map = BTreeMap<Arc<str>, Value>;
pub type Function = fn(Arguments) -> Result<Value>;

#[derive(Clone, Copy)]
pub struct Arguments<'a>(pub &'a [Value]);

impl<'a> Arguments<'a> {
    pub fn get_value(self, index: usize) -> Result<&'a Value> {
        self.0
            .get(index)
            .ok_or_else(|| create_error(format!("argument {} is missing", index + 1)))
    }

    pub fn get_text(self, index: usize) -> Result<&'a str> {
        self.get_value(index)?
            .as_str()
            .ok_or_else(|| create_type_error(index, "string"))
    }

    /// Converts like Sprig's `int`: a value that is not numeric gives 0.
    pub fn get_integer(self, index: usize) -> Result<i64> {
        Ok(match self.get_value(index)? {
            Value::String(text) => text.parse().unwrap_or(0),
            Value::Bool(flag) => i64::from(*flag),
            other => other.as_int().unwrap_or(0),
        })
    }

    pub fn get_count(self, index: usize) -> Result<usize> {
        usize::try_from(self.get_integer(index)?)
            .map_err(|_| create_type_error(index, "non-negative integer"))
    }

    pub fn get_list(self, index: usize) -> Result<&'a [Value]> {
        match self.get_value(index)? {
            Value::List(items) => Ok(items),
            _ => Err(create_type_error(index, "list")),
        }
    }

    pub fn get_map(self, index: usize) -> Result<&'a Arc<Map>> {
        match self.get_value(index)? {
            Value::Map(entries) => Ok(entries),
            _ => Err(create_type_error(index, "map")),
        }
    }

    pub fn get_rest(self, start: usize) -> &'a [Value] {
        self.0.get(start..).unwrap_or_default()
    }
}

pub fn create_error(reason: impl ToString) -> TemplateError {
    TemplateError::Exec(reason.to_string())
}

fn create_type_error(index: usize, expected: &str) -> TemplateError {
    create_error(format!("argument {} must be a {expected}", index + 1))
}

pub fn wrap_text(text: impl Into<Arc<str>>) -> Result<Value> {
    Ok(Value::String(text.into()))
}

pub fn wrap_list<'a>(items: impl IntoIterator<Item = &'a Value>) -> Result<Value> {
    Ok(Value::List(items.into_iter().cloned().collect()))
}

pub fn wrap_texts<'a>(texts: impl IntoIterator<Item = &'a str>) -> Result<Value> {
    Ok(Value::List(
        texts
            .into_iter()
            .map(|text| Value::String(text.into()))
            .collect(),
    ))
}

pub fn wrap_map(entries: impl IntoIterator<Item = (Arc<str>, Value)>) -> Result<Value> {
    Ok(Value::Map(Arc::new(entries.into_iter().collect())))
}

/// Rejects `count` repetitions of `item_size` bytes before they are allocated.
pub fn check_size(count: usize, item_size: usize) -> Result<()> {
    if count.saturating_mul(item_size) > MAX_OUTPUT_BYTES {
        return Err(create_error(format!(
            "result exceeds {MAX_OUTPUT_BYTES} bytes"
        )));
    }
    Ok(())
}

/// Returns the approximate size of `value` in bytes, or an error if it is too large or too deep.
pub fn measure_value(value: &Value) -> Result<usize> {
    let mut size = 0;
    add_size(value, 0, &mut size)?;
    Ok(size)
}

fn add_size(value: &Value, depth: usize, size: &mut usize) -> Result<()> {
    if depth > MAX_NESTING {
        return Err(create_error(format!(
            "result exceeds {MAX_NESTING} nesting levels"
        )));
    }
    *size += size_of::<Value>() + value.as_str().map_or(0, str::len);
    check_size(1, *size)?;
    match value {
        Value::List(items) => items
            .iter()
            .try_for_each(|item| add_size(item, depth + 1, size)),
        Value::Map(entries) => entries.iter().try_for_each(|(key, item)| {
            *size += key.len();
            add_size(item, depth + 1, size)
        }),
        _ => Ok(()),
    }
}
