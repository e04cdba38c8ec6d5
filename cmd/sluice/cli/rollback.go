package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/output"
	"github.com/sluice-gitops/sluice/internal/controller/kustomization"
)

func newRollbackCommand() *cobra.Command {
	var flags storeFlags
	var release bool
	command := &cobra.Command{
		Use:   "rollback ID | --release NAMESPACE/NAME",
		Short: "Apply the render of an earlier run again, until the source changes",
		Long: `Make the controller apply the render of the run ID again, as a new run. The
rollback lasts until the source has another revision, or until --release.

You need permission to get and patch the Kustomization, and to get its source.`,
		Example: `  sluice rollback 41-9c1d03be
  sluice rollback --release flux-system/apps`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if release {
				return releaseRollback(command.Context(), command.OutOrStdout(), &flags, args[0])
			}
			return rollBack(command.Context(), command.OutOrStdout(), &flags, args[0])
		},
	}
	flags.register(command.Flags())
	command.Flags().BoolVar(&release, "release", false, "end the rollback, and follow the source again")
	return command
}

func rollBack(ctx context.Context, out io.Writer, flags *storeFlags, id string) error {
	run, name, err := flags.kustomizationRun(ctx, id)
	if err != nil {
		return err
	}
	render, err := kustomization.RenderOf(run)
	if err != nil {
		return fmt.Errorf("cannot roll back to run %s: %w", run.First().Run, err)
	}
	k := &api.Kustomization{}
	requests, err := newAnnotator(ctx, name, k)
	if err != nil {
		return err
	}
	if k.Spec.Suspend {
		return fmt.Errorf("%s is suspended, so nothing would be applied: resume it first", name)
	}
	rollback := api.Rollback{Run: run.First().Run}
	rollback.While, err = sourceRevision(ctx, requests.client, k)
	if err != nil {
		return err
	}
	if err := requests.annotate(ctx, map[string]string{api.RollbackAnnotation: rollback.String()}); err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "%s rolls back to run %s (%s).\nThe rollback lasts while its source is at %s, or until: sluice rollback --release %[1]s\n",
		name, rollback.Run, output.Printable(render.Revision), output.Printable(cmp.Or(rollback.While, "no revision")))
	return err
}

func releaseRollback(ctx context.Context, out io.Writer, flags *storeFlags, named string) error {
	name, err := flags.kustomizationNamed(ctx, named)
	if err != nil {
		return err
	}
	k := &api.Kustomization{}
	requests, err := newAnnotator(ctx, name, k)
	if err != nil {
		return err
	}
	if _, held := k.Annotations[api.RollbackAnnotation]; !held {
		return fmt.Errorf("%s is not rolled back", name)
	}
	if err := requests.annotate(ctx, map[string]string{api.RollbackAnnotation: ""}); err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "%s follows its source again.\n", name)
	return err
}

// sourceRevision returns "" if the source is missing or has no artifact. For a Fleet's member, it returns the rollout's revision.
func sourceRevision(ctx context.Context, reader client.Reader, k *api.Kustomization) (string, error) {
	if k.Spec.Member != nil {
		return k.Spec.Member.Revision, nil
	}
	ref := k.Spec.SourceRef
	source := &unstructured.Unstructured{}
	source.SetGroupVersionKind(sourcev1.GroupVersion.WithKind(ref.Kind))
	err := reader.Get(ctx, client.ObjectKey{Namespace: cmp.Or(ref.Namespace, k.Namespace), Name: ref.Name}, source)
	revision, _, _ := unstructured.NestedString(source.Object, "status", "artifact", "revision")
	return revision, client.IgnoreNotFound(err)
}
