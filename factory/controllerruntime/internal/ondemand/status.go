package ondemand

import (
	"cmp"
	"errors"
	"maps"
	"time"

	"github.com/safeinformer/safeinformer/factory/internal/run"
	"github.com/safeinformer/safeinformer/factory/internal/store"
	"github.com/safeinformer/safeinformer/internal/listwatch"
	"github.com/safeinformer/safeinformer/internal/retry"
)

// renewalTime is how long a watch that has ended in good order may take to open again, and still count as working.
const renewalTime = time.Second

// ownStatus leaves out the watches of names.
func (l *Loop) ownStatus() listwatch.Status {
	switch {
	case l.selected != nil:
		return l.selected.Status()
	case run.IsClosed(l.listed):
		return listwatch.Status{Condition: retry.Condition{State: retry.Watching, Answered: true}, Watching: true, Lists: 1}
	default:
		return listwatch.Status{}
	}
}

// Status implements [sharedinformer.Loop]. It is that of the watch which has been down for the longest. A name
// that is refused, or has had no answer, gives its error and nothing else: its readers are told, and no others suffer.
func (l *Loop) Status() listwatch.Status {
	status := l.ownStatus()
	var down *listwatch.Status
	var unanswered *watch
	var whyUnanswered *listwatch.Error
	setAside := maps.Clone(status.SetAside)
	for _, w := range l.allWatches() {
		s := w.inner.Status()
		if len(s.SetAside) > 0 && setAside == nil {
			setAside = map[string]error{}
		}
		maps.Copy(setAside, s.SetAside)
		if l.selected == nil && s.LastContact.After(status.LastContact) {
			status.LastContact = s.LastContact
		}
		if s.ProofErr != nil && s.ProofFailedFor >= status.ProofFailedFor {
			status.ProofErr, status.ProofFailedFor = s.ProofErr, s.ProofFailedFor
		}
		if s.ProofFailedAt.After(status.ProofFailedAt) {
			status.ProofFailedAt = s.ProofFailedAt
		}
		switch {
		case s.Watching:
		case s.Condition.Excused || w.shownState() == nil:
			status.InOutage = status.InOutage || s.InOutage
			if s.Err != nil && (unanswered == nil || w.sink.key < unanswered.sink.key) {
				unanswered, whyUnanswered = w, s.Err
			}
		case s.Err == nil && time.Since(s.Down) < renewalTime:
		case down == nil || s.Down.Before(down.Down):
			down = new(s)
		}
	}
	switch {
	case status.Watching && down != nil:
		down.Lists, down.Restored, down.LastContact = status.Lists, status.Restored, cmp.Or(down.LastContact, status.LastContact)
		down.ProofErr, down.ProofFailedFor, down.ProofFailedAt = status.ProofErr, status.ProofFailedFor, status.ProofFailedAt
		status = *down
	case status.Err == nil && unanswered != nil:
		// The cause is not wrapped, or the informer would add the cure for a whole kind.
		status.Err = &listwatch.Error{Verb: whyUnanswered.Verb, Resource: whyUnanswered.Resource, Err: errors.New(unanswered.explain(whyUnanswered).Error())}
		status.Condition.Excused = status.Watching
	}
	status.SetAside = setAside
	return status
}

// StatusOfKey implements [sharedinformer.KeyedLoop].
func (l *Loop) StatusOfKey(key string, found *store.Lookup) (listwatch.Status, bool) {
	w := l.watchOfKey(key)
	if shown := w.shownState(); shown != nil {
		found.Listed, found.Version, found.Absent = true, shown.version, !found.Stored && !shown.rejected
		return w.inner.Status(), true
	}
	if w != nil && (l.selected == nil || !found.Stored) {
		found.Listed, found.Version, found.Absent = false, "", false
		return w.inner.Status(), true
	}
	if found.Listed {
		found.Version = l.Version()
	}
	return l.ownStatus(), l.selected != nil
}

// Watches implements [sharedinformer.KeyedLoop].
func (l *Loop) Watches(key string) bool { return l.watchOfKey(key) != nil }
