#![no_main]

use std::convert::Infallible;

use http::{Request, Response, header::CONTENT_TYPE};
use http_body_util::StreamBody;
use hyper::body::{Bytes, Frame};
use polexc::{
    kubernetes::{
        Cluster,
        wire::{Decoder, ResponseStream},
    },
    workload::{kind::BuiltInKind, object::BuiltInObject, protobuf::decode_object},
};
use tokio::{runtime::Builder, sync::SetOnce};

// The first byte is the size of the chunks in which the rest arrives.
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [chunk_size, body @ ..] = input else {
        return;
    };
    let chunks = body.chunks(usize::from(*chunk_size) + 1);
    let chunks = Vec::from_iter(chunks.map(Bytes::copy_from_slice));
    let runtime = Builder::new_current_thread().enable_time().build().unwrap();
    for media_type in ["application/json", "application/vnd.kubernetes.protobuf"] {
        runtime.block_on(async {
            let cluster = create_cluster(media_type, chunks.clone());
            _ = open_stream(&cluster)
                .await
                .read_page(&SetOnce::new(), drop)
                .await;
            let mut stream = open_stream(&cluster).await;
            while let Ok(Some(_)) = stream.next_event().await {}
        });
    }
});

/// Answers each request from memory.
fn create_cluster(media_type: &'static str, chunks: Vec<Bytes>) -> Cluster {
    let service = tower::service_fn(move |_| {
        let frames = chunks.clone().into_iter().map(Frame::data);
        let body = StreamBody::new(futures_util::stream::iter(frames.map(Ok::<_, Infallible>)));
        std::future::ready(
            Response::builder()
                .header(CONTENT_TYPE, media_type)
                .body(body),
        )
    });
    let client = kube::Client::new(service, "default");
    Cluster::new(client, "memory".to_owned(), Default::default())
}

async fn open_stream(cluster: &Cluster) -> ResponseStream<'_, BuiltInObject> {
    let decoder: Decoder<_> = Box::new(|bytes| decode_object(BuiltInKind::DEPLOYMENT, bytes));
    let stream = ResponseStream::open(cluster, Ok(Request::default()), Some(decoder));
    stream.await.unwrap()
}
