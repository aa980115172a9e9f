package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/safeinformer/safeinformer/factory"
	gardenv1 "github.com/safeinformer/safeinformer/generate/example/apis/garden/v1"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
)

// config is what the configuration file says.
type config struct {
	namespaces []string
	// tenants selects the namespaces, or is nil if they are listed.
	tenants labels.Selector
	// selector selects the cacti, or is nil for all.
	selector labels.Selector
	resync   time.Duration
}

func (c config) String() string {
	where := fmt.Sprint(c.namespaces)
	if c.tenants != nil {
		where = fmt.Sprintf("that match %q", c.tenants)
	}
	return fmt.Sprintf("namespaces %s, selector %q, resync %v", where, c.cacti(), c.resync)
}

func (c config) cacti() string {
	if c.selector == nil {
		return ""
	}
	return c.selector.String()
}

// options sets everything but followed namespaces, since a reload keeps what it is not given.
func (c config) options() []factory.Option {
	selecting := externalversions.WithTweakListOptions(func(options *metav1.ListOptions) { options.LabelSelector = c.cacti() })
	options := []factory.Option{factory.WithResync(c.resync), factory.For(&gardenv1.Cactus{}, selecting)}
	if c.tenants == nil {
		options = append(options, factory.WithNamespaces(c.namespaces...))
	}
	return options
}

// loneTag finds "selector: ! key". The parser leaves no trace of that tag, so the
// selector would match the opposite of what was meant.
var loneTag = regexp.MustCompile(`(?m)^[^#\n]*?(selector|namespaceSelector)["']?\s*:\s+!\s`)

// parseConfig takes values as they were typed: a namespace may be called no, or 007.
func parseConfig(text string) (config, error) {
	var keys, more map[string]yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	err := decoder.Decode(&keys)
	for err == nil && len(more) == 0 {
		err = decoder.Decode(&more)
	}
	if err == nil {
		return config{}, errors.New("there is more than one YAML document")
	}
	if !errors.Is(err, io.EOF) {
		return config{}, explainSyntax(text, err)
	}

	var c config
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		node := keys[key]
		if err := c.set(key, &node); err != nil {
			return config{}, fmt.Errorf("line %d: %s: %w", node.Line, key, err)
		}
	}
	if found := loneTag.FindStringSubmatch(text); found != nil {
		return config{}, fmt.Errorf("line %d: %s: YAML drops a lone !; put the value in quotes", keys[found[1]].Line, found[1])
	}
	if len(c.namespaces) > 0 && c.tenants != nil {
		return config{}, errors.New("give namespaces or namespaceSelector, not both")
	}
	if len(c.namespaces) == 0 && c.tenants == nil {
		// An empty file, such as one that is being written, must not mean everywhere.
		return config{}, errors.New("namespaces must list at least one, or namespaceSelector must name a label")
	}
	return c, nil
}

// explainSyntax names what pasting leaves behind, and YAML's own message does not.
func explainSyntax(text string, err error) error {
	for i, line := range strings.Split(text, "\n") {
		if strings.Contains(line, "\u00a0") {
			return fmt.Errorf("%w; line %d has a no-break space", err, i+1)
		}
		if strings.HasPrefix(line, "```") {
			return fmt.Errorf("%w; line %d is a Markdown fence", err, i+1)
		}
	}
	return err
}

func (c *config) set(key string, node *yaml.Node) (err error) {
	switch key {
	case "namespaces":
		c.namespaces, err = parseNamespaces(node)
	case "namespaceSelector":
		c.tenants, err = parseSelector(node)
	case "selector":
		c.selector, err = parseSelector(node)
	case "resync":
		c.resync, err = parseResync(node)
	default:
		err = errors.New("unknown key; the keys are namespaces, namespaceSelector, selector and resync")
	}
	return err
}

func parseNamespaces(node *yaml.Node) (names []string, err error) {
	if node.Kind != yaml.SequenceNode {
		return nil, errors.New("want a list, such as [a, b]")
	}
	for _, item := range node.Content {
		name, err := scalar(item)
		if err != nil {
			return nil, err
		}
		if problems := validation.IsDNS1123Label(name); len(problems) > 0 {
			return nil, fmt.Errorf("%q is not a namespace: %s", name, problems[0])
		}
		names = append(names, name)
	}
	return names, nil
}

// parseSelector returns nil for an empty value.
func parseSelector(node *yaml.Node) (labels.Selector, error) {
	text, err := scalar(node)
	if err != nil || text == "" {
		return nil, err
	}
	return labels.Parse(text)
}

func parseResync(node *yaml.Node) (time.Duration, error) {
	text, err := scalar(node)
	if err != nil || text == "" {
		return 0, err
	}
	period, err := time.ParseDuration(text)
	if err != nil || period != 0 && period < time.Second {
		return 0, fmt.Errorf("got %q, want 0, or 1s or more with its unit, such as 10m", text)
	}
	return period, nil
}

func scalar(node *yaml.Node) (text string, err error) {
	switch {
	case node.Style&yaml.TaggedStyle != 0 && node.Tag != "!!str":
		// As a selector this would be empty, and so match everything.
		return "", fmt.Errorf("YAML reads %s as a tag; put the value in quotes", node.Tag)
	case node.Kind == yaml.SequenceNode || node.Kind == yaml.MappingNode:
		return "", errors.New("want one value, not a list or a map")
	}
	err = node.Decode(&text)
	return strings.TrimSpace(text), err
}
