// Package lookup is the stage that records what a chart's templates learn from
// outside: the cluster's capabilities, the answers to lookup, random values and
// the time. The stages after it, and a replay, then need neither a cluster nor luck.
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

// Stage templates the chart once to learn what it asks, and fills [stages.AnswersSlot].
// It also checks the values against the chart's schema, which can refer to others by URL.
type Stage struct {
	// Survey is nil where there is no cluster.
	Survey Survey
}

// Run implements [stages.Stage].
func (s Stage) Run(ctx context.Context, job *stages.Job) (stages.Result, error) {
	release, err := helm.Load(ctx, job)
	if err != nil {
		return stages.Result{}, err
	}
	earlier, err := stages.EarlierAnswersSlot.Get(ctx, job.Payloads)
	if err != nil && !errors.Is(err, stages.ErrEmptySlot) {
		return stages.Result{}, err
	}
	setting := helm.Offline(*release.Spec.Release)
	var lookup helmspec.LookupFunc
	if s.Survey != nil {
		if setting, lookup, err = s.Survey(ctx, job); err != nil {
			return stages.Result{}, err
		}
	}
	setting.Helm = helm.ThisVersion()
	var unanswered error
	script := helm.Recording(setting, noting(lookup, &unanswered), earlier.Volatile)
	violation := rehearse(ctx, release, script)
	if unanswered != nil && ctx.Err() == nil {
		secrets, err := stages.ReadSecrets(ctx, job.Payloads)
		return stages.Result{}, cmp.Or(err, errors.New(secrets.Redact(unanswered.Error())))
	}
	if err := errors.Join(ctx.Err(), stages.AnswersSlot.Put(ctx, job.Payloads, script.Answers)); err != nil {
		return stages.Result{}, err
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

// noting keeps the error of a lookup that got no answer, which a template would only pass on as text.
func noting(lookup helmspec.LookupFunc, unanswered *error) helmspec.LookupFunc {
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

// rehearse returns only a violation of the schema. Build reports all else, so that a replay can too.
func rehearse(ctx context.Context, release *helm.Release, script *helm.Script) (violation error) {
	if values, err := release.Values(); err == nil {
		if prepared, err := release.Prepare(script.Answers.Setting, values); err == nil {
			if violation = release.CheckSchema(script.Answers.Setting, prepared); violation == nil {
				_, _ = release.Render(ctx, prepared, script)
			}
		}
	}
	return violation
}

func summary(answers helmspec.Answers) string {
	parts := []string{fmt.Sprintf("revision %d on Kubernetes %s", answers.Setting.Revision, answers.Setting.KubeVersion)}
	if len(answers.Lookups) > 0 {
		parts = append(parts, phrase.Count(len(answers.Lookups), "lookup", "lookups"))
	}
	return strings.Join(append(parts, answers.VolatileFunctions()...), ", ")
}
