package bus

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// maxRequests is how many requests [ForEach] has under way at once.
const maxRequests = 16

// ForEach makes a request for each item, several at a time, and starts no more after the first error. In a busy
// process a request mostly waits for its turn, so one after another they fall behind the runs.
func ForEach[T any](ctx context.Context, items []T, request func(context.Context, T) error) error {
	requests, untilError := errgroup.WithContext(ctx)
	requests.SetLimit(maxRequests)
	for _, item := range items {
		if untilError.Err() != nil {
			break
		}
		requests.Go(func() error { return request(ctx, item) })
	}
	if err := requests.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}
