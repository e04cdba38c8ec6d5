package history

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/target"
	"github.com/sluice-gitops/sluice/store"
)

// record is a run up to the event last, with its objects by name.
type record struct {
	*provenance.Run
	last     store.Entry
	payloads *stages.Payloads
	objects  map[item]*provenance.Object
	// deleters returns the files of the patches that deleted an object.
	deleters func() []string
}

func (h *History) read(ctx context.Context, last store.Entry) (*record, error) {
	run := &provenance.Run{ID: last.Run, Name: last.Object.Namespace + "/" + last.Object.Name}
	payloads := h.payloads(last)
	if err := run.Load(ctx, payloads); err != nil {
		return nil, fmt.Errorf("run %s: %w", last.Run, err)
	}
	if source := run.Spec.Kustomization.SourceRef; source.Name != "" {
		run.Source = kubeobj.ObjectName(source.Kind, cmp.Or(source.Namespace, last.Object.Namespace), source.Name)
	}
	if release := run.Spec.Release; release != nil {
		run.Source = helmspec.ChartSourceName(release.Spec, last.Object.Namespace)
	}
	if last.Object.Cluster != store.LocalCluster {
		run.Cluster = last.Object.Cluster
	}
	if member := run.Spec.Kustomization.Member; member != nil && last.Object.Kind == fleet.Kind { // a trial compares with the runs of its cluster
		run.Cluster = last.Object.Namespace + "/" + member.Cluster
	}
	if last.Outcome == store.Failed {
		run.SetFailure(last.Stage, last.Message)
	}
	r := &record{Run: run, last: last, payloads: payloads, objects: map[item]*provenance.Object{}, deleters: sync.OnceValue(run.DeletingPatchFiles)}
	for _, object := range slices.Concat(run.Rendered(), run.LivePatched()) {
		identity := object.Identity()
		name := identity.String()
		if run.IsRelease() { // apply names the object with the release's namespace, which its template may leave out
			name = kubeobj.ObjectName(object.Final.GetKind(), object.Namespace(), object.Final.GetName())
		}
		r.objects[item{Group: identity.ID.Group, Name: name, Live: object.Final == nil}] = object
	}
	return r, nil
}

// hash is a fingerprint of the run's version of an object. It is empty if the run lacks the object.
func (r *record) hash(object item) string {
	switch found := r.objects[object]; {
	case found == nil:
		return ""
	case object.Live:
		return fingerprint(found.LiveValues())
	default:
		return fingerprint(found.Final.Object)
	}
}

// target is [store.Event.Target], also for a run that was recorded without it.
func (r *record) target() string {
	if r.Spec.Release != nil {
		return target.NameOf(r.last.Object.Namespace, r.Spec.Release.Spec.KubeConfig)
	}
	if r.Spec.Kustomization.Member != nil {
		return ""
	}
	return target.NameOf(r.last.Object.Namespace, r.Spec.Kustomization.KubeConfig)
}
