package cli

import (
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/sluice-gitops/sluice/internal/preview"
)

// checkoutFlags are the flags of every command that renders a checkout.
type checkoutFlags struct {
	schemas       schemaFlags
	root          string
	sources       []string
	variables     []string
	ageKeys       []string
	fleetClusters []string
	offline       bool
	strict        bool
	charts        chartFlags
	gates         featureGates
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
	flags.StringVar(&f.root, "root", "", "the checkout's `folder` (default: the Git work tree around PATH, or else the current folder)")
	flags.StringArrayVar(&f.sources, "source", nil, "use a folder for a source, as `Kind/namespace/name=DIR`; repeatable")
	flags.StringArrayVar(&f.variables, "var", nil, "set a postBuild variable that would come from the cluster, as `NAME=VALUE`; repeatable")
	flags.StringArrayVar(&f.ageKeys, "age-key-file", nil, "decrypt where spec.decryption asks for it, with the age identities in `FILE`; repeatable")
	flags.StringArrayVar(&f.fleetClusters, "fleet-cluster", nil, "render Fleets for a cluster, as `NAME[,LABEL=VALUE...]`; repeatable")
	flags.BoolVar(&f.offline, "offline", false, "skip the runs whose source would have to be fetched")
	flags.BoolVar(&f.strict, "strict", false, "fail a run in which a patch matches nothing")
	f.charts.register(flags)
	f.gates.register(flags)
	f.children.register(flags)
	f.plugins.registerForCheckout(flags)
}

// options validates the flags, and returns what to render.
func (f *checkoutFlags) options(path string) (options preview.Options, err error) {
	options = preview.Options{
		Offline:          f.offline,
		Strict:           f.strict,
		LenientVariables: f.gates.lenientVariables,
		Cluster:          f.cluster,
		Decrypt:          len(f.ageKeys) > 0,
		Folders:          map[string]string{},
		Variables:        map[string]string{},
	}
	for _, mapping := range f.sources {
		source, dir, found := strings.Cut(mapping, "=")
		if !found || strings.Count(source, "/") != 2 {
			return options, usagef("--source %s: want Kind/namespace/name=DIR", mapping)
		}
		options.Folders[source], err = existingFolder(dir)
		if err != nil {
			return options, usagef("--source %s: %w", source, err)
		}
	}
	for _, pair := range f.variables {
		name, value, found := strings.Cut(pair, "=")
		if !found || name == "" {
			return options, usagef("--var: want NAME=VALUE")
		}
		options.Variables[name] = value
	}
	options.FleetClusters, err = parseFleetClusters(f.fleetClusters)
	if err != nil {
		return options, err
	}
	if err := f.charts.apply(&options); err != nil {
		return options, err
	}
	err = f.locate(path, &options)
	return options, err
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
			return nil, usagef("--fleet-cluster %s: want a cluster's name and then any labels, as in tokyo,region=asia", value)
		}
		if slices.ContainsFunc(clusters, func(other preview.FleetCluster) bool { return other.Name == name }) {
			return nil, usagef("--fleet-cluster %s comes twice", name)
		}
		clusters = append(clusters, preview.FleetCluster{Name: name, Labels: clusterLabels})
	}
	return clusters, nil
}
