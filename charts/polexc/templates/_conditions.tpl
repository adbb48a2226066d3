{{/*
The match condition of both workload entries: true sends the request to polexc. It may be false only if polexc would
always admit, and must evaluate without error on all eight kinds, because an error denies the request under Fail and
skips the webhook under Ignore. tests/suite/cluster/differential.rs checks both properties.

It is one expression because the apiserver evaluates every condition of an entry, while && stops at the first false.
The common case, a pinned image, comes first. Both step count and length add latency: Kubernetes 1.34 takes about a
microsecond for each step that it evaluates, and 1.30 prepares the whole expression again for each request.
*/}}
{{- define "polexc.workloadMatchCondition" -}}
{{- $isChildKind := "object.kind in ['Pod', 'ReplicaSet', 'Job']" -}}
{{- $isComparedAnnotation := "k != 'kubectl.kubernetes.io/last-applied-configuration' && (k != 'deployment.kubernetes.io/revision' || object.metadata.?annotations[?k].hasValue())" -}}
{{- $trustedUsers := list "system:kube-controller-manager" -}}
{{- range list "deployment-controller" "replicaset-controller" "replication-controller" "statefulset-controller" "daemon-set-controller" "job-controller" "cronjob-controller" "generic-garbage-collector" -}}
{{- $trustedUsers = append $trustedUsers (print "system:serviceaccount:kube-system:" .) -}}
{{- end -}}
[{{ include "polexc.podTemplate" "object" }}.spec].exists(s,
  (has(s.initContainers) || has(s.ephemeralContainers)
    ? s.containers + s.?initContainers.orValue([]) + s.?ephemeralContainers.orValue([])
    : s.containers).exists(c, {{ include "polexc.isPossiblyFloating" (list . "c.image") }})
  || has(s.volumes) && s.volumes.exists(v,
    has(v.image) && has(v.image.reference) && ({{ include "polexc.isPossiblyFloating" (list . "v.image.reference") }})))
&& !({{ $isChildKind }} && request.userInfo.username in {{ concat $trustedUsers (default list .Values.trustUsers) | toJson }})
{{- include "polexc.excludedPrefixConditions" . }}
&& {{ include "polexc.isNotRestoreUser" . }}
&& (oldObject == null
  ? !(object.kind == 'Pod' && request.userInfo.username.startsWith('system:node:')
    && object.metadata.?annotations[?'kubernetes.io/config.mirror'].hasValue())
  : !has(oldObject.metadata.deletionTimestamp) && ({{ $isChildKind }}
    ? [[object, oldObject].map(o, {{ include "polexc.listImages" "o" }})].exists(both, both[0] != both[1])
    : {{ include "polexc.podTemplate" "object" }} != {{ include "polexc.podTemplate" "oldObject" }}
      || (object.spec.?replicas != oldObject.spec.?replicas || object.spec.?suspend != oldObject.spec.?suspend
        ? object.metadata.?annotations[?'polexc.io/thawed'].hasValue() && {{ include "polexc.isThawChanged" . }}
        : object.metadata.?labels.orValue({}) != oldObject.metadata.?labels.orValue({})
          || {{ include "polexc.isMetadataChanged" (list "annotations" $isComparedAnnotation) }})))
{{- end }}

{{/* The condition of the entries for custom kinds. Only polexc can find their images, so every spec change matches. */}}
{{- define "polexc.customMatchCondition" -}}
{{ include "polexc.isNotRestoreUser" . }}
&& (oldObject == null || !has(oldObject.metadata.deletionTimestamp)
  && (object.?spec != oldObject.?spec || {{ include "polexc.isThawChanged" . }}))
{{- include "polexc.excludedPrefixConditions" . }}
{{- end }}

{{- define "polexc.isThawChanged" -}}
object.metadata.?annotations[?'polexc.io/thawed'] != oldObject.metadata.?annotations[?'polexc.io/thawed']
{{- end }}

{{- define "polexc.isNotRestoreUser" -}}
!(request.userInfo.username in {{ include "polexc.restoreUsers" . }})
{{- end }}

{{/* A namespaceSelector can exclude a name, but not a prefix. */}}
{{- define "polexc.excludedPrefixConditions" -}}
{{- range include "polexc.excludedNamespaces" . | fromJsonArray }}
{{- if hasSuffix "*" . }}
&& !request.namespace.startsWith('{{ trimSuffix "*" . }}')
{{- end }}
{{- end }}
{{- end }}

{{/* The parent of the named object's pod spec: its template, or the Pod itself. */}}
{{- define "polexc.podTemplate" -}}
(has({{ . }}.spec.template) ? {{ . }}.spec.template : has({{ . }}.spec.jobTemplate) ? {{ . }}.spec.jobTemplate.spec.template : {{ . }})
{{- end }}

{{/* False only for a plain tag or digest that does not float, and for Istio's placeholder: (list $ "image expression"). */}}
{{- define "polexc.isPossiblyFloating" -}}
{{- $image := last . -}}
{{- $floatingChecks := list -}}
{{- range prepend (default list (first .).Values.floatingTags) "latest" -}}
{{- $pattern := . | replace "." "[.]" | replace "*" "[^:/@]*" -}}
{{- $tagCheck := contains "*" . | ternary (printf "matches('^[^@]*:%s$')" $pattern) (printf "endsWith(':%s')" .) -}}
{{- $floatingChecks = append $floatingChecks (print $image "." $tagCheck) -}}
{{- end -}}
{{ $image }}.matches(':[A-Za-z0-9_.-]+$') ? {{ join " || " $floatingChecks }} : {{ $image }} != 'auto'
{{- end }}

{{/* Every image of the named object, with its container or volume name. */}}
{{- define "polexc.listImages" -}}
['containers', 'initContainers', 'ephemeralContainers', 'volumes'].map(field,
      {{ include "polexc.podTemplate" . }}.spec[?field].orValue([]).map(c, has(c.image), [c.name, c.image]))
{{- end }}

{{/* Whether a metadata map differs from the old object's in a selected key: (list "field" "predicate on k"). */}}
{{- define "polexc.isMetadataChanged" -}}
[object, oldObject].exists(o, o.metadata.?{{ first . }}.orValue({}).exists(k,
      {{ last . }} && object.metadata.?{{ first . }}[?k] != oldObject.metadata.?{{ first . }}[?k]))
{{- end }}
