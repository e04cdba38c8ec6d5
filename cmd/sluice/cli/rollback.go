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
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
)

type rollbackFlags struct {
	storeFlags
	release bool
	dryRun  bool
	reason  string
}

func newRollbackCommand() *cobra.Command {
	var flags rollbackFlags
	command := &cobra.Command{
		Use:   "rollback NAMESPACE/NAME | ID",
		Short: "Apply an earlier render again, until the render changes",
		Long: `Make the controller apply a Kustomization's last healthy render again, or the
render of the run ID. The rollback lasts until the Kustomization renders other
objects than those it replaced, or until --release.

You need permission to get and patch the Kustomization, and to get its source.
Only an ID needs the log.`,
		Example: `  sluice rollback flux-system/apps --reason outage
  sluice rollback 41-9c1d03be --dry-run
  sluice rollback --release flux-system/apps`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if flags.release {
				return releaseRollback(command.Context(), command.OutOrStdout(), &flags.storeFlags, args[0])
			}
			return rollBack(command.Context(), command.OutOrStdout(), &flags, args[0])
		},
	}
	flags.register(command.Flags())
	command.Flags().BoolVar(&flags.release, "release", false, "end the rollback, and follow the source again")
	command.Flags().BoolVar(&flags.dryRun, "dry-run", false, "only print the run that the rollback would go to")
	command.Flags().StringVar(&flags.reason, "reason", "", "say why, for the status and the Event")
	command.MarkFlagsMutuallyExclusive("release", "dry-run")
	command.MarkFlagsMutuallyExclusive("release", "reason")
	return command
}

func rollBack(ctx context.Context, out io.Writer, flags *rollbackFlags, named string) error {
	name, target, err := rollbackArgument(ctx, &flags.storeFlags, named)
	if err != nil {
		return err
	}
	k := &api.Kustomization{}
	requests, err := newAnnotator(ctx, name, k)
	if err != nil {
		return err
	}
	if target.Run == "" {
		var found bool
		target, found = k.Status.RollbackTarget()
		if !found {
			return fmt.Errorf("the status of %s lists no earlier healthy render: pick a run from sluice log, and give its id", name)
		}
	}
	destination := output.Printable(fmt.Sprintf("run %s (%s)", target.Run, target.Revision))
	if flags.dryRun {
		_, err = fmt.Fprintf(out, "%s would roll back to %s.\nTo see what would change: sluice diff --run %s --cluster\n", name, destination, output.Printable(target.Run))
		return err
	}
	rollback := api.Rollback{Run: target.Run}
	rollback.While, err = sourceRevision(ctx, requests.client, k)
	if err != nil {
		return err
	}
	err = requests.annotate(ctx, map[string]string{api.RollbackAnnotation: rollback.String(), api.RollbackReasonAnnotation: flags.reason})
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "%s rolls back to %s.\nThe rollback lasts until its render changes, or until: sluice rollback --release %[1]s\n", name, destination)
	return err
}

// rollbackArgument returns the Kustomization that text names, and the render to go back to if text is the id of a run.
func rollbackArgument(ctx context.Context, flags *storeFlags, text string) (client.ObjectKey, api.HealthyRender, error) {
	if !isRunID(text) {
		name, err := flags.kustomizationNamed(ctx, text)
		return name, api.HealthyRender{}, err
	}
	run, name, err := flags.kustomizationRun(ctx, text)
	if err != nil {
		return name, api.HealthyRender{}, err
	}
	render, err := reconciler.RenderOf(run)
	if err != nil {
		return name, api.HealthyRender{}, fmt.Errorf("cannot roll back to run %s: %w", run.First().Run, err)
	}
	return name, api.HealthyRender{Run: run.First().Run, Revision: render.Revision}, nil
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
	if err := requests.annotate(ctx, map[string]string{api.RollbackAnnotation: "", api.RollbackReasonAnnotation: ""}); err != nil {
		return err
	}
	if k.Spec.Suspend {
		_, err = fmt.Fprintf(out, "%s will follow its source again when you resume it.\n", name)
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
