package incremental_test

import (
	"fmt"
	"strings"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/build"
	"github.com/sluice-gitops/sluice/store"
	"github.com/sluice-gitops/sluice/test/kit/sopstest"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

// taken renders inputs, and returns how many of their bases it took over.
func (r *rig) taken(t *testing.T, inputs *stages.Payloads, bases *build.Bases) int {
	t.Helper()
	before := bases.Taken()
	last := r.render(t, inputs, bases)
	require.Equal(t, store.Succeeded, last.Outcome, last.Message)
	return bases.Taken() - before
}

func TestABaseWithADecryptedFileIsNotKept(t *testing.T) {
	identity, master := sopstest.NewAgeKey(t)
	r, spec := newRig(t, identity), at("app")
	spec.Kustomization.Decryption = &kustomizev1.Decryption{Provider: "sops"}
	for content, want := range map[string]int{"password=open\n": 1, sopstest.File(t, "password=sealed\n", stages.FormatDotenv, master): 0} {
		bases, inputs := &build.Bases{}, r.inputs(t, treegen.Tree{
			"app/kustomization.yaml":   "resources: [../outer]\n",
			"outer/kustomization.yaml": "resources: [../inner]\n",
			"inner/kustomization.yaml": "secretGenerator: [{name: db, envs: [db.env]}]\n",
			"inner/db.env":             content,
		}, spec)
		require.Zero(t, r.taken(t, inputs, bases))
		require.Equal(t, want, r.taken(t, inputs, bases), content)
	}
}

func TestTheOldestBasesGiveWay(t *testing.T) {
	const count = 10 // each holds its text twice, so together they are over the bound
	r, bases := newRig(t, ""), &build.Bases{}
	tree := treegen.Tree{"large.yaml": object + "data: {text: " + strings.Repeat("x", 1<<20) + "}\n"}
	for i := range count {
		tree[fmt.Sprintf("app%d/kustomization.yaml", i)] = fmt.Sprintf("resources: [../base%d]\n", i)
		tree[fmt.Sprintf("base%d/kustomization.yaml", i)] = "resources: [../large.yaml]\n"
	}
	inputs := r.inputs(t, tree, at("app0"))
	source, err := stages.SourceSlot.Get(t.Context(), inputs)
	require.NoError(t, err)
	stages.TreeSlot.Refer(inputs, source.Artifact.Tree)
	buildApp := func(i int) {
		_, err := build.Stage{Bases: bases}.Run(t.Context(), &stages.Job{Payloads: respecified(t, inputs, at(fmt.Sprint("app", i)))})
		require.NoError(t, err)
	}
	for i := range count {
		buildApp(i)
	}
	buildApp(0)
	require.Zero(t, bases.Taken())
	buildApp(count - 1)
	require.Equal(t, 1, bases.Taken())
}

func TestASharedBaseIsStillACycleBelowItself(t *testing.T) {
	r, bases := newRig(t, ""), &build.Bases{}
	tree := treegen.Tree{
		"app/kustomization.yaml":        "resources: [../base]\n",
		"base/kustomization.yaml":       "resources: [../team]\n",
		"team/kustomization.yaml":       "resources: [web.yaml]\n",
		"team/web.yaml":                 object,
		"team/inner/kustomization.yaml": "resources: [../../base]\n",
	}
	require.Equal(t, store.Succeeded, r.render(t, r.inputs(t, tree, at("app")), bases).Outcome)
	inputs := r.inputs(t, tree, at("team/inner"))
	warm := r.render(t, inputs, bases)
	require.Contains(t, warm.Message, "cycle")
	require.Equal(t, r.render(t, inputs, nil), warm)
}
