package kustomize

import (
	"encoding/json"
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
