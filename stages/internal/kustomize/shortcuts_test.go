package kustomize

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/schemalock"
	"github.com/sluice-gitops/sluice/test/kit/suite"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

// sample is what one generated tree has to try shortcuts on.
type sample struct {
	*Render
	kustomizations []string
	patches        []patchSample
	objects        []*resource.Resource
}

type patchSample struct {
	types.Patch
	text string
}

// eachSample calls try with more trees than it takes to meet each kind of patch and object.
func eachSample(t *testing.T, try func(sample)) {
	defer schemalock.Share()()
	seeds := uint64(60)
	if suite.FewerSeeds() {
		seeds = 12
	}
	for seed := range seeds {
		s := sample{Render: &Render{factory: resmap.NewFactory(provider.NewDefaultDepProvider().GetResourceFactory())}}
		tree := treegen.Generate(seed)
		for _, name := range slices.Sorted(maps.Keys(tree)) {
			if !slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(name)) {
				objects, _ := s.parse(tree[name]) // not every file has any
				s.objects = append(s.objects, objects...)
				continue
			}
			var k types.Kustomization
			require.NoError(t, k.Unmarshal([]byte(tree[name])))
			s.kustomizations = append(s.kustomizations, tree[name])
			for _, patch := range k.Patches {
				s.patches = append(s.patches, patchSample{patch, patch.Patch + tree[path.Join(path.Dir(name), patch.Path)]})
			}
		}
		try(s)
	}
}

// outcome is all that a later step can see of a transformed copy of res.
func outcome(transformer resmap.Transformer, res *resource.Resource) (_ draftNode, failure string) {
	o := &object{res: res.DeepCopy()}
	if err := catchPanic(func() error { return transformTogether(transformer, o) }); err != nil {
		return draftNode{}, err.Error()
	}
	if o.res.IsNilOrEmpty() {
		return draftNode{}, ""
	}
	return nodeEncoder{}.encode(o.res.YNode()), ""
}

func TestAPatchShortcutLeavesTheNodesThatKustomizeDoes(t *testing.T) {
	compared := map[stages.PatchType]int{}
	eachSample(t, func(s sample) {
		for _, patch := range s.patches {
			for _, res := range s.objects {
				request, use := patchRequest{Patch: patch.Patch, kind: patchTransformer}, &stages.PatchUse{Type: stages.StrategicMerge, Text: patch.text}
				documents, err := s.parse(patch.text)
				if err != nil {
					use.Type, request.Target = stages.JSON6902, &types.Selector{}
				} else if len(documents) == 0 || !documents[0].OrgId().Equals(res.CurId()) {
					continue
				}
				short := request.shortcut(use, documents)
				if short == nil {
					continue
				}
				own, _, err := s.newTransformer(&level{}, request.config(patch.text))
				require.NoError(t, err)
				want, wantFailure := outcome(own, res)
				got, failure := outcome(short, res)
				require.Equal(t, wantFailure, failure, patch.text)
				require.Equal(t, want, got, patch.text)
				if failure == "" {
					compared[use.Type]++
				}
			}
		}
	})
	require.NotZero(t, compared[stages.StrategicMerge])
	require.NotZero(t, compared[stages.JSON6902])
}

func TestOperationsThatSetFieldsLeaveTheNodesThatKustomizeDoes(t *testing.T) {
	defer schemalock.Share()()
	r := &Render{factory: resmap.NewFactory(provider.NewDefaultDepProvider().GetResourceFactory())}
	objects, err := r.parse(`
{apiVersion: v1, kind: A, metadata: {name: a, annotations: {b: "on", c: word, d: ""}}, spec: {n: 999999, list: [{a: b}, [c]], "a/b": {}}}
---
{apiVersion: v1, kind: A, metadata: {name: "1"}, spec: {n: 1000000, m: -1, list: [{}]}}`)
	require.NoError(t, err)
	paths := []string{
		"", "/", "spec", "/spec", "/spec/n", "/spec/n/a", "/spec/new", "/spec/none/a", "/spec/a~1b/~01", "/spec/list/0/a", "/spec/list/-1/a",
		"/spec/list/-", "/spec/list/1/0", "/metadata", "/metadata/annotations", "/metadata/annotations/e", "/metadata/annotations/",
	}
	for _, op := range []string{"add", "replace", "remove"} {
		for _, path := range paths {
			for _, value := range []string{`"word"`, `"no"`, `"a b"`, "null", "7", "1.0", "1e6", "-1", "{}", `{"a": [true]}`} {
				text := fmt.Sprintf(`[{"op": "add", "path": "/spec/new", "value": {}}, {"op": %q, "path": %q, "value": %s}]`, op, path, value)
				request := patchRequest{Patch: types.Patch{Patch: text, Target: &types.Selector{}}, kind: patchTransformer}
				short := request.shortcut(&stages.PatchUse{Type: stages.JSON6902, Text: text}, nil)
				own, _, err := r.newTransformer(&level{}, request.config(text))
				require.NoError(t, err)
				for _, res := range objects {
					want, wantFailure := outcome(own, res)
					got, failure := outcome(short, res)
					require.Equal(t, wantFailure, failure, text)
					require.Equal(t, want, got, text)
				}
			}
		}
	}
}

