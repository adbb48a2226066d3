//! The protobuf envelope of Kubernetes objects, and the `Status` of a failed request.

use kube::core::Status;
use prost::Message;

pub const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";
pub const MAGIC: &[u8] = b"k8s\0";

/// Decodes the `Status` of an error response or of a watch `ERROR` event.
pub fn decode_status(bytes: &[u8]) -> Option<Status> {
    #[derive(Message)]
    struct Failure {
        #[prost(string, tag = "3")]
        message: String,
        #[prost(uint32, tag = "6")]
        code: u32,
    }
    let Failure { message, code } = Failure::decode(&*unwrap_envelope(bytes)?).ok()?;
    Some(Status::failure(&message, "").with_code(code.try_into().ok()?))
}

pub fn unwrap_envelope(bytes: &[u8]) -> Option<Vec<u8>> {
    #[derive(Message)]
    struct Envelope {
        #[prost(bytes, tag = "2")]
        content: Vec<u8>,
    }
    Some(Envelope::decode(bytes.strip_prefix(MAGIC)?).ok()?.content)
}
