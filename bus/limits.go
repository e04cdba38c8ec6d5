package bus

import (
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// JetStream's error codes for a stream or a consumer that exceeds the account's limits.
const (
	codeTooManyConsumers jetstream.ErrorCode = 10026
	codeTooManyStreams   jetstream.ErrorCode = 10027
	codeNotClustered     jetstream.ErrorCode = 10074
	codeMaxBytesRequired jetstream.ErrorCode = 10113
	codeNoSuchTier       jetstream.ErrorCode = 10120
)

// explainLimit adds advice to an error with one of those codes, and returns other errors unchanged.
func explainLimit(err error) error {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	if !ok {
		return err
	}
	switch refusal.ErrorCode {
	case codeTooManyStreams, codeTooManyConsumers:
		return fmt.Errorf("%w: Sluice needs five streams, a consumer for each stage, and a few for readers", err)
	case codeNotClustered, codeNoSuchTier:
		return fmt.Errorf("%w: give --nats-replicas a number that the account may have, such as 1", err)
	case codeMaxBytesRequired:
		return fmt.Errorf("%w: Sluice's streams have no size of their own, so limit the account's storage instead", err)
	}
	return err
}
