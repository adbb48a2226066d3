//! Decodes namespaces and workloads from the apiserver, and writes them to a store.

use super::{
    list::{ListConsistency, ResourceReader},
    store::Store,
    watch::WatchHandler,
    wire::Decoder,
};
use crate::workload::{
    custom_object::CustomObject,
    id::WorkloadKind,
    inventory::KindTable,
    kind::BuiltInKind,
    namespace::{NamespaceObject, Namespaces},
    object::BuiltInObject,
    protobuf,
};

pub struct NamespaceReader;

/// Reads the objects of a built-in kind.
pub struct BuiltInReader(pub BuiltInKind);

/// Reads the objects of a custom kind.
pub struct CustomReader(pub WorkloadKind);

impl ResourceReader for BuiltInReader {
    type Object = BuiltInObject;
    type Listing = KindTable;

    fn get_protobuf_decoder(&self) -> Option<Decoder<BuiltInObject>> {
        let kind = self.0;
        Some(Box::new(move |bytes| protobuf::decode_object(kind, bytes)))
    }

    fn insert_object(&self, listing: &mut KindTable, object: BuiltInObject) {
        listing.insert(object.into_workload(self.0));
    }
}

impl ResourceReader for CustomReader {
    type Object = CustomObject;
    type Listing = KindTable;

    fn insert_object(&self, listing: &mut KindTable, object: CustomObject) {
        listing.insert(object.into_workload(self.0.clone()));
    }
}

impl ResourceReader for NamespaceReader {
    type Object = NamespaceObject;
    type Listing = Namespaces;

    fn insert_object(&self, listing: &mut Namespaces, object: NamespaceObject) {
        listing.insert(object.metadata.name.clone(), object.metadata.into());
    }
}

/// Writes the objects that `reader` decodes to `store`.
pub struct StoreWriter<'a, R> {
    pub reader: R,
    pub store: &'a Store,
}

impl<R: ResourceReader> ResourceReader for StoreWriter<'_, R> {
    type Object = R::Object;
    type Listing = R::Listing;

    fn get_protobuf_decoder(&self) -> Option<Decoder<R::Object>> {
        self.reader.get_protobuf_decoder()
    }

    fn insert_object(&self, listing: &mut R::Listing, object: R::Object) {
        self.reader.insert_object(listing, object);
    }
}

impl WatchHandler for StoreWriter<'_, NamespaceReader> {
    fn get_resource_version(object: &NamespaceObject) -> Option<String> {
        Some(object.metadata.resource_version.clone())
    }

    fn replace_all(&self, listing: Namespaces) {
        self.store.replace_namespaces(listing);
    }

    fn on_upsert(&self, object: NamespaceObject) {
        self.store
            .set_namespace(object.metadata.name.clone(), Some(object.metadata));
    }

    fn on_delete(&self, object: NamespaceObject) {
        self.store.set_namespace(object.metadata.name, None);
    }
}

impl WatchHandler for StoreWriter<'_, BuiltInReader> {
    const FIRST_LIST: ListConsistency = ListConsistency::Cached;

    fn get_resource_version(object: &BuiltInObject) -> Option<String> {
        object.metadata.resource_version.clone()
    }

    fn replace_all(&self, listing: KindTable) {
        self.store.replace_table(&self.reader.0.into(), listing);
    }

    fn on_upsert(&self, object: BuiltInObject) {
        self.store
            .insert_object(object.into_workload(self.reader.0));
    }

    fn on_delete(&self, object: BuiltInObject) {
        self.store
            .remove_object(object.into_workload(self.reader.0));
    }
}

impl WatchHandler for StoreWriter<'_, CustomReader> {
    const FIRST_LIST: ListConsistency = ListConsistency::Cached;

    fn get_resource_version(object: &CustomObject) -> Option<String> {
        object.metadata.resource_version.clone()
    }

    fn replace_all(&self, listing: KindTable) {
        self.store.replace_table(&self.reader.0, listing);
    }

    fn on_upsert(&self, object: CustomObject) {
        self.store
            .insert_object(object.into_workload(self.reader.0.clone()));
    }

    fn on_delete(&self, object: CustomObject) {
        self.store
            .remove_object(object.into_workload(self.reader.0.clone()));
    }
}
