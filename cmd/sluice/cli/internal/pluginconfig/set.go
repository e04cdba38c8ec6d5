package pluginconfig

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"slices"

	"github.com/sluice-gitops/sluice/api/plugin"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/remote/process"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/plugins"
)

const defaultConcurrency = 8

// Plugin is a configured plug-in stage. Its Call is nil if its code is in another process or binary.
type Plugin struct {
	plugins.Stage
	// KindLists has an entry for each of its policies that is only for some kinds.
	KindLists []KindList
	entry     entry
}

// KindList is the kinds of one policy, with their line in the file.
type KindList struct {
	Policy string
	Kinds  []string
	Line   int
}

// IsProcess reports whether the plug-in is a separate process, which is reached over NATS.
func (p Plugin) IsProcess() bool { return p.entry.Process }

// CheckAvailable returns an error if this process lacks the plug-in's program or Go code.
func (p Plugin) CheckAvailable() error {
	switch {
	case p.entry.KRM != nil:
		_, err := exec.LookPath(p.entry.KRM.Command[0])
		return err
	case p.entry.Go && p.Call == nil:
		return errors.New("this binary was built without it")
	}
	return nil
}

// Set is a list of plug-ins, in the order in which they run.
type Set []Plugin

// NewSet returns the compiled plug-ins that the file does not list, with default settings, and then the file's.
func NewSet(compiled []plugin.Plugin, fromFile Set) (Set, error) {
	var set Set
	seen := map[string]bool{}
	for _, p := range compiled {
		if p.Run == nil || seen[p.Name] {
			return nil, fmt.Errorf("each plug-in of cli.Main needs a Run and a name of its own, and %q lacks one", p.Name)
		}
		seen[p.Name] = true
		if fromFile.Has(p.Name) {
			continue
		}
		configured, err := File{Compiled: compiled}.configure(entry{Name: p.Name, Go: true})
		if err != nil {
			return nil, fmt.Errorf("a plug-in of cli.Main: %w", err)
		}
		set = append(set, configured)
	}
	return append(set, fromFile...), nil
}

// Has reports whether the set has a plug-in of that name.
func (s Set) Has(name string) bool { return slices.Contains(s.Names(), stages.Name(name)) }

// Names returns the plug-ins' names. Each is a stage, and a role in --stages.
func (s Set) Names() []stages.Name { return s.Settings().Names() }

// Settings returns what a controller needs to put the plug-ins on a route.
func (s Set) Settings() stages.Plugins {
	var settings stages.Plugins
	for _, p := range s {
		settings = append(settings, p.Plugin)
	}
	return settings
}

// Workers returns a worker for each plug-in. Plug-ins that are processes are called over line.
func (s Set) Workers(line *bus.Line) []engine.Worker {
	var all []engine.Worker
	for _, p := range s {
		if p.IsProcess() {
			p.Call = process.Plugin{Line: line, Name: p.Name}.Run
		}
		all = append(all, engine.Worker{Name: p.Name, Stage: p.Stage, Concurrency: cmp.Or(p.entry.Concurrency, defaultConcurrency)})
	}
	return all
}
