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

func consumptionOf(server *program.Server) (consumption, error) {
	process, err := procfs.NewProc(server.PID())
	if err != nil {
		return consumption{}, err
	}
	times, timesErr := process.Stat()
	memory, memoryErr := process.NewStatus()
	return consumption{seconds(times.CPUTime() * float64(time.Second)), size(memory.VmRSS), size(memory.VmHWM)}, errors.Join(timesErr, memoryErr)
}

func freeAddress(ctx context.Context) (string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}
