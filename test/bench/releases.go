package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
	"github.com/sluice-gitops/sluice/test/kit/registry"
)

// The versions of the chart that are installed, and then upgraded to.
const (
	firstVersion  = "1.0.0"
	secondVersion = "1.0.1"
)

// releases is what it took to install all releases, and to upgrade them.
type releases struct{ install, upgrade cost }

// webChart has the five objects of the fleet's base.
func webChart(version string) chartrepo.Files {
	const name = "{{ .Release.Name }}"
	return chartrepo.New("web", version, chartrepo.Files{
		"values.yaml":               "text: default\n",
		"values.schema.json":        `{"type": "object", "properties": {"text": {"type": "string"}}}`,
		"templates/account.yaml":    account(name),
		"templates/config.yaml":     configMap(name, "{{ .Values.text }}-{{ .Chart.Version }}"),
		"templates/deployment.yaml": deployment(name + " "), // a brace may follow
		"templates/service.yaml":    service(name + " "),
		"templates/policy.yaml":     policy(name + " "),
	})
}

func (b *bench) compareReleases(ctx context.Context) error {
	charts := registry.Start(registry.Options{})
	defer charts.Close()
	for _, version := range []string{firstVersion, secondVersion} {
		if _, err := chartrepo.Push(ctx, charts, "charts", webChart(version)); err != nil {
			return err
		}
	}
	url := charts.Repository("charts/web")
	ours, err := b.reconcileReleases(ctx, url, func(ctx context.Context, c *cluster) (controllers, error) {
		return b.serving("--helm", "--data-dir", c.dataDir())(ctx, c)
	})
	if err != nil {
		return err
	}
	var theirs releases
	peer := "helm-controller"
	if b.flux != "" {
		theirs, err = b.reconcileReleases(ctx, url, b.fluxWith(peer))
	} else {
		peer = "helm upgrade --install"
		theirs, err = b.runHelm(ctx, url)
	}
	compare(&b.table, fmt.Sprintf("install %d HelmReleases of one chart", b.size), ours.install.took, theirs.install.took, peer)
	compare(&b.table, "upgrade them all", ours.upgrade.took, theirs.upgrade.took, peer)
	b.note("the install", ours.install.String())
	b.note("the upgrade", ours.upgrade.String())
	return err
}

func (b *bench) reconcileReleases(ctx context.Context, url string, start starter) (took releases, err error) {
	err = b.withFleet(ctx, b.size, start, func(c *cluster, running controllers) (err error) {
		names := appNames(b.size)
		reach := func(version string, begin func() error) (cost, error) {
			return c.costOf(ctx, running, func() (seconds, error) {
				return timeUntil(ctx, c, &api.HelmReleaseList{}, names, begin, func(release *api.HelmRelease) bool {
					latest := release.Status.History.Latest()
					return conditions.IsReady(release) && latest != nil && strings.HasPrefix(latest.ChartVersion, version)
				})
			})
		}
		if err := errors.Join(c.apply(ctx, home, chartSource(url, firstVersion)), running.rest()); err != nil {
			return err
		}
		took.install, err = reach(firstVersion, func() error {
			return each(names, func(name string) error { return c.apply(ctx, home, webRelease(name)) })
		})
		if err != nil {
			return err
		}
		took.upgrade, err = reach(secondVersion, func() error { return c.apply(ctx, home, chartSource(url, secondVersion)) })
		return err
	})
	return took, err
}

func chartSource(url, version string) string {
	return fmt.Sprintf(`apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata: {name: web}
spec: {interval: 1h, url: %q, insecure: true, ref: {tag: %q}, layerSelector: {mediaType: %q, operation: copy}}
`, url, version, chartrepo.LayerType)
}

// webRelease does not wait, since no kubelet runs its pods.
func webRelease(name string) string {
	return fmt.Sprintf(`apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: %[1]s}
spec:
  interval: 1h
  chartRef: {kind: OCIRepository, name: web}
  releaseName: web
  targetNamespace: %[1]s
  storageNamespace: %[1]s
  install: {disableWait: true}
  upgrade: {disableWait: true}
  values: {text: %[1]s}
`, name)
}

func (b *bench) runHelm(ctx context.Context, url string) (took releases, err error) {
	err = b.withCluster(ctx, b.size, func(c *cluster) (err error) {
		reach := func(version string) (seconds, error) {
			time.Sleep(settling)
			began := time.Now()
			err := each(appNames(b.size), func(name string) error {
				helm := exec.CommandContext(ctx, "helm", "upgrade", "--install", "web", url, "--version", version, "--plain-http", "--namespace", name, "--set", "text="+name)
				helm.Env = []string{"KUBECONFIG=" + c.Kubeconfig, "HOME=" + c.dir}
				if output, err := helm.CombinedOutput(); err != nil {
					return fmt.Errorf("helm: %w\n%s", err, output)
				}
				return nil
			})
			return seconds(time.Since(began)), err
		}
		took.install.took, err = reach(firstVersion)
		if err == nil {
			took.upgrade.took, err = reach(secondVersion)
		}
		return err
	})
	return took, err
}
