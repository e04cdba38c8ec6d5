package stages

import (
	"context"

	"github.com/sluice-gitops/sluice/stages/kit/commits"
)

// commitLogSlot is no slot of a run. An artifact names its commit log, which so adds nothing to the run's events.
const commitLogSlot = Slot[commits.Log]("commits")

// PutCommitLog stores a log, and returns its digest.
func PutCommitLog(ctx context.Context, content Content, log commits.Log) (string, error) {
	payloads := NewPayloads(content, nil)
	err := commitLogSlot.Put(ctx, payloads, log)
	return commitLogSlot.Digest(payloads), err
}

// GetCommitLog reads a stored log. For no digest, it returns an empty log.
func GetCommitLog(ctx context.Context, content Content, digest string) (commits.Log, error) {
	if digest == "" {
		return commits.Log{}, nil
	}
	return commitLogSlot.Get(ctx, NewPayloads(content, map[string]string{string(commitLogSlot): digest}))
}
