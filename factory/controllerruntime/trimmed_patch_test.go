package controllerruntime

import (
	"encoding/json"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/safeinformer/safeinformer/factory/internal/apitest"
	"github.com/safeinformer/safeinformer/internal/wire"
)

func TestWhatAPatchOfATrimmedPodOverwrites(t *testing.T) {
	kept, err := wire.ParseFields([]string{"metadata.labels", "spec.containers.name", "spec.containers.image"})
	apitest.Must(t, err)
	ofPods, err := strategicpatch.NewPatchMetaFromStruct(&corev1.Pod{})
	apitest.Must(t, err)
	const image = `{"spec":{"containers":[{"name":"a","image":"b"}]}}`
	for _, tc := range []struct {
		patch       string
		schema      strategicpatch.LookupPatchMeta
		wholeObject bool
		want        string
	}{
		{patch: `{"metadata":{"finalizers":["a"],"annotations":{"a":""}}}`},
		{patch: image, want: "spec.containers"},
		{patch: image, schema: ofPods},
		{patch: `{"spec":{"$setElementOrder/containers":[{"name":"a"}]}}`, schema: ofPods},
		{patch: `{"spec":{"containers":[{"name":"a","args":["-v"]}]}}`, schema: ofPods, want: "spec.containers.args"},
		{patch: `{"spec":{"tolerations":[{}]}}`, schema: ofPods, want: "spec.tolerations"},
		{patch: `{"metadata":{"creationTimestamp":null},"spec":{"nodeName":"a"},"status":{}}`, wholeObject: true},
		{patch: `{"spec":{"containers":null}}`, wholeObject: true, want: "spec.containers"},
	} {
		var changes map[string]any
		apitest.Must(t, json.Unmarshal([]byte(tc.patch), &changes))
		if got := strings.Join(patchCheck{kept, tc.wholeObject}.overwritten(nil, tc.schema, changes), "."); got != tc.want {
			t.Errorf("%s overwrites %q, want %q", tc.patch, got, tc.want)
		}
	}
}
