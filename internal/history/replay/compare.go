package replay

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// comparison sets one step of a replay beside its record.
type comparison struct {
	render
	// recorded has all the recorded payloads after the step.
	recorded map[string]string
	report   Stage
}

// replay renders the script, and compares the result with the record.
func (s script) replay(ctx context.Context, content *scratch) Outcome {
	renders := s.render(ctx, content)
	steps, err := s.compareSteps(ctx, content, renders)
	if err != nil {
		return Outcome{Verdict: Unreadable, Why: err.Error()}
	}
	difference, err := findDifference(ctx, content, steps)
	if err != nil {
		return Outcome{Verdict: Unreadable, Why: err.Error()}
	}
	answers, _ := stages.AnswersSlot.Get(ctx, stages.NewPayloads(content, renders[0].state)) // only a chart has answers, and build has read them
	outcome := Outcome{Verdict: Same, Difference: difference, Volatile: answers.VolatileFunctions(), Lookups: len(answers.Lookups)}
	for _, step := range steps {
		outcome.Stages = append(outcome.Stages, step.report)
		if difference != nil && difference.Stage == step.report.Name {
			outcome.Verdict = Differs
			break
		}
	}
	return outcome
}

// compareSteps finds the payloads that each step now writes differently.
func (s script) compareSteps(ctx context.Context, content *scratch, renders []render) ([]comparison, error) {
	var steps []comparison
	recorded := map[string]string{}
	for i, now := range renders {
		if now.err != nil {
			return nil, fmt.Errorf("%s: %w", now.Name, now.err)
		}
		maps.Copy(recorded, now.given)
		var outputs map[string]string
		if s.reused != nil {
			outputs = s.reusedOutputs(renders, i)
		} else {
			outputs = now.recordedOutputs(recorded)
		}
		maps.Copy(recorded, outputs)
		changed, err := changedSlots(ctx, content, outputs, now.state)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", now.Name, err)
		}
		maps.DeleteFunc(outputs, func(_, digest string) bool { return digest == "" })
		report := Stage{Name: string(now.Name), Payloads: outputs, Changed: changed, Error: now.recordedFailure.message}
		steps = append(steps, comparison{render: now, recorded: maps.Clone(recorded), report: report})
	}
	return steps, nil
}

// recordedOutputs returns the recorded digest of each slot that the step wrote, then or now. Before has
// the recorded payloads before the step.
func (r render) recordedOutputs(before map[string]string) map[string]string {
	outputs := map[string]string{}
	for slot := range r.written {
		outputs[slot] = before[slot]
	}
	maps.Copy(outputs, r.wrote)
	return outputs
}

// reusedOutputs is recordedOutputs for a reused render. Its record has only the last value of each
// slot, which belongs to the last step that writes the slot now.
func (s script) reusedOutputs(renders []render, i int) map[string]string {
	outputs := map[string]string{}
	finished := !renders[len(renders)-1].failure.isSet()
	for slot := range renders[i].written {
		overwritten := slices.ContainsFunc(renders[i+1:], func(later render) bool { return later.written[slot] != "" })
		_, isTrace := stages.TracedStage(slot)
		isLastWriter := finished && !overwritten
		isLastValue := isTrace || isLastWriter
		dropped := s.reused[slot] == "" && stages.TraitsOf(slot).Has(stages.Intermediate)
		if isLastValue && !dropped {
			outputs[slot] = s.reused[slot]
		}
	}
	if finished && i == len(renders)-1 {
		for _, slot := range stages.SlotsWith(stages.Applies) {
			outputs[slot] = s.reused[slot]
		}
	}
	return outputs
}

// changedSlots returns the slots of recorded whose bytes are different in replayed, in order.
func changedSlots(ctx context.Context, content *scratch, recorded, replayed map[string]string) (changed []string, err error) {
	for _, slot := range slices.Sorted(maps.Keys(recorded)) {
		if (recorded[slot] == "") != (replayed[slot] == "") {
			changed = append(changed, slot)
			continue
		}
		if !stages.TraitsOf(slot).Has(stages.Exported) {
			continue // a bundle does not have the bytes
		}
		then, now, err := readBoth(ctx, content, recorded[slot], replayed[slot])
		if err != nil {
			return nil, err
		}
		if !bytes.Equal(then, now) {
			changed = append(changed, slot)
		}
	}
	return changed, nil
}

// findDifference returns nil if the replay has the recorded result. Otherwise it names the first stage that differs.
func findDifference(ctx context.Context, content *scratch, steps []comparison) (*Difference, error) {
	last := steps[len(steps)-1]
	final, err := last.compareResult(ctx, content)
	if final == nil || err != nil {
		return nil, err
	}
	for _, step := range steps[:len(steps)-1] {
		if difference, err := step.compareObjects(ctx, content); difference != nil || err != nil {
			return difference, err
		}
	}
	return final, nil
}

// compareResult compares the last step of a render. It returns nil if the render ended as recorded.
func (c comparison) compareResult(ctx context.Context, content *scratch) (*Difference, error) {
	if !c.recordedFailure.matches(c.failure) {
		difference := c.difference()
		difference.Errors = &Errors{Then: c.recordedFailure.message, Now: c.failure.message}
		return difference, nil
	}
	failed := c.failure.isSet()
	if !failed && c.recorded[string(stages.ObjectsSlot)] == "" && c.state[string(stages.ObjectsSlot)] == "" {
		return c.compareObjects(ctx, content) // the run was cut short, and only its traces show the objects
	}
	for _, slot := range stages.SlotsWith(stages.Applies) {
		inBoth := c.recorded[slot] != "" && c.state[slot] != ""
		if failed && !inBoth {
			continue // how much a failed stage records may change
		}
		then, now, err := readBoth(ctx, content, c.recorded[slot], c.state[slot])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.Name, err)
		}
		if !equalJSON(then, now) {
			return c.locate(ctx, content, slot, then, now)
		}
	}
	return nil, nil
}

// matches reports whether now is the recorded failure f. The log truncates a long message.
func (f failure) matches(now failure) bool {
	if f.reason != now.reason {
		return false
	}
	// The log's JSON has a replacement character for each byte that is not UTF-8, as a conversion to runes does.
	if f.message == string([]rune(now.message)) {
		return true
	}
	if redact.Pattern(now.message).MatchString(f.message) { // the release that recorded the run masked less
		return true
	}
	prefix, truncated := strings.CutSuffix(f.message, "…")
	return truncated && strings.HasPrefix(strings.ToValidUTF8(now.message, ""), prefix)
}

// readBoth reads a recorded and a replayed payload. An empty digest gives nil.
func readBoth(ctx context.Context, content *scratch, recorded, replayed string) (then, now []byte, err error) {
	var thenErr, nowErr error
	if recorded != "" {
		then, thenErr = content.Get(ctx, recorded)
	}
	if replayed != "" {
		now, nowErr = content.Get(ctx, replayed)
	}
	return then, now, cmp.Or(thenErr, nowErr)
}

// equalJSON reports whether a and b hold the same value, however each is encoded.
func equalJSON(a, b []byte) bool {
	if bytes.Equal(a, b) {
		return true
	}
	var values [2]any
	for i, encoded := range [][]byte{a, b} {
		decoder := json.NewDecoder(bytes.NewReader(encoded))
		decoder.UseNumber() // float64 would round large integers
		if decoder.Decode(&values[i]) != nil {
			return false
		}
	}
	return reflect.DeepEqual(values[0], values[1])
}
