//! Watches one named object.

use kube::core::Request;
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::{
    Cluster,
    health::WatchHealth,
    list::{Collection, ResourceReader},
    watch::WatchHandler,
};

/// `None` before the first list, then `Some(None)` while the object does not exist.
pub type ObservedObject<T> = Option<Option<T>>;

/// Publishes the state of one named object to a channel.
pub struct ObjectWatch<T>(pub watch::Sender<ObservedObject<T>>);
impl<T> Default for ObjectWatch<T> {
    fn default() -> Self {
        Self(watch::Sender::new(None))
    }
}

impl<T: kube::Resource<DynamicType = ()> + DeserializeOwned + Clone> ObjectWatch<T> {
    pub async fn watch_object(
        &self,
        cluster: &Cluster,
        namespace: Option<&str>,
        name: &str,
        health: &WatchHealth,
    ) -> ! {
        let request = Request::new(T::url_path(&(), namespace));
        // RBAC can restrict a list or a watch to one name only through this selector.
        let field_selector = Some(format!("metadata.name={name}"));
        Collection {
            field_selector,
            ..Collection::new(cluster, request)
        }
        .run_watch_loop(self, health)
        .await
    }
}

impl<T: DeserializeOwned> ResourceReader for ObjectWatch<T> {
    type Object = T;
    type Listing = Option<T>;

    fn insert_object(&self, listing: &mut Option<T>, object: T) {
        *listing = Some(object);
    }
}

impl<T: kube::Resource + DeserializeOwned + Clone> WatchHandler for ObjectWatch<T> {
    fn get_resource_version(object: &T) -> Option<String> {
        object.meta().resource_version.clone()
    }

    fn replace_all(&self, listing: Option<T>) {
        self.0.send_replace(Some(listing));
    }

    fn on_upsert(&self, object: T) {
        self.replace_all(Some(object));
    }

    fn on_delete(&self, _: T) {
        self.replace_all(None);
    }
}
