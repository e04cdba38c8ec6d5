package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/stages"
)

// regions is the number of distinct renders that the clusters need.
const regions = 5

func (b *bench) measureClusters(ctx context.Context) error {
	commit, err := b.rollOut(ctx)
	if err != nil {
		return err
	}
	floor, err := b.floor(ctx, b.clusters)
	compare(&b.table, fmt.Sprintf("a commit to a Fleet of %d simulated clusters", b.clusters), commit.took, floor.base.took, "the floor")
	return err
}

// rollOut makes a Fleet, and returns what a commit then costs.
func (b *bench) rollOut(ctx context.Context) (commit cost, err error) {
	r := &remotes{}
	defer r.close()
	err = b.withFleet(ctx, b.clusters, b.startSluice, func(c *cluster, hub controllers) error {
		members, err := c.addRemotes(ctx, r, appNames(b.clusters))
		if err != nil {
			return err
		}
		idle, idleErr := consumptionOf(hub[0])
		first, firstErr := c.timeUntilReady(ctx, members, func() error { return c.apply(ctx, home, fleetOverRegions()) })
		if err := errors.Join(idleErr, firstErr, hub.rest()); err != nil {
			return err
		}
		commit, err = c.costOf(ctx, hub, func() (seconds, error) { return c.push(ctx, members, "base/config.yaml", configMap("web", "second")) })
		if err == nil {
			err = c.checkAllHave(ctx, appNames(b.clusters), "second")
		}
		busy, busyErr := consumptionOf(hub[0])
		built, builtErr := c.countBuilds(ctx)
		if err := errors.Join(err, busyErr, builtErr); err != nil {
			return err
		}
		b.note("the Fleet's first rollout", first.String())
		b.note("its commit", commit.String())
		b.note("its builds", fmt.Sprintf("%d, for %d distinct renders", built, 2*regions))
		b.note("the hub, for each cluster", fmt.Sprintf("%s of memory (%s in all), %.1f connections",
			(busy.peak-idle.resident)/size(b.clusters), busy.peak, float64(r.connections.Load())/float64(b.clusters)))
		return nil
	})
	return commit, err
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

// checkAllHave fails unless the ConfigMap in each namespace has the text. Members that took their clusters for one would leave it to each other.
func (c *cluster) checkAllHave(ctx context.Context, namespaces []string, text string) error {
	return each(namespaces, func(namespace string) error {
		var config corev1.ConfigMap
		err := c.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "web"}, &config)
		if err == nil && config.Data["text"] != text {
			err = fmt.Errorf("the cluster %s lacks the commit", namespace)
		}
		return err
	})
}
