package kustomize

import (
	"fmt"
	"path"

	"sigs.k8s.io/kustomize/api/ifc"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

// pluginConfig is the settings for one built-in generator or transformer.
type pluginConfig struct {
	kind string
	// settings is anything that marshals to what the plug-in reads.
	settings any
	place    place
	origin   *resource.Origin
	// file, if set, is the decoded text of the one file that the plug-in reads.
	file []byte
	// secretFormats is set for a secretGenerator, whose files can be encrypted.
	secretFormats map[string]stages.Format
}

// oneFile is a loader that returns one file, which has been read already.
type oneFile struct {
	ifc.Loader
	content []byte
}

func (f oneFile) Load(string) ([]byte, error) { return f.content, nil }

// builtin returns the configuration that a field of the kustomization stands for.
func (l *level) builtin(kind string, at place, settings any) pluginConfig {
	return pluginConfig{kind: kind, settings: settings, place: at, origin: l.builtinOrigin(kind)}
}

func (c pluginConfig) decode(into any) error {
	encoded, err := yaml.Marshal(c.settings)
	if err != nil {
		return err
	}
	return yaml.Unmarshal(encoded, into)
}

func (r *Render) configurePlugin(l *level, plugin resmap.Configurable, config pluginConfig) error {
	encoded, err := yaml.Marshal(config.settings)
	if err != nil {
		return err
	}
	var files ifc.Loader = r.loader(l)
	if config.file != nil {
		files = oneFile{Loader: files, content: config.file}
	}
	if config.secretFormats != nil {
		files = secretFiles{Loader: files, render: r, formats: config.secretFormats}
	}
	validator := provider.NewDefaultDepProvider().GetFieldValidator()
	return plugin.Config(resmap.NewPluginHelpers(files, validator, r.factory, types.DisabledPluginConfig()), encoded)
}

func (r *Render) newTransformer(l *level, config pluginConfig) (resmap.Transformer, builtin, error) {
	found, err := findTransformer(config.kind)
	if err != nil {
		return nil, found, err
	}
	plugin := found.create()
	return plugin, found, catchPanic(func() error { return r.configurePlugin(l, plugin, config) })
}

// eachPlugin calls run with each configuration in the entries of generators, transformers or
// validators. Inline configurations come first, as in kustomize.
func (r *Render) eachPlugin(l *level, field string, entries []string, run func(pluginConfig) error) error {
	configs, err := r.pluginConfigs(l, field, entries)
	for i := 0; err == nil && i < len(configs); i++ {
		err = configs[i].place.wrap(run(configs[i]))
	}
	return err
}

func (r *Render) pluginConfigs(l *level, field string, entries []string) ([]pluginConfig, error) {
	loaded := &accumulator{first: r.nextID}
	places := map[*object]place{}
	notePlaces := func(at place) {
		for _, o := range loaded.objects[len(places):] {
			places[o] = r.placeOfConfig(l, o, at)
		}
	}
	var paths []int
	for i, entry := range entries {
		resources, err := r.parse(entry)
		if err != nil {
			paths = append(paths, i)
			continue
		}
		s := r.begin(l, loaded, stages.StepResource, l.entry(field, i))
		s.File = l.File
		if err := r.end(s, r.createAll(s, resources, l.originOf(path.Base(l.File)))); err != nil {
			return nil, err
		}
		notePlaces(s.place)
	}
	for _, i := range paths {
		if err := r.addResource(l, loaded, entries[i], l.entry(field, i)); err != nil {
			return nil, err
		}
		notePlaces(l.entry(field, i))
	}

	configs := make([]pluginConfig, len(loaded.objects))
	consumed := r.begin(l, loaded, stages.StepConfiguration, place{})
	for i, o := range loaded.objects {
		if o.res.GetApiVersion() != konfig.BuiltinPluginApiVersion {
			return nil, places[o].wrap(fmt.Errorf("%s is a kustomize plug-in, and those are off, as in Flux", o))
		}
		origin, err := resource.OriginFromCustomPlugin(o.res)
		if err != nil {
			return nil, places[o].wrap(err)
		}
		configs[i] = pluginConfig{kind: o.res.GetKind(), settings: o.res, place: places[o], origin: origin}
		consumed.Effects = append(consumed.Effects, stages.Effect{Object: o.id, Deleted: true})
	}
	return configs, r.end(consumed, nil)
}

// placeOfConfig returns the position of the document that configures a plug-in, or else that of its entry.
func (r *Render) placeOfConfig(l *level, o *object, entry place) place {
	found := place{Origin: stages.Origin{At: entry.At}, Field: o.key.kind + " " + o.key.name}
	if o.file == l.File {
		return found
	}
	text, _ := r.readText(o.file) // it was read a moment ago
	documents, _ := yamlpos.Documents(text)
	for _, document := range documents {
		if yamlpos.Text(document, "kind") == o.key.kind && yamlpos.Text(document, "metadata", "name") == o.res.OrgId().Name {
			found.At = stages.At(o.file, document.Line)
		}
	}
	return found
}
