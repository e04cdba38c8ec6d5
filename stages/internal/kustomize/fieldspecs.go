package kustomize

import (
	_ "embed"
	"fmt"
	"slices"
	"sort"
	"sync"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"
	"sigs.k8s.io/yaml"
)

// A test keeps this file equal to kustomize's tables, and rewrites it with -update.
//
//go:embed fieldspecs.yaml
var defaultTables []byte

// fieldSpecs says which fields each transformer edits. It is immutable.
type fieldSpecs struct {
	NamePrefix        types.FsSlice   `json:"namePrefix,omitempty"`
	NameSuffix        types.FsSlice   `json:"nameSuffix,omitempty"`
	Namespace         types.FsSlice   `json:"namespace,omitempty"`
	CommonLabels      types.FsSlice   `json:"commonLabels,omitempty"`
	Labels            types.FsSlice   `json:"labels,omitempty"`
	TemplateLabels    types.FsSlice   `json:"templateLabels,omitempty"`
	CommonAnnotations types.FsSlice   `json:"commonAnnotations,omitempty"`
	VarReference      types.FsSlice   `json:"varReference,omitempty"`
	Images            types.FsSlice   `json:"images,omitempty"`
	Replicas          types.FsSlice   `json:"replicas,omitempty"`
	NameReference     []nameReference `json:"nameReference,omitempty"`
}

// nameReference lists the fields that can name an object of one kind.
type nameReference struct {
	resid.Gvk
	Referrers types.FsSlice `json:"fieldSpecs,omitempty"`
}

var (
	writtenDefaults = sync.OnceValue(func() *fieldSpecs { return must(parseFieldSpecs(defaultTables)) })
	// Merging drops entries that earlier entries cover, and every build merges at least once.
	mergedDefaults = sync.OnceValue(func() *fieldSpecs { return must((&fieldSpecs{}).merge(writtenDefaults())) })
)

func must(specs *fieldSpecs, err error) *fieldSpecs {
	if err != nil {
		panic(fmt.Errorf("the embedded field specs: %w", err))
	}
	return specs
}

func (f *fieldSpecs) orDefault() *fieldSpecs {
	if f == nil {
		return mergedDefaults()
	}
	return f
}

func (f *fieldSpecs) tables() []*types.FsSlice {
	return []*types.FsSlice{
		&f.NamePrefix, &f.NameSuffix, &f.Namespace, &f.CommonLabels, &f.Labels,
		&f.TemplateLabels, &f.CommonAnnotations, &f.VarReference, &f.Images, &f.Replicas,
	}
}

func parseFieldSpecs(content []byte) (*fieldSpecs, error) {
	specs := &fieldSpecs{}
	err := yaml.UnmarshalStrict(content, specs)
	specs.sort()
	return specs, err
}

func (f *fieldSpecs) sort() {
	for _, table := range f.tables() {
		sort.Sort(*table)
	}
	sort.Slice(f.NameReference, func(i, j int) bool { return f.NameReference[i].IsLessThan(f.NameReference[j].Gvk) })
}

func (f *fieldSpecs) merge(more *fieldSpecs) (_ *fieldSpecs, err error) {
	merged := *f
	for i, table := range merged.tables() {
		*table, err = slices.Clone(*table).MergeAll(*more.tables()[i])
		if err != nil {
			return nil, err
		}
	}
	merged.NameReference = slices.Clone(f.NameReference)
	for _, reference := range more.NameReference {
		i := slices.IndexFunc(merged.NameReference, func(known nameReference) bool { return known.Equals(reference.Gvk) })
		if i < 0 {
			merged.NameReference = append(merged.NameReference, reference)
			continue
		}
		known := &merged.NameReference[i]
		known.Referrers, err = slices.Clone(known.Referrers).MergeAll(reference.Referrers)
		if err != nil {
			return nil, err
		}
	}
	merged.sort()
	return &merged, nil
}

// inherit merges a base's specs into its parent's. Nil stands for the defaults.
func inherit(parent, base *fieldSpecs) (*fieldSpecs, error) {
	switch {
	case base == nil:
		return parent, nil
	case parent == nil:
		parent = &fieldSpecs{}
	}
	return parent.merge(base)
}

// configure adds a kustomization's configurations and crds to the accumulator's specs.
func (r *Render) configure(l *level, acc *accumulator) error {
	k := &l.Kustomization
	if len(k.Configurations) > 0 {
		own, err := r.loadSpecs(l, "configurations", k.Configurations, parseFieldSpecs)
		if err == nil {
			own, err = writtenDefaults().merge(own)
		}
		if err == nil {
			acc.specs, err = inherit(acc.specs, own)
		}
		if err != nil {
			return l.place("configurations").wrap(err)
		}
	}
	if len(k.Crds) == 0 {
		return nil
	}
	own, err := r.loadSpecs(l, "crds", k.Crds, parseCRDs)
	if err == nil {
		acc.specs, err = acc.specs.orDefault().merge(own)
	}
	return l.place("crds").wrap(err)
}

func (r *Render) loadSpecs(l *level, field string, files []string, parse func([]byte) (*fieldSpecs, error)) (*fieldSpecs, error) {
	all := &fieldSpecs{}
	for i, name := range files {
		file, text, err := r.loader(l).text(name)
		if err != nil {
			return nil, l.entry(field, i).wrap(err)
		}
		specs, err := parse([]byte(text))
		if err == nil {
			all, err = all.merge(specs)
		}
		if err != nil {
			return nil, fileError(file, 0, "%w", err)
		}
	}
	return all, nil
}
