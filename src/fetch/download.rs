//! Downloads files over HTTP, revalidating a cached copy with a conditional request.

use std::fs;

use serde::{Deserialize, Serialize};
use ureq::http::StatusCode;

use super::{
    FetchError, Fetcher,
    resolution::{FILE_NAME, Record, Resolution},
};
use crate::{
    cache::CacheError,
    registry::compute_digest,
    util::http::{Request, Response, parse_http_url},
};

/// The limit for an index, a chart archive, an OCI layer or a file.
pub(super) const MAX_DOWNLOAD_BYTES: u64 = 256 << 20;
const DOWNLOAD_BUCKET: &str = "downloads";

/// The first line of a cache entry. The converted response body follows it.
#[derive(Serialize, Deserialize)]
struct Validators {
    etag: Option<String>,
    last_modified: Option<String>,
    body_digest: String,
}

impl Fetcher {
    pub(super) fn fetch_file(&self, url: &str) -> Result<Resolution, FetchError> {
        let request = Request::new(parse_http_url(url, None)?, MAX_DOWNLOAD_BYTES);
        let content = self.fetch_revalidated(DOWNLOAD_BUCKET, request, Ok)?;
        let digest = compute_digest(&content);
        let record = Record {
            key: format!("file {digest}"),
            digest,
            version: String::new(),
        };
        self.ensure_content(record, |directory| {
            Ok(fs::write(directory.join(FILE_NAME), content)
                .map_err(|error| CacheError::new(directory, error))?)
        })
    }

    pub(super) fn fetch_bytes(&self, request: Request) -> Result<Vec<u8>, FetchError> {
        self.fetch_revalidated(DOWNLOAD_BUCKET, request, Ok)
    }

    /// Returns `convert` applied to the current response body. The result is cached in `bucket`,
    /// so `convert` runs only when the body has changed.
    pub(super) fn fetch_revalidated(
        &self,
        bucket: &str,
        mut request: Request,
        convert: impl FnOnce(Vec<u8>) -> Result<Vec<u8>, FetchError>,
    ) -> Result<Vec<u8>, FetchError> {
        let key = request.url.to_string();
        let cached = self.cache.read_entry(bucket, &key).and_then(split_entry);
        if let Some((validators, _)) = &cached {
            let etag = validators.etag.clone().map(|it| ("if-none-match", it));
            let date = validators
                .last_modified
                .clone()
                .map(|it| ("if-modified-since", it));
            request.headers.extend(etag.or(date));
        }
        let response = self.http.send_request(&request)?;
        let cached = match cached {
            Some((_, content)) if response.status == StatusCode::NOT_MODIFIED => {
                return Ok(content);
            }
            cached => cached,
        };
        let response = response.require_success()?;
        let validators = read_validators(&response);
        let content = match cached {
            Some((previous, content)) if previous.body_digest == validators.body_digest => content,
            _ => convert(response.body)?,
        };
        let header = serde_json::to_vec(&validators).expect("validators have only string fields");
        self.cache
            .write_entry(bucket, &key, &[&header, &b"\n"[..], &content].concat())?;
        Ok(content)
    }
}

fn read_validators(response: &Response) -> Validators {
    // A file modified in the second of the response can change again with the same timestamp.
    let last_modified = response
        .get_header("last-modified")
        .filter(|it| Some(*it) != response.get_header("date"));
    Validators {
        etag: response.get_header("etag").map(Into::into),
        last_modified: last_modified.map(Into::into),
        body_digest: compute_digest(&response.body),
    }
}

fn split_entry(mut entry: Vec<u8>) -> Option<(Validators, Vec<u8>)> {
    let newline_index = entry.iter().position(|byte| *byte == b'\n')?;
    let validators = serde_json::from_slice(&entry[..newline_index]).ok()?;
    entry.drain(..=newline_index);
    Some((validators, entry))
}
