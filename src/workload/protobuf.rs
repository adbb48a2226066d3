//! Decodes a built-in object from protobuf, which is much cheaper than JSON for the apiserver to encode.
//!
//! Decoding follows the kind table and yields the same types as JSON. The field numbers come from the `generated.proto`
//! files of k8s.io/api and are stable.

use prost::{
    DecodeError, Message, decode_length_delimiter,
    encoding::{self, DecodeContext, WireType},
};

use super::{
    kind::{BuiltInKind, TerminationSignal},
    metadata::Metadata,
    object::BuiltInObject,
    pod_spec::{ContainerImage, ImageSlot, PodSpec},
    status::Status,
};

const METADATA: u32 = 1;
const SPEC: u32 = 2;
const STATUS: u32 = 3;
const REPLICAS: u32 = 1;
const NAME: u32 = 1;
const CONTAINER_IMAGE: &[u32] = &[2];
/// The path `volumeSource.image.reference`.
const VOLUME_IMAGE: &[u32] = &[2, 30, 1];
/// The field of an ephemeral container that embeds the common container fields.
const EPHEMERAL_COMMON: u32 = 1;
const JOB_CONDITIONS: u32 = 1;
const POD_PHASE: u32 = 1;
const POD_CONTAINER_STATUSES: u32 = 8;
const POD_INIT_CONTAINER_STATUSES: u32 = 10;

pub fn decode_object(kind: BuiltInKind, bytes: &[u8]) -> Result<BuiltInObject, DecodeError> {
    let mut object = BuiltInObject {
        metadata: Metadata::decode(get_field_at_path(bytes, &[METADATA])?)?,
        ..BuiltInObject::default()
    };
    let status = get_field_at_path(bytes, &[STATUS])?;
    match kind.termination_signal() {
        TerminationSignal::Never => {}
        TerminationSignal::Phase => {
            object.status = Some(Status {
                phase: Some(decode_string(status, &[POD_PHASE])?),
                container_statuses: decode_messages(status, POD_CONTAINER_STATUSES)?,
                init_container_statuses: decode_messages(status, POD_INIT_CONTAINER_STATUSES)?,
                ..Status::default()
            })
        }
        TerminationSignal::Condition => {
            object.status = Some(Status {
                conditions: decode_messages(status, JOB_CONDITIONS)?,
                ..Status::default()
            })
        }
        TerminationSignal::NoReplicas => {
            let replicas = list_fields(get_field_at_path(bytes, &[SPEC])?, REPLICAS)?.pop();
            object.spec.replicas = replicas
                .map(decode_length_delimiter)
                .transpose()?
                .map(|count| count as i64);
        }
    }
    let path = kind.pod_spec_path();
    let pod_spec = path
        .iter()
        .try_fold(bytes, |parent, field| get_field_at_path(parent, &[field.1]))?;
    *object.spec.get_pod_spec_mut(path) = decode_pod_spec(pod_spec)?;
    Ok(object)
}

fn decode_pod_spec(bytes: &[u8]) -> Result<PodSpec, DecodeError> {
    let mut pod_spec = PodSpec::default();
    for (slot, list) in ImageSlot::LISTS {
        for entry in list_fields(bytes, list.1)? {
            let entry = if slot == ImageSlot::Ephemeral {
                get_field_at_path(entry, &[EPHEMERAL_COMMON])?
            } else {
                entry
            };
            let image = decode_string(
                entry,
                if slot == ImageSlot::Volume {
                    VOLUME_IMAGE
                } else {
                    CONTAINER_IMAGE
                },
            )?;
            pod_spec.has_containers |= slot == ImageSlot::Container;
            if !image.is_empty() {
                pod_spec.images.push(ContainerImage::new(
                    slot,
                    decode_string(entry, &[NAME])?,
                    image,
                ));
            }
        }
    }
    Ok(pod_spec)
}

/// The payload of each occurrence of field `number` in `message`.
fn list_fields(mut message: &[u8], number: u32) -> Result<Vec<&[u8]>, DecodeError> {
    let mut contents = Vec::new();
    while !message.is_empty() {
        let (tag, wire_type) = encoding::decode_key(&mut message)?;
        let start = message;
        encoding::skip_field(wire_type, tag, &mut message, DecodeContext::default())?;
        if tag == number {
            let mut content = &start[..start.len() - message.len()];
            if wire_type == WireType::LengthDelimited {
                decode_length_delimiter(&mut content)?;
            }
            contents.push(content);
        }
    }
    Ok(contents)
}

/// The payload at `path`, a sequence of field numbers. An absent field yields an empty slice.
fn get_field_at_path<'a>(message: &'a [u8], path: &[u32]) -> Result<&'a [u8], DecodeError> {
    path.iter().try_fold(message, |parent, number| {
        Ok(list_fields(parent, *number)?.pop().unwrap_or_default())
    })
}

fn decode_string(message: &[u8], path: &[u32]) -> Result<String, DecodeError> {
    Ok(String::from_utf8_lossy(get_field_at_path(message, path)?).into_owned())
}

fn decode_messages<M: Message + Default>(
    message: &[u8],
    number: u32,
) -> Result<Vec<M>, DecodeError> {
    list_fields(message, number)?
        .into_iter()
        .map(M::decode)
        .collect()
}
