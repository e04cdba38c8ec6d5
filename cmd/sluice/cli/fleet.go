package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/spf13/cobra"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/output"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
)

func newFleetCommand() *cobra.Command {
	var watch bool
	command := &cobra.Command{
		Use:   "fleet [NAMESPACE/NAME]",
		Short: "Show the wave, state and revision of each cluster of a Fleet",
		Example: `  sluice fleet
  sluice fleet fleets/shop --watch
  sluice fleet approve fleets/shop`,
		Args: cobra.MaximumNArgs(1),
	}
	format := outputFlag(command, output.Text, output.JSON)
	command.Flags().BoolVarP(&watch, "watch", "w", false, "show each change, until interrupted")
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		var name client.ObjectKey
		if len(args) > 0 {
			name, err = fleetName(args[0])
			if err != nil {
				return err
			}
		}
		return listFleets(command.Context(), newConsole(command).Stdout, name, *format, watch)
	}
	command.AddCommand(
		newFleetRequest("pause", "Stop the rollout from updating more clusters", pauseFleet),
		newFleetRequest("resume", "End a pause or a rollback", resumeFleet),
		newFleetRequest("approve", "Start the wave that waits for approval", approveWave),
		newFleetRequest("skip", "Let a halted rollout go on without the clusters that have left or are suspended", skipFailures),
		newFleetRequest("rollback", "Roll each cluster back to its last good render", rollBackFleet),
		newFleetRequest("remove", "Approve the removal of held clusters, which deletes their workloads", removeClusters),
	)
	return command
}

func fleetName(text string) (client.ObjectKey, error) {
	namespace, name, _ := strings.Cut(text, "/")
	if namespace == "" || name == "" {
		return client.ObjectKey{}, usagef("name the Fleet as NAMESPACE/NAME, not %q", text)
	}
	return client.ObjectKey{Namespace: namespace, Name: name}, nil
}

// fleetRequest returns a request to a Fleet, and a message for the user.
type fleetRequest func(*fleet.Fleet) (_ request, message string, err error)

func newFleetRequest(verb, short string, ask fleetRequest) *cobra.Command {
	var reason string
	command := &cobra.Command{
		Use: verb + " NAMESPACE/NAME", Short: short, Example: "  sluice fleet " + verb + " fleets/shop",
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return ask.send(command.Context(), newConsole(command), args[0], reason)
		},
	}
	if verb != "resume" { // it only takes requests back
		command.Flags().StringVar(&reason, "reason", "", "say why, for the record")
	}
	return command
}

func (ask fleetRequest) send(ctx context.Context, console *output.Console, named, reason string) error {
	name, err := fleetName(named)
	if err != nil {
		return err
	}
	found, err := newAnnotator(ctx, name, &fleet.Fleet{})
	if err != nil {
		return err
	}
	asked, message, err := ask(found.object)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if err := found.annotate(ctx, asked, reason, console.Stderr); err != nil {
		return err
	}
	console.Stdout.Linef("%s %s", named, message)
	return nil
}

func pauseFleet(*fleet.Fleet) (request, string, error) {
	return setting(fleet.PausedAnnotation, "true"), "is paused. Clusters that are being updated will finish.", nil
}

func resumeFleet(f *fleet.Fleet) (request, string, error) {
	if f.Spec.Paused {
		return request{}, "", errors.New("spec.paused is set: change it in the Fleet's manifest")
	}
	if f.Spec.RollbackOnFailure && f.Status.Rollout.Failed && f.Status.LastGood != nil {
		return request{}, "", errors.New("spec.rollbackOnFailure has rolled this rollout back: push a fix, or turn that field off")
	}
	isGoingBack := f.Status.Phase == fleet.RollingBack || f.Status.Phase == fleet.RolledBack
	if isGoingBack && !rollout.IsHeld(f) && f.Status.Rollout.Failed {
		return request{}, "", errors.New("a ChangePolicy with rollbackOnFailure has rolled this rollout back: push a fix")
	}
	resume := request{values: map[string]string{fleet.PausedAnnotation: "", fleet.RollbackAnnotation: ""}}
	isStopped := rollout.IsPaused(f) || rollout.IsHeld(f)
	isHalted := f.Status.Phase == fleet.Halted && !rollout.IsHeld(f)
	switch {
	case isHalted && isStopped:
		return resume, "is no longer paused, but stays halted: " + fleetMessage(f), nil
	case isHalted:
		return request{}, "", errors.New("resume ends a pause or a rollback, and this rollout is halted: " + fleetMessage(f))
	case !isStopped:
		return resume, "is neither paused nor rolled back.", nil
	}
	return resume, "resumes the rollout of " + f.Status.Rollout.Revision + ".", nil
}

