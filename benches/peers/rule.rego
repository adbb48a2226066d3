# The rule for OPA's server and for conftest. An exception is a namespace and a name in data.exempt.
package system

pod(object) := object.spec if object.kind == "Pod"

pod(object) := object.spec.jobTemplate.spec.template.spec if object.kind == "CronJob"

pod(object) := object.spec.template.spec if not object.kind in {"Pod", "CronJob"}

floats(image) if endswith(image, ":latest")

floats(image) if not regex.match(`[:@][^/]+$`, image)

violations(object) := {message |
	not data.exempt[object.metadata.namespace][object.metadata.name]
	some list in ["containers", "initContainers"]
	some container in pod(object)[list]
	floats(container.image)
	message := sprintf("%s has the floating image %s", [object.metadata.name, container.image])
}

deny contains message if some message in violations(input)

main := {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": {
	"uid": input.request.uid,
	"allowed": count(found) == 0,
	"status": {"code": 403, "message": concat(", ", found)},
}} if found := violations(input.request.object)
