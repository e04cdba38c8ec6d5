package release

import (
	"context"
	"errors"
	"fmt"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/helm"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
)

// rendered is a run's render in the form that Helm's install and upgrade take.
type rendered struct {
	config  *action.Configuration
	chart   *chart.Chart
	values  map[string]any
	objects manifest
	// templates are the chart's own, while Helm must not see them.
	templates []*common.File
}

// attempt installs or upgrades, and reports whether the run goes on.
func (r *reconciliation) attempt(ctx context.Context, which step) (more bool, err error) {
	if r.attempted {
		r.retryLater()
		return false, nil
	}
	answers, err := stages.AnswersSlot.Get(ctx, r.job.Payloads)
	if err != nil {
		return false, err
	}
	admitted, err := r.admittedSetting(ctx, answers)
	if err != nil {
		return false, err
	}
	if next := r.settingFor(which); next.Revision != admitted.Revision || next.Upgrade != admitted.Upgrade {
		r.next = helmspec.NextRender
		r.notes = append(r.notes, fmt.Sprintf("the render is for revision %d, and the next is %d", admitted.Revision, next.Revision))
		return false, nil
	}
	render, err := r.loadRender(ctx, answers)
	if err != nil {
		return false, err
	}
	kind := helmv2.ReleaseActionUpgrade
	run := r.upgrade
	if which == stepInstall {
		kind = helmv2.ReleaseActionInstall
		run = r.install
		if err := r.uninstallOrphans(ctx); err != nil {
			return false, err
		}
	}
	r.startAttempt(kind)
	r.attempted = true
	r.forced = false
	began := time.Now()
	made, failure, err := r.runAction(ctx, r.newMetadata(kind, r.desired.postRender, r.desired.objects), func() error {
		if err := r.applyCRDs(ctx, render.objects, r.crdPolicy(which)); err != nil {
			return fmt.Errorf("failed to apply CustomResourceDefinitions: %w", err)
		}
		return run(render)
	})
	if err != nil {
		return false, err
	}
	r.status.LastAttemptedReleaseActionDuration = &metav1.Duration{Duration: time.Since(began)}
	r.recordAttempt(made, failure)
	if made == nil {
		r.retryLater() // Helm has refused before it changed anything, so there is nothing to remediate
	}
	return made != nil, nil
}

// runAction runs a Helm action. It returns the revision that the action made, if any, and the action's failure.
//
// No action gets a context: Helm would return when the context ends, and keep writing in the background. Instead,
// its requests and waits fail, which ends the action.
func (r *reconciliation) runAction(ctx context.Context, metadata revisionMetadata, run func() error) (made *revision, failure, err error) {
	r.store.nextMetadata = metadata
	r.store.created = 0
	failure = run()
	if ctx.Err() != nil {
		return nil, nil, ctx.Err()
	}
	if err := r.store.read(); err != nil {
		return nil, nil, err
	}
	made = r.store.get(r.store.created)
	recorded := made != nil && made.succeeded()
	if failure == nil && !recorded {
		return nil, nil, fmt.Errorf("Helm has not recorded its %s of %s", metadata.action, r.store.name)
	}
	return made, failure, nil
}

func (r *reconciliation) loadRender(ctx context.Context, answers helmspec.Answers) (render rendered, err error) {
	render.config = r.configuration(ctx, r.store)
	render.config.Capabilities, err = helm.Capabilities(answers.Setting)
	if err != nil {
		return render, err
	}
	render.chart = r.desired.Chart()
	render.values, err = r.desired.Values()
	if err != nil {
		return render, err
	}
	render.objects, err = stages.ReadChartObjects(ctx, r.job.Payloads)
	if err == nil && r.isRollback() {
		err = render.forRollback(answers.Setting)
	}
	if err != nil {
		return render, err
	}
	notes, err := stages.NotesSlot.Get(ctx, r.job.Payloads)
	if err != nil && !errors.Is(err, stages.ErrEmptySlot) {
		return render, err
	}
	render.hideTemplates(notes)
	return render, nil
}

func (r *reconciliation) install(render rendered) error {
	spec := r.object.GetInstall()
	install := action.NewInstall(render.config)
	install.ReleaseName = r.desired.Name
	install.Namespace = r.desired.Namespace
	install.PostRenderer = &render
	install.SkipCRDs = true
	install.SkipSchemaValidation = true
	install.Timeout = spec.GetTimeout(r.object.GetTimeout()).Duration
	install.WaitStrategy = r.waitStrategy(spec.DisableWait)
	install.WaitForJobs = !spec.DisableWaitForJobs
	install.DisableHooks = spec.DisableHooks
	install.DisableOpenAPIValidation = spec.DisableOpenAPIValidation
	install.TakeOwnership = !spec.DisableTakeOwnership
	install.CreateNamespace = spec.CreateNamespace && r.object.Spec.TargetNamespace != ""
	resumes := r.store.last() != nil && r.store.last().interrupted()
	install.Replace = spec.Replace || resumes
	install.ServerSideApply = spec.ServerSideApply == nil || *spec.ServerSideApply
	install.ForceConflicts = install.ServerSideApply
	_, err := install.Run(render.chart, render.values)
	return err
}

