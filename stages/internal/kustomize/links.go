package kustomize

import (
	"strings"

	goyaml "go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

// link is an entry of a kustomization that can be remote, or can lead to a remote entry.
type link struct {
	kind  linkKind
	entry string
	// field is the setting that holds the entry.
	field string
}

type linkKind int

const (
	// toFile is a URL that is downloaded, and never cloned.
	toFile linkKind = iota
	toResource
	toComponent
	// toPlugin is like a resource, but its objects are configurations that name files.
	toPlugin
)

type links []link

func (l *links) add(kind linkKind, field string, entries ...string) {
	for i, entry := range entries {
		*l = append(*l, link{kind, entry, entryName(field, i)})
	}
}

func (l *links) addFiles(field string, entries ...string) {
	for _, entry := range entries {
		if webURL.MatchString(entry) {
			*l = append(*l, link{toFile, entry, field})
		}
	}
}

// addSources adds a generator's files, which may have the form key=path.
func (l *links) addSources(field string, files []string) {
	for _, source := range files {
		l.addFiles(field, source[strings.Index(source, "=")+1:])
	}
}

// kustomizationLinks returns nothing for malformed text. The build reports that error.
func kustomizationLinks(text string) (found links) {
	var k types.Kustomization
	if yamlpos.Check(text) != nil || yaml.Unmarshal([]byte(text), &k) != nil {
		return nil
	}
	found.add(toResource, "resources", k.Resources...)
	found.add(toResource, "bases", k.Bases...)
	found.add(toComponent, "components", k.Components...)
	found.add(toPlugin, "generators", k.Generators...)
	found.add(toPlugin, "transformers", k.Transformers...)
	found.add(toPlugin, "validators", k.Validators...)
	found.addFiles("crds", k.Crds...)
	found.addFiles("configurations", k.Configurations...)
	found.addFiles("openapi", k.OpenAPI["path"])
	for i, patch := range k.PatchesStrategicMerge {
		found.addFiles(entryName("patchesStrategicMerge", i), string(patch))
	}
	for i, patch := range k.Patches {
		found.addFiles(entryName("patches", i), patch.Path)
	}
	for i, patch := range k.PatchesJson6902 {
		found.addFiles(entryName("patchesJson6902", i), patch.Path)
	}
	for i, replacement := range k.Replacements {
		found.addFiles(entryName("replacements", i), replacement.Path)
	}
	addGenerator := func(field string, sources types.KvPairSources) {
		found.addSources(field, sources.FileSources)
		found.addFiles(field, append(sources.EnvSources, sources.EnvSource)...)
	}
	for i, generator := range k.ConfigMapGenerator {
		addGenerator(entryName("configMapGenerator", i), generator.KvPairSources)
	}
	for i, generator := range k.SecretGenerator {
		addGenerator(entryName("secretGenerator", i), generator.KvPairSources)
	}
	return found
}

// pluginFiles has the fields by which the built-in generators and transformers load files.
type pluginFiles struct {
	Path           string
	TargetFilePath string `yaml:"targetFilePath"`
	Paths, Files   []string
	Envs           []string
	Replacements   []pluginFiles
	Items          []pluginFiles
}

func pluginLinks(text string) (found links) {
	if yamlpos.Check(text) != nil {
		return nil
	}
	for decoder := goyaml.NewDecoder(strings.NewReader(text)); ; {
		var config pluginFiles
		if err := decoder.Decode(&config); err != nil {
			return found
		}
		found.addConfigs(config)
	}
}

func (l *links) addConfigs(configs ...pluginFiles) {
	for _, config := range configs {
		l.addFiles("path", config.Path)
		l.addFiles("targetFilePath", config.TargetFilePath)
		l.addFiles("paths", config.Paths...)
		l.addFiles("envs", config.Envs...)
		l.addSources("files", config.Files)
		l.addConfigs(config.Replacements...)
		l.addConfigs(config.Items...)
	}
}
