package release

import (
	"context"
	"fmt"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/action"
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
	if next := r.settingFor(which); next.Revision != answers.Setting.Revision || next.Upgrade != answers.Setting.Upgrade {
		r.next = helmspec.NextRender
		r.notes = append(r.notes, fmt.Sprintf("the render is for revision %d, and the next is %d", answers.Setting.Revision, next.Revision))
		return false, nil
	}
	render, err := r.loadRender(ctx, answers)
	if err != nil {
		return false, err
	}
	kind, run := helmv2.ReleaseActionUpgrade, r.upgrade
	if which == stepInstall {
		kind, run = helmv2.ReleaseActionInstall, r.install
		if err := r.uninstallStrays(ctx); err != nil {
			return false, err
		}
	}
	r.startAttempt(kind)
	r.attempted, r.forced = true, false
	began := time.Now()
	made, failure, err := r.perform(ctx, r.newMark(kind, r.want.shape), func() error {
		if err := r.applyCRDs(ctx, render.objects, r.crdPolicy(which)); err != nil {
			return fmt.Errorf("failed to apply CustomResourceDefinitions: %w", err)
		}
		return run(render)
	})
	if err != nil {
		return false, err
	}
	r.status.LastAttemptedReleaseActionDuration = &metav1.Duration{Duration: time.Since(began)}
	if r.recordAttempt(made, failure); made == nil {
		r.retryLater() // Helm has refused before it changed anything, so there is nothing to remediate
	}
	return made != nil, nil
}

// perform runs one of Helm's actions. It returns the revision that it made, if any, and why it failed.
//
// No action gets a context: Helm would return once that ends, and go on writing in the background.
// Its requests and waits fail instead, so that it ends by itself.
func (r *reconciliation) perform(ctx context.Context, with mark, run func() error) (made *revision, failure, err error) {
	r.store.next, r.store.created = with, 0
	if failure = run(); ctx.Err() != nil {
		return nil, nil, ctx.Err()
	}
	if err := r.store.read(); err != nil {
		return nil, nil, err
	}
	if made = r.store.get(r.store.created); failure == nil && (made == nil || !made.succeeded()) {
		return nil, nil, fmt.Errorf("Helm has not recorded its %s of %s", with.action, r.store.name)
	}
	return made, failure, nil
}

func (r *reconciliation) loadRender(ctx context.Context, answers helmspec.Answers) (render rendered, err error) {
	render.config = r.configuration(ctx, r.store)
	render.config.CustomTemplateFuncs = helm.Playback(answers).Functions()
	if render.config.Capabilities, err = helm.Capabilities(answers.Setting); err != nil {
		return render, err
	}
	if render.chart, err = r.want.Chart(); err != nil {
		return render, err
	}
	if render.values, err = r.want.Values(); err != nil {
		return render, err
	}
	render.objects, err = stages.ReadChartObjects(ctx, r.job.Payloads)
	return render, err
}

func (r *reconciliation) install(render rendered) error {
	spec, install := r.object.GetInstall(), action.NewInstall(render.config)
	install.ReleaseName, install.Namespace = r.want.Name, r.want.Namespace
	install.PostRenderer, install.SkipCRDs, install.SkipSchemaValidation = render.objects, true, true
	install.Timeout = spec.GetTimeout(r.object.GetTimeout()).Duration
	install.WaitStrategy, install.WaitForJobs = r.waitStrategy(spec.DisableWait), !spec.DisableWaitForJobs
	install.DisableHooks, install.DisableOpenAPIValidation, install.TakeOwnership = spec.DisableHooks, spec.DisableOpenAPIValidation, !spec.DisableTakeOwnership
	install.CreateNamespace = spec.CreateNamespace && r.object.Spec.TargetNamespace != ""
	install.Replace = spec.Replace || r.store.last() != nil && r.store.last().interrupted()
	install.ServerSideApply = spec.ServerSideApply == nil || *spec.ServerSideApply
	install.ForceConflicts = install.ServerSideApply
	_, err := install.Run(render.chart, render.values)
	return err
}

