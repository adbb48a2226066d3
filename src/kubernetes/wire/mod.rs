//! Decodes apiserver responses in JSON or protobuf. Objects are decoded as they arrive, so memory use depends on the
//! largest object and not on the response size.

mod body;
mod json;
mod protobuf;
mod status;

use std::time::Duration;

use axum::http::{HeaderValue, header::ACCEPT};
use serde::{Deserialize, de::DeserializeOwned};
use tokio::sync::SetOnce;

use self::body::ResponseBody;
use super::{Cluster, ClusterError, client::BuiltRequest};

/// Decodes one object from protobuf.
pub type Decoder<T> = Box<dyn Fn(&[u8]) -> Result<T, prost::DecodeError> + Send + Sync>;

#[derive(Deserialize, prost::Message)]
#[serde(default, rename_all = "camelCase")]
pub struct ListMetadata {
    #[prost(string, tag = "2")]
    pub resource_version: String,
    #[prost(string, tag = "3")]
    #[serde(rename = "continue")]
    pub next_page: String,
}

/// A watch event.
pub enum WatchUpdate<T> {
    Upserted(T),
    Deleted(T),
    /// All events up to this resource version have been delivered.
    Bookmark(String),
}

/// A streaming response with objects of one resource.
pub struct ResponseStream<'a, T> {
    body: ResponseBody<'a>,
    /// `None` if the response is JSON.
    decoder: Option<Decoder<T>>,
}

impl<'a, T: DeserializeOwned> ResponseStream<'a, T> {
    /// With a `decoder`, requests protobuf and also accepts JSON.
    pub async fn open(
        cluster: &'a Cluster,
        mut request: BuiltRequest,
        decoder: Option<Decoder<T>>,
    ) -> Result<Self, ClusterError> {
        if let (Ok(request), Some(_)) = (&mut request, &decoder) {
            let media_types = HeaderValue::from_static(protobuf::ACCEPT_HEADER);
            request.headers_mut().insert(ACCEPT, media_types);
        }
        let body = ResponseBody::open(cluster, request).await?;
        Ok(Self {
            decoder: decoder.filter(|_| body.is_protobuf),
            body,
        })
    }

    /// One page of a list. `metadata` is set when it arrives, which for a built-in kind is before
    /// the objects.
    pub async fn read_page(
        mut self,
        metadata: &SetOnce<ListMetadata>,
        mut callback: impl FnMut(T),
    ) -> Result<(), ClusterError> {
        let body = &mut self.body;
        match &self.decoder {
            Some(decode) => {
                protobuf::read_page(body, metadata, |bytes| decode(bytes).map(&mut callback))
                    .await?
            }
            None => json::read_page(body, metadata, callback).await?,
        }
        if !metadata.initialized() {
            return Err(body.build_parse_error("the list has no metadata"));
        }
        body.read_to_end().await
    }

    /// The next watch event, or `None` at the end. A watch can be idle indefinitely, so the caller must apply a
    /// timeout.
    pub async fn next_event(&mut self) -> Result<Option<WatchUpdate<T>>, ClusterError> {
        let body = &mut self.body;
        body.read_timeout = Duration::MAX;
        if !body.fill_buffer(1).await? {
            return Ok(None);
        }
        let event = match &self.decoder {
            Some(decode) => protobuf::read_event(body, decode).await?,
            None => json::read_event(body).await?,
        };
        Ok(Some(event))
    }
}
