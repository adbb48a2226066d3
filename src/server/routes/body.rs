//! Reads a review's body within the limits on size, time and bytes in flight.

use std::{sync::Arc, time::Duration};

use axum::{
    body::{Body, Bytes, HttpBody},
    http::StatusCode,
};
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::failure::HttpError;

const MAX_REVIEW_BYTES: usize = 32 << 20;
/// A body up to this size is no larger than the connection buffer, and needs no permit.
const MAX_UNMETERED_BYTES: usize = 64 << 10;
/// The maximum body size of each class. Each class has its own budget, so that the largest reviews cannot block smaller
/// ones.
const SIZE_CLASSES: [usize; 3] = [512 << 10, 4 << 20, MAX_REVIEW_BYTES];
const SIZE_CLASS_BUDGETS: [usize; 3] = [16 << 20, 16 << 20, MAX_REVIEW_BYTES];

/// Limits the total memory of buffered request bodies.
pub struct BodyLimiter([Arc<Semaphore>; SIZE_CLASSES.len()]);

/// A complete body, which holds its memory permit until it is dropped.
pub struct BufferedBody {
    pub bytes: Bytes,
    _permit: Option<OwnedSemaphorePermit>,
}

impl Default for BodyLimiter {
    fn default() -> Self {
        Self(SIZE_CLASS_BUDGETS.map(|bytes| Arc::new(Semaphore::new(bytes))))
    }
}

impl BodyLimiter {
    pub async fn read_body(
        &self,
        body: Body,
        timeout: Duration,
    ) -> Result<BufferedBody, HttpError> {
        let build_timeout_error = || {
            HttpError::new(
                StatusCode::REQUEST_TIMEOUT,
                format!(
                    "request body not received within the `review` timeout ({} s)",
                    timeout.as_secs()
                ),
            )
        };
        tokio::time::timeout(timeout, self.buffer_body(body))
            .await
            .unwrap_or_else(|_| Err(build_timeout_error()))
    }

    async fn buffer_body(&self, mut body: Body) -> Result<BufferedBody, HttpError> {
        let build_size_error = || {
            HttpError::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                "the review is over the limit of 32 MiB",
            )
        };
        let declared_length = body
            .size_hint()
            .exact()
            .map(|length| usize::try_from(length).unwrap_or(usize::MAX));
        let length = declared_length.unwrap_or(MAX_REVIEW_BYTES);
        let class_index = SIZE_CLASSES
            .iter()
            .position(|max_bytes| length <= *max_bytes)
            .ok_or_else(build_size_error)?;
        let permit = match length {
            ..=MAX_UNMETERED_BYTES => None,
            _ => self.0[class_index]
                .clone()
                .acquire_many_owned(length as u32)
                .await
                .ok(),
        };
        let mut buffer = Vec::new();
        while let Some(frame) = body.frame().await {
            let Ok(chunk) = frame.map_err(HttpError::bad_request)?.into_data() else {
                continue;
            };
            if Some(chunk.len()) == declared_length {
                return Ok(BufferedBody {
                    bytes: chunk,
                    _permit: permit,
                });
            }
            if buffer.len() + chunk.len() > MAX_REVIEW_BYTES {
                return Err(build_size_error());
            }
            buffer.reserve(declared_length.unwrap_or(0).saturating_sub(buffer.len()));
            buffer.extend_from_slice(&chunk);
        }
        Ok(BufferedBody {
            bytes: buffer.into(),
            _permit: permit,
        })
    }
}
