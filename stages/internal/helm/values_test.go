package helm

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/chartutil"
	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v4/pkg/chart/common"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// Flux's function reads ConfigMaps through a client, which here only holds the texts.
func TestValuesMergeAsInFlux(t *testing.T) {
	documents := []string{"", "a: 1", "a: {b: 2, c: null}", "a: {b: {c: 3}}\nd: x", "list: [{name: a}, {name: b}]", "a: null", "list: []", "[1]"}
	paths := []string{"", "", "a", "a.b", `a\.b`, "list[1].value", "d.e"}
	singles := []string{"7", "true", "null", `"7"`, "a,b", "{x,y}", "two\nlines\n", ""}
	random, merged := rand.New(rand.NewPCG(1, 2)), 0
	pick := func(from []string) string { return from[random.IntN(len(from))] }
	for range 2000 {
		holder := &corev1.ConfigMap{Data: map[string]string{}}
		holder.Name, holder.Namespace = "values", "shop"
		var references []meta.ValuesReference
		r := &Release{}
		for i := range random.IntN(4) {
			reference := meta.ValuesReference{Kind: "ConfigMap", Name: holder.Name, ValuesKey: fmt.Sprint(i), TargetPath: pick(paths), Literal: random.IntN(4) == 0}
			text := pick(documents)
			if reference.TargetPath != "" {
				text = pick(singles)
			}
			holder.Data[reference.ValuesKey], references = text, append(references, reference)
			r.layers = append(r.layers, layer{name: reference.ValuesKey, text: text, reference: reference})
		}
		r.layers = append(r.layers, layer{name: inlineLayer, text: pick(documents[:len(documents)-1])})
		inline, err := common.ReadValues([]byte(r.layers[len(r.layers)-1].text))
		require.NoError(t, err)

		want, refusal := chartutil.ChartValuesFromReferences(t.Context(), logr.Discard(), fake.NewClientBuilder().WithObjects(holder).Build(), "shop", inline, references...)
		got, err := r.Values()
		if refusal != nil {
			require.Error(t, err, "%+v", r.layers)
			continue
		}
		require.NoError(t, err)
		require.Equal(t, want.AsMap(), got, "%+v", r.layers)
		supplied, err := r.Supplied()
		require.NoError(t, err)
		for _, value := range supplied {
			final, _ := jsondoc.ValueAt(got, value.Path)
			require.Equal(t, final, value.Value)
		}
		merged++
	}
	require.Greater(t, merged, 1000)
}

func TestVersionWithDigest(t *testing.T) {
	const digest = "sha256:0123456789abcdef"
	for revision, want := range map[string]string{
		"":                    "1.2.3 ",
		"1.2.3":               "1.2.3 ",
		"1.2.3@" + digest:     "1.2.3+0123456789ab " + digest,
		"1.2.3_b1@" + digest:  "1.2.3+0123456789ab " + digest,
		"latest@" + digest:    "1.2.3+0123456789ab latest@" + digest,
		digest:                "1.2.3+0123456789ab " + digest,
		"1.2.4@" + digest:     "artifact revision 1.2.4 does not match chart version 1.2.3",
		"latest@sha256:01234": "invalid artifact revision latest@sha256:01234",
	} {
		version, digest, err := versionWithDigest("1.2.3", revision)
		if err != nil {
			require.EqualError(t, err, want)
		} else {
			require.Equal(t, want, version+" "+digest)
		}
	}
}

func TestDefaultKubeVersionIsTheClients(t *testing.T) {
	selected, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Version}}", "k8s.io/client-go").Output()
	require.NoError(t, err)
	require.Equal(t, "v1."+strings.Split(string(selected), ".")[1]+".0", helmspec.DefaultKubeVersion)
}
