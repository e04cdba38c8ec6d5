package treegen

import "sigs.k8s.io/kustomize/api/types"

func (l *level) addGenerators() {
	k := &l.kustomization
	if earlier, ok := l.any("ConfigMap", "Secret"); ok && earlier.generated {
		l.generate(earlier, pick(l.generator, "merge", "merge", "replace"))
	}
	for range 1 + l.random.IntN(2) {
		o := object{apiVersion: "v1", kind: pick(l.generator, "ConfigMap", "ConfigMap", "Secret"), name: l.name("generated"), generated: true}
		l.generate(o, "")
		l.objects = append(l.objects, o)
	}
	k.GeneratorOptions = sometimes(l.generator, 20, l.generatorOptions())
}

func (l *level) generate(o object, behavior string) {
	args := types.GeneratorArgs{Name: o.name, Behavior: behavior, Options: sometimes(l.generator, 20, l.generatorOptions())}
	args.LiteralSources = []string{"first=" + pick(l.generator, "1.10", "on", "0755", "null", "", `"quoted"`, "${region}", "a=b")}
	if l.chance(40) {
		content := pick(l.generator, "a: 1\nb: 2\n", "no line break", "trailing space \n\ttab\n", "\xff\xfe\x00binary", "")
		args.FileSources = []string{sometimes(l.generator, 50, "renamed=") + l.file("data", ".conf", content)}
	}
	if l.chance(30) {
		args.EnvSources = []string{l.file("settings", ".env", "# A comment.\nMODE=0755\n\nEMPTY=\n"+l.name("KEY")+"=yes\n")}
	}
	if k := &l.kustomization; o.kind == "Secret" {
		k.SecretGenerator = append(k.SecretGenerator, types.SecretArgs{GeneratorArgs: args, Type: sometimes(l.generator, 20, "example.com/token")})
	} else {
		k.ConfigMapGenerator = append(k.ConfigMapGenerator, types.ConfigMapArgs{GeneratorArgs: args})
	}
}

func (g *generator) generatorOptions() *types.GeneratorOptions {
	return &types.GeneratorOptions{
		DisableNameSuffixHash: g.chance(40),
		Immutable:             g.chance(20),
		Labels:                sometimes(g, 50, g.pairs()),
		Annotations:           sometimes(g, 50, g.pairs()),
	}
}

// pairs returns labels or annotations, whose keys often meet those of another level.
func (g *generator) pairs() map[string]string {
	return map[string]string{pick(g, "team", "example.com/stage", "tier"): pick(g, "web", "1.10", "on", "0755", "null", "")}
}
