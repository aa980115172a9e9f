package watchset

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Random walks check what must hold after any step. They must make no transition that no
// transcript shows.
func TestRandomWalksKeepTheInvariantsAndTheTranscriptsShowEveryTransition(t *testing.T) {
	shown, walked := newPlayer(), newPlayer()
	for _, transcript := range transcripts(t) {
		shown.play(transcript)
	}
	for seed := range uint64(1000) {
		w := walk{player: walked, random: rand.New(rand.NewPCG(seed, 0)), running: sets.Set[ID]{}}
		w.log = []string{"new " + w.scope()}
		walked.play("> " + w.log[0])
		for range 50 {
			if problem := w.step(); problem != "" {
				t.Fatalf("%s, after\n%s", problem, newPlayer().play("> "+strings.Join(w.log, "\n> ")+"\n"))
			}
		}
	}
	for _, transition := range sets.List(walked.transitions.Difference(shown.transitions)) {
		t.Errorf("no transcript shows that %s", transition)
	}
	for _, transition := range sets.List(shown.transitions.Difference(walked.transitions)) {
		t.Errorf("in no walk %s", transition)
	}
}

// walk stands in for an informer.
type walk struct {
	*player
	random   *rand.Rand
	log      []string
	proposal string
	running  sets.Set[ID] // the streams whose loops run
	desired  []ID
}

func (w *walk) pick(choices ...string) string { return choices[w.random.IntN(len(choices))] }

func (w *walk) scope() string {
	return w.pick("*", "a", "a", "a b", "b", "a/x", "* a/x", "a? b?", "a?/x") + w.pick("", " optional")
}

// command returns one that an informer could give now.
func (w *walk) command() string {
	phase, _ := w.set.Reload()
	var choices []string
	switch phase {
	case NoReload:
		w.proposal = "propose " + w.scope() + " " + w.pick("SameClient", w.pick(clientNames...))
		choices = []string{w.proposal, w.proposal}
	case Prepared:
		choices = []string{w.proposal, "commit", "commit", "abort"}
	default:
		choices = []string{w.proposal, "pause", "pause", w.pick("pause", "abort")}
	}
	if !w.set.running {
		return w.pick(append(choices, "start", "start")...)
	}
	for _, id := range sets.List(w.running) {
		answer := w.pick("Watching", w.pick(answerNames...))
		choices = append(choices, fmt.Sprint("listed ", id), fmt.Sprint("answered ", id, " ", answer))
		if w.set.TakesForClusterScoped(id) {
			choices = append(choices, fmt.Sprint("namespaced ", id))
		}
		switch {
		case !w.set.Awaits(id):
		case phase == CatchingUp:
			choices = append(choices, fmt.Sprint("caughtup ", id))
		case !w.set.IsProposed(id) && answer != "CannotRun":
			choices = append(choices, fmt.Sprint("probed ", id, " ", answer))
		}
	}
	command := w.pick(append(choices, w.pick("stop", "pause"))...)
	// A watch opens only after a list.
	for id, s := range w.set.streams {
		state, answered := strings.CutPrefix(command, fmt.Sprint("answered ", id, " "))
		if answered && !s.listed && (strings.Contains(strings.ToLower(state), "watch") || state == "Polling") {
			return fmt.Sprint("listed ", id)
		}
	}
	return command
}

// step returns what is wrong after one more command, or "".
func (w *walk) step() string {
	command := w.command()
	w.log = append(w.log, command)
	before, _ := w.set.Reload()
	desiredBefore, woken := w.desired, false
	if command == "stop" {
		clear(w.running)
	}
	for _, action := range w.do(command) {
		switch a := action.(type) {
		case Run:
			w.running.Insert(a.Stream)
		case Halt:
			w.running.Delete(a.Stream)
		case Retire:
			w.running.Delete(a.Stream)
		case Desire:
			w.desired = a.Streams
		case Wake:
			woken = true
		}
	}

	phase, _ := w.set.Reload()
	waiting := func(phase ReloadPhase) bool { return phase == Syncing || phase == CatchingUp }
	switch {
	case waiting(before) && !waiting(phase) && phase != NoReload && !woken:
		return "nobody is told that the reload's wait is over"
	case waiting(phase) && len(w.set.reload.awaited) == 0:
		return "the reload waits for nothing"
	case command == "abort" && !slices.Equal(w.desired, desiredBefore):
		return "an aborted reload has changed the desired streams"
	case command == "commit" && w.set.running && w.set.store == behind:
		return "a committed reload has left the store as it was"
	case !sets.KeySet(w.set.streams).Equal(sets.New(slices.Concat(w.desired, w.set.Proposed())...)):
		return "the streams are not those that are desired or proposed"
	}
	for _, id := range slices.Sorted(maps.Keys(w.set.streams)) {
		switch s := w.set.streams[id]; {
		case w.running.Has(id) != (w.set.running && s.phase != Paused):
			return fmt.Sprintf("stream %d should run if, and only if, the informer does and it is not paused", id)
		case s.phase == Paused && phase != CatchingUp && phase != Prepared:
			return fmt.Sprintf("stream %d is paused for no reason", id)
		case s.phase >= Serving && w.set.IsProposed(id):
			return fmt.Sprintf("stream %d serves before the commit", id)
		}
	}
	return ""
}
