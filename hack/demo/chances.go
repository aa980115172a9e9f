package main

import (
	"context"
	"fmt"
)

// runner runs a controller once, in a new process.
type runner func(context.Context, order) (result, error)

// giveChances runs a controller, and returns the result of its last run. The crash is a race, so
// client-go's is run again until it crashes or has used up the workload's runs. Ours run once.
func giveChances(ctx context.Context, o order, run runner) (result, error) {
	for survived := 0; ; survived++ {
		r, err := run(ctx, o)
		r.earlierRuns = survived
		if err != nil || r.crash != "" || o.Way != stockRebuild || survived+1 >= o.Work.Runs {
			return r, err
		}
		fmt.Printf("  it survived; run %d of at most %d\n", survived+2, o.Work.Runs)
	}
}

// strikeRate gives a controller its chances in each of several trials, and says how often it crashed.
func strikeRate(ctx context.Context, o order, run runner, trials int) (string, error) {
	var crashes, inFirstRun int
	for i := range trials {
		fmt.Printf("\n%s, trial %d\n", o.Way, i+1)
		r, err := giveChances(ctx, o, run)
		if err != nil {
			return "", err
		}
		if r.crash != "" {
			crashes++
			if r.earlierRuns == 0 {
				inFirstRun++
			}
		}
	}
	return fmt.Sprintf("It crashed in %d of %d trials, and in %d of them in its first run.", crashes, trials, inFirstRun), nil
}
