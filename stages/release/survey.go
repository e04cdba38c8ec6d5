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
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/target"
)

// Survey returns the cluster's half of the lookup stage. It reads as the release's user, and writes nothing.
func Survey(targets *target.Resolver) func(context.Context, *stages.Job) (helmspec.Setting, helmspec.LookupFunc, error) {
	return func(ctx context.Context, job *stages.Job) (helmspec.Setting, helmspec.LookupFunc, error) {
		r, err := newSurvey(ctx, targets, job)
		if err != nil {
			return helmspec.Setting{}, nil, err
		}
		setting, coming, err := r.survey()
		if err != nil {
			err = errors.New("Could not determine release state: " + r.mask(err.Error()))
			return setting, nil, stages.Fail(stateErrorReason, err)
		}
		return setting, r.cluster.lookup(coming), nil
	}
}

func newSurvey(ctx context.Context, targets *target.Resolver, job *stages.Job) (*reconciliation, error) {
	live := &api.HelmRelease{}
	if err := targets.Own().Client.Get(ctx, client.ObjectKey{Namespace: job.Namespace, Name: job.Name}, live); apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("%w: the HelmRelease is gone", stages.ErrSuperseded)
	} else if err != nil {
		return nil, fmt.Errorf("reading the HelmRelease: %w", err)
	}
	r, err := newReconciliation(ctx, job, live.Flux(), false)
	if err != nil {
		return nil, err
	}
	r.object.Spec = *r.want.spec() // the live one may have gone on to another user
	cluster, err := targets.ForRelease(ctx, job.Namespace, &r.object.Spec)
	if errors.As(err, new(*target.Error)) {
		return nil, stages.Fail(helmspec.UnusableTargetReason, err)
	} else if err != nil {
		return nil, err
	}
	r.cluster, err = connect(ctx, cluster, permitNothing)
	return r, err
}

// survey also returns the kinds that the chart's CRDs will have added by the time that Flux would template it.
func (r *reconciliation) survey() (setting helmspec.Setting, coming []schema.GroupVersionKind, err error) {
	next, err := r.foresee()
	if err != nil {
		return setting, nil, err
	}
	if setting = r.deployedSetting(); next != stepSettle {
		setting = r.settingFor(next)
	}
	version, err := r.cluster.discovery.ServerVersion()
	if err != nil {
		return setting, nil, fmt.Errorf("could not get server version from Kubernetes: %w", err)
	}
	setting.KubeVersion = version.GitVersion
	if setting.APIVersions, err = action.GetVersionSet(r.cluster.discovery); err != nil {
		return setting, nil, err
	}
	if setting.Upgrade && r.object.GetUpgrade().PreserveValues {
		if setting.Preserved, err = r.store.preserved(); err != nil {
			return setting, nil, err
		}
	}
	if next != stepSettle {
		coming = r.comingKinds(setting, r.crdPolicy(next))
	}
	for _, kind := range coming {
		setting.APIVersions = append(setting.APIVersions, kind.GroupVersion().String(), apiOf(kind))
	}
	setting.APIVersions = slices.Compact(slices.Sorted(slices.Values(setting.APIVersions)))
	return setting, coming, nil
}

// foresee returns the attempt that apply will come to, or stepSettle if the deployed revision stays.
func (r *reconciliation) foresee() (step, error) {
	if err := r.openWanted(); err != nil {
		return 0, err
	}
	if r.moved() {
		former, err := r.openFormer()
		if err != nil {
			return 0, err
		}
		if former != nil && former.namespace == r.store.namespace && former.name == r.store.name {
			return stepInstall, nil
		}
		r.forgetRelease()
	}
	r.begin()
	switch next, last := r.decide(), r.store.last(); {
	case next == stepSettle, next == stepTest, next == stepExamine:
		return stepSettle, nil
	case last == nil || last.is(common.StatusUninstalled), next == stepInstall, last.is(common.StatusUninstalling), next == stepUninstall:
		return stepInstall, nil
	case next == stepUnlock:
		return r.resumption(last), nil
	}
	return stepUpgrade, nil
}

// deployedSetting is what the newest revision was templated with.
func (r *reconciliation) deployedSetting() helmspec.Setting {
	if last := r.store.last(); last != nil && last.Version > 1 && last.Info.Description != "Install complete" {
		return helmspec.Setting{Revision: last.Version, Upgrade: true}
	}
	return r.settingFor(stepInstall)
}

// preserved returns the values that Helm's upgrade reuses: those of the deployed revision, or else of the newest.
func (s *store) preserved() (*helmspec.PreservedValues, error) {
	from := s.last()
	for _, stored := range s.revisions {
		if stored.is(common.StatusDeployed) {
			from = stored
		}
	}
	computed, err := util.CoalesceValues(from.Chart, from.Config)
	if err != nil {
		return nil, err
	}
	var values helmspec.PreservedValues
	if values.Supplied, err = json.Marshal(from.Config); err == nil {
		values.Computed, err = json.Marshal(computed)
	}
	return &values, err
}

func apiOf(kind schema.GroupVersionKind) string {
	return kind.GroupVersion().String() + "/" + kind.Kind
}

// comingKinds returns none for a chart that is broken, which build reports.
func (r *reconciliation) comingKinds(setting helmspec.Setting, policy helmv2.CRDsPolicy) (coming []schema.GroupVersionKind) {
	values, err := r.want.Values()
	if err != nil || policy == helmv2.Skip {
		return nil
	}
	prepared, err := r.want.Prepare(setting, values)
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
				if !slices.Contains(setting.APIVersions, apiOf(kind)) && (policy == helmv2.CreateReplace || !slices.ContainsFunc(setting.APIVersions, hasKind)) {
					coming = append(coming, kind)
				}
			}
		}
	}
	return coming
}
