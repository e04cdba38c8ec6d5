package replay

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// Difference is the first place where a replay left the record.
type Difference struct {
	Stage string `json:"stage"`
	// Payload is the first of the stage's payloads that differs. It is empty if only the error does.
	Payload string `json:"payload,omitempty"`
	// Change is the first field of an object that differs, from then to now, with secrets masked.
	Change *provenance.Change `json:"change,omitempty"`
	// Within is where Payload differs if the objects are equal, as a JSON pointer.
	Within string `json:"within,omitempty"`
	// Errors is set if the stage failed then or now, and not in the same way.
	Errors *Errors `json:"errors,omitempty"`
}

// Errors are a stage's two failures. One is empty if it succeeded.
type Errors struct {
	Then string `json:"then"`
	Now  string `json:"now"`
}

// compare returns nil if the stage ended as recorded, and left the payloads want.
func (r render) compare(ctx context.Context, content *scratch, want map[string]string) (*Difference, error) {
	difference := &Difference{Stage: string(r.Name)}
	if !r.failure.matches(r.ended) {
		difference.Errors = &Errors{Then: r.failure.message, Now: r.ended.message}
	}
	for _, slot := range slices.Sorted(maps.Keys(want)) {
		then, thenErr := optional(ctx, content, want[slot])
		now, nowErr := optional(ctx, content, r.state[slot])
		if err := cmp.Or(thenErr, nowErr); err != nil {
			return nil, err
		}
		if !bytes.Equal(then, now) {
			difference.Payload = slot
			return difference, guarded("reading the record", func() error { return r.locate(ctx, content, want, difference, then, now) })
		}
	}
	if difference.Errors != nil {
		return difference, nil
	}
	return nil, nil
}

// matches allows for the cut that the log makes in a long message.
func (f failure) matches(now failure) bool {
	kept, cut := strings.CutSuffix(f.message, "…")
	// The log's JSON has a replacement character for each byte that is not UTF-8, as a conversion to runes does.
	message := string([]rune(now.message))
	return f.reason == now.reason && (f.message == message || cut && strings.HasPrefix(strings.ToValidUTF8(now.message, ""), kept))
}

func optional(ctx context.Context, content *scratch, digest string) ([]byte, error) {
	if digest == "" {
		return nil, nil
	}
	return content.Get(ctx, digest)
}

// locate names the field of an object that differs, or else that of the payload.
func (r render) locate(ctx context.Context, content *scratch, want map[string]string, difference *Difference, then, now []byte) error {
	if difference.Errors != nil {
		return nil // a stage that stops early lacks objects, which says nothing
	}
	recorded, replayed := stages.NewPayloads(forgiving{content}, r.state), stages.NewPayloads(forgiving{content}, r.state)
	maps.Copy(recorded.Digests, want)
	var before, after provenance.Run
	if err := cmp.Or(before.Load(ctx, recorded), after.Load(ctx, replayed)); err != nil {
		return err
	}
	if change, found := diff.FirstDivergence(&before, &after); found {
		difference.Change = &change
		return nil
	}
	secrets, err := stages.ReadSecrets(ctx, replayed)
	difference.Within = secrets.Redact(firstField(then, now))
	return err
}

// firstField returns where two JSON objects first differ, or "" if they are no objects.
func firstField(then, now []byte) string {
	before, beforeErr := jsondoc.Document(then)
	after, afterErr := jsondoc.Document(now)
	if changes := jsondoc.Diff(before, after); beforeErr == nil && afterErr == nil && len(changes) > 0 {
		return changes[0].Field
	}
	return ""
}