func TestASnapshotSharesOnlyTheFieldsThatAreUnchanged(t *testing.T) {
	values := []string{"1", "'1'", "01", "1.0", "true", "null", "''", "{}", "[]", "[1]", "[1, 1]", "{a: 1}", "{b: 1}", "{a: null}", "{a: 1, b: 1}", "{a: 1, a: 1}"}
	for _, before := range values {
		for _, after := range values {
			earlier := plainObject(yaml.MustParse("spec: "+before).YNode(), nil)
			node := yaml.MustParse("spec: " + after).YNode()
			require.Equal(t, plain(node), plainObject(node, earlier), "%s, then %s", before, after)
		}
	}
}

func TestAReferenceIsPassedOverOnlyIfItsFieldIsMissing(t *testing.T) {
	object := yaml.MustParse("spec: {text: a, list: [{a: b}, {ref: {name: c}}], ref: {name: c}}").YNode()
	for path, want := range map[string]bool{
		"spec/ref/name": true, "spec/list/ref/name": true, "spec/text/name": true, "spec/list[]/none": true, "spec/list/0": true, "spec/ref/namespace": true,
		"none": false, "spec/none/name": false, "spec/list/none": false, "spec/list/ref/none": false,
	} {
		require.Equal(t, want, mayHaveField(object, path), path)
	}
}

func TestAFlawlessRootDecodesAsInFlux(t *testing.T) {
	texts := []string{
		"", "{}", "resources: []", "Resources: [a]\nresources: [b]", "resources: [a]\nresources: [b]", "unknown: key", "kind: Component", "kind: null", "kind: ''",
		"images: [{name: a, newTag: 1.10}]", "namePrefix: on", "commonLabels: {1: a, true: b}", "commonLabels: {}", "generatorOptions: {}", "metadata: {}",
		"replicas: [{name: a, count: 9007199254740993}]", "helmCharts: [{valuesInline: {a: 1e21, b: 1.0, c: [], d: null}}]", "labels: [&a {pairs: {a: b}}, *a]",
	}
	for _, odd := range []string{"on", "1.10", "1e3", "0o7", "~", "<<", "=", " a", "a ", "\na", " a\nb", "a \nb\n\n", "\ta\n", "a\r\nb", "\b", "é", "\u0085", "\u2028", `\u`, "2001-01-01", "# a"} {
		quoted := strconv.QuoteToASCII(odd)
		texts = append(texts, "patches: [{patch: "+quoted+"}]\nresources: ["+quoted+"]\ncommonLabels: {"+quoted+": "+quoted+"}")
	}
	eachSample(t, func(s sample) { texts = append(texts, s.kustomizations...) })
	taken := 0
	for _, text := range texts {
		var got, want types.Kustomization
		if decodeStrict(&got, []byte(text)) {
			taken++
			require.NoError(t, new(types.Kustomization).Unmarshal([]byte(text)), "a finding would be lost: %s", text)
			require.NoError(t, decodeAsFlux(&want, []byte(text)), text)
			require.Equal(t, want, got, text)
		}
	}
	require.Greater(t, taken, len(texts)/2)
}

func TestASnapshotHasTheNumbersThatJSONGets(t *testing.T) {
	for _, text := range []string{"0", "-0", "7", "-7", "007", "010", "+7", "1_000", "0x1f", "999999999999999999", "9223372036854775808", "!!int '7'"} {
		node := yaml.MustParse("n: " + text)
		want, err := node.MarshalJSON()
		require.NoError(t, err)
		got, err := json.Marshal(plain(node.YNode()))
		require.NoError(t, err)
		require.Equal(t, string(want), string(got))
	}
}
