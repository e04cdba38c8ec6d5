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
	"sigs.k8s.io/controller-runtime/pkg/client"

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

// fleetRequest returns the annotations that make a request of a Fleet, and a message for the user.
type fleetRequest func(*fleet.Fleet) (annotations map[string]string, message string, err error)

func newFleetRequest(verb, short string, request fleetRequest) *cobra.Command {
	return &cobra.Command{
		Use: verb + " NAMESPACE/NAME", Short: short, Example: "  sluice fleet " + verb + " fleets/shop",
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			message, err := request.send(command.Context(), args[0])
			if err == nil {
				newConsole(command).Stdout.Linef("%s %s", args[0], message)
			}
			return err
		},
	}
}

func (request fleetRequest) send(ctx context.Context, named string) (string, error) {
	name, err := fleetName(named)
	if err != nil {
		return "", err
	}
	requests, err := newAnnotator(ctx, name, &fleet.Fleet{})
	if err != nil {
		return "", err
	}
	annotations, message, err := request(requests.object)
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	return message, requests.annotate(ctx, annotations)
}

func pauseFleet(*fleet.Fleet) (map[string]string, string, error) {
	return map[string]string{fleet.PausedAnnotation: "true"}, "is paused. Clusters that are being updated will finish.", nil
}

func resumeFleet(f *fleet.Fleet) (map[string]string, string, error) {
	if f.Spec.Paused {
		return nil, "", errors.New("spec.paused is set: change it in the Fleet's manifest")
	}
	if f.Spec.RollbackOnFailure && f.Status.Rollout.Failed && f.Status.LastGood != nil {
		return nil, "", errors.New("spec.rollbackOnFailure has rolled this rollout back: push a fix, or turn that field off")
	}
	annotations := map[string]string{fleet.PausedAnnotation: "", fleet.RollbackAnnotation: ""}
	isStopped := rollout.IsPaused(f) || rollout.IsHeld(f)
	isHalted := f.Status.Phase == fleet.Halted && !rollout.IsHeld(f)
	switch {
	case isHalted && isStopped:
		return annotations, "is no longer paused, but stays halted: " + fleetMessage(f), nil
	case isHalted:
		return nil, "", errors.New("resume ends a pause or a rollback, and this rollout is halted: " + fleetMessage(f))
	case !isStopped:
		return annotations, "is neither paused nor rolled back.", nil
	}
	return annotations, "resumes the rollout of " + f.Status.Rollout.Revision + ".", nil
}

func fleetMessage(f *fleet.Fleet) string {
	if ready := apimeta.FindStatusCondition(f.Status.Conditions, meta.ReadyCondition); ready != nil {
		return ready.Message
	}
	return string(f.Status.Phase)
}

func approveWave(f *fleet.Fleet) (map[string]string, string, error) {
	if f.Status.Phase != fleet.AwaitingApproval {
		return nil, "", fmt.Errorf("no wave waits for approval: the rollout is %s", f.Status.Phase)
	}
	isPending := func(c fleet.ClusterStatus) bool { return c.Wave == f.Status.Wave && c.State == fleet.Pending }
	if !slices.ContainsFunc(f.Status.Clusters, isPending) {
		return nil, "", errors.New("deletions are approved for each member: " + fleetMessage(f))
	}
	return withEntries(f, fleet.ApproveAnnotation, f.Status.Wave), fmt.Sprintf("will roll out %s to wave %s.", f.Status.Rollout.Revision, f.Status.Wave), nil
}

// withEntries returns an annotation that lists names for the current rollout, and keeps those that it has for that rollout.
func withEntries(f *fleet.Fleet, annotation string, names ...string) map[string]string {
	var entries []string
	for _, name := range names {
		entries = append(entries, rollout.Approval(f.Status.Rollout, name))
	}
	for earlier := range strings.SplitSeq(f.Annotations[annotation], ",") {
		if strings.HasPrefix(earlier, rollout.Approval(f.Status.Rollout, "")) && !slices.Contains(entries, earlier) {
			entries = append(entries, earlier)
		}
	}
	return map[string]string{annotation: strings.Join(entries, ",")}
}

func skipFailures(f *fleet.Fleet) (map[string]string, string, error) {
	names := rollout.Skippable(f.Status)
	for _, cluster := range f.Status.Clusters {
		if cluster.State == fleet.Failed && slices.Contains(names, cluster.Name) {
			return nil, "", fmt.Errorf("the cluster %s still fails: fix it, or first suspend its member or take it out of the selector", cluster.Name)
		}
	}
	if f.Status.Phase != fleet.Halted || len(names) == 0 {
		return nil, "", fmt.Errorf("no cluster that has left or is suspended halts the rollout, which is %s", f.Status.Phase)
	}
	message := fmt.Sprintf("will roll out %s, though it has not passed in %s.", f.Status.Rollout.Revision, strings.Join(names, ", "))
	return withEntries(f, fleet.SkipAnnotation, names...), message, nil
}

func rollBackFleet(f *fleet.Fleet) (map[string]string, string, error) {
	if f.Status.LastGood == nil {
		return nil, "", errors.New("no earlier rollout reached every wave, so there is none to go back to")
	}
	ready := apimeta.FindStatusCondition(f.Status.Conditions, meta.ReadyCondition)
	if ready != nil && ready.Reason != string(f.Status.Phase) && ready.Reason != fleet.FetchFailedReason {
		return nil, "", errors.New("no cluster can be rolled back until this is fixed: " + ready.Message)
	}
	message := "rolls back " + rollout.DescribeRollback(f.Status.Rollout, *f.Status.LastGood) + ", until its render changes."
	return map[string]string{fleet.RollbackAnnotation: f.Status.Rollout.ID}, message, nil
}

func removeClusters(f *fleet.Fleet) (map[string]string, string, error) {
	if f.Status.RemovalCode == "" {
		return nil, "", errors.New("no cluster waits for approval of its removal")
	}
	var names []string
	for _, cluster := range f.Status.Clusters {
		if cluster.State == fleet.Held {
			names = append(names, cluster.Name)
		}
	}
	return map[string]string{fleet.RemoveAnnotation: f.Status.RemovalCode}, "deletes its workloads in " + strings.Join(names, ", ") + ".", nil
}
