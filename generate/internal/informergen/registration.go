package informergen

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/gengo/v2/types"
)

// checkRegistration makes sure that API packages declare the names that the output
// uses. internal has each package, and whether it is an internal version.
//
// It reads the source afresh, since gengo leaves out what register-gen wrote.
func checkRegistration(internal map[string]bool) error {
	if len(internal) == 0 {
		return nil
	}
	apis := slices.Sorted(maps.Keys(internal))
	files, err := parsePackages(apis...)
	if err != nil {
		return explainLoad(apis, err)
	}
	for _, api := range apis {
		var problem string
		switch names := declaredNames(files[api]); {
		case !names["SchemeGroupVersion"] && names["GroupVersion"]:
			problem = "SchemeGroupVersion: add var SchemeGroupVersion = GroupVersion"
		case !names["SchemeGroupVersion"]:
			problem = `SchemeGroupVersion: add var SchemeGroupVersion = schema.GroupVersion{Group: "...", Version: "..."}, or run register-gen first`
		case !names["AddToScheme"] && !internal[api]:
			problem = "AddToScheme: add var AddToScheme = SchemeBuilder.AddToScheme, or run register-gen first"
		default:
			continue
		}
		return fmt.Errorf("package %s: it has no %s", api, problem)
	}
	return nil
}

// checkRegistrationTypes refuses those two names if their types are plainly wrong.
// A metav1.GroupVersion, for one, has no WithResource.
func checkRegistrationTypes(p *types.Package, internal bool) error {
	if v := p.Variables["SchemeGroupVersion"]; v != nil {
		t := v.Underlying
		embeds := slices.ContainsFunc(t.Members, func(m types.Member) bool { return m.Embedded })
		if t.Kind == types.Struct && t.Methods["WithResource"] == nil && !embeds {
			return fmt.Errorf("SchemeGroupVersion must be a schema.GroupVersion of k8s.io/apimachinery/pkg/runtime/schema, not a %s", t)
		}
	}
	for _, declared := range []*types.Type{p.Variables["AddToScheme"], p.Functions["AddToScheme"]} {
		if internal || declared == nil {
			continue
		}
		if s := declared.Underlying.Signature; s != nil && (len(s.Parameters) != 1 || len(s.Results) != 1) {
			return errors.New("AddToScheme must be a func(*runtime.Scheme) error")
		}
	}
	return nil
}
