//! Paginated listing of a collection.

use futures_util::future::try_join;
use kube::{api::ListParams, core::Request};
use serde::{Deserialize, de::DeserializeOwned};
use tokio::sync::SetOnce;

use super::{
    Cluster, ClusterError,
    wire::{Decoder, ListMetadata, ResponseStream},
};

/// Larger pages save the apiserver little work, and it buffers each page in memory.
const PAGE_SIZE: u32 = 2000;

/// The objects at one API path.
pub struct Collection<'a> {
    pub cluster: &'a Cluster,
    pub request: Request,
    pub field_selector: Option<String>,
    pub label_selector: Option<String>,
}

/// Decodes the objects of one resource and accumulates them in a `Listing`.
pub trait ResourceReader {
    type Object: DeserializeOwned;
    type Listing: Default;

    /// `Some` if the resource should be requested as protobuf.
    fn get_protobuf_decoder(&self) -> Option<Decoder<Self::Object>> {
        None
    }

    fn insert_object(&self, listing: &mut Self::Listing, object: Self::Object);
}

/// The consistency that a list requires.
#[derive(Clone, Copy, PartialEq)]
pub enum ListConsistency {
    /// From etcd.
    Consistent,
    /// From the apiserver's cache, at a third of the cost. It may be stale, so a watch must follow.
    Cached,
}

impl<'a> Collection<'a> {
    pub fn new(cluster: &'a Cluster, request: Request) -> Self {
        Self {
            cluster,
            request,
            field_selector: None,
            label_selector: None,
        }
    }

    fn build_list_params(&self, limit: u32) -> ListParams {
        ListParams {
            limit: Some(limit),
            field_selector: self.field_selector.clone(),
            label_selector: self.label_selector.clone(),
            ..ListParams::default()
        }
    }

    /// Returns the resource version to watch from.
    pub async fn list_objects<R: ResourceReader>(
        &self,
        reader: &R,
        listing: &mut R::Listing,
        consistency: ListConsistency,
    ) -> Result<String, ClusterError> {
        let mut params = self.build_list_params(PAGE_SIZE);
        if consistency == ListConsistency::Cached {
            // kube omits the resource version from a request that has a limit.
            params.limit = None;
            params.resource_version = Some("0".into());
        }
        let open_page = |params: &ListParams| {
            ResponseStream::open(
                self.cluster,
                self.request.list(params),
                reader.get_protobuf_decoder(),
            )
        };
        let mut page = open_page(&params).await?;
        loop {
            let metadata = SetOnce::new();
            let read_page =
                page.read_page(&metadata, |object| reader.insert_object(listing, object));
            // Requests the next page while the current one is still being received.
            let open_next = async {
                let ListMetadata { next_page, .. } = metadata.wait().await;
                if next_page.is_empty() {
                    return Ok(None);
                }
                params.continue_token = Some(next_page.clone());
                open_page(&params).await.map(Some)
            };
            let ((), next) = try_join(read_page, open_next).await?;
            match next {
                Some(next) => page = next,
                None => return Ok(metadata.wait().await.resource_version.clone()),
            }
        }
    }

    /// The current resource version in etcd.
    pub async fn get_latest_version(&self) -> Result<String, ClusterError> {
        #[derive(Deserialize)]
        struct Page {
            metadata: ListMetadata,
        }
        let page: Page = self
            .cluster
            .send_request(self.request.list_metadata(&self.build_list_params(1)))
            .await?;
        Ok(page.metadata.resource_version)
    }
}
