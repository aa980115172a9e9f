package main

import (
	"context"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/safeinformer/safeinformer/hack/internal/server/servertest"
)

var must = servertest.Must

func TestConfigAsPeopleSaveIt(t *testing.T) {
	const plain = "namespaces:\n  - no\n  - 007\nselector: care!=manual\nresync: 10m\n"
	var utf16 []byte
	for _, r := range "\ufeff" + plain {
		utf16 = binary.LittleEndian.AppendUint16(utf16, uint16(r))
	}
	for name, text := range map[string]string{
		"plain":           plain,
		"CRLF":            strings.ReplaceAll(plain, "\n", "\r\n"),
		"byte-order mark": "\ufeff" + plain,
		"UTF-16":          string(utf16),
		"markers":         "---\n" + plain + "---\n",
		"quoted":          `namespaces: ["no", '007']` + "\nselector: 'care != manual'\nresync: \"600s\"",
		"folded":          "namespaces: [no, 007]\nselector: >\n  care!=manual\nresync: 10m # often enough\n",
		"JSON":            `{"namespaces": ["no", "007"], "selector": "care!=manual", "resync": "10m"}`,
	} {
		if got, err := parseConfig(text); err != nil || got.String() != `namespaces [no 007], selector "care!=manual", resync 10m0s` {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
	for _, rest := range []string{"", "selector:\nresync:\n", "selector: ''\nresync: 0\n"} {
		if got, err := parseConfig("namespaces: [a]\n" + rest); err != nil || got.String() != `namespaces [a], selector "", resync 0s` {
			t.Errorf("%q: got %v, %v", rest, got, err)
		}
	}
}

func TestANamespaceSelector(t *testing.T) {
	for _, text := range []string{"namespaceSelector: tenant=true", "namespaces: []\r\nnamespaceSelector: 'tenant = true'\r\n"} {
		if got, err := parseConfig(text); err != nil || got.String() != `namespaces that match "tenant=true", selector "", resync 0s` {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}

func TestTheShardFlag(t *testing.T) {
	for text, want := range map[string]string{"0/1": "gardener", "0/3": "gardener-0", "08/10": "gardener-8"} {
		var s shard
		if err := s.parse(text); err != nil || s.lease("gardener") != want {
			t.Errorf("%q: got the lease %s and %v, want %s", text, s.lease("gardener"), err, want)
		}
	}
	for _, text := range []string{"", "1", "3/3", "-1/3", "0/0", "/3", "1/3/5", "gardener-1/3", "$(INDEX)/3"} {
		if err := new(shard).parse(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestBadConfigs(t *testing.T) {
	const good = "namespaces: [a]\n"
	for text, want := range map[string]string{
		"":                            "namespaces must list at least one",
		"namespaces: []":              "namespaces must list at least one",
		"namespaces: a":               "line 1: namespaces: want a list",
		"namespaces: [A]":             `"A" is not a namespace`,
		"namespaces:\n- a\n-\n":       `"" is not a namespace`,
		"namespaces: [a":              "did not find expected",
		"```yaml\n" + good:            "line 1 is a Markdown fence",
		good + "resync:\u00a010m\n":   "line 2 has a no-break space",
		good + good:                   `"namespaces" already defined`,
		good + "---\n" + good:         "more than one YAML document",
		good + "selecter: a=b":        "line 2: selecter: unknown key",
		good + "selector: a in b":     "line 2: selector: unable to parse",
		good + "selector: !dormant":   "put the value in quotes",
		good + "selector: ! asleep":   "line 2: selector: YAML drops a lone !",
		good + "selector: {a: b}":     "want one value",
		good + "namespaceSelector: a": "not both",
		"namespaceSelector:":          "namespaceSelector must name a label",
		"namespaceSelector: ' '":      "namespaceSelector must name a label",
		"namespaceSelector: !a":       "put the value in quotes",
		"\nnamespaceSelector: ! a":    "line 2: namespaceSelector: YAML drops a lone !",
		"namespaceSelector: {a: b}":   "want one value",
		"namespaceSelector: a in b":   "line 1: namespaceSelector: unable to parse",
		good + "resync: 600":          `got "600"`,
		good + "resync: -1m":          `got "-1m"`,
	} {
		if _, err := parseConfig(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

// reloads takes each result from a channel.
type reloads struct{ results chan error }

func (r reloads) apply(ctx context.Context, _ config) error {
	select {
	case err := <-r.results:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func TestWhenAFileIsApplied(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.yaml")
	synctest.Test(t, func(t *testing.T) {
		write := func(text string) { must(t, os.WriteFile(path, []byte(text), 0o600)) }
		informers := reloads{results: make(chan error)}
		after := func(delay time.Duration, want bool, result error) {
			t.Helper()
			time.Sleep(delay)
			synctest.Wait()
			select {
			case informers.results <- result:
				if !want {
					t.Fatal("a reload")
				}
			default:
				if want {
					t.Fatal("no reload")
				}
			}
		}
		write("namespaces: [a]\nselector: x\n")
		go followFile(klog.NewContext(t.Context(), logr.Discard()), readFile(path), nil, informers.apply)
		after(5*pollPeriod, false, nil)

		write("namespaces: [b]\n") // Half of a write.
		after(pollPeriod, false, nil)
		write("namespaces: [b]\nselector: x\n")
		after(pollPeriod, false, nil)
		after(pollPeriod, true, errors.New("the server is away"))
		after(retryPeriod, true, nil)
		after(2*retryPeriod, false, nil)

		must(t, os.Remove(path))
		after(2*retryPeriod, false, nil)
		write("namespaces: [c]\n")
		after(2*pollPeriod, true, nil)
	})
}
