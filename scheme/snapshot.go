package scheme

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Snapshot is an immutable scheme. It has the read methods of [runtime.Scheme],
// with the same meanings. Maps and slices that they return belong to the caller.
type Snapshot struct {
	scheme     *runtime.Scheme
	formats    []runtime.SerializerInfo
	parameters runtime.ParameterCodec
}

// newSnapshot takes over s, to which nobody else may hold a reference.
func newSnapshot(s *runtime.Scheme) *Snapshot {
	return &Snapshot{
		scheme:     s,
		formats:    serializer.NewCodecFactory(s).SupportedMediaTypes(),
		parameters: runtime.NewParameterCodec(s),
	}
}

// Name returns the name that the scheme's errors use.
func (s *Snapshot) Name() string { return s.scheme.Name() }

// New returns an empty object of the given kind.
func (s *Snapshot) New(kind schema.GroupVersionKind) (runtime.Object, error) {
	return s.scheme.New(kind)
}

// Recognizes reports whether the kind is registered.
func (s *Snapshot) Recognizes(kind schema.GroupVersionKind) bool { return s.scheme.Recognizes(kind) }

// ObjectKinds returns the kinds under which obj's type is registered, and
// whether it is unversioned.
func (s *Snapshot) ObjectKinds(obj runtime.Object) ([]schema.GroupVersionKind, bool, error) {
	kinds, unversioned, err := s.scheme.ObjectKinds(obj)
	return slices.Clone(kinds), unversioned, err
}

// IsUnversioned reports whether obj's type is unversioned, and whether it is
// registered at all.
func (s *Snapshot) IsUnversioned(obj runtime.Object) (unversioned, registered bool) {
	return s.scheme.IsUnversioned(obj)
}

// KnownTypes returns the types of one group version, by kind.
func (s *Snapshot) KnownTypes(gv schema.GroupVersion) map[string]reflect.Type {
	return s.scheme.KnownTypes(gv)
}

// AllKnownTypes returns every registered type.
func (s *Snapshot) AllKnownTypes() map[schema.GroupVersionKind]reflect.Type {
	return maps.Clone(s.scheme.AllKnownTypes())
}

// IsGroupRegistered reports whether any version of the group is registered.
func (s *Snapshot) IsGroupRegistered(group string) bool { return s.scheme.IsGroupRegistered(group) }

// IsVersionRegistered reports whether the group version is registered.
func (s *Snapshot) IsVersionRegistered(gv schema.GroupVersion) bool {
	return s.scheme.IsVersionRegistered(gv)
}

// VersionsForGroupKind returns the versions that have the kind, best first.
func (s *Snapshot) VersionsForGroupKind(kind schema.GroupKind) []schema.GroupVersion {
	return s.scheme.VersionsForGroupKind(kind)
}

// PrioritizedVersionsForGroup returns the versions of a group, best first.
func (s *Snapshot) PrioritizedVersionsForGroup(group string) []schema.GroupVersion {
	return s.scheme.PrioritizedVersionsForGroup(group)
}

// PrioritizedVersionsAllGroups returns all versions, best first within a group.
func (s *Snapshot) PrioritizedVersionsAllGroups() []schema.GroupVersion {
	return s.scheme.PrioritizedVersionsAllGroups()
}

// PreferredVersionAllGroups returns the best version of every group.
func (s *Snapshot) PreferredVersionAllGroups() []schema.GroupVersion {
	return s.scheme.PreferredVersionAllGroups()
}

// ToOpenAPIDefinitionName returns the name of the kind's OpenAPI definition.
func (s *Snapshot) ToOpenAPIDefinitionName(kind schema.GroupVersionKind) (string, error) {
	return s.scheme.ToOpenAPIDefinitionName(kind)
}

// Default fills in obj's defaults.
func (s *Snapshot) Default(obj runtime.Object) { s.scheme.Default(obj) }

// HasValidationFunc reports whether obj's type has a validation function.
func (s *Snapshot) HasValidationFunc(obj runtime.Object) bool {
	return hasValidationFunc(s.scheme, obj)
}

// Validate checks an object that is about to be created.
func (s *Snapshot) Validate(ctx context.Context, options map[string]bool, obj runtime.Object, subresources ...string) field.ErrorList {
	return s.scheme.Validate(ctx, optionsFor(s.scheme.Validate, options), obj, subresources...)
}

// ValidateUpdate checks an object that is about to replace old.
func (s *Snapshot) ValidateUpdate(ctx context.Context, options map[string]bool, obj, old runtime.Object, subresources ...string) field.ErrorList {
	return s.scheme.ValidateUpdate(ctx, optionsFor(s.scheme.Validate, options), obj, old, subresources...)
}

// ConvertFieldLabel translates one term of a field selector on the kind.
func (s *Snapshot) ConvertFieldLabel(kind schema.GroupVersionKind, label, value string) (string, string, error) {
	return s.scheme.ConvertFieldLabel(kind, label, value)
}

// Convert converts in to out. Conversion functions find hint in their scope's
// Meta().Context.
func (s *Snapshot) Convert(in, out, hint any) error {
	// Scheme asks the hint for a version only when the output is unstructured.
	if _, asks := out.(runtime.Unstructured); asks {
		if target, ok := hint.(runtime.GroupVersioner); ok {
			hint = shield(target)
		}
	}
	return s.scheme.Convert(in, out, hint)
}

// ConvertToVersion returns a copy of in at the version that target picks.
func (s *Snapshot) ConvertToVersion(in runtime.Object, target runtime.GroupVersioner) (runtime.Object, error) {
	return s.scheme.ConvertToVersion(in, shield(target))
}

// UnsafeConvertToVersion is ConvertToVersion, but may change in or share memory
// with it.
func (s *Snapshot) UnsafeConvertToVersion(in runtime.Object, target runtime.GroupVersioner) (runtime.Object, error) {
	return s.scheme.UnsafeConvertToVersion(in, shield(target))
}

// shield keeps a caller's GroupVersioner from the scheme's own slice of kinds,
// which Scheme would pass to it and which it might sort.
func shield(target runtime.GroupVersioner) runtime.GroupVersioner {
	switch target.(type) {
	case nil, schema.GroupVersion, schema.GroupVersions:
		return target
	}
	if target == runtime.InternalGroupVersioner {
		return target
	}
	return shielded{target}
}

type shielded struct{ runtime.GroupVersioner }

func (s shielded) KindForGroupVersionKinds(kinds []schema.GroupVersionKind) (schema.GroupVersionKind, bool) {
	return s.GroupVersioner.KindForGroupVersionKinds(slices.Clone(kinds))
}

// String keeps the wrapper out of error messages.
func (s shielded) String() string { return fmt.Sprint(s.GroupVersioner) }
