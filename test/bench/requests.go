package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"k8s.io/client-go/discovery"
)

// served is what an API server has done so far, its own loops included.
type served struct {
	requests   requestCounts
	etcdWrites int64
}

// requestCounts has the number of requests by their verb and resource, such as "GET secrets".
type requestCounts map[string]int64

func (r requestCounts) since(before requestCounts) requestCounts {
	added := requestCounts{}
	for kind, count := range r {
		if count > before[kind] {
			added[kind] = count - before[kind]
		}
	}
	return added
}

// String lists the most frequent first.
func (r requestCounts) String() string {
	var total int64
	var parts []string
	for _, kind := range slices.SortedFunc(maps.Keys(r), func(a, b string) int { return cmp.Or(cmp.Compare(r[b], r[a]), cmp.Compare(a, b)) }) {
		total += r[kind]
		parts = append(parts, fmt.Sprintf("%d %s", r[kind], kind))
	}
	return fmt.Sprintf("%d requests (%s)", total, strings.Join(parts, ", "))
}

func kindOfRequest(labels map[string]string) string {
	kind := labels["verb"] + " " + path.Join(labels["resource"], labels["subresource"])
	if labels["dry_run"] != "" {
		return "dry " + kind
	}
	return kind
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
	total.requests = requestCounts{}
	for _, metric := range families["apiserver_request_total"].GetMetric() {
		labels := map[string]string{}
		for _, label := range metric.GetLabel() {
			labels[label.GetName()] = label.GetValue()
		}
		total.requests[kindOfRequest(labels)] += int64(metric.GetCounter().GetValue())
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
		served: served{requests: after.requests.since(before.requests), etcdWrites: after.etcdWrites - before.etcdWrites},
		cpu:    cpuAfter - cpuBefore,
	}, errors.Join(restErr, servedErr, cpuErr)
}

func (c cost) String() string {
	return fmt.Sprintf("%s of CPU, %d writes to etcd, %s", c.cpu, c.etcdWrites, c.requests)
}
