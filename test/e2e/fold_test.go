package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/store"
)

var (
	foldSeed  = flag.Uint64("fold-seed", 1, "the seed of TestFoldsEqualTheLiveStatus")
	foldSteps = flag.Int("fold-steps", 14, "its number of commits")
)

// Each step makes a random commit, and may kill serve at a random stage of its
// run, so that every event so far is delivered again. Then the status is wiped.
func TestFoldsEqualTheLiveStatus(t *testing.T) {
	t.Parallel()
	own, random := ownCluster(t), rand.New(rand.NewPCG(*foldSeed, 0))
	own.run(t, "install")
	serve := func() { own.serve(t, "--data-dir", own.dataDir) }
	serve()
	team := newTeam(t, own, files{"app/c0.yaml": configMap("c0", "0")})
	team.create(kustomization("app", "wait: true"))
	team.awaitReady("app")

	for step := range *foldSteps {
		content := randomFolder(random, step)
		team.push(content, "app")
		if stage := []string{"", "start", "build", "postbuild", "gate", "apply"}[random.IntN(6)]; stage != "" {
			team.awaitStageOrFailure(stage)
			own.kill(t)
			forgetDeliveries(t, own.dataDir)
			serve()
		}
		live := team.awaitOutcome()
		if random.IntN(2) == 0 && live.Status.Deletions != nil && isTrue(live.Status.Conditions, meta.ReadyCondition) {
			live = team.approve("app")
		}
		team.patchStatus(team.kustomization("app"), "status: null")
		require.Equal(t, timeless(live), timeless(team.awaitOutcome()), "seed %d, step %d: %v", *foldSeed, step, content)
	}

	visited, err := bus.Visit(t.Context(), own.dataDir)
	must(t, err)
	defer visited.Close()
	recorded := map[string]bool{}
	for entry, err := range store.NewLog(visited).Events(t.Context(), bus.Key{}, 0) {
		must(t, err)
		require.False(t, recorded[entry.Run+entry.Stage], "run %s has two outcomes of %s", entry.Run, entry.Stage)
		recorded[entry.Run+entry.Stage] = true
	}
}

// randomFolder is a few objects, and now and then what fails the render or the apply.
func randomFolder(random *rand.Rand, step int) files {
	content := files{"app/README": fmt.Sprint(step)}
	for i := range 4 {
		if name := fmt.Sprint("c", i); random.IntN(2) == 0 {
			content["app/"+name+".yaml"] = configMap(name, fmt.Sprint(random.IntN(2)))
		}
	}
	switch random.IntN(6) {
	case 0:
		content["app/broken.yaml"] = "oops: ["
	case 1:
		content["app/refused.yaml"] = configMap("Not_A_Name", "1")
	}
	return content
}

// awaitStageOrFailure returns when the last commit's run has passed stage, or can no longer.
func (e *team) awaitStageOrFailure(stage string) {
	visited, err := bus.Visit(e.t.Context(), e.dataDir)
	must(e.t, err)
	defer visited.Close()
	log, key, reached := store.NewLog(visited), bus.Key{Kind: "Kustomization"}, make(chan struct{}, 1)
	check := func(entry store.Entry, _ error) {
		if entry.Revision == e.revision && (entry.Stage == stage || entry.Ended()) && len(reached) == 0 {
			reached <- struct{}{}
		}
	}
	stop, err := log.Follow(e.t.Context(), key, check)
	must(e.t, err)
	defer stop()
	if head, err := log.Head(e.t.Context(), key); err == nil && head.Revision == e.revision && head.Ended() {
		return
	}
	select {
	case <-reached:
	case <-patience(e.t).Done():
		e.t.Fatalf("the run never reached %s", stage)
	}
}

// forgetDeliveries removes the consumers' state, so the stages get the whole log again.
func forgetDeliveries(t *testing.T, dataDir string) {
	consumers, err := filepath.Glob(filepath.Join(dataDir, "jetstream", "*", "streams", "SLUICE_EVENTS", "obs", "stage-*"))
	must(t, err)
	require.NotEmpty(t, consumers)
	for _, consumer := range consumers {
		must(t, os.RemoveAll(consumer))
	}
}

func (e *team) awaitOutcome() *api.Kustomization {
	app := e.kustomization("app")
	e.await(app, func() bool {
		ready := condition(app.Status.Conditions, meta.ReadyCondition).Status
		return app.Status.LastAttemptedRevision == e.revision && (ready == metav1.ConditionTrue || ready == metav1.ConditionFalse)
	})
	return app
}

// timeless leaves out when the conditions changed, which is when they were written.
func timeless(k *api.Kustomization) api.KustomizationStatus {
	for i := range k.Status.Conditions {
		k.Status.Conditions[i].LastTransitionTime = metav1.Time{}
	}
	for i := range k.Status.Requests {
		k.Status.Requests[i].Time = ""
	}
	return k.Status
}
