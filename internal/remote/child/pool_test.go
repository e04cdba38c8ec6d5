package child_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/internal/remote/child"
	"github.com/sluice-gitops/sluice/stages"
)

const childName = "child"

// TestMain makes the test binary its own child, with stages that are named for what they do.
func TestMain(m *testing.M) {
	if os.Args[0] != childName {
		os.Exit(m.Run())
	}
	err := child.Serve(func(name stages.Name, input []byte, parent child.Parent) (stages.Stage, error) {
		return stages.Func(func(ctx context.Context, job *stages.Job) (stages.Result, error) {
			return stages.Result{Summary: strconv.Itoa(os.Getpid())}, act(ctx, name, input, parent, job)
		}), nil
	})
	if err != nil {
		os.Exit(1)
	}
}

func act(ctx context.Context, name stages.Name, input []byte, parent child.Parent, job *stages.Job) error {
	switch name {
	case "copy":
		origin, err := stages.SourceOriginSlot.Get(ctx, job.Payloads)
		stages.SourceOriginSlot.Clear(job.Payloads)
		return errors.Join(err, stages.RollbackSlot.Put(ctx, job.Payloads, origin+string(input)))
	case "reread":
		putErr := stages.RollbackSlot.Put(ctx, job.Payloads, string(input))
		text, getErr := stages.RollbackSlot.Get(ctx, job.Payloads)
		return errors.Join(putErr, getErr, stages.NotesSlot.Put(ctx, job.Payloads, strconv.Itoa(len(text))))
	case "name":
		err := stages.RollbackSlot.Put(ctx, job.Payloads, "named")
		return errors.Join(err, stages.NotesSlot.Put(ctx, job.Payloads, stages.RollbackSlot.Digest(job.Payloads)))
	case "fail":
		return errors.Join(stages.RollbackSlot.Put(ctx, job.Payloads, "trace"), stages.Fail("BuildFailed", errors.New("no")))
	case "panic":
		panic("a fault")
	case "allocate":
		mebibytes, _ := strconv.Atoi(string(input))
		_, err := parent.Ask(nil)
		held := make([]byte, mebibytes<<20)
		for int64(len(held)) > debug.SetMemoryLimit(-1) { // until the process ends
			runtime.Gosched()
		}
		runtime.KeepAlive(held)
		return err
	case "fill":
		size, _ := strconv.Atoi(string(input))
		runtime.KeepAlive(bytes.Repeat([]byte{1}, size))
	case "recurse":
		stages.WorkOn(ctx, "a.yaml")
		return act(ctx, name, input, parent, job)
	case "spin":
		_, err := parent.Ask([]byte(strconv.Itoa(os.Getpid())))
		for err == nil {
			runtime.Gosched()
		}
	}
	return nil
}

type memory struct {
	sync.Map
	reads atomic.Int32
	// putErr, if set, fails each put.
	putErr error
}

var errLost = errors.New("the payload is lost")

func (m *memory) Put(_ context.Context, value []byte) (string, error) {
	digest := fmt.Sprintf("%x", value)
	m.Store(digest, value)
	return digest, m.putErr
}

func (m *memory) Get(_ context.Context, digest string) ([]byte, error) {
	m.reads.Add(1)
	stored, _ := m.Load(digest)
	if value, found := stored.([]byte); found {
		return value, nil
	}
	return nil, errLost
}

// newPool has four slots of 64 MiB.
func newPool(t *testing.T) *child.Pool {
	self, err := os.Executable()
	require.NoError(t, err)
	command := child.Command{Path: self, Args: []string{childName}, Env: []string{"GORACE=atexit_sleep_ms=0"}}
	pool := child.NewPool(child.Options{Command: command, Memory: child.MinMemory, Logger: zap.NewNop()})
	t.Cleanup(pool.Close)
	return pool
}

func newJob(tenant string) *stages.Job {
	return &stages.Job{Namespace: tenant, Name: "app", Payloads: stages.NewPayloads(&memory{}, nil)}
}

func requireFailure(t *testing.T, err error, reason, text string) {
	t.Helper()
	failure, ok := errors.AsType[*stages.Failure](err)
	require.True(t, ok, err)
	require.Equal(t, reason, failure.Reason)
	require.ErrorContains(t, err, text)
}

// spin starts a job that never ends, and returns its child's process id and its outcome.
func spin(ctx context.Context, pool *child.Pool, job *stages.Job) (pid int, outcome <-chan error) {
	started := make(chan int)
	ended := make(chan error, 1)
	go func() {
		_, err := pool.Run(ctx, "spin", job, child.Extra{Answer: func(question []byte) ([]byte, error) {
			pid, err := strconv.Atoi(string(question))
			started <- pid
			return nil, err
		}})
		ended <- err
	}()
	return <-started, ended
}

func TestAChildActsAsTheStageWould(t *testing.T) {
	ctx := t.Context()
	pool := newPool(t)
	job := newJob("a")
	require.NoError(t, stages.SourceOriginSlot.Put(ctx, job.Payloads, "payload"))
	first, err := pool.Run(ctx, "copy", job, child.Extra{Input: []byte(" and input")})
	require.NoError(t, err)
	copied, err := stages.RollbackSlot.Get(ctx, job.Payloads)
	require.NoError(t, err)
	require.Equal(t, "payload and input", copied)
	require.False(t, stages.SourceOriginSlot.IsSet(job.Payloads))

	job = newJob("a")
	second, err := pool.Run(ctx, "fail", job, child.Extra{})
	requireFailure(t, err, "BuildFailed", "no")
	require.True(t, stages.RollbackSlot.IsSet(job.Payloads), "what was put before a failure is kept")
	require.Equal(t, first.Summary, second.Summary, "one child does both jobs")

	stages.SourceOriginSlot.Refer(job.Payloads, "gone")
	_, err = pool.Run(ctx, "copy", job, child.Extra{})
	require.ErrorIs(t, err, errLost)
	require.EqualError(t, err, "reading the run's source.origin: the payload is lost")

	_, err = pool.Run(ctx, "panic", job, child.Extra{})
	requireFailure(t, err, "Panic", "panic panicked: a fault")
}

