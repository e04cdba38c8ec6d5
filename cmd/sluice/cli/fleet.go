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
		newFleetRequest("skip", "Let a halted rollout go on without the failed clusters that have left", skipFailures),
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
	return map[string]string{fleet.PausedAnnotation: "", fleet.RollbackAnnotation: ""}, "resumes the rollout of " + f.Status.Rollout.Revision + ".", nil
}

func approveWave(f *fleet.Fleet) (map[string]string, string, error) {
	if f.Status.Phase != fleet.AwaitingApproval {
		return nil, "", fmt.Errorf("no wave waits for approval: the rollout is %s", f.Status.Phase)
	}
	approvals := []string{rollout.Approval(f.Status.Rollout, f.Status.Wave)}
	for earlier := range strings.SplitSeq(f.Annotations[fleet.ApproveAnnotation], ",") {
		if strings.HasPrefix(earlier, rollout.Approval(f.Status.Rollout, "")) {
			approvals = append(approvals, earlier)
		}
	}
	return map[string]string{fleet.ApproveAnnotation: strings.Join(approvals, ",")}, fmt.Sprintf("will roll out %s to wave %s.", f.Status.Rollout.Revision, f.Status.Wave), nil
}

func skipFailures(f *fleet.Fleet) (map[string]string, string, error) {
	var names, entries []string
	for _, failure := range f.Status.Rollout.Failures {
		stillFails := slices.ContainsFunc(f.Status.Clusters, func(c fleet.ClusterStatus) bool { return c.Name == failure.Cluster && c.State == fleet.Failed })
		if stillFails {
			return nil, "", fmt.Errorf("the cluster %s still fails: fix it, or first take it out of the selector", failure.Cluster)
		}
		names = append(names, failure.Cluster)
		entries = append(entries, rollout.Approval(f.Status.Rollout, failure.Cluster))
	}
	if f.Status.Phase != fleet.Halted || len(names) == 0 {
		return nil, "", fmt.Errorf("no cluster that has left halts the rollout, which is %s", f.Status.Phase)
	}
	message := fmt.Sprintf("will roll out %s despite the failure in %s.", f.Status.Rollout.Revision, strings.Join(names, ", "))
	return map[string]string{fleet.SkipAnnotation: strings.Join(entries, ",")}, message, nil
}

func rollBackFleet(f *fleet.Fleet) (map[string]string, string, error) {
	if f.Status.LastGood == nil {
		return nil, "", errors.New("no earlier rollout reached every wave, so there is none to go back to")
	}
	ready := apimeta.FindStatusCondition(f.Status.Conditions, meta.ReadyCondition)
	if ready != nil && ready.Reason != string(f.Status.Phase) && ready.Reason != fleet.FetchFailedReason {
		return nil, "", errors.New("no cluster can be rolled back until this is fixed: " + ready.Message)
	}
	message := fmt.Sprintf("rolls back from %s to %s, until its render changes.", f.Status.Rollout.Revision, f.Status.LastGood.Revision)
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
