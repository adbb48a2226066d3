//! Reads a one-time snapshot of a cluster.

use futures_util::future::{join_all, try_join, try_join_all};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIGroup;
use kube::{api::GetParams, core::Request};

use super::{
    Cluster, ClusterError,
    client::{NAMESPACES, build_collection_request, build_workload_request},
    connection_limiter::ConnectionLimiter,
    list::{Collection, ListConsistency, ResourceReader},
    readers::{BuiltInReader, CustomReader, NamespaceReader},
};
use crate::{
    util::pattern::NamePattern,
    workload::{
        id::WorkloadKind,
        inventory::KindTable,
        judged_kinds::{JudgedKind, JudgedKinds},
        kind::BuiltInKind,
        namespace::Namespace,
        snapshot::Snapshot,
    },
};

impl Cluster {
    /// If `namespace_filter` has only exact names, permissions in those namespaces are sufficient.
    pub async fn read_snapshot(
        &self,
        kinds: &JudgedKinds,
        namespace_filter: &[NamePattern],
    ) -> Result<Snapshot, ClusterError> {
        let target_namespaces: Vec<_> = match get_exact_names(namespace_filter) {
            Some(names) => names.into_iter().map(Some).collect(),
            None => vec![None],
        };
        let limiter = ConnectionLimiter::default();
        let built_in = BuiltInKind::ALL.iter().map(|kind| {
            limiter.run_call(self.list_kind(
                BuiltInReader(*kind),
                (*kind).into(),
                kind.plural(),
                &target_namespaces,
            ))
        });
        let custom = kinds.iter().map(async |kind| {
            match limiter.run_call(self.find_served_kind(kind)).await? {
                Some(served) => self
                    .list_kind(
                        CustomReader(served.clone()),
                        served,
                        &kind.resource,
                        &target_namespaces,
                    )
                    .await
                    .map(Some),
                None => Ok(None),
            }
        });
        let all_tables = try_join(try_join_all(built_in), async { Ok(join_all(custom).await) });
        let namespaces = limiter.run_call(self.list_namespaces(namespace_filter));
        let (mut snapshot, (mut tables, custom)) = try_join(namespaces, all_tables).await?;
        for (kind, result) in kinds.iter().zip(custom) {
            match result {
                Ok(table) => tables.extend(table),
                Err(error) => snapshot
                    .unread_kinds
                    .push(format!("cannot list {}: {error}", kind.format_resource())),
            }
        }
        for (kind, table) in tables {
            *snapshot.inventory.get_table_mut(&kind) = table;
        }
        Ok(snapshot)
    }

    /// Fails with the status 403 if the user may not list the Pods of `namespace`.
    pub async fn probe_workload_access(&self, namespace: &str) -> Result<(), ClusterError> {
        let request = build_workload_request(BuiltInKind::POD, Some(namespace));
        Collection::new(self, request)
            .get_latest_version()
            .await
            .map(drop)
    }

    async fn list_kind(
        &self,
        reader: impl ResourceReader<Listing = KindTable>,
        kind: WorkloadKind,
        plural: &str,
        target_namespaces: &[Option<&str>],
    ) -> Result<(WorkloadKind, KindTable), ClusterError> {
        let mut table = KindTable::default();
        for namespace in target_namespaces {
            let objects = Collection::new(
                self,
                build_collection_request(kind.api_version(), plural, *namespace),
            );
            objects
                .list_objects(&reader, &mut table, ListConsistency::Consistent)
                .await?;
        }
        Ok((kind, table))
    }

    /// Returns a snapshot without workloads. If listing is forbidden, gets each namespace in `namespace_filter`; one
    /// that is also forbidden has an empty UID.
    pub async fn list_namespaces(
        &self,
        namespace_filter: &[NamePattern],
    ) -> Result<Snapshot, ClusterError> {
        let mut snapshot = Snapshot::default();
        let collection = Collection::new(self, Request::new(NAMESPACES));
        let list_result = collection
            .list_objects(
                &NamespaceReader,
                &mut snapshot.namespaces,
                ListConsistency::Consistent,
            )
            .await;
        let names = match (list_result, get_exact_names(namespace_filter)) {
            (Err(error), Some(names)) if error.has_code(403) => names,
            (result, _) => return result.map(|_| snapshot),
        };
        for name in names {
            let namespace = match self.get_namespace(name).await {
                Err(error) if error.has_code(404) => continue,
                Err(error) if error.has_code(403) => {
                    snapshot.notes.push(format!(
                        "you may not read the namespace {name}, so its labels are unknown"
                    ));
                    Namespace::from_name(name)
                }
                result => result?,
            };
            snapshot
                .namespaces
                .insert(name.to_owned(), namespace.into());
        }
        Ok(snapshot)
    }

    /// Returns `kind` in the first API version that serves it, or `None` if its CRD is not installed.
    pub async fn find_served_kind(
        &self,
        kind: &JudgedKind,
    ) -> Result<Option<WorkloadKind>, ClusterError> {
        let group: APIGroup = match self
            .send_request(Request::new("/apis").get(&kind.group, &GetParams::default()))
            .await
        {
            Err(error) if error.has_code(404) => return Ok(None),
            result => result?,
        };
        for version in group.versions {
            let list_result = self
                .call_api(self.client.list_api_group_resources(&version.group_version))
                .await?;
            if list_result
                .resources
                .iter()
                .any(|resource| resource.name == kind.resource && resource.namespaced)
            {
                return Ok(Some(kind.to_workload_kind(&version.version)));
            }
        }
        Ok(None)
    }
}

fn get_exact_names(patterns: &[NamePattern]) -> Option<Vec<&str>> {
    patterns
        .iter()
        .map(NamePattern::as_exact)
        .collect::<Option<_>>()
        .filter(|_| !patterns.is_empty())
}
