package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/pluginconfig"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/repoconfig"
	"github.com/sluice-gitops/sluice/internal/fluxflags"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/internal/review"
)

// cluster is an entry with its settings, from the flags and from .sluice.yaml.
type cluster struct {
	review.Cluster
	entry
	checks findings.Options
	// ignored has the rules of .sluice.yaml that silence findings.
	ignored []string
}

// newClusters leaves the name empty if the user has asked about one folder.
func (f *checkoutFlags) newClusters(r *repository, entries []entry, plugins pluginconfig.Set) (clusters []*cluster, _ error) {
	for i, name := range r.namesOf(entries) {
		if len(r.folders) == 1 {
			name = ""
		}
		if slices.ContainsFunc(clusters, func(other *cluster) bool { return other.Name == name }) {
			return nil, usagef("the cluster %s comes twice", name)
		}
		c, err := f.newCluster(r, entries[i], name)
		if err != nil {
			return nil, err
		}
		c.HasPeers = len(entries) > 1
		c.Options.Plugins = plugins.Settings()
		c.checks.Policies = f.plugins.policiesOf(plugins, c.Options.Root)
		clusters = append(clusters, c)
	}
	return clusters, nil
}

func (f *checkoutFlags) newCluster(r *repository, e entry, name string) (*cluster, error) {
	options, err := f.options()
	if err != nil {
		return nil, err
	}
	c := &cluster{Cluster: review.Cluster{Name: name, Repository: r.top, Options: options}, entry: e}
	c.Options.Name = name
	c.Options.Root = cmp.Or(e.root, r.root)
	c.Options.Remotes = append(slices.Clone(r.remotes), e.url)
	settings := r.config.With(e.configured.Settings)
	schemas, err := f.applySettings(r, settings, c)
	if err != nil {
		return nil, usagef("%s: %w", repoconfig.Name, err)
	}
	c.Options.Path = pathWithin(c.Options.Root, e.folder)
	c.checks.UnderFlux = cmp.Or(f.reconciler, settings.Reconciler) == reconcilerFlux
	c.checks.Provided = slices.Concat(slices.Collect(maps.Keys(c.Options.Folders)), c.Options.NoMoreKeys)
	c.checks.Schemas, err = f.schemas.catalog(c.Options.KubeVersion, schemas...)
	return c, err
}

// applySettings sets what no flag has set, and adds to the lists. It returns the folders of schemas.
func (f *checkoutFlags) applySettings(r *repository, settings repoconfig.Settings, c *cluster) (schemas []string, err error) {
	options := &c.Options
	inField := func(field string, err error) error {
		if err != nil {
			return fmt.Errorf("%s: %w", field, err)
		}
		return nil
	}
	var gates fluxflags.Gates
	for _, gate := range slices.Sorted(maps.Keys(settings.FeatureGates)) {
		err = cmp.Or(err, gates.Set(fmt.Sprintf("%s=%t", gate, settings.FeatureGates[gate])))
	}
	fleetClusters, fleetErr := parseFleetClusters(settings.FleetClusters)
	err = errors.Join(
		inField("featureGates", err), inField("fleetClusters", fleetErr), inField("reconciler", checkReconciler(settings.Reconciler)),
		inField("kubeVersion", checkKubeVersion(settings.KubeVersion)), inField("noMoreKeys", checkNoMoreKeys(settings.NoMoreKeys)),
		inField("root", f.applyRoot(r, settings.Root, c)),
		inField("sources", addPaths(options.Folders, settings.Sources, r.configFolder)),
		inField("remotes", addPaths(options.Bases, settings.Remotes, r.configPath)),
	)
	for _, source := range slices.Sorted(maps.Keys(settings.Sources)) {
		if !isObjectName(source) {
			err = errors.Join(err, fmt.Errorf("sources: %s: want Kind/namespace/name", source))
		}
	}
	for _, written := range settings.Schemas {
		folder, folderErr := r.configFolder(written)
		schemas = append(schemas, folder)
		err = errors.Join(err, inField("schemas", folderErr))
	}
	if !f.flags.Changed("feature-gates") {
		options.LenientVariables = gates.LenientVariables
		options.HelmGates = gates.Helm
	}
	if !f.flags.Changed("charts") && settings.Charts != nil {
		options.Charts = *settings.Charts
	}
	if len(options.FleetClusters) == 0 {
		options.FleetClusters = fleetClusters
	}
	maps.Copy(settings.Variables, options.Variables)
	options.Variables = settings.Variables
	options.KubeVersion = cmp.Or(options.KubeVersion, settings.KubeVersion)
	options.APIVersions = slices.Concat(settings.APIVersions, options.APIVersions)
	options.NoMoreKeys = slices.Concat(settings.NoMoreKeys, options.NoMoreKeys)
	c.ignored = settings.Ignore
	return schemas, err
}

// applyRoot passes over a root that is for all clusters, if a PATH lies outside it.
func (f *checkoutFlags) applyRoot(r *repository, written string, c *cluster) error {
	if written == "" || f.root != "" {
		return nil
	}
	root, err := r.configFolder(written)
	switch {
	case err != nil:
		return err
	case pathWithin(root, c.folder) != "":
		c.Options.Root = root
	case c.configured.Path != "":
		return fmt.Errorf("the cluster %s is outside %s", c.configured.Path, written)
	}
	return nil
}

// addPaths adds to paths those of written that it lacks.
func addPaths(paths, written map[string]string, resolve func(string) (string, error)) error {
	for _, key := range slices.Sorted(maps.Keys(written)) {
		if paths[key] != "" {
			continue
		}
		resolved, err := resolve(written[key])
		if err != nil {
			return err
		}
		paths[key] = resolved
	}
	return nil
}
