//! Writes a candidate's ID into the first digits of its digest, where a truncated label still has it.

use crate::yaml::edit::Edit;

const PREFIX: &str = "e1d17ed0";
/// In hexadecimal digits.
const ID_LENGTH: usize = 6;

pub fn add_marker(edit: &Edit, digest: &str, id: usize) -> Edit {
    let json = edit
        .value
        .to_string()
        .replace(get_hex(digest), &format_marked_hex(digest, id));
    Edit {
        path: edit.path.clone(),
        value: serde_json::from_str(&json).unwrap_or_default(),
    }
}

pub fn find_marker(text: &str) -> Option<usize> {
    let digits = text.split_once(PREFIX)?.1.get(..ID_LENGTH)?;
    usize::from_str_radix(digits, 16).ok()
}

pub fn remove_marker(text: &str, digest: &str, id: usize) -> String {
    text.replace(&format_marked_hex(digest, id), get_hex(digest))
}

fn get_hex(digest: &str) -> &str {
    digest.split_once(':').map_or(digest, |(_, hex)| hex)
}

fn format_marked_hex(digest: &str, id: usize) -> String {
    let rest = get_hex(digest).get(PREFIX.len() + ID_LENGTH..);
    format!("{PREFIX}{id:0ID_LENGTH$x}{}", rest.unwrap_or_default())
}
