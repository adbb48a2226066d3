//! The fields that polexc applies, or knows to have no effect on what is rendered. Any other field
//! is reported as not judged. Each entry is a path below `spec`, and the names at that path.

pub type KnownFields = &'static [(&'static str, &'static str)];

pub const KUSTOMIZATION: KnownFields = &[
    (
        "",
        "buildMetadata commonMetadata components decryption deletionPolicy dependsOn force \
         healthCheckExprs healthChecks ignore ignoreMissingComponents images interval kubeConfig \
         namePrefix nameSuffix patches patchesJson6902 patchesStrategicMerge path postBuild prune \
         retryInterval serviceAccountName sourceRef suspend targetNamespace timeout validation wait",
    ),
    ("postBuild", "substitute substituteFrom substituteStrategy"),
    ("postBuild.substituteFrom.*", "kind name optional"),
];

pub const HELM_RELEASE: KnownFields = &[
    (
        "",
        "chart chartRef commonMetadata dependsOn driftDetection healthCheckExprs install interval \
         kubeConfig maxHistory persistentClient postRenderStrategy postRenderers releaseName rollback \
         serviceAccountName storageNamespace suspend targetNamespace test timeout uninstall upgrade \
         values valuesFrom waitStrategy",
    ),
    ("chart", "kind metadata spec"),
    (
        "valuesFrom.*",
        "kind literal name optional targetPath valuesKey",
    ),
    ("postRenderers.*", "kustomize"),
    (
        "postRenderers.*.kustomize",
        "images patches patchesJson6902 patchesStrategicMerge",
    ),
];

/// `spec.chart.spec` of a HelmRelease, by `spec.chart.kind`.
pub const INLINE_HELM_CHART: KnownFields = &[("chart.spec", HELM_CHART[0].1)];
pub const INLINE_OCI_REPOSITORY: KnownFields = &[
    ("chart.spec", OCI_REPOSITORY[0].1),
    ("chart.spec.ref", OCI_REPOSITORY[1].1),
];

pub const HELM_CHART: KnownFields = &[(
    "",
    "chart ignoreMissingValuesFiles interval reconcileStrategy sourceRef suspend valuesFiles verify \
     version",
)];

pub const GIT_REPOSITORY: KnownFields = &[
    (
        "",
        "gitImplementation ignore include interval provider proxySecretRef ref secretRef \
         serviceAccountName sparseCheckout suspend timeout url verify",
    ),
    ("ref", "branch commit name semver tag"),
];

pub const OCI_REPOSITORY: KnownFields = &[
    (
        "",
        "certSecretRef ignore insecure interval layerSelector provider proxySecretRef ref secretRef \
         serviceAccountName suspend timeout url verify",
    ),
    ("ref", "digest semver semverFilter tag"),
];

pub const HELM_REPOSITORY: KnownFields = &[(
    "",
    "accessFrom certSecretRef insecure interval passCredentials provider secretRef suspend timeout \
     type url",
)];

pub const ARTIFACT_GENERATOR: KnownFields = &[
    (
        "",
        "artifacts commonMetadata managedNamespaces pathPattern serviceAccountName sources",
    ),
    (
        "artifacts.*",
        "copy inputsFrom name namespace originRevision revision",
    ),
];

pub const RESOURCE_SET: KnownFields = &[(
    "",
    "commonMetadata dependsOn inputStrategy inputs inputsFrom resources resourcesTemplate \
     serviceAccountName steps wait",
)];

pub const FLUX_INSTANCE: KnownFields = &[(
    "sync",
    "interval kind name path provider pullSecret ref url",
)];
