package population

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// owns returns the managedFields entry of a manager that set everything in object.
func owns(manager, apiVersion, subresource string, at metav1.Time, object map[string]any) metav1.ManagedFieldsEntry {
	set := fieldSet("", object)
	delete(set, ".")
	for _, top := range set {
		delete(top.(map[string]any), ".")
	}
	raw, _ := json.Marshal(set) // Maps of strings always marshal.
	return metav1.ManagedFieldsEntry{
		Manager: manager, Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: apiVersion, Subresource: subresource,
		Time: &at, FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(string(raw)),
	}
}

// listKeys has the lists whose items are owned one by one.
var listKeys = map[string][]string{
	"containers": {"name"}, "initContainers": {"name"}, "env": {"name"}, "volumes": {"name"}, "volumeMounts": {"mountPath"},
	"ports": {"containerPort", "protocol"}, "conditions": {"type"}, "podIPs": {"ip"}, "ownerReferences": {"uid"},
	"topologySpreadConstraints": {"topologyKey", "whenUnsatisfiable"},
}

func fieldSet(name string, value any) map[string]any {
	set := map[string]any{}
	switch name {
	case "fieldRef", "secretKeyRef", "nodeSelector", "labelSelector", "requiredDuringSchedulingIgnoredDuringExecution", "ownerReferences[]":
		return set // These are atomic.
	}
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			set["f:"+key] = fieldSet(key, child)
		}
	case []any:
		for _, item := range value {
			if keys := listKeys[name]; keys != nil {
				id := map[string]any{}
				for _, key := range keys {
					id[key] = item.(map[string]any)[key]
				}
				text, _ := json.Marshal(id)
				set["k:"+string(text)] = fieldSet(name+"[]", item)
			}
		}
	}
	if len(set) > 0 {
		set["."] = map[string]any{}
	}
	return set
}

func toMap(object any) map[string]any {
	m, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		panic(err)
	}
	return m
}

func anyMap(m map[string]string) map[string]any {
	out := map[string]any{}
	for key, value := range m {
		out[key] = value
	}
	return out
}
