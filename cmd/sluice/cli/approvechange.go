package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/changepolicy"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/output"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/controller/policy"
	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/internal/review"
)

// heldChange is an object's status.change, as the cluster has it now.
type heldChange struct {
	*api.PendingChange
	owner  controller.Ref
	client client.Client
}

// findChange reads the change of the object that text names. A Fleet comes last among the kinds.
func (o *approveOptions) findChange(ctx context.Context, text string) (heldChange, error) {
	name, isFleet := strings.CutPrefix(text, fleet.Kind+"/")
	var notFound error
	if !isFleet || !strings.Contains(name, "/") {
		found, err := o.store.findSubject(ctx, text)
		if err == nil {
			self := controller.ApplierOf(found.object)
			return heldChange{self.Runs.Change, self.Ref, found.client}, nil
		}
		if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
			return heldChange{}, err
		}
		name = text
		notFound = err
	}
	key, err := fleetName(name)
	if err != nil {
		return heldChange{}, err
	}
	found, err := newAnnotator(ctx, key, &fleet.Fleet{})
	if err != nil {
		return heldChange{}, cmp.Or(notFound, err)
	}
	return heldChange{found.object.Status.Change, controller.Ref{Kind: fleet.Kind, ObjectKey: key}, found.client}, nil
}

func (o *approveOptions) approveChange(command *cobra.Command, named string) error {
	if o.override && strings.TrimSpace(o.reason) == "" && !o.dryRun {
		return usagef("--override needs --reason")
	}
	ctx := command.Context()
	console := newConsole(command)
	held, err := o.findChange(ctx, named)
	if err != nil {
		return err
	}
	name := held.owner.Argument()
	switch {
	case !held.IsHeld():
		return fmt.Errorf("no ChangePolicy holds a change of %s", name)
	case command.Flags().Changed("code") && o.code != held.Digest:
		return fmt.Errorf("%q is not the code of the change that is held now: look at that with --dry-run", o.code)
	}
	console.Stdout.HeldChange(held.PendingChange)
	if o.dryRun {
		return o.showChange(command, console, held)
	}
	policies := held.policiesToAsk(o.override)
	if absent := held.absentPolicy(ctx); absent != "" && (o.override || len(policies) == 0) {
		return fmt.Errorf("%s cannot be approved or overridden until the cluster has the policy %s. %s", name, absent, absentRemedy)
	}
	if len(policies) == 0 {
		why := "needs no more approval, and waits for a window"
		if held.IsHeldFor(api.InvalidPolicy) {
			why = "cannot be approved until the policy is fixed"
		} else if held.IsHeldFor(api.AwaitsPolicy) {
			why = "cannot be approved until the cluster has the policy's new form"
		}
		return fmt.Errorf("%s %s. In an emergency: sluice approve %[1]s --change --override --reason TEXT", name, why)
	}
	self := &authenticationv1.SelfSubjectReview{}
	if err := held.client.Create(ctx, self); err != nil {
		return fmt.Errorf("an approval needs your name, which the API server does not give: %w", err)
	}
	approval := changepolicy.Approval{
		Kind: held.owner.Kind, Digest: held.Digest, Since: held.Since,
		Override: o.override, User: self.Status.UserInfo.Username, Reason: controller.Clip(o.reason), Time: metav1.Now(),
	}
	var errs []error
	for _, asked := range policies {
		key := policy.KeyOf(held.owner.Namespace, asked)
		approval.Name = policy.NameFrom(key.Namespace, held.owner.ObjectKey)
		if err := addApproval(ctx, held.client, key, approval); err != nil {
			errs = append(errs, fmt.Errorf("the ChangePolicy %s still holds the change: %w", asked, err))
		} else if o.override {
			console.Stdout.Linef("Overrode the ChangePolicy %s, for this change only.", asked)
		} else {
			console.Stdout.Linef("Approved under the ChangePolicy %s.", asked)
		}
	}
	if held.IsHeldFor(api.OutsideWindow) && !o.override {
		console.Stdout.Linef("The change lands when a window opens, unless another has replaced it by then.")
	}
	return errors.Join(append(errs, console.Stdout.Err())...)
}

