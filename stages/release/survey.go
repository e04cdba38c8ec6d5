package release

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/release/common"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/helm"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// Survey returns the cluster's half of the lookup stage. It reads as the release's user, and writes nothing to the
// cluster. It fills [stages.ForecastSlot].
func Survey(targets *target.Resolver, charts *helm.Charts) func(context.Context, *stages.Job) (helmspec.Setting, helmspec.LookupFunc, error) {
	return func(ctx context.Context, job *stages.Job) (helmspec.Setting, helmspec.LookupFunc, error) {
		r, err := newSurvey(ctx, targets, charts, job)
		if err != nil {
			return helmspec.Setting{}, nil, err
		}
		setting, pending, err := r.survey(ctx)
		if err != nil {
			err = errors.New("Could not determine release state: " + r.redact(err.Error()))
			return setting, nil, stages.Fail(stateErrorReason, err)
		}
		return setting, r.cluster.lookup(pending), nil
	}
}

func newSurvey(ctx context.Context, targets *target.Resolver, charts *helm.Charts, job *stages.Job) (*reconciliation, error) {
	live := &api.HelmRelease{}
	if err := targets.Own().Client.Get(ctx, client.ObjectKey{Namespace: job.Namespace, Name: job.Name}, live); apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("%w: the HelmRelease is gone", stages.ErrSuperseded)
	} else if err != nil {
		return nil, fmt.Errorf("reading the HelmRelease: %w", err)
	}
	r, err := newReconciliation(ctx, targets, charts, job, live.Flux(), false)
	if err != nil {
		return nil, err
	}
	r.object.Spec = *r.desired.spec() // use the run's spec, since the live spec may name another user by now
	cluster, err := targets.ForRelease(ctx, job.Namespace, &r.object.Spec)
	if errors.As(err, new(*target.Error)) {
		return nil, stages.Fail(helmspec.UnusableTargetReason, err)
	} else if err != nil {
		return nil, err
	}
	r.cluster, err = connect(ctx, cluster, denyWrites)
	return r, err
}

// survey returns the setting for the render, and the kinds that the chart's CRDs will add before Flux would
// template the chart.
func (r *reconciliation) survey(ctx context.Context) (setting helmspec.Setting, pending []schema.GroupVersionKind, err error) {
	predicted, err := r.predict(ctx)
	if err != nil {
		return setting, nil, err
	}
	next := predicted.step
	setting = r.deployedSetting()
	if next != stepInSync {
		setting = r.settingFor(next)
	}
	forecast, err := r.forecast(ctx, predicted)
	if err == nil {
		forecast.Due = next != stepInSync
		forecast.Revision = setting.Revision
		forecast.Upgrade = setting.Upgrade
		err = stages.ForecastSlot.Put(ctx, r.job.Payloads, forecast)
	}
	if err != nil {
		return setting, nil, err
	}
	version, err := r.cluster.discovery.ServerVersion()
	if err != nil {
		return setting, nil, fmt.Errorf("could not get server version from Kubernetes: %w", err)
	}
	setting.KubeVersion = version.GitVersion
	setting.APIVersions, err = action.GetVersionSet(r.cluster.discovery)
	if err != nil {
		return setting, nil, err
	}
	if setting.Upgrade && r.object.GetUpgrade().PreserveValues {
		setting.Preserved, err = r.store.preserved()
		if err != nil {
			return setting, nil, err
		}
	}
	if next != stepInSync {
		pending = r.pendingKinds(setting, r.crdPolicy(next))
	}
	for _, kind := range pending {
		setting.APIVersions = append(setting.APIVersions, kind.GroupVersion().String(), apiOf(kind))
	}
	setting.APIVersions = slices.Compact(slices.Sorted(slices.Values(setting.APIVersions)))
	return setting, pending, nil
}

func (r *reconciliation) predict(ctx context.Context) (next prediction, err error) {
	if err := r.openDesired(); err != nil {
		return next, err
	}
	if r.targetChanged() {
		next.former, err = r.openPrevious(ctx)
		if err != nil {
			return next, err
		}
		if next.former != nil && next.former.namespace == r.store.namespace && next.former.name == r.store.name {
			next.step = stepInstall
			return next, nil
		}
		r.clearReleaseStatus()
	}
	r.initStatus()
	next.step = r.predictStep()
	return next, nil
}

// predictStep returns the attempt that the apply stage will make, or stepInSync if the deployed revision stays.
func (r *reconciliation) predictStep() step {
	next := r.decide()
	last := r.store.last()
	switch {
	case next == stepInSync, next == stepTest, next == stepCheckPostRender:
		return stepInSync
	case last == nil || last.is(common.StatusUninstalled), next == stepInstall, last.is(common.StatusUninstalling), next == stepUninstall:
		return stepInstall
	case next == stepUnlock:
		return r.resumeStep(last)
	}
	return stepUpgrade
}

// deployedSetting is what the newest revision was templated with.
func (r *reconciliation) deployedSetting() helmspec.Setting {
	if last := r.store.last(); last != nil && last.Version > 1 && last.Info.Description != "Install complete" {
		return helmspec.Setting{Revision: last.Version, Upgrade: true}
	}
	return r.settingFor(stepInstall)
}

// preserved returns the values that Helm's upgrade reuses.
func (s *store) preserved() (*helmspec.PreservedValues, error) {
	from := s.current()
	computed, err := util.CoalesceValues(from.Chart, from.Config)
	if err != nil {
		return nil, err
	}
	var values helmspec.PreservedValues
	values.Supplied, err = json.Marshal(from.Config)
	if err == nil {
		values.Computed, err = json.Marshal(computed)
	}
	return &values, err
}

func apiOf(kind schema.GroupVersionKind) string {
	return kind.GroupVersion().String() + "/" + kind.Kind
}

// pendingKinds returns the kinds that the chart's CRDs will add. It returns none for a broken chart, which the
// build stage reports.
func (r *reconciliation) pendingKinds(setting helmspec.Setting, policy helmv2.CRDsPolicy) (pending []schema.GroupVersionKind) {
	values, err := r.desired.Values()
	if err != nil || policy == helmv2.Skip {
		return nil
	}
	prepared, err := r.desired.Prepare(setting, values)
	if err != nil {
		return nil
	}
	for _, text := range prepared.CRDFiles() {
		crds, _ := readObjects(text)
		for _, crd := range crds {
			for _, kind := range servedBy(crd) {
				hasKind := func(api string) bool { // in any version
					return strings.HasPrefix(api, kind.Group+"/") && strings.HasSuffix(api, "/"+kind.Kind)
				}
				willBeApplied := policy == helmv2.CreateReplace || !slices.ContainsFunc(setting.APIVersions, hasKind)
				if willBeApplied && !slices.Contains(setting.APIVersions, apiOf(kind)) {
					pending = append(pending, kind)
				}
			}
		}
	}
	return pending
}
