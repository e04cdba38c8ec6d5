package main

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/prometheus/procfs"

	"github.com/sluice-gitops/sluice/test/kit/program"
)

// consumption is what a process has used so far. Reading it needs Linux.
type consumption struct {
	cpu            seconds
	resident, peak size
}

// consumptionOf adds up a server and its children. The sum of their peaks is an upper bound. Pages of the
// program's file are the same in all of them, and count once.
func consumptionOf(server *program.Server) (consumption, error) {
	return consumptionOfProcess(server.PID())
}

func consumptionOfProcess(pid int) (total consumption, err error) {
	processes, err := procfs.AllProcs()
	for _, process := range processes {
		times, timesErr := process.Stat()
		isChild := times.PPID == pid
		if process.PID != pid && !isChild {
			continue
		}
		memory, memoryErr := process.NewStatus()
		var shared uint64
		if isChild {
			shared = memory.RssFile
		}
		total.cpu += seconds(times.CPUTime() * float64(time.Second))
		total.resident += size(memory.VmRSS - shared)
		total.peak += size(memory.VmHWM - shared)
		err = errors.Join(err, timesErr, memoryErr)
	}
	return total, err
}

func freeAddress(ctx context.Context) (string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}
