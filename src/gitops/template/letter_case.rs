//! Sprig's `snakecase` and `kebabcase`, whose word boundaries around digits differ from those of Rust's crates.

use gotmpl::{Result, Value};

use super::arguments::{Arguments, create_error, wrap_text};

const SEPARATORS: &[u8] = b"-_ ";

pub fn convert_case(args: Arguments, separator: char) -> Result<Value> {
    let text = args.get_text(0)?.as_bytes();
    if !text
        .iter()
        .all(|it| it.is_ascii_alphanumeric() || b"-_ ./:@,".contains(it))
    {
        return Err(create_error(
            "only ASCII letters, digits, spaces and `-_./:@,` are supported",
        ));
    }
    let mut output = String::new();
    // Whether the current word starts with a digit, and whether it is a run of punctuation.
    let (mut is_number, mut is_punctuation) = (false, false);
    for (index, &byte) in text.iter().enumerate() {
        let previous = text[..index].last().filter(|it| it.is_ascii_alphanumeric());
        let rest = &text[index + 1..];
        let is_boundary = previous.is_some_and(|previous| match byte {
            b'A'..=b'Z' => {
                !previous.is_ascii_uppercase() || rest.first().is_some_and(u8::is_ascii_lowercase)
            }
            // `http2xx` is two words, and `http2` is one.
            b'0'..=b'9' if !is_number && !previous.is_ascii_digit() => {
                let next = rest.iter().find(|it| !it.is_ascii_digit());
                next.is_some_and(u8::is_ascii_lowercase)
            }
            _ => false,
        });
        if is_boundary || previous.is_none() {
            is_number = byte.is_ascii_digit();
        }
        let is_separator = SEPARATORS.contains(&byte) && (!is_punctuation || byte == b' ');
        is_punctuation = !is_separator && !byte.is_ascii_alphanumeric();
        output.extend((is_boundary || is_separator).then_some(separator));
        output.extend((!is_separator).then_some(char::from(byte.to_ascii_lowercase())));
    }
    wrap_text(output)
}
