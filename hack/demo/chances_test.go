package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
)

const mapCrash = "fatal error: concurrent map read and map write"

// script stands in for a controller that crashes in the given runs, counted from 1.
type script struct {
	crashesIn []int
	runs      int
}

func (s *script) run(_ context.Context, o order) (result, error) {
	if s.runs++; slices.Contains(s.crashesIn, s.runs) {
		return result{way: o.Way, crash: mapCrash, report: report{Survived: 7}}, nil
	}
	return result{way: o.Way, report: report{Survived: o.Work.reloads()}}, nil
}

func TestOnlyClientGoRunsAgainAndTheTableSaysSo(t *testing.T) {
	work := workload{Paced: 1, Rapid: 9, Runs: 3}
	for _, tc := range []struct {
		name      string
		way       way
		crashesIn []int
		runs      int
		says      []string
	}{
		{"a crash at once", stockRebuild, []int{1}, 1, []string{"7 of 10  ", "in run 1 of at most 3.\n"}},
		{"a crash in the last run", stockRebuild, []int{3}, 3, []string{"7 of 10 (run 3)", "in run 3 of at most 3. Each earlier run survived all 10 reloads."}},
		{"no crash", stockRebuild, []int{4}, 3, []string{"10 of 10 (run 3)", "happened not to crash by run 3"}},
		{"ours survives", safeRebuild, nil, 1, []string{"10 of 10  "}},
		{"ours crashes", safeRestart, []int{1}, 1, []string{"7 of 10  ", `crashed with "` + mapCrash + "\".\n"}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := script{crashesIn: tc.crashesIn}
			r, err := giveChances(t.Context(), order{Way: tc.way, Work: work}, s.run)
			if err != nil || s.runs != tc.runs {
				t.Errorf("%d runs and %v, want %d and no error", s.runs, err, tc.runs)
			}
			for _, want := range tc.says {
				if got := table(work, []result{r}); !strings.Contains(got, want) {
					t.Errorf("want %q in:\n%s", want, got)
				}
			}
		})
	}
}

func TestARunThatFailsIsNotRepeated(t *testing.T) {
	failure, runs := errors.New("the server is gone"), 0
	_, err := strikeRate(t.Context(), order{Way: stockRebuild, Work: workload{Runs: 3}}, func(context.Context, order) (result, error) {
		runs++
		return result{}, failure
	}, 2)
	if !errors.Is(err, failure) || runs != 1 {
		t.Errorf("%d runs and %v, want 1 and %v", runs, err, failure)
	}
}

func TestStrikeRateCountsTrialsAndFirstRuns(t *testing.T) {
	s := script{crashesIn: []int{1, 3}} // The third trial survives runs 4 and 5.
	got, err := strikeRate(t.Context(), order{Way: stockRebuild, Work: workload{Runs: 2}}, s.run, 3)
	if want := "It crashed in 2 of 3 trials, and in 1 of them in its first run."; err != nil || got != want {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}
