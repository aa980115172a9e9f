package informergen

import (
	"fmt"
	"go/token"
	"maps"
	"slices"
	"strings"

	clientutil "k8s.io/code-generator/cmd/client-gen/generators/util"
	"k8s.io/gengo/v2"
	"k8s.io/gengo/v2/namer"
	"k8s.io/gengo/v2/types"
)

// kind is a type that gets an informer.
type kind struct {
	name       string
	resource   string
	namespaced bool
	lacksGet   bool
}

// markedTypes is what the +genclient markers of one package say.
type markedTypes struct {
	// names has every marked type, and kinds those that can be listed and watched.
	names []string
	kinds []kind
	// Of the marked types, those whose ObjectMeta has a json tag, and has none.
	external, internal []string
}

func findMarkedTypes(p *types.Package, resources namer.Namer) (markedTypes, error) {
	var found markedTypes
	for _, name := range slices.Sorted(maps.Keys(p.Types)) {
		t := p.Types[name]
		tags, err := parseMarkers(slices.Concat(t.SecondClosestCommentLines, t.CommentLines))
		if err != nil {
			return found, fmt.Errorf("type %s: %w", name, err)
		}
		if !tags.GenerateClient {
			continue
		}
		found.names = append(found.names, name)
		for _, member := range t.Members {
			switch {
			case member.Name != "ObjectMeta":
			case strings.Contains(member.Tags, "json"):
				found.external = append(found.external, name)
			default:
				found.internal = append(found.internal, name)
			}
		}
		if tags.NoVerbs || !tags.HasVerb("list") || !tags.HasVerb("watch") {
			continue
		}
		if !token.IsExported(name) {
			return found, fmt.Errorf("type %s is marked +genclient, but is not exported", name)
		}
		if p.Types[name+"List"] == nil {
			return found, fmt.Errorf("type %s is marked +genclient, but there is no type %sList", name, name)
		}
		found.kinds = append(found.kinds, kind{name: name, resource: resources.Name(t), namespaced: !tags.NonNamespaced, lacksGet: !tags.HasVerb("get")})
	}

	switch {
	case len(found.external) > 0 && len(found.internal) > 0:
		return found, fmt.Errorf("the ObjectMeta of %s has a json tag and that of %s has none, so the package is neither versioned nor internal", found.external[0], found.internal[0])
	case len(found.names) > 0 && len(found.external)+len(found.internal) == 0:
		return found, fmt.Errorf("type %s is marked +genclient, but does not embed metav1.ObjectMeta", found.names[0])
	}
	return found, nil
}

// parseMarkers is client-gen's parser, which lets a misspelt verb pass. That
// would drop an informer in silence.
func parseMarkers(comments []string) (clientutil.Tags, error) {
	tags, err := clientutil.ParseClientGenTags(comments)
	if err != nil {
		return tags, fmt.Errorf("wrong marker: %w", err)
	}
	values := gengo.ExtractCommentTags("+", comments) //nolint:staticcheck // It is how client-gen reads these markers.
	for _, marker := range []string{"genclient:onlyVerbs", "genclient:skipVerbs"} {
		for _, list := range values[marker] {
			for verb := range strings.SplitSeq(list, ",") {
				if verb != "" && !slices.Contains(clientutil.SupportedVerbs, verb) {
					return tags, fmt.Errorf("wrong marker: +%s has the unknown verb %q; the verbs are %s", marker, verb, strings.Join(clientutil.SupportedVerbs, ", "))
				}
			}
		}
	}
	return tags, nil
}
