package treegen

import (
	"fmt"
	"slices"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"
)

// addPatches goes in kustomize's order, so that no patch names what an earlier one deleted.
func (l *level) addPatches() {
	k := &l.kustomization
	if o, ok := l.any(); ok && l.chance(20) {
		patch := l.merge(o)
		if l.chance(60) {
			patch = l.file("patch", ".yaml", patch)
		}
		k.PatchesStrategicMerge = append(k.PatchesStrategicMerge, types.PatchStrategicMerge(patch))
	}
	for range l.random.IntN(4) {
		patch := l.patch()
		if patch.Target != nil && l.chance(8) {
			patch.Options = &types.PatchArgs{AllowNameChange: true}
		}
		k.Patches = append(k.Patches, l.maybeInFile(patch))
	}
	if o, ok := l.any(); ok && l.chance(15) {
		k.PatchesJson6902 = append(k.PatchesJson6902, l.maybeInFile(types.Patch{Patch: l.operations(o), Target: exactly(o)}))
	}
}

func (l *level) maybeInFile(patch types.Patch) types.Patch {
	if l.chance(50) {
		patch.Path = l.file("patch", ".yaml", patch.Patch)
		patch.Patch = ""
	}
	return patch
}

func (l *level) patch() types.Patch {
	o, ok := l.any()
	switch roll := l.random.IntN(100); {
	case !ok || roll < 20:
		loose := object{apiVersion: "v1", kind: "Any", name: "any"}
		return types.Patch{Patch: pick(l.generator, l.merge(loose), l.operations(loose)), Target: l.broadly()}
	case roll < 45:
		return types.Patch{Patch: l.merge(o)}
	case roll < 60:
		return types.Patch{Patch: l.merge(o), Target: l.target(o)}
	case roll < 85:
		return types.Patch{Patch: l.operations(o), Target: l.target(o)}
	case roll < 92:
		l.forget(o)
		return types.Patch{Patch: o.header() + "$patch: delete\n", Target: sometimes(l.generator, 50, exactly(o))}
	default:
		l.forget(o)
		return types.Patch{Patch: "- {op: replace, path: /metadata/name, value: " + l.name("renamed") + "}\n", Target: exactly(o)}
	}
}

func (l *level) forget(gone object) {
	l.objects = slices.DeleteFunc(slices.Clone(l.objects), func(o object) bool { return o == gone })
}

func exactly(o object) *types.Selector {
	return &types.Selector{ResId: resid.ResId{Gvk: resid.Gvk{Kind: o.kind}, Name: o.name}}
}

// target selects objects of o's kind, and most likely o.
func (g *generator) target(o object) *types.Selector {
	selector := exactly(o)
	selector.Name = pick(g, o.name, o.name, "", o.name[:3]+".*", ".*"+o.name[len(o.name)-1:], "("+o.name+"|other)")
	selector.Namespace = sometimes(g, 10, pick(g, "team", "prod", "default"))
	selector.Version = sometimes(g, 10, "v1")
	return selector
}

func (g *generator) broadly() *types.Selector {
	return pick(g,
		&types.Selector{LabelSelector: pick(g, "tier=web", "tier in (web, db)", "tier!=db", "!team")},
		&types.Selector{AnnotationSelector: "note"},
		&types.Selector{ResId: resid.ResId{Gvk: resid.Gvk{Kind: pick(g, "Deployment|CronJob", "Config.*", "Nothing")}}},
		&types.Selector{ResId: resid.ResId{Gvk: resid.Gvk{Group: "apps"}}},
	)
}

// merge returns a strategic merge patch for o.
func (g *generator) merge(o object) string {
	edits := []string{"  annotations:\n    patched: " + g.text() + "\n", "  labels:\n    tier: " + pick(g, "cache", "null") + "\n"}
	const pod = "spec:\n  template:\n    spec:\n"
	switch o.kind {
	case "Deployment":
		edits = append(edits,
			"spec:\n  replicas: "+pick(g, "3", "null")+"\n",
			pod+"      containers:\n      - name: app\n        env:\n        - name: "+pick(g, "FIRST", "ADDED")+"\n          value: "+g.text()+"\n",
			pod+"      containers:\n      - name: sidecar\n        $patch: delete\n",
			pod+"      containers:\n      - name: added\n        image: "+g.image()+"\n",
			pod+"      volumes:\n      - $patch: replace\n      - name: scratch\n        emptyDir: {}\n")
	case "Widget":
		edits = append(edits,
			"spec:\n  defaults:\n    version: "+g.scalar()+"\n",
			"spec:\n  items:\n  - name: b\n    value: "+g.scalar()+"\n",
			"spec:\n  merged:\n    $patch: replace\n    only: &anchor "+g.scalar()+"\n  again: *anchor\n")
	case "ConfigMap":
		edits = append(edits, "data:\n  first: "+g.text()+"\n", "data:\n  script: null\n")
	case "Service":
		edits = append(edits, "spec:\n  ports:\n  - {port: 80, protocol: TCP, targetPort: 8080}\n")
	}
	return o.header() + pick(g, edits...)
}

// operations returns a JSON 6902 patch for o.
func (g *generator) operations(o object) string {
	edits := []string{
		"- op: add\n  path: /metadata/labels\n  value: {tier: web}\n",
		`[{"op": "add", "path": "/metadata/annotations", "value": {"example.com/json": "1.10"}}]`,
		"- op: add\n  path: /extra~1field\n  value: " + g.scalar() + "\n",
	}
	switch o.kind {
	case "Deployment":
		edits = append(edits,
			"- {op: add, path: /spec/replicas, value: 4}\n- {op: test, path: /spec/replicas, value: 4}\n",
			"- op: add\n  path: /spec/template/spec/containers/-\n  value: {name: "+g.name("extra")+", image: nginx}\n",
			"- {op: copy, from: /spec/selector, path: /spec/copied}\n- {op: move, from: /spec/copied, path: /spec/moved}\n")
	case "Widget":
		edits = append(edits, "- op: replace\n  path: /spec/items/0/value\n  value: "+g.scalar()+"\n", "- {op: remove, path: /spec/folded}\n")
	}
	if g.chance(2) {
		return fmt.Sprintf("- {op: %s, path: /spec/not/there, value: 1}\n", pick(g, "replace", "remove", "test"))
	}
	return pick(g, edits...)
}
