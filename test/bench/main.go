// Command bench runs Sluice and its peers side by side on generated
// repositories, and prints the ratios. docs/internals/performance.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/sluice-gitops/sluice/test/kit/program"
)

// bench is what all the parts work with.
type bench struct {
	// dir is a scratch folder, sluice the binary, and flux the folder of Flux's controllers.
	dir, sluice, flux string
	// charts is a pattern for the folders of real charts.
	charts string
	// size is the number of Kustomizations in the fleet, and clusters that of a Fleet's clusters.
	size, clusters int
	// volume is the folder of the soak's store, and commits the length of the soak.
	volume  string
	commits int
	table
}

// soakPart runs only if it is named, since it is long and needs a volume.
const soakPart = "soak"

type part struct {
	name string
	run  func(*bench, context.Context) error
}

func parts() []part {
	return []part{
		{"sync", (*bench).compareSync}, {"render", (*bench).compareRender}, {"growth", (*bench).measureGrowth}, {"log", (*bench).measureKeptRuns},
		{"stored", (*bench).measureStored}, {"workers", (*bench).compareWorkers}, {"bus", (*bench).measureBus}, {"load", (*bench).measureLoad},
		{"clusters", (*bench).measureClusters}, {"policy", (*bench).measurePolicy},
		{"releases", (*bench).compareReleases}, {"templates", (*bench).compareTemplates},
		{soakPart, (*bench).soak},
		{"refusals", (*bench).measureRefusals}, {"repository", (*bench).measureLargeRepository}, {"index", (*bench).measureLargeIndex}, {"cores", (*bench).measureManyCores},
		{"charts", (*bench).measureLargeCharts},
	}
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	b := &bench{}
	flag.StringVar(&b.flux, "flux", "", "the `folder` with source-controller, kustomize-controller and helm-controller; without it, sync has no peer, and that of releases is helm")
	flag.StringVar(&b.charts, "charts", "", "a `pattern` for the folders of real charts, for the part templates")
	flag.IntVar(&b.size, "size", 200, "the `number` of Kustomizations")
	flag.IntVar(&b.clusters, "clusters", 500, "the `number` of simulated clusters")
	flag.StringVar(&b.sluice, "sluice", "", "the sluice `binary`; without it, the checkout is built")
	flag.StringVar(&b.volume, "volume", "", "a `folder` on a small file system, for the soak's store")
	flag.IntVar(&b.commits, "commits", 2000, "the `number` of commits in the soak")
	only := flag.String("only", "", "run only the `parts` listed, of sync, render, growth, log, stored, workers, bus, load, clusters, policy, releases, templates, soak, refusals, repository, index, cores and charts")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	b.dir, err = os.MkdirTemp("", "sluice-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.dir)) }()
	if b.sluice == "" {
		b.sluice, err = program.Build(ctx, b.dir)
		if err != nil {
			return err
		}
	}
	defer b.print(os.Stdout)
	for _, p := range parts() {
		byDefault := *only == "" && p.name != soakPart
		if !byDefault && !slices.Contains(strings.Split(*only, ","), p.name) {
			continue
		}
		fmt.Fprintln(os.Stderr, "==>", p.name)
		if err := p.run(b, ctx); err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
	}
	return nil
}

func (b *bench) scratch() (string, error) { return os.MkdirTemp(b.dir, "") }