func fleetMessage(f *fleet.Fleet) string {
	if ready := apimeta.FindStatusCondition(f.Status.Conditions, meta.ReadyCondition); ready != nil {
		return ready.Message
	}
	return string(f.Status.Phase)
}

func approveWave(f *fleet.Fleet) (request, string, error) {
	if f.Status.Phase != fleet.AwaitingApproval && f.Status.Change.IsHeld() {
		return request{}, "", fmt.Errorf("no wave waits for approval, but a ChangePolicy holds a change: sluice approve Fleet/%s/%s --change --dry-run", f.Namespace, f.Name)
	}
	if f.Status.Phase != fleet.AwaitingApproval {
		return request{}, "", fmt.Errorf("no wave waits for approval: the rollout is %s", f.Status.Phase)
	}
	isPending := func(c fleet.ClusterStatus) bool { return c.Wave == f.Status.Wave && c.State == fleet.Pending }
	if !slices.ContainsFunc(f.Status.Clusters, isPending) {
		return request{}, "", errors.New("deletions are approved for each member: " + fleetMessage(f))
	}
	return withEntries(f, fleet.ApproveAnnotation, f.Status.Wave), fmt.Sprintf("will roll out %s to wave %s.", f.Status.Rollout.Revision, f.Status.Wave), nil
}

// withEntries returns the request that lists names for the current rollout, and keeps the names that the annotation has for that rollout.
func withEntries(f *fleet.Fleet, annotation string, names ...string) request {
	var entries []string
	for _, name := range names {
		entries = append(entries, rollout.Approval(f.Status.Rollout, name))
	}
	asked := setting(annotation, strings.Join(entries, ","))
	for earlier := range strings.SplitSeq(f.Annotations[annotation], ",") {
		if strings.HasPrefix(earlier, rollout.Approval(f.Status.Rollout, "")) && !slices.Contains(entries, earlier) {
			entries = append(entries, earlier)
		}
	}
	asked.values[annotation] = strings.Join(entries, ",")
	return asked
}

func skipFailures(f *fleet.Fleet) (request, string, error) {
	names := rollout.Skippable(f)
	for _, cluster := range f.Status.Clusters {
		if cluster.State == fleet.Failed && slices.Contains(names, cluster.Name) {
			return request{}, "", fmt.Errorf("the cluster %s still fails: fix it, or first suspend its member or take it out of the selector", cluster.Name)
		}
	}
	if f.Status.Phase != fleet.Halted || len(names) == 0 {
		return request{}, "", fmt.Errorf("no cluster that has left or is suspended halts the rollout, which is %s", f.Status.Phase)
	}
	message := fmt.Sprintf("will roll out %s, though it has not passed in %s.", f.Status.Rollout.Revision, strings.Join(names, ", "))
	return withEntries(f, fleet.SkipAnnotation, names...), message, nil
}

func rollBackFleet(f *fleet.Fleet) (request, string, error) {
	if f.Status.LastGood == nil {
		return request{}, "", errors.New("no earlier rollout reached every wave, so there is none to go back to")
	}
	ready := apimeta.FindStatusCondition(f.Status.Conditions, meta.ReadyCondition)
	whileItRuns := []string{string(f.Status.Phase), fleet.FetchFailedReason, api.ChangeHeldReason, meta.BuildFailedReason}
	awaitsFleet := ready != nil && ready.Reason == meta.DependencyNotReadyReason && ready.Status == metav1.ConditionUnknown
	if ready != nil && !slices.Contains(whileItRuns, ready.Reason) && !awaitsFleet {
		return request{}, "", errors.New("no cluster can be rolled back until this is fixed: " + ready.Message)
	}
	message := "rolls back " + rollout.DescribeRollback(f.Status.Rollout, *f.Status.LastGood) + ", until its render changes."
	return setting(fleet.RollbackAnnotation, f.Status.Rollout.ID), message, nil
}

func removeClusters(f *fleet.Fleet) (request, string, error) {
	if f.Status.RemovalCode == "" {
		return request{}, "", errors.New("no cluster waits for approval of its removal")
	}
	var names []string
	for _, cluster := range f.Status.Clusters {
		if cluster.State == fleet.Held {
			names = append(names, cluster.Name)
		}
	}
	return setting(fleet.RemoveAnnotation, f.Status.RemovalCode), "deletes its workloads in " + strings.Join(names, ", ") + ".", nil
}
