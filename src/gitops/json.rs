//! Reads optional fields of untyped objects.

use serde_json::Value;

pub trait ValueExt {
    /// Returns the string, or `""` for any other type.
    fn get_text(&self) -> &str;
    /// Returns the string if it is not empty.
    fn find_text(&self) -> Option<&str>;
    /// Returns the elements, or none for any other type.
    fn get_items(&self) -> &[Value];
    fn list_strings(&self) -> Vec<String>;
    fn iter_entries(&self) -> impl Iterator<Item = (&String, &Value)>;
    /// Formats a string without quotes, null as `""`, and any other value as JSON.
    fn format_scalar(&self) -> String;
}

impl ValueExt for Value {
    fn get_text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn find_text(&self) -> Option<&str> {
        self.as_str().filter(|text| !text.is_empty())
    }

    fn get_items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn list_strings(&self) -> Vec<String> {
        self.get_items().iter().map(Value::format_scalar).collect()
    }

    fn iter_entries(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.as_object().into_iter().flatten()
    }

    fn format_scalar(&self) -> String {
        match self {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        }
    }
}
