//! Decodes JSON lists and watches. serde_json parses each value; this module parses only the delimiters between them.

use kube::api::WatchEvent;
use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::sync::SetOnce;

use super::{ListMetadata, WatchUpdate, body::ResponseBody};
use crate::kubernetes::ClusterError;

pub async fn read_page<T: DeserializeOwned>(
    body: &mut ResponseBody<'_>,
    metadata: &SetOnce<ListMetadata>,
    mut callback: impl FnMut(T),
) -> Result<(), ClusterError> {
    expect_byte(body, b'{').await?;
    loop {
        let key: String = read_value(body).await?;
        expect_byte(body, b':').await?;
        if key == "metadata" {
            _ = metadata.set(read_value(body).await?);
        } else if key == "items" && skip_byte(body, b'[').await? {
            while !skip_byte(body, b']').await? {
                callback(read_value(body).await?);
                skip_byte(body, b',').await?;
            }
        } else {
            read_value::<IgnoredAny>(body).await?;
        }
        if !skip_byte(body, b',').await? {
            return expect_byte(body, b'}').await;
        }
    }
}

/// Events are newline-delimited. `read_value` is unsuitable, because it can block for bytes beyond the event.
pub async fn read_event<T: DeserializeOwned>(
    body: &mut ResponseBody<'_>,
) -> Result<WatchUpdate<T>, ClusterError> {
    let mut searched_count = 0;
    let length = loop {
        if let Some(offset) = memchr::memchr(b'\n', &body.unread_bytes()[searched_count..]) {
            break searched_count + offset + 1;
        }
        searched_count = body.unread_bytes().len();
        if !body.fill_buffer(searched_count + 1).await? {
            break searched_count;
        }
    };
    let event = serde_json::from_slice(body.consume_bytes(length));
    match event.map_err(|error| body.build_parse_error(error))? {
        WatchEvent::Added(object) | WatchEvent::Modified(object) => {
            Ok(WatchUpdate::Upserted(object))
        }
        WatchEvent::Deleted(object) => Ok(WatchUpdate::Deleted(object)),
        WatchEvent::Bookmark(bookmark) => {
            Ok(WatchUpdate::Bookmark(bookmark.metadata.resource_version))
        }
        WatchEvent::Error(status) => Err(ClusterError::Api(status)),
    }
}

async fn read_value<T: DeserializeOwned>(body: &mut ResponseBody<'_>) -> Result<T, ClusterError> {
    loop {
        let mut values = serde_json::Deserializer::from_slice(body.unread_bytes()).into_iter();
        match values.next() {
            Some(Ok(value)) => {
                body.consume_bytes(values.byte_offset());
                return Ok(value);
            }
            Some(Err(error)) if error.is_data() => return Err(body.build_parse_error(error)),
            // The value is incomplete. Doubling the buffer keeps the total parsing time linear in its size.
            _ => {
                let unread_count = body.unread_bytes().len();
                body.fill_buffer(unread_count * 2 + 1).await?;
                if body.unread_bytes().len() == unread_count {
                    return Err(body.build_parse_error("the body is truncated or is not JSON"));
                }
            }
        }
    }
}

/// Skips whitespace, then consumes `expected` if it is next. Returns whether it was.
async fn skip_byte(body: &mut ResponseBody<'_>, expected: u8) -> Result<bool, ClusterError> {
    while body.fill_buffer(1).await? && body.unread_bytes()[0].is_ascii_whitespace() {
        body.consume_bytes(1);
    }
    let is_next = body.unread_bytes().first() == Some(&expected);
    body.consume_bytes(usize::from(is_next));
    Ok(is_next)
}

async fn expect_byte(body: &mut ResponseBody<'_>, expected: u8) -> Result<(), ClusterError> {
    if skip_byte(body, expected).await? {
        return Ok(());
    }
    Err(body.build_parse_error(format!("expected {}", char::from(expected))))
}
