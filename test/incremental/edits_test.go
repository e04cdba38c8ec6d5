package incremental_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/build"
	"github.com/sluice-gitops/sluice/store"
	"github.com/sluice-gitops/sluice/test/kit/sopstest"
	"github.com/sluice-gitops/sluice/test/kit/suite"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

var seeds = flag.Uint64("seeds", 40, "how many trees to generate")

const (
	// shortSeeds is for the race detector.
	shortSeeds = 4
	// commits is how many each tree gets.
	commits = 10
)

// tally counts how the commits went.
type tally struct{ reused, declined, failed int }

func TestRandomEdits(t *testing.T) {
	identity, master := sopstest.NewAgeKey(t)
	seal := func(password string) string {
		return sopstest.File(t, "password="+password+"\n", stages.FormatDotenv, master)
	}
	r, trees := newRig(t, identity), *seeds
	if suite.FewerSeeds() {
		trees = min(trees, shortSeeds)
	}
	var bases build.Bases // the trees share it, and name their folders alike
	var all tally
	for seed := range trees {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := &history{rig: r, bases: &bases, tally: &all, random: rand.New(rand.NewPCG(seed, 2)), seal: seal}
			h.play(t, treegen.Generate(seed))
		})
	}
	t.Logf("%+v, and %d bases taken over", all, bases.Taken())
	rounds := all.reused + all.declined
	require.Greater(t, all.reused, rounds/5, "too few renders were taken over")
	require.Greater(t, all.declined-all.failed, rounds/5, "too few commits changed a render")
	require.NotZero(t, all.failed)
	require.Greater(t, bases.Taken(), rounds/5, "too few bases were taken over")
}

// history is one tree's commits.
type history struct {
	*rig
	*tally
	bases  *build.Bases
	random *rand.Rand
	// seal returns an encrypted env file.
	seal func(password string) string
}

// commit is a tree, and whether its Kustomization decrypts.
type commit struct {
	tree     treegen.Tree
	decrypts bool
}

const sealedFile = "sealed/secret.env"

func (h *history) play(t *testing.T, tree treegen.Tree) {
	if h.random.IntN(3) == 0 {
		tree["vault/kustomization.yaml"] = "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nresources: [../sealed]\n"
		tree["sealed/kustomization.yaml"] = "secretGenerator: [{name: sealed, envs: [secret.env]}]\n"
		tree[sealedFile] = h.seal("the-first")
	}
	good := commit{tree, tree[sealedFile] != ""}
	first, _ := h.inputsOf(t, good)
	last := h.render(t, first, h.bases)
	for range commits {
		next, what := h.edit(good)
		t.Log(what)
		inputs, neighbour := h.inputsOf(t, next)
		if now := h.compare(t, last, inputs, neighbour); now.Outcome == store.Succeeded || last.Outcome != store.Succeeded {
			good, last = next, now
		} // else the commit is taken back, so that the next one has a render to take over
	}
}

func (h *history) edit(c commit) (_ commit, what string) {
	switch chance := h.random.IntN(8); {
	case c.tree[sealedFile] != "" && chance == 0:
		c.tree = maps.Clone(c.tree)
		c.tree[sealedFile], what = h.seal(fmt.Sprint("rotated-", h.random.Int())), "rotate the sealed Secret"
	case c.tree[sealedFile] != "" && chance == 1:
		c.decrypts, what = !c.decrypts, "switch decryption"
	default:
		c.tree, what = c.tree.Edit(h.random.Uint64())
	}
	return c, what
}

// inputsOf returns the inputs of the tree's Kustomization, and of a neighbour. That one
// has the same folders deeper down and after an object of its own, edits all, and has no key.
func (h *history) inputsOf(t *testing.T, c commit) (inputs, neighbour *stages.Payloads) {
	spec, tree := specOf(t, c.tree), maps.Clone(c.tree)
	tree["neighbour/kustomization.yaml"] = fmt.Sprintf("resources: [own.yaml, %s]\ncommonLabels: {app: neighbour}\nnameSuffix: -next\n", path.Join("..", spec.Kustomization.Path))
	tree["neighbour/own.yaml"] = "{apiVersion: v1, kind: ConfigMap, metadata: {name: neighbour}}"
	var next stages.Spec
	next.Kustomization.Path = "neighbour"
	if c.tree[sealedFile] != "" {
		spec.Kustomization.Components, next.Kustomization.Components = append(spec.Kustomization.Components, "../vault"), []string{"../vault"}
	}
	if c.decrypts {
		spec.Kustomization.Decryption = &kustomizev1.Decryption{Provider: "sops"}
	}
	inputs = h.inputs(t, tree, spec)
	return inputs, respecified(t, inputs, next)
}

// compare renders inputs cold, with shared bases, and by taking last over. It returns what a controller would go on with.
func (h *history) compare(t *testing.T, last store.Entry, inputs, neighbour *stages.Payloads) store.Entry {
	colds, warms := h.renderAtOnce(t, nil, inputs, neighbour), h.renderAtOnce(t, h.bases, inputs, neighbour)
	require.Equal(t, colds, warms, "shared bases must leave every payload as it is, and any error")
	cold, warm := colds[0], warms[0]
	plan, reusable, err := h.ReuseIfUnaffected(t.Context(), engine.Plan{Inputs: inputs}, last)
	reuse := plan.Inputs
	require.NoError(t, err)
	if !reusable {
		if h.declined++; cold.Outcome != store.Succeeded {
			h.failed++
		}
		return warm
	}
	h.reused++
	require.Equal(t, store.Succeeded, cold.Outcome, cold.Message)
	for slot, digest := range cold.Payloads {
		if stages.TraitsOf(slot).Has(stages.RenderOutput) || reuse.Digests[slot] != "" {
			require.Equal(t, digest, reuse.Digests[slot], slot)
		}
	}
	require.Equal(t, account(t, h.Payloads(cold)), account(t, reuse))
	return store.Entry{Event: store.Event{Outcome: store.Succeeded, Payloads: reuse.Digests}}
}
