package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"slices"

	"github.com/spf13/pflag"

	"github.com/sluice-gitops/sluice/api/plugin"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/remote/process"
	"github.com/sluice-gitops/sluice/stages"
)

// pluginFlags say which stages run between postbuild and apply.
type pluginFlags struct {
	// compiled are those that Main was given.
	compiled []plugin.Plugin
	flags    *pflag.FlagSet
	file     string
	// natsURL and skipped are for the commands that read a checkout.
	natsURL string
	skipped []string

	loaded []configuredPlugin
	line   *bus.Line
}

func (f *pluginFlags) register(flags *pflag.FlagSet) {
	f.flags = flags
	flags.StringVar(&f.file, "plugins", "", "run the plug-in stages in `FILE` after postbuild")
}

func (f *pluginFlags) registerOffline(flags *pflag.FlagSet) {
	f.register(flags)
	flags.StringVar(&f.natsURL, "plugin-nats", "", "reach the plug-ins that are processes at the NATS `URL`")
	flags.StringArrayVar(&f.skipped, "skip-plugin", nil, "leave out the plug-in `NAME`; repeatable")
}

func (f *pluginFlags) load() (err error) {
	var written []configuredPlugin
	if f.flags.Changed("plugins") { // an unset shell variable must not turn policies off
		written, err = parseNamed("plugins", f.file, pluginFile{f.file, f.compiled}.parse)
	}
	if err != nil {
		return err
	}
	for i, compiled := range f.compiled {
		if compiled.Run == nil || slices.ContainsFunc(f.compiled[:i], func(other plugin.Plugin) bool { return other.Name == compiled.Name }) {
			return fmt.Errorf("each plug-in of cli.Main needs a Run and a name of its own, and %q lacks one", compiled.Name)
		}
		if slices.ContainsFunc(written, func(other configuredPlugin) bool { return string(other.Name) == compiled.Name }) {
			continue
		}
		byDefault, err := pluginFile{compiled: f.compiled}.configure(pluginEntry{Name: compiled.Name, Go: true})
		if err != nil {
			return fmt.Errorf("a plug-in of cli.Main: %w", err)
		}
		f.loaded = append(f.loaded, byDefault)
	}
	f.loaded = append(f.loaded, written...)
	return nil
}

func (f *pluginFlags) settings() (settings stages.Plugins) {
	for _, one := range f.loaded {
		settings = append(settings, one.Plugin)
	}
	return settings
}

// names returns the stages, in their order. Each is a role in --stages.
func (f *pluginFlags) names() []stages.Name { return f.settings().Names() }

// require checks that the plug-ins which this process serves are here. The others need not be.
func (f *pluginFlags) require(serves func(...stages.Name) bool) error {
	for _, one := range f.loaded {
		if err := one.absence(); err != nil && serves(one.Name) {
			return usagef("--plugins %s: plug-in %s: %w", f.file, one.Name, err)
		}
	}
	return nil
}

func (c configuredPlugin) absence() error {
	switch {
	case c.entry.KRM != nil:
		_, err := exec.LookPath(c.entry.KRM.Command[0])
		return err
	case c.entry.Go && c.Call == nil:
		return errors.New("this binary was built without it")
	}
	return nil
}

func (f *pluginFlags) workers(runs *engine.Engine) ([]engine.Worker, error) {
	return f.workersOn(runs.Bus.Line()), nil
}

func (f *pluginFlags) workersOn(line *bus.Line) (workers []engine.Worker) {
	for _, one := range f.loaded {
		if one.entry.Process {
			one.Call = process.Plugin{Line: line, Name: one.Name}.Run
		}
		workers = append(workers, engine.Worker{Name: one.Name, Stage: one.Stage, Concurrency: cmp.Or(one.entry.Concurrency, pluginConcurrency)})
	}
	return workers
}

// offlineWorkers loads the plug-ins for a checkout. The caller closes f.
func (f *pluginFlags) offlineWorkers() (_ []engine.Worker, err error) {
	if err := f.load(); err != nil {
		return nil, err
	}
	for _, name := range f.skipped {
		if !slices.Contains(f.names(), stages.Name(name)) {
			return nil, usagef("--skip-plugin: there is no plug-in %q", name)
		}
	}
	f.loaded = slices.DeleteFunc(f.loaded, func(one configuredPlugin) bool { return slices.Contains(f.skipped, string(one.Name)) })
	for _, one := range f.loaded {
		absence := one.absence()
		if one.entry.Process && f.natsURL == "" {
			absence = errors.New("it is a process, which needs --plugin-nats URL")
		}
		if absence != nil {
			return nil, usagef("plug-in %s: %w; --skip-plugin %[1]s leaves it out", one.Name, absence)
		}
	}
	if f.natsURL != "" {
		if f.line, err = bus.Dial(f.natsURL, "_INBOX"); err != nil {
			return nil, usagef("--plugin-nats: %w", err)
		}
	}
	return f.workersOn(f.line), nil
}

func (f *pluginFlags) close() {
	if f.line != nil {
		f.line.Close()
	}
}
