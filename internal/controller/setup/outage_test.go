package setup

import (
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
	fleetv1 "github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller"
)

func TestWhichStatusesMustShowAnOutage(t *testing.T) {
	failed := &sourcev1.GitRepository{}
	controller.ConditionsOf(failed).MarkFailed(meta.FailedReason, "no such branch")
	deleted := metav1.ObjectMeta{DeletionTimestamp: new(metav1.Now())}
	for name, test := range map[string]struct {
		object controller.Object
		scope  controller.Scope
		want   bool
	}{
		"a Kustomization":            {object: &api.Kustomization{}, want: true},
		"a Fleet":                    {object: &fleetv1.Fleet{}, want: true},
		"a deleted Fleet":            {object: &fleetv1.Fleet{ObjectMeta: deleted}},
		"a source":                   {object: &sourcev1.GitRepository{}, want: true},
		"a source that has failed":   {object: failed},
		"a suspended source":         {object: &sourcev1.Bucket{Spec: sourcev1.BucketSpec{Suspend: true}}},
		"a source that Flux fetches": {object: &sourcev1.GitRepository{}, scope: controller.Scope{FluxSources: true}},
		"a repository with no runs":  {object: &sourcev1.HelmRepository{Spec: sourcev1.HelmRepositorySpec{Type: sourcev1.HelmRepositoryTypeOCI}}},
	} {
		t.Run(name, func(t *testing.T) { require.Equal(t, test.want, hidesOutage(test.scope, test.object)) })
	}
}
