package reconciler

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/internal/controller"
	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/commits"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
	"github.com/sluice-gitops/sluice/store"
)

const (
	maxFailureText = 4000
	// maxChanges are in status.failure, and maxChangesShown in a message.
	maxChanges      = 10
	maxChangesShown = 3
)

// NewFailure returns what status.failure must say of a run that has just failed with reason. The status must have the
// run's warnings already. What the log cannot tell is left out, since an explanation must not hold up a run.
func NewFailure(ctx context.Context, env *controller.Env, status *api.RunStatus, healthy api.HealthyRenders, run *controller.Run, reason string) *api.Failure {
	last := run.Last()
	failure := &api.Failure{
		Since: metav1.NewTime(last.Time), Run: run.ID(), Revision: last.Revision, Stage: last.Stage, Reason: reason,
		Message: phrase.Clip(FailureMessage(last, status.Warnings), maxFailureText),
	}
	before := status.Failure
	if before != nil {
		failure.Since = before.Since
	}
	past := history.New(env.Engine.Bus, env.Engine.Content)
	err := addApplied(ctx, past, failure, before, run)
	if err == nil && len(healthy) > 0 && !run.Owner.Deleting {
		err = addChanges(ctx, past, failure, healthy[0], run, errorPlace(last, status.Warnings))
	}
	if err != nil {
		log.FromContext(ctx).V(1).Info("cannot explain a failure", "error", run.Redact(ctx, err.Error()))
	}
	return failure
}

func addApplied(ctx context.Context, past *history.History, failure, before *api.Failure, run *controller.Run) error {
	apply, err := past.LastApply(ctx, run.Last().Object, run.Last().Sequence+1)
	if err != nil {
		return err
	}
	if apply.Sequence != 0 {
		failure.Applied = &api.AppliedRun{Run: apply.Run, Revision: apply.Revision}
	}
	applied, _, err := controller.Payload(ctx, run, stages.AppliedSlot)
	wrote := len(applied.Writes()) > 0 && !run.Passed(stages.Apply)
	staysPartial := before != nil && before.PartlyApplied && cmp.Or(before.Applied, &api.AppliedRun{}).Run == apply.Run
	failure.PartlyApplied = wrote || staysPartial
	return err
}

func addChanges(ctx context.Context, past *history.History, failure *api.Failure, healthy api.HealthyRender, run *controller.Run, errorAt string) (err error) {
	defer controller.RecoverAndLog(ctx)
	suspects, err := past.Suspects(ctx, healthy.Run, run.Last(), errorAt)
	if err != nil {
		return err
	}
	failure.Healthy = &api.AppliedRun{Run: healthy.Run, Revision: healthy.Revision}
	var changes []api.Change
	for _, suspect := range suspects {
		changes = append(changes, changesOf(suspect)...)
	}
	failure.Changes = changes[:min(len(changes), maxChanges)]
	failure.MoreChanges = len(changes) - len(failure.Changes)
	return nil
}

func changesOf(suspect history.Change) (changes []api.Change) {
	for _, field := range suspect.Fields {
		changes = append(changes, api.Change{
			Object: suspect.Object, Field: controller.Clip(jsondoc.FieldName(field.Field)), Values: valuesOf(field),
			At: cmp.Or(controller.Clip(field.Edited), placeOf(&field.By)), Commits: briefCommits(field.Commits),
		})
	}
	if len(changes) > 0 {
		return changes
	}
	return []api.Change{{Object: suspect.Object, Action: string(suspect.Action), At: placeOf(suspect.By), Commits: briefCommits(suspect.Commits)}}
}

func valuesOf(field diff.FieldChange) string {
	if !diff.IsPlain(field.Field, field.From) || !diff.IsPlain(field.Field, field.To) {
		return ""
	}
	return controller.Clip(fmt.Sprint(cmp.Or[any](field.From, "(none)"), " → ", cmp.Or[any](field.To, "(none)")))
}

// placeOf returns the line that a person would edit.
func placeOf(author *provenance.Author) string {
	switch {
	case author == nil:
		return ""
	case author.Kind == stages.StepSubstitution && author.At != "":
		return controller.Clip(author.At)
	}
	return controller.Clip(cmp.Or(author.Written, author.At))
}

func briefCommits(all []commits.Commit) (brief []api.Commit) {
	for _, commit := range all {
		brief = append(brief, api.Commit{Hash: commit.Hash, Author: commit.Author, Subject: commit.Subject, Merge: commit.Merge})
	}
	return brief
}

var placeInError = regexp.MustCompile(`[\w./-]+\.(?:ya?ml|json|tpl):\d+`)

// errorPlace returns the file and line of the error that has ended a render, or "".
func errorPlace(last store.Entry, warnings []api.Warning) string {
	i := slices.IndexFunc(warnings, func(warning api.Warning) bool {
		code := stages.Code(warning.Code)
		isOfError := findings.RestatesError(code) || addsToError(code, last)
		return isOfError && warning.At != ""
	})
	if i >= 0 {
		return warnings[i].At
	}
	return placeInError.FindString(last.Message)
}

// ChangesSinceHealthy returns lines to add to the message of a run that has applied and then failed, or "".
func ChangesSinceHealthy(failure *api.Failure, run *controller.Run) string {
	if failure == nil || failure.Run != run.ID() || failure.Healthy == nil {
		return ""
	}
	if len(failure.Changes) == 0 {
		return "\nNo object has changed since the last healthy run."
	}
	lines := []string{"", "Changed since the last healthy run:"}
	shown := failure.Changes[:min(len(failure.Changes), maxChangesShown)]
	for _, change := range shown {
		lines = append(lines, strings.TrimSuffix("- "+change.What()+", "+change.Where(), ", "))
	}
	if more := len(failure.Changes) - len(shown) + failure.MoreChanges; more > 0 {
		lines = append(lines, fmt.Sprintf("- and %d more", more))
	}
	return strings.Join(lines, "\n")
}
