// Package lookup is the stage that records every outside input of a chart's templates: the cluster's capabilities,
// the answers to lookup, random values and the time. Later stages, and a replay, are then deterministic and need
// no cluster. Start at [Stage.Run].
package lookup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/internal/helm"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// Survey asks the cluster of a job's HelmRelease for its version, its APIs and the
// release's next revision, and returns a lookup that acts as the release's user.
type Survey func(ctx context.Context, job *stages.Job) (helmspec.Setting, helmspec.LookupFunc, error)

// Stage templates the chart once to learn what it asks, and fills [stages.AnswersSlot] and [stages.NotesSlot].
// It also checks the values against the chart's schema, which can refer to others by URL.
type Stage struct {
	// Survey is nil where there is no cluster.
	Survey Survey
	// MarkSecrets is nil there too.
	MarkSecrets Marker
	// Charts, if set, caches the charts that releases share.
	Charts *helm.Charts
}

// Run implements [stages.Stage].
func (s Stage) Run(ctx context.Context, job *stages.Job) (stages.Result, error) {
	release, err := helm.Load(ctx, job, s.Charts)
	if err != nil {
		return stages.Result{}, err
	}
	setting := helm.Offline(*release.Spec.Release)
	var lookup helmspec.LookupFunc
	if s.Survey != nil {
		setting, lookup, err = s.Survey(ctx, job)
		if err != nil {
			return stages.Result{}, err
		}
	}
	if stages.RollbackSlot.IsSet(job.Payloads) {
		return stages.Result{Summary: "the recorded render is reused; checked what Helm would delete"}, nil
	}
	setting.Helm = helm.ThisVersion()
	setting.ChartVersion = release.Version
	var unanswered error
	script, err := newScript(ctx, job.Payloads, setting, recordingLookup(lookup, &unanswered))
	if err != nil {
		return stages.Result{}, err
	}
	notes, violation := dryRun(ctx, release, script)
	if unanswered != nil && ctx.Err() == nil {
		secrets, err := stages.ReadSecrets(ctx, job.Payloads)
		return stages.Result{}, cmp.Or(err, errors.New(secrets.Redact(unanswered.Error())))
	}
	if s.MarkSecrets != nil && len(script.Answers.Lookups) > 0 {
		if err := s.MarkSecrets(ctx, script.Answers.Lookups); err != nil {
			return stages.Result{}, err
		}
	}
	if err := errors.Join(ctx.Err(), stages.AnswersSlot.Put(ctx, job.Payloads, script.Answers)); err != nil {
		return stages.Result{}, err
	}
	if notes != "" {
		if err := stages.NotesSlot.Put(ctx, job.Payloads, notes); err != nil {
			return stages.Result{}, err
		}
	}
	if violation == nil {
		return stages.Result{Summary: summary(script.Answers)}, nil
	}
	secrets, err := stages.ReadSecrets(ctx, job.Payloads)
	if err != nil {
		return stages.Result{}, err
	}
	return stages.Result{}, release.Fail(setting, errors.New(secrets.Redact(violation.Error())))
}

// newScript returns the script of a render, with the answers that it takes over from an earlier run.
func newScript(ctx context.Context, payloads *stages.Payloads, setting helmspec.Setting, lookup helmspec.LookupFunc) (*helm.Script, error) {
	if stages.RejectedAnswersSlot.IsSet(payloads) {
		rejected, err := stages.RejectedAnswersSlot.Get(ctx, payloads)
		return helm.Repeating(rejected, setting.ChartVersion, lookup), err
	}
	earlier, err := stages.EarlierAnswersSlot.Get(ctx, payloads)
	if err != nil && !errors.Is(err, stages.ErrEmptySlot) {
		return nil, err
	}
	return helm.Recording(setting, lookup, earlier.Volatile), nil
}

// recordingLookup stores in unanswered the error of a lookup that the cluster could not answer. A template would
// pass that error on only as text.
func recordingLookup(lookup helmspec.LookupFunc, unanswered *error) helmspec.LookupFunc {
	if lookup == nil {
		return nil
	}
	return func(apiVersion, kind, namespace, name string) (map[string]any, error) {
		found, err := lookup(apiVersion, kind, namespace, name)
		if errors.Is(err, helmspec.ErrNoAnswer) {
			*unanswered = err
		}
		return found, err
	}
}

// dryRun templates the chart, so that script records what the templates ask for. Its only error is
// a violation of the schema. The build stage reports all other errors, so that a replay reports them too.
func dryRun(ctx context.Context, release *helm.Release, script *helm.Script) (notes string, violation error) {
	prepared := prepare(release, script.Answers.Setting)
	if prepared == nil {
		return "", nil
	}
	if err := release.CheckSchema(script.Answers.Setting, prepared); err != nil {
		return "", err
	}
	_ = release.Record(ctx, prepared, script)
	return prepared.Notes, nil
}

// prepare returns nil for a chart or values that the build stage will refuse.
func prepare(release *helm.Release, setting helmspec.Setting) *helm.Prepared {
	values, err := release.Values()
	if err != nil {
		return nil
	}
	prepared, _ := release.Prepare(setting, values)
	return prepared
}

func summary(answers helmspec.Answers) string {
	parts := []string{fmt.Sprintf("revision %d on Kubernetes %s", answers.Setting.Revision, answers.Setting.KubeVersion)}
	if len(answers.Lookups) > 0 {
		parts = append(parts, phrase.Count(len(answers.Lookups), "lookup", "lookups"))
	}
	return strings.Join(append(parts, answers.VolatileFunctions()...), ", ")
}