const absentRemedy = "Mend the owner that brings the policy, revert the commit, or apply the policy with kubectl"

// absentPolicy names a policy that holds the change, and that the cluster lacks. It has no status to take an override.
func (h heldChange) absentPolicy(ctx context.Context) string {
	for _, hold := range h.Holds {
		if hold.Reason != api.AwaitsPolicy {
			continue
		}
		if apierrors.IsNotFound(h.client.Get(ctx, policy.KeyOf(h.owner.Namespace, hold.Policy), &changepolicy.ChangePolicy{})) {
			return hold.Policy
		}
	}
	return ""
}

func (h heldChange) policiesToAsk(override bool) (names []string) {
	for _, hold := range h.Holds {
		if override || hold.Reason == api.NeedsApproval {
			names = append(names, hold.Policy)
		}
	}
	return slices.Compact(names)
}

func addApproval(ctx context.Context, cluster client.Client, name client.ObjectKey, approval changepolicy.Approval) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		before := &changepolicy.ChangePolicy{}
		if err := cluster.Get(ctx, name, before); err != nil {
			return err
		}
		after := before.DeepCopy()
		after.Status.Approvals = slices.DeleteFunc(after.Status.Approvals, func(other changepolicy.Approval) bool {
			return other.Kind == approval.Kind && other.Name == approval.Name
		})
		after.Status.Approvals = append(after.Status.Approvals, approval)
		return cluster.Status().Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	})
}

// showChange prints the diff of each comparison, if the command line leads to the log, and the command that releases the change.
func (o *approveOptions) showChange(command *cobra.Command, console *output.Console, held heldChange) error {
	ctx := command.Context()
	server, err := o.server.connect(o.storeFlagNames)
	if err != nil {
		return err
	}
	var compare func(api.Comparison) (diff.Comparison, error)
	switch {
	case server != nil:
		console.Stderr.Note("the diff leaves out the objects that you may not get", "")
		compare = func(runs api.Comparison) (diff.Comparison, error) { return server.DiffOwn(ctx, runs.From, runs.To) }
	case slices.ContainsFunc(o.storeFlagNames, command.Flags().Changed):
		opened, err := openAudited(ctx, &o.store)
		if err != nil {
			return err
		}
		defer opened.Bus.Close()
		past := history.New(opened.Bus, opened.Content)
		compare = func(runs api.Comparison) (diff.Comparison, error) { return compareOwn(ctx, past, runs) }
	case len(held.Comparisons) > 0:
		console.Stderr.Note("this is a summary", "for the whole diff with all values, add --server URL, or the flags of the store")
	}
	for i := 0; compare != nil && i < len(held.Comparisons); i++ {
		runs := held.Comparisons[i]
		comparison, err := compare(runs)
		if err != nil {
			return err
		}
		if runs.Cluster != "" {
			console.Stdout.Linef("In the cluster %s, and those like it:", runs.Cluster)
		}
		changes := review.NewChanges(comparison)
		changes.AddRisks(nil, nil, false)
		if err := console.Changes([]review.Changes{changes}, output.Text); err != nil {
			return err
		}
	}
	approve := fmt.Sprintf("sluice approve %s --change --code %s", held.owner.Argument(), held.Digest)
	switch {
	case held.absentPolicy(ctx) != "":
		console.Stdout.Linef("%s.", absentRemedy)
	case held.IsHeldFor(api.NeedsApproval):
		console.Stdout.Linef("To approve it: %s", approve)
	default:
		console.Stdout.Linef("In an emergency: %s --override --reason TEXT", approve)
	}
	return console.Stdout.Err()
}

// compareOwn leaves out the runs below the two, since each of those is held and approved by itself.
func compareOwn(ctx context.Context, past *history.History, runs api.Comparison) (diff.Comparison, error) {
	var sides [2][]*provenance.Run
	for i, id := range []string{runs.From, runs.To} {
		if id == "" {
			continue
		}
		family, err := past.Family(ctx, id)
		if err != nil {
			return diff.Comparison{}, err
		}
		sides[i] = family[:1]
	}
	return diff.Compare(sides[0], sides[1]), nil
}