func TestPayloadsTravelWithTheJob(t *testing.T) {
	ctx := t.Context()
	pool := newPool(t)
	pool.Prestart()
	ahead := child.Extra{ReadAhead: []string{string(stages.SourceOriginSlot), string(stages.NotesSlot)}}
	for _, size := range []int{1, 1 << 20} {
		content := &memory{}
		job := &stages.Job{Payloads: stages.NewPayloads(content, nil)}
		text := strings.Repeat("a", size)
		require.NoError(t, stages.SourceOriginSlot.Put(ctx, job.Payloads, text))
		digest := stages.SourceOriginSlot.Digest(job.Payloads)
		_, err := pool.Run(ctx, "copy", job, ahead)
		require.NoError(t, err)
		require.EqualValues(t, 1, content.reads.Load(), "the child does not ask for what it was sent")
		require.Equal(t, digest, stages.RollbackSlot.Digest(job.Payloads))

		_, err = pool.Run(ctx, "reread", job, child.Extra{Input: []byte(text)})
		require.NoError(t, err)
		length, err := stages.NotesSlot.Get(ctx, job.Payloads)
		require.NoError(t, err)
		require.Equal(t, strconv.Itoa(size), length, "a stage can read what it has put")
	}

	job := newJob("a")
	stages.SourceOriginSlot.Refer(job.Payloads, "gone")
	_, err := pool.Run(ctx, "nothing", job, ahead)
	require.NoError(t, err, "a lost payload fails only a stage that reads it")
	_, err = pool.Run(ctx, "copy", job, ahead)
	require.ErrorIs(t, err, errLost)
}

func TestNoPlaceholderReachesTheRecord(t *testing.T) {
	pool := newPool(t)
	_, err := pool.Run(t.Context(), "name", newJob("a"), child.Extra{})
	require.ErrorContains(t, err, "must not name another of the same job")

	errFull := errors.New("the store is full")
	job := &stages.Job{Payloads: stages.NewPayloads(&memory{putErr: errFull}, nil)}
	_, err = pool.Run(t.Context(), "fail", job, child.Extra{})
	require.ErrorIs(t, err, errFull)
	require.EqualError(t, err, "storing the run's rollback: the store is full")
	require.Empty(t, job.Payloads.Digests)
}

func TestTheLimitOfMemory(t *testing.T) {
	pool := newPool(t)
	allocate := func(mebibytes string) (int32, error) {
		var tries atomic.Int32
		_, err := pool.Run(t.Context(), "allocate", newJob("a"), child.Extra{Input: []byte(mebibytes), Answer: func([]byte) ([]byte, error) {
			tries.Add(1)
			return nil, nil
		}})
		return tries.Load(), err
	}
	_, err := allocate("400")
	requireFailure(t, err, stages.LimitReason, "allocate needs more than the 192 MiB of memory")

	tries, err := allocate("100")
	require.NoError(t, err)
	require.EqualValues(t, 2, tries, "a job that outgrows its slot runs again")
	tries, err = allocate("100")
	require.NoError(t, err)
	require.EqualValues(t, 1, tries, "and gets the room at once next time")

	_, err = pool.Run(t.Context(), "recurse", newJob("a"), child.Extra{})
	requireFailure(t, err, stages.LimitReason, "a.yaml: recurse needs more than the ")
}

func TestTheLimitOfCPUTime(t *testing.T) {
	job := newJob("a")
	var spec stages.Spec
	spec.Kustomization.Timeout = &metav1.Duration{Duration: time.Second}
	require.NoError(t, stages.SpecSlot.Put(t.Context(), job.Payloads, spec))
	_, outcome := spin(t.Context(), newPool(t), job)
	requireFailure(t, <-outcome, stages.LimitReason, "spin did not end within its 5s of CPU time")
}

func TestJobsThatNeverEndHoldUpNoOtherTenant(t *testing.T) {
	pool := newPool(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	pids := map[int]<-chan error{}
	for range 3 {
		pid, outcome := spin(ctx, pool, newJob("a"))
		pids[pid] = outcome
	}
	_, err := pool.Run(t.Context(), "nothing", newJob("b"), child.Extra{})
	require.NoError(t, err)

	cancel()
	for pid, outcome := range pids {
		require.ErrorIs(t, <-outcome, context.Canceled)
		require.ErrorIs(t, syscall.Kill(pid, 0), syscall.ESRCH)
	}
}

func TestAChildThatIsKilledIsATransientError(t *testing.T) {
	pool := newPool(t)
	pid, outcome := spin(t.Context(), pool, newJob("a"))
	require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
	require.EqualError(t, <-outcome, "the process that rendered has ended: signal: killed")
	_, err := pool.Run(t.Context(), "nothing", newJob("a"), child.Extra{})
	require.NoError(t, err)
}
