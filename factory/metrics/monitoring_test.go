package metrics_test

import (
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/safeinformer/safeinformer/factory/leader"
	"github.com/safeinformer/safeinformer/factory/metrics"
	"github.com/safeinformer/safeinformer/generate/example/informers/externalversions"
	"github.com/safeinformer/safeinformer/internal/apitest"
)

// These tests need no Prometheus. The fault suite in hack has a real one evaluate the same queries.

func readDoc(t *testing.T, name string) []byte {
	text, err := os.ReadFile("../../docs/" + name)
	apitest.Must(t, err)
	return text
}

// catalog has the values of each label of each metric that the collectors export.
type catalog map[string]map[string]sets.Set[string]

func exported(t *testing.T) catalog {
	c := catalog{}
	synctest.Test(t, func(t *testing.T) {
		f := externalversions.NewSharedInformerFactory(apitest.New().Clientset(), 0)
		f.Garden().V1().Cacti().Informer()
		registry := prometheus.NewPedanticRegistry()
		registry.MustRegister(metrics.NewCollector("garden", f), campaign(t, fake.NewClientset(), "a", leader.Config{}))
		families, err := registry.Gather()
		apitest.Must(t, err)
		for _, family := range families {
			labels := map[string]sets.Set[string]{}
			for _, metric := range family.GetMetric() {
				for _, label := range metric.GetLabel() {
					labels[label.GetName()] = labels[label.GetName()].Union(sets.New(label.GetValue()))
				}
			}
			c[family.GetName()] = labels
		}
	})
	return c
}

var (
	selectorPattern = regexp.MustCompile(`(safeinformer_\w+)(?:\{([^}]*)\})?`)
	matcherPattern  = regexp.MustCompile(`(\w+)(?:=~|!~|!=|=)"([^"]*)"`)
	groupingPattern = regexp.MustCompile(`\b(?:by|without|on|ignoring) \(([^)]*)\)`)
	// targetLabels are those that Prometheus adds.
	targetLabels = sets.New("cluster", "namespace", "job", "instance")
)

// check fails the test if a query names a metric, a label or a label's value that is not exported.
func (c catalog) check(t *testing.T, query string) {
	selectors, known := selectorPattern.FindAllStringSubmatch(query, -1), targetLabels.Clone()
	if len(selectors) == 0 {
		t.Errorf("%q reads none of our metrics", query)
	}
	for _, selector := range selectors {
		labels, found := c[selector[1]]
		if !found {
			t.Errorf("%s is not exported, in %q", selector[1], query)
		}
		known = known.Union(sets.KeySet(labels))
		for _, matcher := range matcherPattern.FindAllStringSubmatch(selector[2], -1) {
			if !targetLabels.Has(matcher[1]) && !labels[matcher[1]].HasAll(strings.Split(matcher[2], "|")...) {
				t.Errorf("%s has no %s, in %q", selector[1], matcher[0], query)
			}
		}
	}
	for _, grouping := range groupingPattern.FindAllStringSubmatch(query, -1) {
		if !known.HasAll(strings.Split(grouping[1], ", ")...) {
			t.Errorf("%s names a label that is not exported, in %q", grouping[0], query)
		}
	}
}

func TestTheDashboardQueriesWhatIsExported(t *testing.T) {
	var dashboard struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct {
			Title, Type string
			Targets     []struct{ Expr string }
		}
	}
	apitest.Must(t, json.Unmarshal(readDoc(t, "monitoring/dashboard.json"), &dashboard))
	if len(dashboard.Panels) == 0 {
		t.Fatal("there are no panels")
	}
	metrics := exported(t)
	for _, panel := range dashboard.Panels {
		if len(panel.Targets) == 0 && panel.Type != "row" {
			t.Errorf("%s has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			metrics.check(t, target.Expr)
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			metrics.check(t, variable.Query)
		}
	}
}

func TestTheAlertsQueryWhatIsExportedAndNameTheirSections(t *testing.T) {
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert, Expr string
				Annotations struct{ Runbook string }
			}
		}
	}
	apitest.Must(t, yaml.Unmarshal(readDoc(t, "monitoring/alerts.yaml"), &file))
	if len(file.Groups) == 0 {
		t.Fatal("there are no rules")
	}
	sections := sets.New[string]()
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllSubmatch(readDoc(t, "troubleshooting.md"), -1) {
		sections.Insert("docs/troubleshooting.md#" + strings.ReplaceAll(strings.ToLower(string(heading[1])), " ", "-"))
	}
	metrics := exported(t)
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			if metrics.check(t, rule.Expr); !sections.Has(rule.Annotations.Runbook) {
				t.Errorf("the runbook of %s, %q, is not a section", rule.Alert, rule.Annotations.Runbook)
			}
		}
	}
}
