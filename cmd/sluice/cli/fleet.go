package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/spf13/cobra"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/internal/controller/rollout"
)

func newFleetCommand() *cobra.Command {
	var watch bool
	command := &cobra.Command{
		Use:   "fleet [NAMESPACE/NAME]",
		Short: "Show the clusters of Fleets against their revisions and waves",
		Example: `  sluice fleet
  sluice fleet fleets/shop --watch
  sluice fleet approve fleets/shop`,
		Args: cobra.MaximumNArgs(1),
	}
	output := outputFlag(command, "text", "json")
	command.Flags().BoolVarP(&watch, "watch", "w", false, "show each change, until interrupted")
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		view := fleetView{out: newConsole(command).stdout, json: output.value == "json"}
		if len(args) > 0 {
			if view.name, err = fleetName(args[0]); err != nil {
				return err
			}
		}
		return view.run(command.Context(), watch)
	}
	command.AddCommand(
		newFleetRequest("pause", "Let no further cluster be updated", pauseFleet),
		newFleetRequest("resume", "End a pause or a rollback", resumeFleet),
		newFleetRequest("approve", "Let the wave that waits for approval start", approveWave),
		newFleetRequest("rollback", "Take the rollout back, to the last good render of each cluster", rollBackFleet),
		newFleetRequest("remove", "Delete the workloads of the clusters that are held from leaving", removeClusters),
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

// fleetRequest returns the annotations that ask something of a Fleet, and what to tell the user.
type fleetRequest func(*fleet.Fleet) (annotations map[string]string, said string, err error)

func newFleetRequest(verb, short string, request fleetRequest) *cobra.Command {
	return &cobra.Command{
		Use: verb + " NAMESPACE/NAME", Short: short, Example: "  sluice fleet " + verb + " fleets/shop",
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			said, err := request.make(command.Context(), args[0])
			if err == nil {
				newConsole(command).stdout.line(plain("%s %s", args[0], said))
			}
			return err
		},
	}
}

func (request fleetRequest) make(ctx context.Context, named string) (string, error) {
	name, err := fleetName(named)
	if err != nil {
		return "", err
	}
	steering, err := steer(ctx, name, &fleet.Fleet{})
	if err != nil {
		return "", err
	}
	annotations, said, err := request(steering.object)
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	return said, steering.annotate(ctx, annotations)
}

func pauseFleet(*fleet.Fleet) (map[string]string, string, error) {
	return map[string]string{fleet.PausedAnnotation: "true"}, "is paused. Clusters that have begun will finish.", nil
}

func resumeFleet(f *fleet.Fleet) (map[string]string, string, error) {
	if f.Spec.Paused {
		return nil, "", errors.New("spec.paused pauses it: change that where the Fleet is written")
	}
	if f.Spec.RollbackOnFailure && f.Status.Rollout.Failed && f.Status.LastGood != nil {
		return nil, "", errors.New("spec.rollbackOnFailure has taken this rollout back: push a fix, or turn that off")
	}
	return map[string]string{fleet.PausedAnnotation: "", fleet.RollbackAnnotation: ""}, "goes on with " + f.Status.Rollout.Revision + ".", nil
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
	return map[string]string{fleet.ApproveAnnotation: strings.Join(approvals, ",")}, fmt.Sprintf("may bring %s to wave %s.", f.Status.Rollout.Revision, f.Status.Wave), nil
}

func rollBackFleet(f *fleet.Fleet) (map[string]string, string, error) {
	if f.Status.LastGood == nil {
		return nil, "", errors.New("no earlier rollout reached every wave, so there is none to go back to")
	}
	if ready := apimeta.FindStatusCondition(f.Status.Conditions, meta.ReadyCondition); ready != nil && ready.Reason != string(f.Status.Phase) {
		return nil, "", errors.New("no cluster can move until this is mended: " + ready.Message)
	}
	said := fmt.Sprintf("goes back from %s to %s, until the next revision or change of its template.", f.Status.Rollout.Revision, f.Status.LastGood.Revision)
	return map[string]string{fleet.RollbackAnnotation: f.Status.Rollout.ID}, said, nil
}

func removeClusters(f *fleet.Fleet) (map[string]string, string, error) {
	if f.Status.RemovalCode == "" {
		return nil, "", errors.New("no cluster waits for approval to leave")
	}
	var names []string
	for _, cluster := range f.Status.Clusters {
		if cluster.State == fleet.Held {
			names = append(names, cluster.Name)
		}
	}
	return map[string]string{fleet.RemoveAnnotation: f.Status.RemovalCode}, "deletes its workloads in " + strings.Join(names, ", ") + ".", nil
}
