package scheme

import (
	"context"
	"maps"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/api/operation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func TestValidationOptionsTakeEitherForm(t *testing.T) {
	options := map[string]bool{"b": true, "off": false, "a": true}
	var byName func(context.Context, []string, runtime.Object, ...string) field.ErrorList
	if got := optionsFor(byName, options); !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("as names, got %v", got)
	}
	var byValue func(context.Context, map[string]bool, runtime.Object, ...string) field.ErrorList
	if got := optionsFor(byValue, options); !maps.Equal(got, options) {
		t.Errorf("as a map, got %v", got)
	}
}

func TestAValidationFuncIsFoundByType(t *testing.T) {
	s := runtime.NewScheme()
	s.AddValidationFunc(&metav1.Status{}, func(context.Context, operation.Operation, any, any) field.ErrorList { return nil })
	if !hasValidationFunc(s, &metav1.Status{}) || hasValidationFunc(s, &metav1.List{}) || hasValidationFunc(s, nil) {
		t.Error("only a Status should have a validation function")
	}
}
