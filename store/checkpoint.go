package store

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/sluice-gitops/sluice/bus"
)

const checkpointPrefix = "checkpoints."

// Checkpoint is the last event that retention dropped from the front of an object's chain. It is
// written before the drop, so events up to Sequence may still exist. It is sealed, and cannot be
// forged without the key.
type Checkpoint struct {
	Object   bus.Key   `json:"object"`
	Digest   string    `json:"digest"`
	Run      string    `json:"run"`
	Time     time.Time `json:"time"`
	Sequence uint64    `json:"sequence"`
	// Kept lists the runs up to Sequence that were not dropped, such as the run that is currently applied.
	Kept []KeptRun `json:"kept,omitempty"`
	// Final says that the object was gone and its whole chain was dropped. A later
	// object of the same name may start a new chain, with no previous event.
	Final bool `json:"final,omitempty"`
}

// KeptRun is a run before a checkpoint that retention has kept.
type KeptRun struct {
	Run string `json:"run"`
	// Digest is that of the run's last event.
	Digest string `json:"digest"`
	Quiet  bool   `json:"quiet,omitempty"`
	// Needed says that a rollback or a rollout relies on the run. Only the cluster can tell when that ends.
	Needed bool `json:"needed,omitempty"`
}

func checkpointName(object bus.Key) string {
	return fmt.Sprintf("%s%x", checkpointPrefix, sha256.Sum256([]byte(bus.Subject(object, "", ""))))
}

// Checkpoint returns the object's checkpoint, or the zero value if it has none.
func (p *Payloads) Checkpoint(ctx context.Context, object bus.Key) (Checkpoint, error) {
	checkpoint, _, err := p.readCheckpoint(ctx, object)
	return checkpoint, err
}

func (p *Payloads) readCheckpoint(ctx context.Context, object bus.Key) (checkpoint Checkpoint, revision uint64, err error) {
	name := checkpointName(object)
	entry, err := p.bus.Payload(ctx, name)
	if errors.Is(err, bus.ErrNoEntry) {
		return checkpoint, 0, nil
	}
	var encoded []byte
	if err == nil {
		encoded, err = p.unseal(ctx, name, entry.Data)
	}
	if err == nil {
		err = json.Unmarshal(encoded, &checkpoint)
	}
	if err != nil {
		return Checkpoint{}, 0, fmt.Errorf("the checkpoint of %s: %w", object, err)
	}
	return checkpoint, entry.Sequence, nil
}

// SetCheckpoint stores a checkpoint. It returns [bus.ErrConflict] if the stored checkpoint is later.
func (p *Payloads) SetCheckpoint(ctx context.Context, checkpoint Checkpoint) error {
	stored, revision, err := p.readCheckpoint(ctx, checkpoint.Object)
	if err != nil {
		return err
	}
	if stored.Sequence > checkpoint.Sequence {
		return bus.ErrConflict
	}
	encoded, err := json.Marshal(checkpoint)
	if err != nil {
		return err
	}
	return p.write(ctx, checkpointName(checkpoint.Object), encoded, func(ctx context.Context, name string, sealed []byte) error {
		_, err := p.bus.UpdatePayload(ctx, name, sealed, revision)
		return err
	})
}

// DropFinalCheckpoint removes the object's checkpoint if it is Final. No event refers to such a checkpoint.
func (p *Payloads) DropFinalCheckpoint(ctx context.Context, object bus.Key) error {
	checkpoint, revision, err := p.readCheckpoint(ctx, object)
	if err != nil || !checkpoint.Final {
		return err
	}
	return p.bus.DropPayload(ctx, checkpointName(object), revision)
}
