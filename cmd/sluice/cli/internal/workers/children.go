package workers

// The stages that execute users' input run in child processes. A child has no client, so its parent reads
// what the stage needs of the cluster before it sends the job, and answers a chart's lookups.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8sjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/utils/lru"

	"github.com/sluice-gitops/sluice/internal/remote/child"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/build"
	"github.com/sluice-gitops/sluice/stages/keys"
	"github.com/sluice-gitops/sluice/stages/kit/helmspec"
	"github.com/sluice-gitops/sluice/stages/lookup"
)

// childInput is what the parent has read for one job.
type childInput struct {
	Keyring map[string][]byte `json:"keyring,omitempty"`
	// NoKeyring is the API server's answer if the Secret of spec.decryption is missing.
	NoKeyring *metav1.Status `json:"noKeyring,omitempty"`
	Identity  keys.Identity  `json:"identity,omitzero"`
	// Setting is nil where there is no cluster.
	Setting *helmspec.Setting `json:"setting,omitempty"`
	// OnlyRead runs [lookup.Stage.Read] in place of the stage.
	OnlyRead bool `json:"onlyRead,omitempty"`
	// Replay turns off the caches of bases, charts and trees, so that the parent sees all that a render reads.
	Replay bool `json:"replay,omitempty"`
}

// lookupQuestion is a call of a template's lookup or, with ToMark, of [lookup.Marker].
type lookupQuestion struct {
	ToMark []helmspec.Answer `json:"toMark,omitempty"`

	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
}

type lookupAnswer struct {
	Found map[string]any `json:"found"`
	Error string         `json:"error,omitempty"`
	// NoAnswer says that the error is [helmspec.ErrNoAnswer].
	NoAnswer bool `json:"noAnswer,omitempty"`
}

// executesInput reports whether a stage runs in a child.
func executesInput(stage stages.Builtin) bool { return renders(stage) && stage.Name != stages.Fetch }

// inChild returns the parent's half of a stage.
func (e env) inChild(pool *child.Pool, name stages.Name) stages.Stage {
	readCharts := lru.New(knownCharts)
	return stages.Func(func(ctx context.Context, job *stages.Job) (stages.Result, error) {
		input := childInput{Replay: e.replay}
		var extra child.Extra
		if !e.replay {
			extra.ReadAhead = likelyReads(name)
		}
		var err error
		switch {
		case name == stages.Keys:
			input, extra.Answer, err = e.readKeyring(ctx, job)
		case name == stages.Lookup && e.survey != nil:
			err = readChart(ctx, pool, job, readCharts)
			if err == nil {
				input, extra.Answer, err = e.surveyCluster(ctx, job)
			}
		}
		if err == nil {
			extra.Input, err = json.Marshal(input)
		}
		if err != nil {
			return stages.Result{}, err
		}
		return pool.Run(ctx, name, job, extra)
	})
}

// likelyReads names the slots that a stage reads in nearly every run that has them. A child has a cache for trees.
func likelyReads(stage stages.Name) []string {
	slots := []string{string(stages.SpecSlot), string(stages.OriginsSlot)}
	switch stage {
	case stages.Lookup:
		return append(slots, string(stages.RemotesSlot), string(stages.ValuesSlot), string(stages.EarlierAnswersSlot))
	case stages.Build:
		return append(slots, string(stages.RemotesSlot), string(stages.ValuesSlot), string(stages.AnswersSlot))
	case stages.Patch, stages.Namespace:
		return append(slots, string(stages.RemotesSlot), string(stages.DraftSlot))
	case stages.PostBuild:
		return append(slots, string(stages.KustomizedSlot), string(stages.VariablesSlot))
	}
	return nil
}

// knownCharts is how many combinations of a chart and its values a process remembers to be within the limits.
const knownCharts = 4096

