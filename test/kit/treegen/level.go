package treegen

import (
	"path"
	"strings"

	"sigs.k8s.io/kustomize/api/types"
)

// level is one folder while it is written.
type level struct {
	*generator
	dir           string
	kustomization types.Kustomization
	// objects are those in reach, under names that select them.
	objects []object
}

// file adds a file to the level's folder, and returns its name.
func (l *level) file(stem, extension, content string) string {
	name := l.name(stem) + extension
	l.files[path.Join(l.dir, name)] = content
	return name
}

// folder writes a base or an overlay, with up to depth levels below it.
func (g *generator) folder(depth int) *level {
	l := &level{generator: g, dir: g.name("layer")}
	for range min(depth, 1+g.random.IntN(2)) {
		l.include(l.base(depth - 1))
	}
	if g.chance(60) {
		l.addGenerators()
	}
	if len(l.objects) == 0 || g.chance(70) {
		l.addResources()
	}
	if g.chance(25) {
		l.kustomization.Components = append(l.kustomization.Components, l.component())
	}
	l.addPatches()
	l.addTransformers()
	l.save()
	return l
}

func (l *level) base(depth int) *level {
	base := l.folder(depth)
	if !l.chance(12) {
		return base
	}
	// Two tenants of one base: references must each find their own copy.
	both := &level{generator: l.generator, dir: l.name("tenants")}
	for _, prefix := range []string{"red-", "blue-"} {
		tenant := &level{generator: l.generator, dir: l.name("tenant")}
		tenant.include(base)
		tenant.kustomization.NamePrefix = prefix
		tenant.save()
		both.include(tenant)
	}
	both.save()
	both.objects = nil // their first names are ambiguous now
	return both
}

func (l *level) include(base *level) {
	list := &l.kustomization.Resources
	if l.chance(10) {
		list = &l.kustomization.Bases
	}
	*list = append(*list, "../"+base.dir)
	l.objects = append(l.objects, base.objects...)
}

func (l *level) addResources() {
	for range 1 + l.random.IntN(2) {
		documents := make([]string, 1+l.random.IntN(3))
		for i := range documents {
			documents[i] = l.document()
		}
		content := pick(l.generator, "", "---\n", "# A comment.\n---\n") + strings.Join(documents, "---\n") + sometimes(l.generator, 10, "---\n")
		l.kustomization.Resources = append(l.kustomization.Resources, l.file("objects", pick(l.generator, ".yaml", ".yml"), content))
	}
	if l.chance(1) { // a missing file, or one that comes twice
		l.kustomization.Resources = append(l.kustomization.Resources, pick(l.generator, "missing.yaml", l.kustomization.Resources[0]))
	}
}

// component writes a component that works on the level's objects, and returns its path.
func (l *level) component() string {
	c := &level{generator: l.generator, dir: l.name("component"), objects: l.objects}
	c.kustomization.TypeMeta = types.TypeMeta{APIVersion: types.ComponentVersion, Kind: types.ComponentKind}
	if l.chance(40) {
		c.addGenerators()
	}
	c.addResources()
	c.addPatches()
	if l.chance(40) {
		c.addTransformers()
	}
	c.save()
	l.objects = c.objects
	return "../" + c.dir
}

func (l *level) save() {
	name := pick(l.generator, "kustomization.yaml", "kustomization.yaml", "kustomization.yml", "Kustomization")
	l.files[path.Join(l.dir, name)] = toYAML(l.kustomization)
}

// bare writes a folder with no kustomization.yaml, for which Flux makes one.
func (g *generator) bare(nested *level) *level {
	l := &level{generator: g, dir: g.name("bare")}
	l.addResources()
	l.file("README", ".md", "Not YAML: [\n")
	l.files[path.Join(l.dir, "deep/er", l.name("objects")+".yaml")] = l.document()
	inner := &level{generator: g, dir: path.Join(l.dir, "inner")}
	inner.kustomization.Resources = []string{"../../" + nested.dir}
	inner.file("unlisted", ".yaml", "not: an object\n")
	inner.save()
	l.objects = append(l.objects, nested.objects...)
	return l
}
