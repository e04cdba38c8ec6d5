package replay

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/sluice-gitops/sluice/stages"
)

// render is one step as it went this time.
type render struct {
	step
	// state has all the payloads after the step, and written has those that the step wrote.
	state, written map[string]string
	failure        failure
	// err is any error that is not the stage's own failure, such as an unreadable payload.
	err error
}

// render runs the steps until one fails.
func (s script) render(ctx context.Context, content *scratch) []render {
	var renders []render
	payloads := stages.NewPayloads(content, nil)
	for _, step := range s.steps {
		maps.Copy(payloads.Digests, step.given)
		before := maps.Clone(payloads.Digests)
		err := recovering(string(step.Name), func() error {
			_, err := step.Stage.Run(ctx, &stages.Job{Kind: s.object.Kind, Namespace: s.object.Namespace, Name: s.object.Name, Payloads: payloads})
			return err
		})
		now := render{step: step, state: maps.Clone(payloads.Digests), written: changes(before, payloads.Digests), err: content.readErr}
		// A limit that the replay passes says nothing about the record.
		if failed, ok := errors.AsType[*stages.Failure](err); ok && failed.Reason != stages.LimitReason {
			now.failure = failure{failed.Reason, err.Error()}
		} else if now.err == nil {
			now.err = err
		}
		renders = append(renders, now)
		if err != nil {
			break
		}
	}
	return renders
}

// recovering turns a panic into the failure that a worker records for it. A forged bundle can hold
// payloads that no stage would write.
func recovering(name string, work func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = stages.Fail("Panic", fmt.Errorf("%s panicked: %v", name, value))
		}
	}()
	return work()
}
