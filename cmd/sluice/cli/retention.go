package cli

import (
	"context"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/spf13/pflag"
	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/engine"
	"github.com/sluice-gitops/sluice/internal/history/retention"
	"github.com/sluice-gitops/sluice/store"
)

const (
	keptDay = 24 * time.Hour
	// maxKeepDays keeps the age within a time.Duration.
	maxKeepDays = 100_000
)

// policyFlags say which runs are kept.
type policyFlags struct{ days, runs int }

func (f *policyFlags) register(flags *pflag.FlagSet, defaults retention.Policy) {
	flags.IntVar(&f.days, "keep-days", int(defaults.Age/keptDay), "keep runs for `N` days; 0 for no limit")
	flags.IntVar(&f.runs, "keep-runs", defaults.Runs, "keep at most `N` runs of each object, quiet ones not counted; 0 for no limit")
}

func (f *policyFlags) check() error {
	switch {
	case f.days < 0 || f.days > maxKeepDays:
		return usagef("--keep-days: want 1 to %d, or 0 for no limit", maxKeepDays)
	case f.runs < 0:
		return usagef("--keep-runs: want 1 or more, or 0 for no limit")
	}
	return nil
}

func (f *policyFlags) policy() retention.Policy {
	return retention.Policy{Age: time.Duration(f.days) * keptDay, Runs: f.runs}
}

// retentionFlags are those of serve.
type retentionFlags struct {
	kept                    policyFlags
	trimEvery, collectEvery time.Duration
}

func (f *retentionFlags) register(flags *pflag.FlagSet) {
	f.kept.register(flags, retention.Policy{Age: retention.DefaultAge, Runs: retention.DefaultRuns})
	flags.DurationVar(&f.trimEvery, "trim-interval", 10*time.Minute, "how often old and quiet runs are dropped")
	flags.DurationVar(&f.collectEvery, "collect-interval", keptDay, "how often the whole log is read, to drop the payloads that it no longer needs")
}

func (f *retentionFlags) check() error {
	if f.trimEvery <= 0 || f.collectEvery <= 0 {
		return usagef("--trim-interval and --collect-interval must be positive")
	}
	return f.kept.check()
}

func (f *retentionFlags) add(mgr manager.Manager, runs *engine.Engine, logger *zap.Logger) error {
	keeper := &retention.Keeper{Engine: runs, Policy: f.kept.policy(), Gone: goneFrom(mgr.GetAPIReader())}
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		keeper.Run(ctx, f.trimEvery, f.collectEvery, logger)
		return nil
	}))
}

// applierKinds has the kinds whose runs apply, by name.
func applierKinds() map[string]schema.GroupVersionKind {
	return map[string]schema.GroupVersionKind{
		kustomizev1.KustomizationKind: kustomizev1.GroupVersion.WithKind(kustomizev1.KustomizationKind),
		helmv2.HelmReleaseKind:        helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind),
	}
}

// goneFrom says that an object is gone only if the API server does.
func goneFrom(cluster client.Reader) func(context.Context, bus.Key) (bool, error) {
	return func(ctx context.Context, key bus.Key) (bool, error) {
		if key.Cluster != store.LocalCluster {
			return false, nil
		}
		object := &metav1.PartialObjectMetadata{}
		object.SetGroupVersionKind(sourcev1.GroupVersion.WithKind(strings.TrimSuffix(key.Kind, store.MirrorSuffix)))
		if kind, applies := applierKinds()[key.Kind]; applies {
			object.SetGroupVersionKind(kind)
		}
		err := cluster.Get(ctx, client.ObjectKey{Namespace: key.Namespace, Name: key.Name}, object)
		if apimeta.IsNoMatchError(err) {
			return false, nil
		}
		return apierrors.IsNotFound(err), client.IgnoreNotFound(err)
	}
}