func (r *reconciliation) upgrade(render rendered) error {
	spec := r.object.GetUpgrade()
	upgrade := action.NewUpgrade(render.config)
	upgrade.Namespace = r.desired.Namespace
	upgrade.MaxHistory = r.object.GetMaxHistory()
	upgrade.PostRenderer = &render
	upgrade.SkipSchemaValidation = true
	upgrade.Timeout = spec.GetTimeout(r.object.GetTimeout()).Duration
	upgrade.WaitStrategy = r.waitStrategy(spec.DisableWait)
	upgrade.WaitForJobs = !spec.DisableWaitForJobs
	upgrade.DisableHooks = spec.DisableHooks
	upgrade.DisableOpenAPIValidation = spec.DisableOpenAPIValidation
	upgrade.TakeOwnership = !spec.DisableTakeOwnership
	upgrade.ReuseValues = spec.PreserveValues && !r.isRollback()
	upgrade.ResetValues = !upgrade.ReuseValues
	upgrade.CleanupOnFail = spec.CleanupOnFail
	serverSide := appliesServerSide(spec.ServerSideApply, r.store.last())
	upgrade.ServerSideApply = fmt.Sprint(serverSide)
	upgrade.ForceConflicts = serverSide
	upgrade.ForceReplace = spec.Force && !serverSide
	_, err := upgrade.Run(r.desired.Name, render.chart, render.values)
	return err
}

// appliesServerSide resolves the mode auto, which follows an earlier revision.
func appliesServerSide(mode helmv2.ServerSideApplyMode, earlier *revision) bool {
	switch mode {
	case helmv2.ServerSideApplyEnabled:
		return true
	case helmv2.ServerSideApplyDisabled:
		return false
	}
	return earlier.ApplyMethod == string(releasev1.ApplyMethodServerSideApply)
}

func (r *reconciliation) startAttempt(kind helmv2.ReleaseAction) {
	r.status.LastAttemptedReleaseAction = kind
	r.removeConditions(helmv2.TestSuccessCondition, helmv2.RemediatedCondition)
	if kind == helmv2.ReleaseActionInstall {
		r.status.ClearHistory() // no rollback may reach back beyond an install
	}
}

// recordAttempt puts an install or upgrade in the status. An attempt uses up a retry only if it made a revision.
func (r *reconciliation) recordAttempt(made *revision, failure error) {
	kind := r.status.LastAttemptedReleaseAction
	snapshot := &helmv2.Snapshot{ChartName: r.desired.ChartName, ChartVersion: r.desired.Version, ConfigDigest: r.desired.valuesDigest, OCIDigest: r.desired.Digest}
	if made != nil {
		snapshot = r.addToHistory(made)
		r.refreshHistory()
	}
	if failure != nil {
		reason := helmv2.UpgradeFailedReason
		if kind == helmv2.ReleaseActionInstall {
			reason = helmv2.InstallFailedReason
		}
		r.reportFailure(helmv2.ReleasedCondition, reason, snapshot,
			fmt.Sprintf("Helm %s failed for release %s/%s with chart %s", kind, r.desired.Namespace, r.desired.Name, snapshot.VersionedChartName()), failure)
		if made != nil {
			r.object.GetActiveRemediation().IncrementFailureCount(r.object)
			r.trimHistory()
		}
		return
	}
	reason, message := releasedBy(kind, snapshot)
	r.reportSuccess(helmv2.ReleasedCondition, reason, snapshot, message)
	if r.object.GetTest().Enable {
		r.setCondition(helmv2.TestSuccessCondition, metav1.ConditionUnknown, awaitingTestsReason, fmt.Sprintf("Helm %s is awaiting tests", describeRelease(snapshot)))
	}
	if r.object.GetActiveRetry(false) != nil {
		r.status.ClearFailures()
	}
}

func releasedBy(kind helmv2.ReleaseAction, snapshot *helmv2.Snapshot) (reason, message string) {
	if kind == helmv2.ReleaseActionInstall {
		return helmv2.InstallSucceededReason, "Helm install succeeded for " + describeRelease(snapshot)
	}
	return helmv2.UpgradeSucceededReason, "Helm upgrade succeeded for " + describeRelease(snapshot)
}
