package controllerruntime

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/safeinformer/safeinformer/internal/wire"
)

// checkPatch refuses a patch that is worked out from a trimmed object, and overwrites what that object lacks.
// A patch that the program has written out is its own affair.
func (c *guardedClient) checkPatch(ctx context.Context, obj client.Object, patch client.Patch) error {
	kept, gvk := c.keptOf(obj)
	switch {
	case kept == nil, patch.Type() == types.JSONPatchType, reflect.TypeOf(patch) == reflect.TypeOf(client.RawPatch(types.MergePatchType, nil)):
		return nil
	case patch.Type() != types.MergePatchType && patch.Type() != types.StrategicMergePatchType:
		return c.checkUpdate(ctx, "apply", obj) // The server removes what this field manager has set before, and now leaves out.
	}
	check := patchCheck{kept: kept, ofWholeObject: reflect.TypeOf(patch) == reflect.TypeOf(client.Merge)}
	var schema strategicpatch.LookupPatchMeta
	if patch.Type() == types.StrategicMergePatchType {
		ofType, err := strategicpatch.NewPatchMetaFromStruct(obj)
		if err != nil {
			return err
		}
		schema = ofType
	}
	var changes map[string]any
	data, err := patch.Data(obj)
	if err == nil {
		err = json.Unmarshal(data, &changes)
	}
	if path := check.overwritten(nil, schema, changes); path != nil {
		return fmt.Errorf("the patch of %s %s was not sent, since it would replace %s, which KeepFields hides in whole or in part: keep that field, or send a JSON patch",
			gvk.Kind, client.ObjectKeyFromObject(obj), strings.Join(path, "."))
	}
	return err
}

type patchCheck struct {
	kept *wire.Fields
	// ofWholeObject says that the patch has every field of the object, and so a zero value for some that were hidden.
	ofWholeObject bool
}

// overwritten returns the path of a hidden value that the changes replace unseen, or nil. schema is nil
// unless they are those of a strategic merge patch.
func (c patchCheck) overwritten(path []string, schema strategicpatch.LookupPatchMeta, changes map[string]any) []string {
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		inner := append(slices.Clip(path), name)
		if whole, _ := c.kept.Keeps(inner...); whole || (schema != nil && strings.HasPrefix(name, "$")) {
			continue
		}
		var found []string
		switch change := changes[name].(type) {
		case []any:
			found = c.overwrittenInList(inner, schema, change)
		case map[string]any:
			var within strategicpatch.LookupPatchMeta
			if schema != nil {
				within, _, _ = schema.LookupPatchMetadataForStruct(name) // A field that the type lacks has no schema.
			}
			found = c.overwritten(inner, within, change)
		default:
			if c.ofWholeObject && isEmpty(change) && name != "creationTimestamp" {
				found = inner
			}
		}
		if found != nil {
			return found
		}
	}
	return nil
}

// overwrittenInList returns the list's own path, unless the server merges it.
func (c patchCheck) overwrittenInList(path []string, schema strategicpatch.LookupPatchMeta, elements []any) []string {
	if schema == nil {
		return path
	}
	within, list, err := schema.LookupPatchMetadataForSlice(path[len(path)-1])
	if err != nil || !slices.Contains(list.GetPatchStrategies(), "merge") {
		return path
	}
	for _, element := range elements {
		fields, _ := element.(map[string]any)
		if found := c.overwritten(path, within, fields); found != nil {
			return found
		}
	}
	return nil
}
