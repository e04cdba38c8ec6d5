package child

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"syscall"
	"time"

	"github.com/sluice-gitops/sluice/stages"
)

// The CPU time of one stage of one run. Unlike the time on the clock, it does not grow with the machine's load,
// so the same input passes the limit again.
const (
	defaultTime = 5 * time.Minute
	minTime     = 5 * time.Second
	maxTime     = 10 * time.Minute
)

// maxStack ends a recursion long before the memory that its calls hold does. It is enough for a thousand nested templates.
const maxStack = 8 << 20

const (
	watchInterval = 10 * time.Millisecond
	// collectAtPercent is the part of the limit at which the collector does all that it can.
	collectAtPercent = 85
)

// allowedTime returns spec.timeout, within bounds.
func allowedTime(ctx context.Context, payloads *stages.Payloads) time.Duration {
	spec, _ := stages.SpecSlot.Get(ctx, payloads) // the stage reports that error
	timeout := spec.Kustomization.Timeout
	if spec.Release != nil {
		timeout = spec.Release.Spec.Timeout
	}
	if timeout == nil {
		return defaultTime
	}
	return min(max(timeout.Duration, minTime), maxTime)
}

// watch calls exit once the process passes a limit, or has lost its parent. Stop returns the most memory that was in use.
func watch(memory int64, cpu time.Duration, exit func(limit)) (stop func() (peak int64)) {
	debug.SetMemoryLimit(memory * collectAtPercent / 100)
	debug.SetMaxStack(int(4 * memory)) // so that an endless recursion passes the limit first
	deadline := cpuTime() + cpu
	parent := os.Getppid()
	stopped := make(chan int64)
	go func() {
		ticker := time.NewTicker(watchInterval)
		defer ticker.Stop()
		peak := memoryInUse()
		for {
			select {
			case stopped <- peak:
				return
			case <-ticker.C:
			}
			peak = max(peak, memoryInUse())
			switch {
			case peak > memory:
				exit(memoryLimit)
			case stacksInUse() >= 2*maxStack: // a stack grows by doubling
				exit(stackLimit)
			case cpuTime() > deadline, os.Getppid() != parent:
				exit(timeLimit)
			}
		}
	}()
	return func() int64 { return max(<-stopped, memoryInUse()) }
}

// memoryInUse counts an allocation before its pages are touched. It leaves out what the collector has freed.
func memoryInUse() int64 {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
	}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64() - samples[2].Value.Uint64())
}

func stacksInUse() uint64 {
	samples := []metrics.Sample{{Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64()
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
