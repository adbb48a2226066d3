# Give exactly one of ledger, ledgerFiles, existingConfigMap and labelsOnly. `polexc values` prints one of the first two,
# with the scope and the settings below.

# The ledger's text: --set-file ledger=exceptions.txt
ledger: null
# The files of a ledger directory, by name.
ledgerFiles: {}
# The scope's text: --set-file scope=scope.txt. Without one, the scope is every namespace but the excluded ones.
scope: null
# A ConfigMap of your own in the release's namespace, with the ledger's files and optionally scope.txt and polexc.yaml.
existingConfigMap: ""
# Let polexc.io/exempt-* labels alone decide. No label is written, and /expiry and /debt answer 503.
labelsOnly: false

# The name by which ledger lines refer to this cluster. Without one, the lines that name a cluster are ignored.
clusterName: ""

# The keys from here to `manifests` are those of polexc.yaml, which is therefore a values file too: -f polexc.yaml
# The default limit of /debt, and the one that the alert uses. null is no limit. With existingConfigMap it comes from
# its polexc.yaml.
limit: null
# Tags that float besides latest, such as main or "*-dev". "*" requires a digest on every image.
floatingTags: []
# Operators whose Pods, ReplicaSets and Jobs are always admitted: system:serviceaccount:NAMESPACE:NAME.
trustUsers: []
# Who may create and update any workload, as a restore does, also while polexc is down. null is Velero's default accounts; [] is no one.
restoreUsers: null
# Never judged, and not counted unless the scope lists them. Each may end in *. The release's own namespace is always added.
excludeNamespaces: [kube-system]
# Evaluated in addition to the default custom kinds: {group: databases.example, kind: Redis, resource: redises}.
customKinds: []
# A URL that each denial includes.
helpUrl: ""
# By name: {namespaces: [shop, "shop-*"], limit: 5}. With existingConfigMap they come from its polexc.yaml.
teams: {}
# By name: {limit: 30}. The server applies the limit of clusterName. With existingConfigMap it comes from its polexc.yaml.
clusters: {}
# Only the command line reads these.
ledgerPath: null
scopePath: null
maxAgeDays: null
manifests: {}
mirrors: {}
# One report a namespace, where the openreports.io or wgpolicyk8s.io CRD is installed.
policyReports: true

image:
  # In a release's chart these name that release's image, and in the source the one that `make image` writes.
  repository: localhost/polexc
  # Quote a tag such as "1.0", or YAML reads it as the number 1.
  tag: dev
  # sha256:…, which overrides the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

tls:
  # Who issues and renews the certificate: polexc (self), cert-manager (cert-manager) or you (secret).
  mode: self
  # For mode secret: a kubernetes.io/tls Secret for NAME.NAMESPACE.svc, and the PEM of its CA (--set-file).
  secretName: ""
  caBundle: ""
  # For mode cert-manager: {name, kind} of an issuer that fills in ca.crt. Without one, the chart makes a private CA.
  issuerRef: {}

webhook:
  # polexc may spend 2 s reading a namespace before it answers.
  timeoutSeconds: 5
  annotations: {}

replicaCount: 2
# One of the two ports that a private GKE control plane can reach.
port: 10250
# For a control plane that cannot reach Pod addresses. Needs another port, and turns the tokenless listener off.
hostNetwork: false
# Enough for about 20,000 workloads and 50,000 Pods; docs/performance.md has the sizing. There is no CPU limit, because
# throttling would delay every admission.
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 256Mi}
# On OpenShift, set runAsUser and runAsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
priorityClassName: ""
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
# error, warn, info or debug. At info, each denial and each label change is one line.
logLevel: info

networkPolicy:
  # Allows ingress only to the HTTPS port.
  enabled: false
  # Peers that may reach it; empty allows all. A list must include the apiserver's addresses.
  from: []

monitoring:
  # Put on the ServiceMonitor and the PrometheusRule, for the operator's selectors.
  labels: {}
  serviceMonitor:
    # Comes with a ServiceAccount that may read only /metrics, and its token.
    enabled: false
    interval: 60s
  prometheusRule:
    enabled: false
  grafanaDashboard:
    # A ConfigMap for Grafana's sidecar, which finds it by these labels.
    enabled: false
    labels: {grafana_dashboard: "1"}
