package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/output"
	"github.com/sluice-gitops/sluice/store"
)

type approveOptions struct {
	store  storeFlags
	code   string
	dryRun bool
}

func newApproveCommand() *cobra.Command {
	var options approveOptions
	command := &cobra.Command{
		Use:   "approve [KIND/]NAMESPACE/NAME | ID",
		Short: "Approve the deletions that a Kustomization or a HelmRelease holds",
		Long: `List the deletions that a Kustomization or a HelmRelease holds, and approve exactly those.
Name the object, or one of its runs. Without KIND, a Kustomization comes before a HelmRelease
of the same name. You need permission to get and patch the object.`,
		Example: `  sluice approve flux-system/apps --dry-run
  sluice approve flux-system/apps --code 5f1c09ab7e32d410
  sluice approve HelmRelease/shop/database --dry-run`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return options.run(command.Context(), newConsole(command).Stdout, args[0])
		},
	}
	options.store.register(command.Flags())
	command.Flags().StringVar(&options.code, "code", "", "approve only if the held deletions still have this approval `CODE`")
	command.Flags().BoolVar(&options.dryRun, "dry-run", false, "only list what is held")
	return command
}

func (o *approveOptions) run(ctx context.Context, out *output.Printer, named string) error {
	kinds, key, err := o.resolve(ctx, named)
	if err != nil {
		return err
	}
	holder, err := findHolder(ctx, kinds, key)
	if err != nil {
		return err
	}
	code := holder.deletions.Approval
	if o.code != "" && o.code != code {
		return fmt.Errorf("%s now holds another set, whose code is %s: look at it with --dry-run", holder.name, code)
	}
	for _, group := range holder.held() {
		out.HeldDeletions(group)
	}
	if o.dryRun {
		out.Linef("To delete these: sluice approve %s --code %s", holder.name, code)
		return out.Err()
	}
	if err := holder.annotate(ctx, map[string]string{api.ApproveAnnotation: code}); err != nil {
		return err
	}
	out.Linef("Approved, with the code %s. The objects are deleted when the controller next reconciles %s.", code, holder.name)
	return out.Err()
}

// resolve returns the object that text names, and the kinds that it may be of.
func (o *approveOptions) resolve(ctx context.Context, text string) (kinds []string, key client.ObjectKey, _ error) {
	kinds = []string{kustomizev1.KustomizationKind, helmv2.HelmReleaseKind}
	switch parts := strings.Split(text, "/"); {
	case len(parts) == 2:
		return kinds, client.ObjectKey{Namespace: parts[0], Name: parts[1]}, nil
	case len(parts) == 3 && slices.Contains(kinds, parts[0]):
		return parts[:1], client.ObjectKey{Namespace: parts[1], Name: parts[2]}, nil
	case len(parts) > 1 || strings.IndexAny(text, "0123456789") != 0:
		return nil, key, usagef("%q is neither NAMESPACE/NAME nor the id of a run", text)
	}
	events, err := o.store.visit(ctx)
	if err != nil {
		return nil, key, err
	}
	defer events.Close()
	run, err := store.NewLog(events).Run(ctx, text)
	if err != nil {
		return nil, key, err
	}
	object := run.First().Object
	if !slices.Contains(kinds, object.Kind) {
		return nil, key, fmt.Errorf("run %s is of %s, not of a Kustomization or a HelmRelease", run.First().Run, object)
	}
	return []string{object.Kind}, client.ObjectKey{Namespace: object.Namespace, Name: object.Name}, nil
}

// deletionHolder is a Kustomization or a HelmRelease, with its status.deletions.
type deletionHolder struct {
	annotator[client.Object]
	// name is how the command line names the object.
	name      string
	deletions *api.Deletions
}

func (h deletionHolder) held() []api.DeletionGroup {
	return h.deletions.In(api.DeletionHeld, api.DeletionUndecided)
}

// findHolder returns the object of the first kind that exists. It does not go on to a HelmRelease when a
// Kustomization of that name holds nothing: to repeat a command must not approve something else.
func findHolder(ctx context.Context, kinds []string, key client.ObjectKey) (deletionHolder, error) {
	holder, err := readHolder(ctx, kinds[0], key)
	if apierrors.IsNotFound(err) && len(kinds) > 1 {
		if other, otherErr := readHolder(ctx, kinds[1], key); otherErr == nil {
			holder = other
			err = nil
		}
	}
	if err == nil && len(holder.held()) == 0 {
		err = fmt.Errorf("%s holds no deletions", holder.name)
	}
	return holder, err
}

func readHolder(ctx context.Context, kind string, key client.ObjectKey) (deletionHolder, error) {
	if kind == helmv2.HelmReleaseKind {
		release := &api.HelmRelease{}
		requests, err := newAnnotator[client.Object](ctx, key, release)
		return deletionHolder{requests, kind + "/" + key.String(), release.Status.Deletions}, err
	}
	k := &api.Kustomization{}
	requests, err := newAnnotator[client.Object](ctx, key, k)
	return deletionHolder{requests, key.String(), k.Status.Deletions}, err
}
