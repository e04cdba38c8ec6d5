package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"k8s.io/client-go/discovery"
)

// served is what an API server has done so far, its own loops included.
type served struct {
	requests, etcdWrites int64
}

func (c *cluster) served(ctx context.Context) (total served, err error) {
	apis, err := discovery.NewDiscoveryClientForConfig(c.Config)
	if err != nil {
		return total, err
	}
	text, err := apis.RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
	if err != nil {
		return total, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	for _, metric := range families["apiserver_request_total"].GetMetric() {
		total.requests += int64(metric.GetCounter().GetValue())
	}
	for _, metric := range families["etcd_requests_total"].GetMetric() {
		for _, label := range metric.GetLabel() {
			if label.GetName() == "operation" && slices.Contains([]string{"create", "update", "delete"}, label.GetValue()) {
				total.etcdWrites += int64(metric.GetCounter().GetValue())
			}
		}
	}
	return total, err
}

// cost is what one piece of work took.
type cost struct {
	took seconds
	served
	// cpu is that of the reconciler.
	cpu seconds
}

// costOf runs work, and waits for what follows it, such as Events and the index. Only work itself is timed.
func (c *cluster) costOf(ctx context.Context, running controllers, work func() (seconds, error)) (cost, error) {
	before, servedErr := c.served(ctx)
	cpuBefore, cpuErr := running.cpu()
	if err := errors.Join(servedErr, cpuErr); err != nil {
		return cost{}, err
	}
	took, err := work()
	if err != nil {
		return cost{}, err
	}
	restErr := running.rest()
	after, servedErr := c.served(ctx)
	cpuAfter, cpuErr := running.cpu()
	return cost{
		took:   took,
		served: served{requests: after.requests - before.requests, etcdWrites: after.etcdWrites - before.etcdWrites},
		cpu:    cpuAfter - cpuBefore,
	}, errors.Join(restErr, servedErr, cpuErr)
}

func (c cost) String() string {
	return fmt.Sprintf("%d requests, %d writes to etcd, %s of CPU", c.requests, c.etcdWrites, c.cpu)
}
