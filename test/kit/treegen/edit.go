package treegen

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"sigs.k8s.io/yaml"
)

// Edit returns a generated tree after one commit, which is the same for the same
// seed, and says what that did. It may break the build, or not bear on it at all.
func (t Tree) Edit(seed uint64) (edited Tree, what string) {
	g := &generator{random: rand.New(rand.NewPCG(seed, 1)), files: maps.Clone(t), serial: 1000 + int(seed%1000)*10}
	edit := pick(g, g.addFile, g.addFile, g.addFile, g.changeFile, g.changeFile, g.removeFile, g.renameFile, g.ignoreFile, g.changeSpec, g.changeVariable)
	return g.files, edit()
}

// Kustomization returns the Flux Kustomization of a generated tree.
func (t Tree) Kustomization() (k kustomizev1.Kustomization) {
	if err := yaml.Unmarshal([]byte(t[Entry+"/app.yaml"]), &k); err != nil {
		panic(err) // this package wrote it
	}
	return k
}

// anyFile leaves out those of the Kustomization and its variables, which have edits of their own.
func (g *generator) anyFile() string {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(g.files)), func(name string) bool { return path.Dir(name) == Entry })
	return pick(g, append(names, "README.md")...)
}

// optionalComponent is one that a spec may name before it exists.
const optionalComponent = "optional"

func (g *generator) addFile() string {
	object := fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\n", g.name("added"))
	dir := pick(g, path.Dir(g.anyFile()), path.Join(".", g.files.Kustomization().Spec.Path), g.name("elsewhere"))
	name := path.Join(dir, pick(g, "", "", "below/"), g.name("added")+pick(g, ".yaml", ".yaml", ".md"))
	content := object
	switch {
	case g.chance(15):
		name = path.Join(path.Dir(name), pick(g, "kustomization.yaml", "Kustomization"))
		content = "namePrefix: added-\n"
	case g.chance(20):
		name = optionalComponent + "/kustomization.yaml"
		content = "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nnameSuffix: -optional\n"
	case g.chance(10):
		name = optionalComponent + "/logo.png" // Flux leaves it out, but not its folder
	}
	g.files[name] = content
	return "add " + name
}

func (g *generator) changeFile() string {
	name := g.anyFile()
	text := g.files[name]
	g.files[name] = pick(g, "# It moves each line.\n"+text, strings.Replace(text, "web", "wet", 1), strings.Replace(text, "1.10", "1.20", 1), text+"\n")
	return "change " + name
}

func (g *generator) removeFile() string {
	name := g.anyFile()
	delete(g.files, name)
	return "remove " + name
}

func (g *generator) renameFile() string {
	from := g.anyFile()
	to := path.Join(path.Dir(from), g.name("renamed")+path.Ext(from))
	if strings.HasPrefix(strings.ToLower(path.Base(from)), "kustomization") {
		to = path.Join(path.Dir(from), pick(g, "kustomization.yaml", "kustomization.yml", "Kustomization"))
	} else if g.chance(80) {
		for name, text := range g.files {
			g.files[name] = strings.ReplaceAll(text, path.Base(from), path.Base(to))
		}
	}
	text := g.files[from]
	delete(g.files, from)
	g.files[to] = text
	return "rename " + from + " to " + to
}

func (g *generator) ignoreFile() string {
	name := pick(g, g.anyFile(), "*.md", "below/", "added*")
	g.files[".sourceignore"] += name + "\n"
	return "ignore " + name
}

func (g *generator) changeSpec() string {
	k := g.files.Kustomization()
	switch g.random.IntN(5) {
	case 0:
		k.Spec.TargetNamespace = g.name("target")
	case 1:
		k.Spec.Path = path.Dir(g.anyFile())
	case 2:
		k.Spec.Components = append(k.Spec.Components, "../"+optionalComponent)
		k.Spec.IgnoreMissingComponents = true
	case 3:
		k.Spec.BuildMetadata = sometimes(g, 70, []kustomizev1.BuildMetadataOption{"originAnnotations"})
	default:
		k.Spec.PostBuild = g.postBuild()
	}
	g.files[Entry+"/app.yaml"] = toYAML(k)
	return "change the spec"
}

func (g *generator) changeVariable() string {
	change := pick(g, [2]string{"region: us", "region: " + g.name("zone")}, [2]string{"aGlkZGVuCg==", "cm90YXRlZAo="})
	g.files[Entry+"/variables.yaml"] = strings.Replace(variables, change[0], change[1], 1)
	return "change a variable or a Secret"
}
