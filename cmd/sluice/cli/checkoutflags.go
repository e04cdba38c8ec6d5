package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sluice-gitops/sluice/internal/fluxflags"
	"github.com/sluice-gitops/sluice/internal/preview"
)

// The values of --reconciler.
const (
	reconcilerFlux   = "flux"
	reconcilerSluice = "sluice"
)

// checkoutFlags are the flags of every command that renders a checkout.
type checkoutFlags struct {
	flags         *pflag.FlagSet
	schemas       schemaFlags
	root          string
	sources       []string
	remotes       []string
	variables     []string
	noMoreKeys    []string
	ageKeys       []string
	fleetClusters []string
	reconciler    string
	cacheDir      string
	offline       bool
	strict        bool
	charts        chartFlags
	gates         fluxflags.Gates
	plugins       pluginFlags
	children      childFlags
	// cluster reads a ConfigMap or Secret with variables. Only diff --cluster sets it.
	cluster func(kind, namespace, name string) *unstructured.Unstructured
	// recorded is set up by the commands that also read the log.
	recorded recordedFlags
	server   serverFlag
}

func (f *checkoutFlags) register(command *cobra.Command) {
	flags := command.Flags()
	f.flags = flags
	flags.StringVar(&f.root, "root", "", "the `folder` that the source holds (default: the Git work tree around PATH, or else the current folder)")
	flags.StringArrayVar(&f.sources, "source", nil, "use a folder for a source, as `Kind/namespace/name=DIR`; repeatable")
	flags.StringArrayVar(&f.remotes, "remote", nil, "use a folder for a remote base, or a file for a remote file, as `URL=PATH`; repeatable")
	flags.StringArrayVar(&f.variables, "var", nil, "set a postBuild variable that would come from the cluster, as `NAME=VALUE`; repeatable")
	flags.StringArrayVar(&f.noMoreKeys, "no-more-keys", nil, "say that the Secret or ConfigMap `Kind/namespace/name` has no variable beyond --var, so that defaults apply; repeatable")
	flags.StringArrayVar(&f.ageKeys, "age-key-file", nil, "decrypt where spec.decryption asks for it, with the age identities in `FILE`; repeatable")
	flags.StringArrayVar(&f.fleetClusters, "fleet-cluster", nil, "render Fleets for a cluster, as `NAME[,LABEL=VALUE...]`; repeatable")
	flags.StringVar(&f.reconciler, "reconciler", "", "the `NAME` of what runs the cluster: with flux, Sluice's own fields are warnings and are never advised (default sluice)")
	flags.StringVar(&f.cacheDir, "cache-dir", "", "keep fetched sources, bases and charts in `DIR`, or with \"\" nowhere (default: sluice in the user's cache folder)")
	flags.BoolVar(&f.offline, "offline", false, "skip the runs whose source would have to be fetched")
	flags.BoolVar(&f.strict, "strict", false, "fail a run in which a patch matches nothing")
	f.charts.register(flags)
	registerGates(flags, &f.gates)
	f.children.register(flags)
	f.plugins.registerForCheckout(flags)
}

// options validates the flags, and returns what they say for every cluster.
func (f *checkoutFlags) options() (options preview.Options, err error) {
	options = preview.Options{
		Offline:          f.offline,
		Strict:           f.strict,
		LenientVariables: f.gates.LenientVariables,
		HelmGates:        f.gates.Helm,
		Cluster:          f.cluster,
		Decrypt:          len(f.ageKeys) > 0,
		NoMoreKeys:       f.noMoreKeys,
		Folders:          map[string]string{},
		Bases:            map[string]string{},
		Variables:        map[string]string{},
	}
	for _, mapping := range f.sources {
		source, dir, found := strings.Cut(mapping, "=")
		if !found || !isObjectName(source) {
			return options, usagef("--source %s: want Kind/namespace/name=DIR", mapping)
		}
		options.Folders[source], err = existingFolder(dir)
		if err != nil {
			return options, usagef("--source %s: %w", source, err)
		}
	}
	for _, mapping := range f.remotes {
		cut := strings.LastIndex(mapping, "=") // a URL can have ?ref=
		if cut < 1 {
			return options, usagef("--remote %s: want URL=PATH", mapping)
		}
		options.Bases[mapping[:cut]], err = existingPath(mapping[cut+1:])
		if err != nil {
			return options, usagef("--remote: %w", err)
		}
	}
	for _, pair := range f.variables {
		name, value, found := strings.Cut(pair, "=")
		if !found || name == "" {
			return options, usagef("--var: want NAME=VALUE")
		}
		options.Variables[name] = value
	}
	if err := checkNoMoreKeys(f.noMoreKeys); err != nil {
		return options, usagef("--no-more-keys %w", err)
	}
	if err := checkReconciler(f.reconciler); err != nil {
		return options, usagef("--reconciler %w", err)
	}
	options.FleetClusters, err = parseFleetClusters(f.fleetClusters)
	if err != nil {
		return options, usagef("--fleet-cluster %w", err)
	}
	return options, f.charts.apply(&options)
}

func isObjectName(name string) bool { return strings.Count(name, "/") == 2 }

func checkNoMoreKeys(names []string) error {
	for _, name := range names {
		if kind, _, _ := strings.Cut(name, "/"); !isObjectName(name) || (kind != "Secret" && kind != "ConfigMap") {
			return fmt.Errorf("%s: want Secret/namespace/name or ConfigMap/namespace/name", name)
		}
	}
	return nil
}

func checkReconciler(name string) error {
	if !slices.Contains([]string{"", reconcilerFlux, reconcilerSluice}, name) {
		return fmt.Errorf("%s: want %s or %s", name, reconcilerFlux, reconcilerSluice)
	}
	return nil
}

// cacheFolder returns "" if nothing is to be kept, or if the user has no folder for caches.
func (f *checkoutFlags) cacheFolder() string {
	dir, err := os.UserCacheDir()
	if f.flags.Changed("cache-dir") || err != nil {
		return f.cacheDir
	}
	return filepath.Join(dir, "sluice")
}

// readAgeKeys returns the contents of the files of --age-key-file, by name.
func (f *checkoutFlags) readAgeKeys() (map[string][]byte, error) {
	contents := map[string][]byte{}
	for _, file := range f.ageKeys {
		content, err := os.ReadFile(file)
		if err != nil {
			return nil, usagef("--age-key-file: %w", err)
		}
		contents[file] = content
	}
	return contents, nil
}

// parseFleetClusters parses the values of --fleet-cluster.
func parseFleetClusters(values []string) ([]preview.FleetCluster, error) {
	var clusters []preview.FleetCluster
	for _, value := range values {
		name, pairs, _ := strings.Cut(value, ",")
		clusterLabels, err := labels.ConvertSelectorToLabelsMap(pairs)
		if err != nil || len(validation.IsDNS1123Subdomain(name)) > 0 {
			return nil, fmt.Errorf("%s: want a cluster's name and then any labels, as in tokyo,region=asia", value)
		}
		if slices.ContainsFunc(clusters, func(other preview.FleetCluster) bool { return other.Name == name }) {
			return nil, fmt.Errorf("%s comes twice", name)
		}
		clusters = append(clusters, preview.FleetCluster{Name: name, Labels: clusterLabels})
	}
	return clusters, nil
}
