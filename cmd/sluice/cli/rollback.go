package cli

import (
	"context"
	"fmt"
	"io"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/output"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/reconciler"
)

type rollbackFlags struct {
	storeFlags
	release bool
	dryRun  bool
	reason  string

	messages *output.Printer
}

func newRollbackCommand() *cobra.Command {
	var flags rollbackFlags
	command := &cobra.Command{
		Use:   "rollback [KIND/]NAMESPACE/NAME | ID",
		Short: "Apply an earlier render again, until the render changes",
		Long: `Make the controller apply the last healthy render of a Kustomization or a HelmRelease
again, or the render of the run ID. The rollback lasts until other objects are rendered
than those it replaced, or until --release. Without KIND, a Kustomization comes before a
HelmRelease of the same name.

You need permission to get and patch the object.
Only an ID needs the log.`,
		Example: `  sluice rollback flux-system/apps --reason outage
  sluice rollback HelmRelease/shop/database
  sluice rollback 41-9c1d03be --dry-run
  sluice rollback --release flux-system/apps`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			flags.messages = newConsole(command).Stderr
			if flags.release {
				return releaseRollback(command.Context(), command.OutOrStdout(), &flags, args[0])
			}
			return rollBack(command.Context(), command.OutOrStdout(), &flags, args[0])
		},
	}
	flags.register(command.Flags())
	command.Flags().BoolVar(&flags.release, "release", false, "end the rollback, and follow the source again")
	command.Flags().BoolVar(&flags.dryRun, "dry-run", false, "only print the run that the rollback would go to")
	command.Flags().StringVar(&flags.reason, "reason", "", "say why, for the record, the status and the Event")
	command.MarkFlagsMutuallyExclusive("release", "dry-run")
	return command
}

func rollBack(ctx context.Context, out io.Writer, flags *rollbackFlags, named string) error {
	found, err := flags.findSubject(ctx, named)
	if err != nil {
		return err
	}
	name := found.name
	target, err := rollbackTarget(found)
	if err != nil {
		return err
	}
	destination := output.Printable(fmt.Sprintf("run %s (%s)", target.Run, target.Revision))
	if _, err := io.WriteString(out, remarkOn(found, target)); err != nil {
		return err
	}
	if flags.dryRun {
		_, err = fmt.Fprintf(out, "%s would roll back to %s.\nTo see what would change: sluice diff --run %s --cluster\n", name, destination, output.Printable(target.Run))
		return err
	}
	rollback := api.Rollback{Run: target.Run}
	rollback.While, err = sourceRevision(ctx, found.client, found.object)
	if err != nil {
		return err
	}
	asked := setting(api.RollbackAnnotation, rollback.String())
	asked.values[api.RollbackReasonAnnotation] = flags.reason
	if err := found.annotate(ctx, asked, flags.reason, flags.messages); err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "%s rolls back to %s.\nThe rollback lasts until its render changes, or until: sluice rollback --release %[1]s\n", name, destination)
	return err
}

// remarkOn returns a line if a rollback by name goes elsewhere than its user may expect.
func remarkOn(found subject, target api.HealthyRender) string {
	var isLive bool
	switch object := found.object.(type) {
	case *api.Kustomization:
		latest := object.Status.History.Latest()
		isLive = latest != nil && latest.Digest == target.Digest && conditions.IsFalse(object, meta.ReadyCondition)
	case *api.HelmRelease:
		failedBeforeHelm := conditions.IsFalse(object, meta.ReadyCondition) && conditions.IsTrue(object, helmv2.ReleasedCondition)
		isLive = object.Status.DeployedDigest == target.Digest && failedBeforeHelm
	}
	if controller.Ready(found.object).Reason == api.ChangeHeldReason {
		isLive = controller.ApplierOf(found.object).Runs.Failure == nil
	}
	active := *controller.ApplierOf(found.object).Rollback
	switch {
	case found.run != nil:
	case isLive:
		return "The cluster has this render already, since the next one was never applied. For the render before it, roll back a second time.\n"
	case active != nil:
		return output.Printable(fmt.Sprintf("%s is rolled back already, to run %s. This goes one render further back.", found.name, active.Run)) + "\n"
	}
	return ""
}

// rollbackTarget returns the render of the run that the command line names, or else the last healthy one.
func rollbackTarget(found subject) (target api.HealthyRender, err error) {
	if found.run != nil {
		render, err := reconciler.RenderOf(found.run)
		if err != nil {
			return target, fmt.Errorf("cannot roll back to run %s: %w", found.run.First().Run, err)
		}
		return api.HealthyRender{Run: found.run.First().Run, Revision: render.Revision}, nil
	}
	var listed bool
	switch object := found.object.(type) {
	case *api.Kustomization:
		target, listed = object.Status.RollbackTarget()
	case *api.HelmRelease:
		target, listed = object.Status.RollbackTarget()
	}
	if !listed {
		return target, fmt.Errorf("the status of %s lists no earlier healthy render: pick a run from sluice log, and give its id%s", found.name, found.hintAtHiddenStatus())
	}
	return target, nil
}

func releaseRollback(ctx context.Context, out io.Writer, flags *rollbackFlags, named string) error {
	found, err := flags.findSubject(ctx, named)
	if err != nil {
		return err
	}
	name := found.name
	text, held := found.object.GetAnnotations()[api.RollbackAnnotation]
	if !held {
		return fmt.Errorf("%s is not rolled back", name)
	}
	rollback, _ := api.ParseRollback(text)
	asked := request{
		values:     map[string]string{api.RollbackAnnotation: "", api.RollbackReasonAnnotation: ""},
		annotation: api.RollbackAnnotation, added: api.ReleaseOf(rollback.Run),
	}
	if err := found.annotate(ctx, asked, flags.reason, flags.messages); err != nil {
		return err
	}
	if controller.ApplierOf(found.object).Suspended {
		_, err = fmt.Fprintf(out, "%s will follow its source again when you resume it.\n", name)
		return err
	}
	_, err = fmt.Fprintf(out, "%s follows its source again.\n", name)
	return err
}

// sourceRevision returns "" if the source is missing or has no artifact. For a Fleet's member, it returns the rollout's revision.
func sourceRevision(ctx context.Context, reader client.Reader, object client.Object) (string, error) {
	if k, ok := object.(*api.Kustomization); ok && k.Spec.Member != nil {
		return k.Spec.Member.Revision, nil
	}
	ref := controller.ApplierOf(object).Source
	source := &unstructured.Unstructured{}
	source.SetGroupVersionKind(sourcev1.GroupVersion.WithKind(ref.Kind))
	err := reader.Get(ctx, ref.ObjectKey, source)
	if apierrors.IsForbidden(err) { // a tenant on a shared source
		return attemptedRevision(object), nil
	}
	revision, _, _ := unstructured.NestedString(source.Object, "status", "artifact", "revision")
	return revision, client.IgnoreNotFound(err)
}

func attemptedRevision(object client.Object) string {
	switch object := object.(type) {
	case *api.Kustomization:
		return object.Status.LastAttemptedRevision
	case *api.HelmRelease:
		return object.Status.LastAttemptedRevision
	}
	return ""
}
