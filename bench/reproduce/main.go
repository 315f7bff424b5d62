// Command reproduce measures what each method buys on the built-in task, by running fullstep's verbs.
// docs/evidence.md gives the method.
//
// Results are saved as they come, and the same command goes on from them.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"fullstep/train/cli"
)

// asFullstep is set for the processes that this one starts, in which it is fullstep with a few more recipes and a perfect reward model.
const asFullstep = "FULLSTEP_REPRODUCE_STEP"

func main() {
	if os.Getenv(asFullstep) != "" {
		cli.Main(append(stepCreditRecipes(), cli.RewardModel(perfectRewardModel{}))...)
		return
	}
	program, err := os.Executable()
	if err != nil {
		log.Fatal(err)
	}
	name := flag.String("scale", "habit", "the comparison to run; docs/evidence.md lists them")
	work := flag.String("work", "runs/reproduce", "the folder for models and samples")
	results := flag.String("results", "bench/results", "the folder for the figures and their table")
	limit := flag.Duration("time", 0, "begin no further step after this long, such as 50m")
	cores := flag.String("cores", "", "run steps side by side, each on one of these cores, such as 0,1; a tiny model cannot use more")
	flag.Parse()
	s, known := scales[*name]
	if !known {
		log.Fatalf("-scale %s: use one of %s", *name, strings.Join(slices.Sorted(maps.Keys(scales)), ", "))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	l := &lab{ctx: ctx, scale: s, program: program, dir: filepath.Join(*work, *name), resultsPath: filepath.Join(*results, *name+".json")}
	l.cores = make(chan string, strings.Count(*cores, ",")+1)
	for core := range strings.SplitSeq(*cores, ",") {
		l.cores <- core
	}
	if *limit > 0 {
		l.deadline = time.Now().Add(*limit)
	}
	err = l.compare()
	stop()
	if len(l.results.SFT) > 0 {
		fmt.Print(l.results.tables(l.scale))
	}
	if errors.Is(err, errTimeUp) {
		log.Print(err)
	} else if err != nil {
		log.Fatal(err)
	}
}
