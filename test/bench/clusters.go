package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/stages"
)

// regions is the number of distinct renders that the clusters need.
const regions = 5

func (b *bench) measureClusters(ctx context.Context) error {
	r := &remotes{}
	defer r.close()
	return b.withFleet(ctx, b.clusters, b.startSluice, func(c *cluster, hub controllers) error {
		members, err := c.addRemotes(ctx, r, appNames(b.clusters))
		if err != nil {
			return err
		}
		idle, idleErr := consumptionOf(hub[0])
		first, firstErr := c.timeUntilReady(ctx, members, func() error { return c.apply(ctx, home, fleetOverRegions()) })
		if err := errors.Join(idleErr, firstErr); err != nil {
			return err
		}
		second, secondErr := c.push(ctx, members, "base/config.yaml", configMap("web", "second"))
		time.Sleep(settling)
		busy, busyErr := consumptionOf(hub[0])
		built, builtErr := c.countBuilds(ctx)
		if err := errors.Join(secondErr, busyErr, builtErr); err != nil {
			return err
		}
		b.note(fmt.Sprintf("a Fleet over %d simulated clusters", b.clusters), fmt.Sprintf("%s to roll out, %s for a commit", first, second))
		b.note("its builds", fmt.Sprintf("%d, for %d distinct renders", built, 2*regions))
		b.note("the hub, for each cluster", fmt.Sprintf("%s of memory (%s in all), %.1f connections",
			(busy.peak-idle.resident)/size(b.clusters), busy.peak, float64(r.connections.Load())/float64(b.clusters)))
		return nil
	})
}

// addRemotes returns the names that the clusters' members will have.
func (c *cluster) addRemotes(ctx context.Context, r *remotes, names []string) (members []string, err error) {
	r.transport, err = rest.TransportFor(c.Config)
	if err != nil {
		return nil, err
	}
	r.server, err = url.Parse(c.Config.Host)
	for i := 0; i < len(names) && err == nil; i++ {
		secret := &corev1.Secret{Data: map[string][]byte{}, ObjectMeta: metav1.ObjectMeta{
			Namespace: home, Name: names[i], Labels: map[string]string{"sluice.gitops/cluster": "", "region": strconv.Itoa(i % regions)},
		}}
		secret.Data["value"], err = r.add(names[i])
		if err == nil {
			err = c.Client.Create(ctx, secret)
		}
		members = append(members, "shop."+names[i])
	}
	return members, err
}

func fleetOverRegions() string {
	var overrides []string
	for region := range regions {
		overrides = append(overrides, fmt.Sprintf(`{selector: {matchLabels: {region: "%d"}}, patches: [{patch: "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {region: r%[1]d}}"}]}`, region))
	}
	return fmt.Sprintf(`apiVersion: sluice.gitops/v1
kind: Fleet
metadata: {name: shop}
spec:
  clusterSelector: {}
  maxInFlight: 50
  template:
    spec: {interval: 1h, prune: true, path: ./base, targetNamespace: %s, sourceRef: {kind: GitRepository, name: flux-system}}
  overrides: [%s]
`, remoteNamespace, strings.Join(overrides, ", "))
}

func (c *cluster) countBuilds(ctx context.Context) (total uint64, err error) {
	events, err := bus.Visit(ctx, c.dataDir())
	if err != nil {
		return 0, err
	}
	defer events.Close()
	counts, err := events.Count(ctx, bus.Key{}, string(stages.Build))
	for _, built := range counts {
		total += built
	}
	return total, err
}
