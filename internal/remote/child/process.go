package child

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/rpc"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"

	"github.com/sluice-gitops/sluice/stages"
)

// Command says how to start a child.
type Command struct {
	Path string
	// Args begin with the program's name.
	Args []string
	// Env is added to the parent's environment.
	Env []string
}

// process is a child, as its parent sees it.
type process struct {
	command *exec.Cmd
	jobs    *rpc.Client
	calls   *Calls
	exited  chan struct{}
	// passed is set before exited is closed, if the child has ended itself at a limit.
	passed *limitError
}

func (c Command) start() (*process, error) {
	jobs, childsJobs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer childsJobs.Close()
	calls, childsCalls, err := socketPair()
	if err != nil {
		return nil, errors.Join(err, jobs.Close())
	}
	defer childsCalls.Close()
	limits, childsLimits, err := socketPair()
	if err != nil {
		return nil, errors.Join(err, jobs.Close(), calls.Close())
	}
	defer childsLimits.Close()
	p := &process{jobs: rpc.NewClient(jobs), calls: &Calls{}, exited: make(chan struct{})}
	// The child's output is dropped, since a library's warning may quote a secret.
	// Its own process group keeps the terminal's interrupt from it, so that it ends only when its job does.
	p.command = &exec.Cmd{
		Path: c.Path, Args: c.Args, Env: append(os.Environ(), c.Env...),
		ExtraFiles: []*os.File{childsJobs, childsCalls, childsLimits}, SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
	server := rpc.NewServer()
	if err := errors.Join(server.Register(p.calls), p.command.Start()); err != nil {
		return nil, errors.Join(fmt.Errorf("starting a process to render in: %w", err), jobs.Close(), calls.Close(), limits.Close())
	}
	go server.ServeConn(calls)
	go func() {
		_ = p.command.Wait() // run reads the exit status
		_ = p.jobs.Close()
		_ = json.NewDecoder(limits).Decode(&p.passed) // most children write nothing
		_ = limits.Close()
		close(p.exited)
	}()
	return p, nil
}

// socketPair returns the two ends of a connection. The lock keeps another child from inheriting them.
func socketPair() (own net.Conn, childs *os.File, err error) {
	syscall.ForkLock.RLock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(pair[0])
		syscall.CloseOnExec(pair[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, err
	}
	own, err = connectionAt(pair[0])
	return own, os.NewFile(uintptr(pair[1]), "socket"), err
}

func connectionAt(descriptor int) (net.Conn, error) {
	file := os.NewFile(uintptr(descriptor), "socket")
	defer file.Close() // the connection has a copy
	return net.FileConn(file)
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// stop ends a child that has no job.
func (p *process) stop() {
	_ = p.jobs.Close() // the child exits at the end of its input
	<-p.exited
}

func (p *process) kill() {
	_ = p.command.Process.Kill() // it may have exited
	<-p.exited
}

// run has the child do a job, and gives the job the payloads that the child has put.
func (p *process) run(ctx context.Context, job *stages.Job, extra Extra, request Request) (Response, error) {
	served := &servedJob{ctx: ctx, content: job.Payloads.Content, answer: extra.Answer}
	p.calls.job.Store(served)
	defer p.calls.job.Store(nil)
	forget := context.AfterFunc(ctx, p.kill)
	var response Response
	err := p.jobs.Call("Jobs.Run", request, &response)
	if wasKilled := !forget(); wasKilled || err != nil {
		p.kill()
		return Response{}, p.whyEnded(ctx)
	}
	if err := response.store(ctx, job.Payloads); err != nil {
		return response, err
	}
	var storeErr error
	if first := served.storeErr.Load(); first != nil {
		storeErr = *first
	}
	return response, response.err(storeErr)
}

func (p *process) whyEnded(ctx context.Context) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case p.passed != nil:
		return p.passed
	default:
		return fmt.Errorf("the process that rendered has ended: %s", p.command.ProcessState)
	}
}

// Calls serves a child's calls. It is exported for net/rpc.
type Calls struct {
	job atomic.Pointer[servedJob]
}

type servedJob struct {
	ctx     context.Context
	content stages.Content
	answer  func([]byte) ([]byte, error)
	// storeErr is the first error of content.
	storeErr atomic.Pointer[error]
}

// serve calls work for the current job.
func (c *Calls) serve(work func(*servedJob) error) error {
	job := c.job.Load()
	if job == nil {
		return errors.New("the job has ended")
	}
	err := work(job)
	if err != nil {
		job.storeErr.CompareAndSwap(nil, &err)
	}
	return err
}

// Get reads a payload.
func (c *Calls) Get(digest string, value *[]byte) error {
	return c.serve(func(job *servedJob) (err error) {
		*value, err = job.content.Get(job.ctx, digest)
		return err
	})
}

// Put stores a payload.
func (c *Calls) Put(value []byte, digest *string) error {
	return c.serve(func(job *servedJob) (err error) {
		*digest, err = job.content.Put(job.ctx, value)
		return err
	})
}

// Ask calls [Extra.Answer].
func (c *Calls) Ask(question []byte, answer *[]byte) error {
	return c.serve(func(job *servedJob) (err error) {
		*answer, err = job.answer(question)
		return err
	})
}
