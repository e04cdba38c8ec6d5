// Package pluginconfig reads the file of --plugins, and turns its entries and the plug-ins that are
// compiled into the binary into stages.
//
// Start at [File.Parse] and [NewSet]. docs/guides/plugins.md describes the file.
package pluginconfig

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-gitops/sluice/api/plugin"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/strictyaml"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/workers"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/plugins"
	"github.com/sluice-gitops/sluice/stages/plugins/krm"
	"github.com/sluice-gitops/sluice/store"
)

const defaultTimeout = "30s"

// File describes a plug-in file.
type File struct {
	// Path is where the file is. A relative KRM command is resolved from its folder.
	Path string
	// Compiled are the Go plug-ins of this binary, which entries can name.
	Compiled []plugin.Plugin
}

// Parse returns the plug-ins that content lists. An error in an entry gives its line.
func (f File) Parse(content []byte) (Set, error) {
	document, err := strictyaml.OnlyDocument(content, "plugins")
	if err == nil && document == nil {
		err = errors.New(`it is empty; "plugins: []" says that there are none`)
	}
	if err != nil {
		return nil, err
	}
	var file struct {
		Plugins []entry `json:"plugins"`
	}
	if err := strictyaml.Decode(document, &file); err != nil {
		return nil, err
	}
	if file.Plugins == nil {
		return nil, errors.New(`it needs a list called "plugins"`)
	}
	var set Set
	for i, e := range file.Plugins {
		configured, err := f.configure(e)
		if err == nil && set.Has(e.Name) {
			err = fmt.Errorf("%s comes twice", e.Name)
		}
		if err != nil {
			keys := []string{"plugins", strconv.Itoa(i)}
			if policyErr, inPolicy := errors.AsType[policyError](err); inPolicy {
				keys = append(keys, "policies", strconv.Itoa(policyErr.index))
			}
			return nil, fmt.Errorf("line %d: %w", strictyaml.LineOf(document, keys), err)
		}
		for j, policy := range e.Policies {
			if policy.Kinds != nil {
				line := strictyaml.LineOf(document, []string{"plugins", strconv.Itoa(i), "policies", strconv.Itoa(j), "kinds"})
				configured.KindLists = append(configured.KindLists, KindList{Policy: policy.Name, Kinds: policy.Kinds, Line: line})
			}
		}
		set = append(set, configured)
	}
	return set, nil
}

// configure validates an entry, and returns its plug-in.
func (f File) configure(e entry) (Plugin, error) {
	if err := plugins.CheckWord(e.Name); err != nil {
		return Plugin{}, fmt.Errorf("the name %w", err)
	}
	if isReserved(e.Name) {
		return Plugin{}, fmt.Errorf("%s is the name of one of Sluice's own stages", e.Name)
	}
	timeout, err := time.ParseDuration(cmp.Or(e.Timeout, defaultTimeout))
	if err != nil || timeout <= 0 {
		return Plugin{}, fmt.Errorf("timeout must be a duration such as 30s, not %q", e.Timeout)
	}
	if err := e.check(); err != nil {
		return Plugin{}, err
	}
	compiled := f.compiledPlugin(e.Name)
	p := Plugin{entry: e}
	p.Plugin = stages.Plugin{Name: stages.Name(e.Name), Secrets: e.Secrets, Only: e.Only, Except: e.Except}
	p.Timeout = timeout
	p.Config = e.Config
	p.Removes = e.Removes
	p.Digest = e.digest(compiled.Version) // before a relative command becomes absolute
	switch {
	case e.Go:
		p.Call = compiled.Run
	case compiled.Run != nil:
		return Plugin{}, fmt.Errorf(`%s is the name of a plug-in in this binary, so it needs "go: true"`, e.Name)
	case e.KRM != nil:
		e.KRM.Command[0], err = f.resolveProgram(e.KRM.Command[0])
		p.Call = krm.Function{Command: e.KRM.Command, Env: e.KRM.Env}.Run
	case e.Policies != nil:
		p.Call, err = compilePolicies(e.Policies)
	}
	return p, err
}

// isReserved reports whether name already has a meaning in a route, in an event or in --stages.
func isReserved(name string) bool {
	return stages.IsBuiltin(stages.Name(name)) || slices.Contains([]string{store.Start, store.End, workers.ControllerRole}, name)
}

// resolveProgram makes a relative path absolute. It leaves a bare name to $PATH.
func (f File) resolveProgram(program string) (string, error) {
	if !strings.Contains(program, "/") || filepath.IsAbs(program) {
		return program, nil
	}
	return filepath.Abs(filepath.Join(filepath.Dir(f.Path), program))
}

// compiledPlugin returns the zero value if the binary has no plug-in of that name.
func (f File) compiledPlugin(name string) plugin.Plugin {
	for _, compiled := range f.Compiled {
		if compiled.Name == name {
			return compiled
		}
	}
	return plugin.Plugin{}
}