// readChart has a child show that a chart and its values can be read within the limits, before this process reads them.
func readChart(ctx context.Context, pool *child.Pool, job *stages.Job, known *lru.Cache) error {
	key := stages.TreeSlot.Digest(job.Payloads) + stages.SpecSlot.Digest(job.Payloads) + stages.ValuesSlot.Digest(job.Payloads)
	if _, found := known.Get(key); found {
		return nil
	}
	input, _ := json.Marshal(childInput{OnlyRead: true}) // a flag always encodes
	_, err := pool.Run(ctx, stages.Lookup, job, child.Extra{Input: input})
	if err == nil {
		known.Add(key, nil)
	}
	return err
}

func (e env) surveyCluster(ctx context.Context, job *stages.Job) (childInput, func([]byte) ([]byte, error), error) {
	setting, lookUp, err := e.survey(ctx, job)
	answer := func(encoded []byte) ([]byte, error) {
		var asked lookupQuestion
		if err := json.Unmarshal(encoded, &asked); err != nil {
			return nil, err
		}
		if asked.ToMark != nil {
			if err := e.markSecrets(ctx, asked.ToMark); err != nil {
				return nil, err
			}
			return json.Marshal(asked.ToMark)
		}
		found, err := lookUp(asked.APIVersion, asked.Kind, asked.Namespace, asked.Name)
		if err != nil {
			return json.Marshal(lookupAnswer{Error: err.Error(), NoAnswer: errors.Is(err, helmspec.ErrNoAnswer)})
		}
		return json.Marshal(lookupAnswer{Found: found})
	}
	return childInput{Setting: &setting}, answer, err
}

// ForChild returns the stages of a child process.
func ForChild() child.StageFunc {
	bases := &build.Bases{}
	charts := &build.Charts{}
	return func(name stages.Name, encoded []byte, parent child.Parent) (stages.Stage, error) {
		var input childInput
		if err := json.Unmarshal(encoded, &input); err != nil {
			return nil, err
		}
		if input.OnlyRead {
			return stages.Func(lookup.Stage{Charts: charts}.Read), nil
		}
		e := env{keys: keysThrough(parent, input)}
		if !input.Replay {
			e.bases = bases
			e.charts = charts
		}
		if input.Setting != nil {
			e.survey = func(context.Context, *stages.Job) (helmspec.Setting, helmspec.LookupFunc, error) {
				return *input.Setting, lookupThrough(parent), nil
			}
			e.markSecrets = markThrough(parent)
		}
		stage := constructors()[name](e).Stage
		if input.Replay {
			stage = uncached(stage, parent)
		}
		return stage, nil
	}
}

func uncached(stage stages.Stage, parent child.Parent) stages.Stage {
	return stages.Func(func(ctx context.Context, job *stages.Job) (stages.Result, error) {
		job.Payloads.Content = parent
		return stage.Run(ctx, job)
	})
}

func markThrough(parent child.Parent) lookup.Marker {
	return func(_ context.Context, lookups []helmspec.Answer) error {
		question, err := json.Marshal(lookupQuestion{ToMark: lookups})
		if err != nil {
			return err
		}
		marked, err := parent.Ask(question)
		if err != nil {
			return err
		}
		return json.Unmarshal(marked, &lookups) // in place, since the length is the same
	}
}

func lookupThrough(parent child.Parent) helmspec.LookupFunc {
	return func(apiVersion, kind, namespace, name string) (map[string]any, error) {
		question, _ := json.Marshal(lookupQuestion{APIVersion: apiVersion, Kind: kind, Namespace: namespace, Name: name}) // strings always encode
		encoded, err := parent.Ask(question)
		var answer lookupAnswer
		if err == nil {
			err = k8sjson.Unmarshal(encoded, &answer) // it keeps integers exact
		}
		switch {
		case err != nil:
			return nil, fmt.Errorf("%w: %w", helmspec.ErrNoAnswer, err)
		case answer.NoAnswer:
			return nil, fmt.Errorf("%s%.0w", answer.Error, helmspec.ErrNoAnswer)
		case answer.Error != "":
			return nil, errors.New(answer.Error)
		}
		return answer.Found, nil
	}
}
