package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/action"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// test runs the test hooks, and reports whether the run goes on.
func (r *reconciliation) test(ctx context.Context) (more bool, err error) {
	if r.tested {
		return false, nil
	}
	r.tested = true
	r.markReleased()
	spec := r.object.GetTest()
	tests := action.NewReleaseTesting(r.configuration(ctx, r.store))
	tests.Namespace = r.desired.Namespace
	tests.Timeout = spec.GetTimeout(r.object.GetTimeout()).Duration
	tests.Filters = r.testFilters()

	// While tests run, Helm's record lacks the hooks that a filter leaves out. A crash would lose them for good.
	r.store.readOnly = true
	began := time.Now()
	record, cleanUp, failure := tests.Run(r.desired.Name)
	failure = cmp.Or(failure, cleanUp())
	r.store.readOnly = false
	if ctx.Err() != nil {
		return false, ctx.Err()
	}
	tested := asRevision(record)
	if tested == nil {
		return false, failure
	}
	for _, hook := range r.selectedTests(tested) {
		if hook.LastRun.StartedAt.Before(began) {
			hook.LastRun = releasev1.HookExecution{} // the hook did not run this time, so its result is stale
		}
	}
	if err := r.store.write(tested); err != nil {
		return false, err
	}
	if !isSnapshotOf(r.status.History.Latest(), r.store.last()) {
		return false, errors.New("another client has changed the release during its tests")
	}
	r.refreshHistory()
	complete := r.copyTestResults(r.store.last())
	r.recordTests(failure)
	return complete, nil
}

func (r *reconciliation) testFilters() map[string][]string {
	filters := map[string][]string{}
	for _, filter := range r.object.GetTest().GetFilters() {
		key := action.IncludeNameFilter
		if filter.Exclude {
			key = action.ExcludeNameFilter
		}
		filters[key] = append(filters[key], filter.Name)
	}
	return filters
}

func (r *reconciliation) selectedTests(stored *revision) []*releasev1.Hook {
	filters := r.testFilters()
	included := filters[action.IncludeNameFilter]
	excluded := filters[action.ExcludeNameFilter]
	return slices.DeleteFunc(slices.Clone(stored.Hooks), func(hook *releasev1.Hook) bool {
		isIncluded := len(included) == 0 || slices.Contains(included, hook.Name)
		return !isTest(hook) || !isIncluded || slices.Contains(excluded, hook.Name)
	})
}

// copyTestResults copies the test results in a record to the newest snapshot, if tests are enabled and have
// finished. It reports whether it did.
func (r *reconciliation) copyTestResults(stored *revision) bool {
	results := map[string]*helmv2.TestHookStatus{}
	for _, hook := range r.selectedTests(stored) {
		run := hook.LastRun
		results[hook.Name] = &helmv2.TestHookStatus{LastStarted: metav1.NewTime(run.StartedAt), LastCompleted: metav1.NewTime(run.CompletedAt), Phase: run.Phase.String()}
	}
	ended := r.object.GetTest().Enable && (&helmv2.Snapshot{TestHooks: &results}).HasBeenTested()
	if ended {
		r.status.History.Latest().SetTestHooks(results)
	}
	return ended
}

func (r *reconciliation) recordTests(failure error) {
	latest := r.status.History.Latest()
	if failure == nil && hasFailedTest(latest) { // an earlier delivery ran them
		failed := maps.Clone(latest.GetTestHooks())
		maps.DeleteFunc(failed, func(_ string, test *helmv2.TestHookStatus) bool {
			return test.Phase != releasev1.HookPhaseFailed.String()
		})
		failure = fmt.Errorf("hook %s failed", strings.Join(slices.Sorted(maps.Keys(failed)), ", "))
	}
	if failure == nil {
		r.reportSuccess(helmv2.TestSuccessCondition, helmv2.TestSucceededReason, latest, testsPassed(latest))
		return
	}
	r.reportFailure(helmv2.TestSuccessCondition, helmv2.TestFailedReason, latest, "Helm test failed for "+describeRelease(latest), failure)
	if r.hasBlockingTestFailure(latest) {
		r.object.GetActiveRemediation().IncrementFailureCount(r.object)
	}
}

func testsPassed(snapshot *helmv2.Snapshot) string {
	outcome := "no test hooks"
	if count := len(snapshot.GetTestHooks()); count > 0 {
		outcome = phrase.Count(count, "test hook", "test hooks") + " completed successfully"
	}
	return fmt.Sprintf("Helm test succeeded for %s: %s", describeRelease(snapshot), outcome)
}
