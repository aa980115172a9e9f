package apitest

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestMain(m *testing.M) { Main(m) }

// holding returns a server with a at version 2 and b at version 3.
func holding(habits Habits) *Server {
	s := New()
	s.SetHabits(habits)
	s.Put("a", 1)
	s.Put("b", 1)
	return s
}

func TestHabitsOfWatches(t *testing.T) {
	from := func(version string) metav1.ListOptions {
		return metav1.ListOptions{ResourceVersion: version, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(150))}
	}
	streamed := metav1.ListOptions{SendInitialEvents: new(true), ResourceVersion: "9"}
	// In each, c is created after 70 seconds, and the watch is broken after 170.
	for name, test := range map[string]struct {
		habits  Habits
		options metav1.ListOptions
		want    []string
	}{
		"none":             {Habits{}, from("2"), []string{"0s open", "0s ADDED 3", "1m10s ADDED 4", "2m50s end"}},
		"bookmarks":        {Habits{BookmarkEvery: time.Minute}, from("3"), []string{"0s open", "1m10s ADDED 4", "2m0s BOOKMARK 4", "2m50s end"}},
		"timeout":          {Habits{EndsWatches: true}, from("3"), []string{"0s open", "1m10s ADDED 4", "2m30s end"}},
		"no versions":      {Habits{NoVersions: true}, from("2"), []string{"0s open", "1m10s ADDED 4", "2m50s end"}},
		"opaque":           {Habits{OpaqueVersions: true}, from("rev.2"), []string{"0s open", "0s ADDED rev.3", "1m10s ADDED rev.4", "2m50s end"}},
		"replay":           {Habits{ReplaysWatches: true}, from("3"), []string{"0s open", "0s ADDED 2", "0s ADDED 3", "1m10s ADDED 4", "2m50s end"}},
		"held headers":     {Habits{HoldsHeaders: true}, from("3"), []string{"1m10s open", "1m10s ADDED 4", "2m50s end"}},
		"no watch":         {Habits{NoWatch: true}, from("3"), []string{"0s MethodNotAllowed"}},
		"no streams":       {Habits{NoStreamedLists: true}, streamed, []string{"0s Invalid"}},
		"streams fail":     {Habits{StreamedListsFail: true}, streamed, []string{"0s open", "0s ERROR InternalError", "0s end"}},
		"future stream":    {Habits{ChecksVersions: true}, streamed, []string{"3s open", "3s ERROR Timeout", "3s end"}},
		"future watch":     {Habits{ChecksVersions: true}, from("9"), []string{"0s open", "2m50s end"}},
		"no limit to them": {Habits{RequestTimeout: time.Second}, from("3"), []string{"0s open", "1m10s ADDED 4", "2m50s end"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := holding(test.habits)
				defer time.AfterFunc(70*time.Second, func() { s.Put("c", 1) }).Stop()
				defer time.AfterFunc(170*time.Second, s.Disconnect).Stop()
				Equal(t, "the watch", transcribe(t, s, test.options), test.want...)
				synctest.Wait()
				if open := s.OpenWatches(); open != 0 {
					t.Errorf("%d watches are still open", open)
				}
			})
		})
	}
}

func transcribe(t *testing.T, s *Server, options metav1.ListOptions) (lines []string) {
	began := time.Now()
	note := func(what string) { lines = append(lines, fmt.Sprint(time.Since(began), " ", what)) }
	w, err := s.Clientset().GardenV1().Cacti(Namespace).Watch(t.Context(), options)
	if err != nil {
		note(string(apierrors.ReasonForError(err)))
		return lines
	}
	note("open")
	for event := range w.ResultChan() {
		if failure, ok := event.Object.(*metav1.Status); ok {
			note("ERROR " + string(failure.Reason))
		} else {
			note(string(event.Type) + " " + event.Object.(metav1.Object).GetResourceVersion())
		}
	}
	note("end")
	return lines
}

func TestHabitsOfLists(t *testing.T) {
	for name, test := range map[string]struct {
		habits        Habits
		version, want string
	}{
		"none":            {Habits{}, "9", `1 at "3"`},
		"limit ignored":   {Habits{IgnoresLimit: true}, "", `2 at "3"`},
		"no versions":     {Habits{NoVersions: true}, "", `1 at ""`},
		"opaque":          {Habits{OpaqueVersions: true}, "", `1 at "rev.3"`},
		"reached version": {Habits{ChecksVersions: true}, "3", `1 at "3"`},
		"future version":  {Habits{ChecksVersions: true}, "4", "too large"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				options := metav1.ListOptions{Limit: 1, ResourceVersion: test.version}
				list, err := holding(test.habits).Clientset().GardenV1().Cacti(Namespace).List(t.Context(), options)
				got := "too large"
				if !apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge) {
					Must(t, err)
					got = fmt.Sprintf("%d at %q", len(list.Items), list.ResourceVersion)
				}
				Equal(t, "the list", []string{got}, test.want)
			})
		})
	}
}

func TestRequestTimeoutCoversTheBody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := holding(Habits{RequestTimeout: time.Second})
		response, err := (&http.Client{Transport: s}).Get(s.Host + "/apis/garden.example.com/v1/cacti")
		Must(t, err)
		_, err = response.Body.Read(make([]byte, 1))
		Must(t, err)
		time.Sleep(2 * time.Second)
		if _, err := io.ReadAll(response.Body); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("the rest of the body gave %v, want it broken off", err)
		}
		Must(t, response.Body.Close())
	})
}
