//! Reads a response body incrementally.

use std::time::Duration;

use http_body_util::BodyExt;
use kube::{client::Body, core::Status};

use super::status::{MEDIA_TYPE, decode_status};
use crate::kubernetes::{
    Cluster, ClusterError,
    client::{BuiltRequest, TransportError},
};

/// Go's JSON escaping can expand etcd's 1.5 MiB limit sixfold, which is still far below this.
const MAX_UNREAD_BYTES: usize = 32 << 20;

/// A buffered, streaming response body.
pub struct ResponseBody<'a> {
    cluster: &'a Cluster,
    body: Body,
    buffer: Vec<u8>,
    /// The number of bytes of `buffer` already decoded.
    position: usize,
    /// The number of bytes removed from the start of `buffer`.
    drained_byte_count: usize,
    pub is_protobuf: bool,
    /// The timeout for each frame.
    pub read_timeout: Duration,
}

impl<'a> ResponseBody<'a> {
    pub async fn open(cluster: &'a Cluster, request: BuiltRequest) -> Result<Self, ClusterError> {
        let request =
            request.map_err(|error| cluster.convert_error(kube::Error::BuildRequest(error)))?;
        let response = cluster
            .call_api(cluster.client.send(request.map(Body::from)))
            .await?;
        let code = response.status();
        let content_type = response.headers().get(axum::http::header::CONTENT_TYPE);
        let is_protobuf =
            content_type.is_some_and(|value| value.as_bytes().starts_with(MEDIA_TYPE.as_bytes()));
        let mut response_body = Self {
            cluster,
            body: response.into_body(),
            buffer: Vec::new(),
            position: 0,
            drained_byte_count: 0,
            is_protobuf,
            read_timeout: cluster.timeouts.api,
        };
        if code.is_success() {
            return Ok(response_body);
        }
        response_body.read_to_end().await?;
        let content = response_body.unread_bytes();
        let status = decode_status(content).or_else(|| serde_json::from_slice(content).ok());
        let status =
            status.unwrap_or_else(|| Status::failure(String::from_utf8_lossy(content).trim(), ""));
        Err(ClusterError::Api(status.with_code(code.as_u16()).boxed()))
    }

    pub fn unread_bytes(&self) -> &[u8] {
        &self.buffer[self.position..]
    }

    pub fn consume_bytes(&mut self, byte_count: usize) -> &[u8] {
        self.position += byte_count;
        &self.buffer[self.position - byte_count..self.position]
    }

    pub fn consumed_byte_count(&self) -> usize {
        self.drained_byte_count + self.position
    }

    /// Reads until `min_byte_count` bytes are unread. Returns false if the body ends first.
    pub async fn fill_buffer(&mut self, min_byte_count: usize) -> Result<bool, ClusterError> {
        while self.unread_bytes().len() < min_byte_count {
            if self.unread_bytes().len() > MAX_UNREAD_BYTES {
                return Err(self.build_parse_error("an object exceeds the limit of 32 MiB"));
            }
            let frame = self
                .cluster
                .call_with_timeout(self.read_timeout, async {
                    self.body.frame().await.transpose()
                })
                .await?;
            let Some(frame) = frame else { return Ok(false) };
            self.buffer.drain(..self.position);
            self.drained_byte_count += self.position;
            self.position = 0;
            self.buffer
                .extend_from_slice(frame.data_ref().map_or(&[], |data| data));
        }
        Ok(true)
    }

    /// Reads to the end, so that the connection can be reused.
    pub async fn read_to_end(&mut self) -> Result<(), ClusterError> {
        self.fill_buffer(usize::MAX).await.map(drop)
    }

    pub fn build_parse_error(&self, error: impl Into<tower::BoxError>) -> ClusterError {
        self.cluster
            .build_unreachable_error(TransportError::InvalidResponse(error.into()))
    }
}