func (r *reconciliation) upgrade(render rendered) error {
	spec, upgrade := r.object.GetUpgrade(), action.NewUpgrade(render.config)
	upgrade.Namespace, upgrade.MaxHistory = r.want.Namespace, r.object.GetMaxHistory()
	upgrade.PostRenderer, upgrade.SkipSchemaValidation = render.objects, true
	upgrade.Timeout = spec.GetTimeout(r.object.GetTimeout()).Duration
	upgrade.WaitStrategy, upgrade.WaitForJobs = r.waitStrategy(spec.DisableWait), !spec.DisableWaitForJobs
	upgrade.DisableHooks, upgrade.DisableOpenAPIValidation, upgrade.TakeOwnership = spec.DisableHooks, spec.DisableOpenAPIValidation, !spec.DisableTakeOwnership
	upgrade.ReuseValues, upgrade.ResetValues, upgrade.CleanupOnFail = spec.PreserveValues, !spec.PreserveValues, spec.CleanupOnFail
	serverSide := appliesServerSide(spec.ServerSideApply, r.store.last())
	upgrade.ServerSideApply, upgrade.ForceConflicts, upgrade.ForceReplace = fmt.Sprint(serverSide), serverSide, spec.Force && !serverSide
	_, err := upgrade.Run(r.want.Name, render.chart, render.values)
	return err
}

// appliesServerSide resolves the mode auto, which follows an earlier revision.
func appliesServerSide(mode helmv2.ServerSideApplyMode, earlier *revision) bool {
	return mode == helmv2.ServerSideApplyEnabled || mode != helmv2.ServerSideApplyDisabled && earlier.ApplyMethod == string(releasev1.ApplyMethodServerSideApply)
}

func (r *reconciliation) startAttempt(kind helmv2.ReleaseAction) {
	r.status.LastAttemptedReleaseAction = kind
	r.remove(helmv2.TestSuccessCondition, helmv2.RemediatedCondition)
	if kind == helmv2.ReleaseActionInstall {
		r.status.ClearHistory() // no rollback may reach back beyond an install
	}
}

// recordAttempt puts an install or upgrade in the status. Only one that made a revision uses up a retry.
func (r *reconciliation) recordAttempt(made *revision, failure error) {
	kind := r.status.LastAttemptedReleaseAction
	snapshot := &helmv2.Snapshot{ChartName: r.want.ChartName, ChartVersion: r.want.Version, ConfigDigest: r.want.valuesDigest, OCIDigest: r.want.Digest}
	if made != nil {
		snapshot = r.remember(made)
		r.refreshHistory()
	}
	if failure != nil {
		reason := helmv2.UpgradeFailedReason
		if kind == helmv2.ReleaseActionInstall {
			reason = helmv2.InstallFailedReason
		}
		r.reportFailure(helmv2.ReleasedCondition, reason, snapshot,
			fmt.Sprintf("Helm %s failed for release %s/%s with chart %s", kind, r.want.Namespace, r.want.Name, snapshot.VersionedChartName()), failure)
		if made != nil {
			r.object.GetActiveRemediation().IncrementFailureCount(r.object)
			r.trimHistory()
		}
		return
	}
	reason, message := releasedBy(kind, snapshot)
	r.reportSuccess(helmv2.ReleasedCondition, reason, snapshot, message)
	if r.object.GetTest().Enable {
		r.set(helmv2.TestSuccessCondition, metav1.ConditionUnknown, awaitingTestsReason, fmt.Sprintf("Helm %s is awaiting tests", named(snapshot)))
	}
	if r.object.GetActiveRetry(false) != nil {
		r.status.ClearFailures()
	}
}

func releasedBy(kind helmv2.ReleaseAction, snapshot *helmv2.Snapshot) (reason, message string) {
	if kind == helmv2.ReleaseActionInstall {
		return helmv2.InstallSucceededReason, "Helm install succeeded for " + named(snapshot)
	}
	return helmv2.UpgradeSucceededReason, "Helm upgrade succeeded for " + named(snapshot)
}
