// Package repoconfig reads .sluice.yaml, which says for each cluster of a repository what flags would. Start at [Parse].
package repoconfig

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/strictyaml"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

// Name is the file's name.
const Name = ".sluice.yaml"

// File is the content of the file. Its own settings are for every cluster.
type File struct {
	Settings
	Clusters []Cluster `json:"clusters"`
}

// Cluster is an entry of the list of clusters.
type Cluster struct {
	Path string `json:"path"`
	Name string `json:"name"`
	// Skip leaves out a folder that would be found.
	Skip bool `json:"skip"`
	Settings
}

// Settings stand for the flags of like names. A path is relative to the file.
type Settings struct {
	Root          string            `json:"root"`
	Reconciler    string            `json:"reconciler"`
	Charts        *bool             `json:"charts"`
	KubeVersion   string            `json:"kubeVersion"`
	APIVersions   []string          `json:"apiVersions"`
	Sources       map[string]string `json:"sources"`
	Remotes       map[string]string `json:"remotes"`
	Variables     map[string]string `json:"variables"`
	NoMoreKeys    []string          `json:"noMoreKeys"`
	FeatureGates  map[string]bool   `json:"featureGates"`
	FleetClusters []string          `json:"fleetClusters"`
	Schemas       []string          `json:"schemas"`
	Ignore        []string          `json:"ignore"`
}

// Parse decodes the file. An empty one has no settings.
func Parse(content []byte) (file File, _ error) {
	document, err := strictyaml.OnlyDocument(content, "clusters")
	if document == nil {
		return file, err
	}
	keepAsWritten(document)
	if clusters, _ := yamlpos.Child(document, "clusters"); clusters != nil {
		for _, cluster := range clusters.Content {
			keepAsWritten(yamlpos.Resolve(cluster))
		}
	}
	if err := strictyaml.Decode(document, &file); err != nil {
		return file, err
	}
	for i := range file.Clusters {
		cluster := &file.Clusters[i]
		line := strictyaml.LineOf(document, []string{"clusters", strconv.Itoa(i)})
		if cluster.Path == "" {
			return file, fmt.Errorf("line %d: a cluster needs a path", line)
		}
		cluster.Path = path.Clean(cluster.Path)
		if slices.ContainsFunc(file.Clusters[:i], func(other Cluster) bool { return cmp.Or(other.Name, other.Path) == cmp.Or(cluster.Name, cluster.Path) }) {
			return file, fmt.Errorf("line %d: the cluster %s comes twice; give each entry a name of its own", line, cmp.Or(cluster.Name, cluster.Path))
		}
	}
	return file, nil
}

// keepAsWritten makes texts of the values that people write without quotes, so that 1.30 does not become 1.3.
func keepAsWritten(settings *yaml.Node) {
	var values []*yaml.Node
	for _, field := range []string{"kubeVersion", "name"} {
		value, _ := yamlpos.Child(settings, field)
		values = append(values, value)
	}
	if variables, _ := yamlpos.Child(settings, "variables"); variables != nil && variables.Kind == yaml.MappingNode {
		values = append(values, variables.Content...)
	}
	for _, value := range values {
		if value != nil && value.Kind == yaml.ScalarNode && value.Tag != "!!null" && value.Tag != "!!merge" {
			value.Tag = "!!str"
			value.Style = yaml.DoubleQuotedStyle
		}
	}
}

// With returns the settings, with those of own added. Where both have a value, that of own counts.
func (s Settings) With(own Settings) Settings {
	return Settings{
		Root:          cmp.Or(own.Root, s.Root),
		Reconciler:    cmp.Or(own.Reconciler, s.Reconciler),
		Charts:        cmp.Or(own.Charts, s.Charts),
		KubeVersion:   cmp.Or(own.KubeVersion, s.KubeVersion),
		APIVersions:   slices.Concat(s.APIVersions, own.APIVersions),
		Sources:       merged(s.Sources, own.Sources),
		Remotes:       merged(s.Remotes, own.Remotes),
		Variables:     merged(s.Variables, own.Variables),
		NoMoreKeys:    slices.Concat(s.NoMoreKeys, own.NoMoreKeys),
		FeatureGates:  merged(s.FeatureGates, own.FeatureGates),
		FleetClusters: slices.Concat(s.FleetClusters, own.FleetClusters),
		Schemas:       slices.Concat(s.Schemas, own.Schemas),
		Ignore:        slices.Concat(s.Ignore, own.Ignore),
	}
}

func merged[V comparable](common, own map[string]V) map[string]V {
	all := map[string]V{}
	maps.Copy(all, common)
	maps.Copy(all, own)
	return all
}
