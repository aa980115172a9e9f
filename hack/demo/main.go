// Command demo runs the reload sequence that crashed node-feature-discovery, beside
// workers that make typed calls, against a real API server. It does so four ways, and
// prints what happened.
//
// Each way runs in a child process, since one of them is expected to die.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/safeinformer/safeinformer/hack/internal/crds"
	"github.com/safeinformer/safeinformer/hack/internal/nodefeatures"
	"github.com/safeinformer/safeinformer/hack/internal/server"
)

// workload is how much the demo does.
type workload struct {
	Objects int
	// Paced reloads wait for the cache and are measured. Rapid ones follow each
	// other at once, to give the race in seconds the chances that it had in days.
	Paced, Rapid int
	// Runs is the most times that client-go's controller is run, if it does not crash.
	Runs int
}

// reloads is how many there are in one run.
func (w workload) reloads() int { return w.Paced + w.Rapid }

func main() {
	var work workload
	flag.IntVar(&work.Objects, "objects", 500, "how many NodeFeatures to load")
	flag.IntVar(&work.Paced, "paced", 3, "how many reloads wait for the cache, and are measured")
	flag.IntVar(&work.Rapid, "rapid", 1000, "how many reloads then follow without waiting")
	flag.IntVar(&work.Runs, "runs", 5, "the most times to run client-go's controller, if it does not crash")
	trials := flag.Int("trials", 0, "repeat only client-go's part of the demo this many times, and count its crashes")
	isChild := flag.Bool("child", false, "run one controller, as told on standard input")
	flag.Parse()

	var err error
	switch {
	case *isChild:
		err = runChild(os.Stdin, os.Stdout)
	case work.Objects < 10 || work.Paced < 1 || work.Runs < 1 || work.Rapid < 0 || *trials < 0 || flag.NArg() > 0:
		err = errors.New("-objects must be at least 10, -paced and -runs at least 1, -rapid and -trials at least 0, and there are no arguments")
	default:
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
		if err = runDemo(ctx, work, *trials); ctx.Err() != nil {
			err = errors.New("interrupted")
		}
		stop()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func runDemo(ctx context.Context, work workload, trials int) (err error) {
	fmt.Println("Starting an API server (the first run compiles it, which takes a few minutes)")
	api, err := server.Embedded(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, api.Stop()) }()
	if err := crds.Install(ctx, api.Config(), crds.NFD); err != nil {
		return err
	}
	if err := createRules(ctx, api.Config()); err != nil {
		return fmt.Errorf("create rules: %w", err)
	}

	fmt.Printf("Loading %d NodeFeatures", work.Objects)
	began := time.Now()
	size, err := nodefeatures.Load(ctx, api.Config(), work.Objects)
	if err != nil {
		return fmt.Errorf("load objects: %w", err)
	}
	fmt.Printf(" of %s each, in %v\n", formatBytes(size), time.Since(began).Round(100*time.Millisecond))

	if trials > 0 {
		rate, err := strikeRate(ctx, order{Way: stockRebuild, Work: work, Server: api.Access}, supervise, trials)
		if err == nil {
			fmt.Printf("\n%s\n", rate)
		}
		return err
	}
	var results []result
	for _, w := range ways {
		fmt.Printf("\n%s\n", w)
		r, err := giveChances(ctx, order{Way: w, Work: work, Server: api.Access}, supervise)
		if err != nil {
			return err
		}
		results = append(results, r)
	}
	fmt.Print("\n", table(work, results))
	return verdict(results)
}
