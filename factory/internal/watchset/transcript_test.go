package watchset

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/safeinformer/safeinformer/factory/internal/config"
	"github.com/safeinformer/safeinformer/internal/retry"
)

var update = flag.Bool("update", false, "rewrite the transcripts with what the state machine does")

// In a transcript, a line that begins with ">" is a command. The indented lines below it are
// the actions that come back, and then, after "=", the phases of the streams and the reload.
//
//	> new a b/app=web optional    a new set; "*" is all namespaces, and "/" adds a selector
//	> new a? b                    "?" makes a namespace optional
//	> propose a optional OtherServer
//	> start, stop, pause, commit, abort
//	> listed 1, caughtup 1        the number is a stream
//	> namespaced 1
//	> answered 1 NotInstalled, probed 1 Watching
func TestTranscripts(t *testing.T) {
	for file, want := range transcripts(t) {
		t.Run(filepath.Base(file), func(t *testing.T) {
			got := newPlayer().play(want)
			if *update {
				if err := os.WriteFile(file, []byte(got), 0o600); err != nil {
					t.Fatal(err)
				}
			} else if diff := gocmp.Diff(want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func transcripts(t *testing.T) map[string]string {
	t.Helper()
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("found no transcripts: %v", err)
	}
	texts := map[string]string{}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		texts[file] = string(text)
	}
	return texts
}

var (
	phaseNames  = []string{"Listing", "Staged", "Serving", "Paused", "Retired"}
	reloadNames = []string{"NoReload", "Syncing", "Synced", "CatchingUp", "Prepared", "Rejected", "Outdated"}
	// answerNames are those of retry.State, and CannotRun.
	answerNames = []string{
		"Syncing", "Listed", "Watching", "Failing", "NotInstalled", "ClusterScoped", "Refused", "Forbidden",
		"Polling", "WatchRefused", "WatchForbidden", "Unwatchable", "CannotRun",
	}
	clientNames = []string{"SameClient", "SameServer", "UnknownServer", "OtherServer"}
)

// player gives commands to a set, and notes the transitions that they cause.
type player struct {
	set         Set
	transitions sets.Set[string]
}

func newPlayer() *player { return &player{transitions: sets.Set[string]{}} }

// play returns the transcript with what the set really does.
func (p *player) play(transcript string) string {
	var out strings.Builder
	for line := range strings.Lines(transcript) {
		if strings.HasPrefix(line, " ") {
			continue
		}
		out.WriteString(line)
		if command, ok := strings.CutPrefix(line, "> new "); ok {
			initial := parseProposal(strings.Fields(command))
			p.set = New(initial.Scope, initial.Optional)
		} else if command, ok := strings.CutPrefix(line, "> "); ok {
			if actions := p.do(command); len(actions) > 0 {
				fmt.Fprintf(&out, "    %s\n", describe(actions))
			}
			fmt.Fprintf(&out, "    = %s\n", p.state())
		}
	}
	return out.String()
}

func (p *player) do(command string) []Action {
	words := strings.Fields(command)
	streams, phases := maps.Clone(p.set.streams), map[ID]Phase{}
	for id, s := range streams {
		phases[id] = s.phase
	}
	from, _ := p.set.Reload()
	actions := p.set.Step(parseEvent(words))
	if to, _ := p.set.Reload(); to != from {
		p.transitions.Insert(fmt.Sprintf("the reload goes from %s to %s at %q", reloadNames[from], reloadNames[to], words[0]))
	}
	for id, s := range streams {
		if s.phase != phases[id] {
			p.transitions.Insert(fmt.Sprintf("a stream goes from %s to %s", phaseNames[phases[id]], phaseNames[s.phase]))
		}
	}
	return actions
}

func (p *player) state() string {
	var words []string
	for _, id := range slices.Sorted(maps.Keys(p.set.streams)) {
		words = append(words, fmt.Sprintf("%d:%s", id, phaseNames[p.set.streams[id].phase]))
	}
	if phase, err := p.set.Reload(); err != nil {
		words = append(words, fmt.Sprintf("reload:%s(%v)", reloadNames[phase], err))
	} else if phase != NoReload {
		words = append(words, "reload:"+reloadNames[phase])
	}
	return cmp.Or(strings.Join(words, " "), "no streams")
}

func parseEvent(words []string) Event {
	if event, ok := map[string]Event{"start": Start{}, "stop": Stop{}, "pause": Pause{}, "commit": Commit{}, "abort": Abort{}}[words[0]]; ok {
		return event
	}
	if words[0] == "propose" {
		return parseProposal(words[1:])
	}
	id, err := strconv.Atoi(words[1])
	answer := Answered{ID(id), retry.State(slices.Index(answerNames, words[len(words)-1])), errors.New(words[len(words)-1])}
	switch {
	case err != nil:
	case words[0] == "listed":
		return Listed{ID(id)}
	case words[0] == "namespaced":
		return Namespaced{ID(id)}
	case words[0] == "caughtup":
		return CaughtUp{ID(id)}
	case words[0] == "answered" && words[2] == "CannotRun":
		return CannotRun{ID(id), answer.Err}
	case words[0] == "answered" && answer.State >= 0:
		return answer
	case words[0] == "probed" && answer.State >= 0:
		return Probed(answer)
	}
	panic(fmt.Sprintf("unknown command %q", words))
}

func parseProposal(words []string) Propose {
	proposal := Propose{Scope: Scope{}}
	for _, word := range words {
		if client := slices.Index(clientNames, word); client >= 0 {
			proposal.Client = ClientChange(client)
		} else if word == "optional" {
			proposal.Optional = true
		} else {
			namespace, selector, _ := strings.Cut(word, "/")
			selection, err := config.SelectionOf(metav1.ListOptions{LabelSelector: selector})
			if err != nil {
				panic(err)
			}
			namespace, optional := strings.CutSuffix(namespace, "?")
			proposal.Scope[strings.TrimPrefix(namespace, "*")] = Target{Selection: selection, Optional: optional}
		}
	}
	return proposal
}

func describe(actions []Action) string {
	texts := make([]string, len(actions))
	for n, action := range actions {
		name := strings.TrimPrefix(fmt.Sprintf("%T", action), "watchset.")
		details := strings.Trim(fmt.Sprint(action), "{}")
		if open, ok := action.(Open); ok {
			details = describeOpen(open)
		}
		texts[n] = strings.TrimSpace(name + " " + details)
	}
	return strings.Join(texts, ", ")
}

func describeOpen(open Open) string {
	var options metav1.ListOptions
	open.Key.Selection.Impose(&options)
	text := fmt.Sprintf("%d %s", open.Stream, strings.TrimSuffix(cmp.Or(open.Key.Namespace, "*")+"/"+options.LabelSelector, "/"))
	if open.Key.Except != "" {
		text += " except " + open.Key.Except
	}
	if open.Key.Epoch != (Epoch{}) {
		text += fmt.Sprintf(" %+v", open.Key.Epoch)
	}
	if open.Consistent {
		text += " consistent"
	}
	return text
}
