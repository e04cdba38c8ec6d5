package workers

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/stages"
)

// sized is a store whose every payload has that many bytes.
type sized int

func (s sized) Get(context.Context, string) ([]byte, error) { return make([]byte, s), nil }

func (sized) Put(context.Context, []byte) (string, error) { return "", nil }

func TestLargeAppliesAreAdmittedByTheirSize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		started := make(chan string, 100)
		apply := limitApplies(stages.Func(func(ctx context.Context, job *stages.Job) (stages.Result, error) {
			started <- job.Namespace
			<-ctx.Done()
			return stages.Result{}, nil
		}))
		admitted := func(namespace string, jobs int, size sized) int {
			before := len(started)
			for range jobs {
				job := &stages.Job{Namespace: namespace, Payloads: stages.NewPayloads(size, nil)}
				stages.ObjectsSlot.Refer(job.Payloads, "objects")
				go func() { _, _ = apply.Run(t.Context(), job) }()
			}
			synctest.Wait()
			return len(started) - before
		}
		require.Equal(t, 2, admitted("a", 12, 3<<20))
		require.Equal(t, 1, admitted("b", 2, 20<<20), "another namespace has its own share, and any size gets a turn")
		require.Equal(t, 0, admitted("c", 1, 1<<20))
		require.Equal(t, 4, admitted("a", 4, smallApply))
	})
}
