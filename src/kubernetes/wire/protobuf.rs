//! Decodes protobuf lists and watches. A list, like any object, is four magic bytes followed by an envelope.

use prost::{DecodeError, Message, bytes::Buf, decode_length_delimiter};
use tokio::sync::SetOnce;

use super::{
    Decoder, ListMetadata, WatchUpdate,
    body::ResponseBody,
    status::{MAGIC, decode_status, unwrap_envelope},
};
use crate::{kubernetes::ClusterError, workload::metadata::Metadata};

pub const ACCEPT_HEADER: &str = "application/vnd.kubernetes.protobuf, application/json";
const INVALID_ENVELOPE_MESSAGE: &str = "the body is not Kubernetes protobuf";
const MAX_VARINT_BYTES: usize = 10;
const ENVELOPE_CONTENT: usize = 2;
const LIST_METADATA: usize = 1;
const LIST_ITEM: usize = 2;

pub async fn read_page(
    body: &mut ResponseBody<'_>,
    metadata: &SetOnce<ListMetadata>,
    mut callback: impl FnMut(&[u8]) -> Result<(), DecodeError>,
) -> Result<(), ClusterError> {
    if read_bytes(body, MAGIC.len()).await? != MAGIC {
        return Err(body.build_parse_error(INVALID_ENVELOPE_MESSAGE));
    }
    let end = loop {
        let (field_number, length) = read_field_header(body).await?;
        if field_number == ENVELOPE_CONTENT {
            break body.consumed_byte_count().saturating_add(length);
        }
        read_bytes(body, length).await?;
    };
    while body.consumed_byte_count() < end {
        let (field_number, length) = read_field_header(body).await?;
        let content = read_bytes(body, length).await?;
        let result = match field_number {
            LIST_METADATA => ListMetadata::decode(content).map(|decoded| _ = metadata.set(decoded)),
            LIST_ITEM => callback(content),
            _ => Ok(()),
        };
        result.map_err(|error| body.build_parse_error(error))?;
    }
    Ok(())
}

/// Each event has a four-byte length prefix.
pub async fn read_event<T>(
    body: &mut ResponseBody<'_>,
    decode: &Decoder<T>,
) -> Result<WatchUpdate<T>, ClusterError> {
    #[derive(Message)]
    struct WatchFrame {
        #[prost(string, tag = "1")]
        event_type: String,
        #[prost(message, required, tag = "2")]
        object: RawExtension,
    }
    #[derive(Message)]
    struct RawExtension {
        #[prost(bytes, tag = "1")]
        bytes: Vec<u8>,
    }
    #[derive(Message)]
    struct Bookmark {
        #[prost(message, required, tag = "1")]
        metadata: Metadata,
    }
    let length = read_bytes(body, size_of::<u32>()).await?.get_u32();
    let frame = WatchFrame::decode(read_bytes(body, length as usize).await?);
    let WatchFrame { event_type, object } = frame.map_err(|error| body.build_parse_error(error))?;
    let content = unwrap_envelope(&object.bytes)
        .ok_or_else(|| body.build_parse_error(INVALID_ENVELOPE_MESSAGE))?;
    let event = match event_type.as_str() {
        "ADDED" | "MODIFIED" => decode(&content).map(WatchUpdate::Upserted),
        "DELETED" => decode(&content).map(WatchUpdate::Deleted),
        "BOOKMARK" => Bookmark::decode(&*content).map(|bookmark| {
            WatchUpdate::Bookmark(bookmark.metadata.resource_version.unwrap_or_default())
        }),
        _ => {
            let failure =
                decode_status(&object.bytes).map(|status| ClusterError::Api(status.boxed()));
            return Err(
                failure.unwrap_or_else(|| body.build_parse_error("an event has an unknown type"))
            );
        }
    };
    event.map_err(|error| body.build_parse_error(error))
}

/// Returns the field number and length. Every field of an envelope or a list is length-delimited.
async fn read_field_header(body: &mut ResponseBody<'_>) -> Result<(usize, usize), ClusterError> {
    body.fill_buffer(2 * MAX_VARINT_BYTES).await?;
    let mut rest = body.unread_bytes();
    let mut read_varint =
        || decode_length_delimiter(&mut rest).map_err(|error| body.build_parse_error(error));
    let header = (read_varint()? >> 3, read_varint()?);
    body.consume_bytes(body.unread_bytes().len() - rest.len());
    Ok(header)
}

async fn read_bytes<'b>(
    body: &'b mut ResponseBody<'_>,
    length: usize,
) -> Result<&'b [u8], ClusterError> {
    if !body.fill_buffer(length).await? {
        return Err(body.build_parse_error("the body is truncated"));
    }
    Ok(body.consume_bytes(length))
}
