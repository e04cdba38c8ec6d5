package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/store"
)

// subject is the Kustomization or HelmRelease that approve or rollback acts on.
type subject struct {
	annotator[controller.Object]
	// name is how the command line names the object.
	name string
	// run is set if the command line named one of the object's runs.
	run store.Run
}

// findSubject reads the object that text names, as [KIND/]NAMESPACE/NAME or by the id of one of its runs.
// Without a kind, it takes a HelmRelease only if there is no such Kustomization.
func (f *storeFlags) findSubject(ctx context.Context, text string) (subject, error) {
	kinds := []string{kustomizev1.KustomizationKind, helmv2.HelmReleaseKind}
	switch parts := strings.Split(text, "/"); {
	case len(parts) == 2:
		found, err := readSubject(ctx, controller.NewRef(kinds[0], parts[0], parts[1]))
		if apierrors.IsNotFound(err) {
			if release, releaseErr := readSubject(ctx, controller.NewRef(kinds[1], parts[0], parts[1])); releaseErr == nil {
				return release, nil
			}
		}
		return found, err
	case len(parts) == 3 && slices.Contains(kinds, parts[0]):
		return readSubject(ctx, controller.NewRef(parts[0], parts[1], parts[2]))
	case len(parts) > 1 || strings.IndexAny(text, "0123456789") != 0:
		return subject{}, usagef("%q is neither NAMESPACE/NAME nor the id of a run", text)
	}
	events, err := f.visit(ctx)
	if err != nil {
		return subject{}, err
	}
	defer events.Close()
	run, err := store.NewLog(events).Run(ctx, text)
	if err != nil {
		return subject{}, err
	}
	object := run.First().Object
	if !slices.Contains(kinds, object.Kind) {
		return subject{}, fmt.Errorf("run %s is of %s, not of a Kustomization or a HelmRelease", run.First().Run, object)
	}
	found, err := readSubject(ctx, controller.NewRef(object.Kind, object.Namespace, object.Name))
	found.run = run
	return found, err
}

func readSubject(ctx context.Context, ref controller.Ref) (subject, error) {
	requests, err := newAnnotator(ctx, ref.ObjectKey, controller.NewApplier(ref.Kind))
	return subject{annotator: requests, name: ref.Argument()}, err
}

// hintAtHiddenStatus returns the end of an error that says that the status lacks something. Under Flux's CRD, the API server hides Sluice's fields.
func (s subject) hintAtHiddenStatus() string {
	if runs := controller.ApplierOf(s.object).Runs; runs.LastFinishedRun != "" || runs.AdmittedRun != "" {
		return ""
	}
	return "; its status has none of Sluice's fields, so if Flux's CRDs have been applied, run 'sluice install'"
}
