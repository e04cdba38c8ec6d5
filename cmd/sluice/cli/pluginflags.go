package cli

import (
	"errors"
	"path/filepath"
	"slices"

	"github.com/spf13/pflag"

	"github.com/sluice-gitops/sluice/api/plugin"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/pluginconfig"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/workers"
	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/stages"
)

// pluginFlags say which plug-in stages run between postbuild and the gate.
type pluginFlags struct {
	// compiled are the plug-ins that Main was given.
	compiled []plugin.Plugin
	flags    *pflag.FlagSet
	file     string
	// natsURL and skipped are only for the commands that render a checkout.
	natsURL string
	skipped []string
}

func (f *pluginFlags) register(flags *pflag.FlagSet) {
	f.flags = flags
	flags.StringVar(&f.file, "plugins", "", "run the plug-in stages in `FILE` after postbuild")
}

func (f *pluginFlags) registerForCheckout(flags *pflag.FlagSet) {
	f.register(flags)
	flags.StringVar(&f.natsURL, "plugin-nats", "", "call process plug-ins through the NATS server at `URL`")
	flags.StringArrayVar(&f.skipped, "skip-plugin", nil, "skip the plug-in `NAME`; repeatable")
}

func (f *pluginFlags) load() (pluginconfig.Set, error) {
	// An empty --plugins is an error: an unset shell variable must not turn policies off.
	if !f.flags.Changed("plugins") {
		return pluginconfig.NewSet(f.compiled, nil)
	}
	fromFile, err := parseFlagFile("plugins", f.file, pluginconfig.File{Path: f.file, Compiled: f.compiled}.Parse)
	if err != nil {
		return nil, err
	}
	return pluginconfig.NewSet(f.compiled, fromFile)
}

// checkAvailable checks that this process can run the plug-ins among its roles.
func (f *pluginFlags) checkAvailable(set pluginconfig.Set, roles workers.Roles) error {
	for _, p := range set {
		if !roles.Has(p.Name) {
			continue
		}
		if err := p.CheckAvailable(); err != nil {
			return usagef("--plugins %s: plug-in %s: %w", f.file, p.Name, err)
		}
	}
	return nil
}

// loadForCheckout returns the plug-ins that are not skipped, and checks that each can run.
func (f *pluginFlags) loadForCheckout() (pluginconfig.Set, error) {
	set, err := f.load()
	if err != nil {
		return nil, err
	}
	for _, name := range f.skipped {
		if !set.Has(name) {
			return nil, usagef("--skip-plugin: there is no plug-in %q", name)
		}
	}
	set = slices.DeleteFunc(set, func(p pluginconfig.Plugin) bool { return slices.Contains(f.skipped, string(p.Name)) })
	for _, p := range set {
		err := p.CheckAvailable()
		if p.IsProcess() && f.natsURL == "" {
			err = errors.New("it is a process, which needs --plugin-nats URL")
		}
		if err != nil {
			return nil, usagef("plug-in %s: %w; --skip-plugin %[1]s leaves it out", p.Name, err)
		}
	}
	return set, nil
}

// policiesOf returns the policies of set that list kinds. Their file is named from root, if it is in that folder.
func (f *pluginFlags) policiesOf(set pluginconfig.Set, root string) (policies []findings.Policy) {
	file := stages.Position{Source: "--plugins", File: f.file}
	absolute, _ := filepath.Abs(f.file) // it has been read
	if relative, err := filepath.Rel(root, absolute); err == nil && filepath.IsLocal(relative) {
		file = stages.Position{Source: preview.Checkout, File: filepath.ToSlash(relative)}
	}
	for _, p := range set {
		for _, listed := range p.KindLists {
			at := file
			at.Line = listed.Line
			policies = append(policies, findings.Policy{Name: listed.Policy, Kinds: listed.Kinds, At: at})
		}
	}
	return policies
}
