package main

// These parts sync many large objects at once, as deploy/single would on a node with 16 cores.

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/runtime/conditions"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
)

const (
	largeSets         = 12
	objectsInASet     = 10
	entriesInAnObject = 1500

	// syncCap leaves a margin below the 1 GiB of deploy/single.
	syncCap size = 900 << 20
)

func (b *bench) startOnManyCores(ctx context.Context, c *cluster) (controllers, error) {
	sluice := c.program(b.sluice)
	sluice.Env = append(sluice.Env, "GOMAXPROCS=16")
	server, err := sluice.Serve(ctx, "--helm", "--data-dir", c.dataDir(), "--render-memory", "614Mi")
	if err == nil {
		_, err = server.AwaitLine("serving")
	}
	return controllers{server}, err
}

// notePeak notes the time and the memory that a sync takes. It fails over syncCap.
func (b *bench) notePeak(what string, running controllers, sync func() error) error {
	began := time.Now()
	stopSampling := samplePeak(running[0].PID())
	err := sync()
	peak := stopSampling()
	b.note(what, fmt.Sprintf("%s, with a peak of %s", seconds(time.Since(began)), peak))
	return errors.Join(err, checkPeak(peak, syncCap))
}

func (b *bench) measureManyCores(ctx context.Context) error {
	return b.withFleet(ctx, largeSets, b.startOnManyCores, func(c *cluster, running controllers) error {
		files := map[string]string{}
		for i := range largeSets {
			files[overlayFile(i)] = "resources: [crds.yaml]"
			files["overlays/"+appName(i)+"/crds.yaml"] = crds(appName(i))
		}
		if err := errors.Join(c.commit(files), c.request(ctx, source())); err != nil {
			return err
		}
		return b.notePeak("twelve Kustomizations with 3 MB of CRDs each, with GOMAXPROCS=16", running, func() error {
			_, err := c.createAll(ctx, appNames(largeSets))
			return err
		})
	})
}

// measureLargeCharts gives each release a namespace of its own, so that no namespace's share bounds the whole.
func (b *bench) measureLargeCharts(ctx context.Context) error {
	server := chartrepo.Start(chartrepo.Options{})
	defer server.Close()
	if err := server.Add(chartrepo.New("large", "1.0.0", chartrepo.Files{"templates/roles.yaml": roles()})); err != nil {
		return err
	}
	return b.withFleet(ctx, largeSets, b.startOnManyCores, func(c *cluster, running controllers) error {
		return b.notePeak("twelve HelmReleases with 3 MB of objects each, with GOMAXPROCS=16", running, func() error {
			for _, name := range appNames(largeSets) {
				repository, release := largeRelease(name, server.URL)
				if err := errors.Join(c.Client.Create(ctx, repository), c.Client.Create(ctx, release)); err != nil {
					return err
				}
			}
			return wait.PollUntilContextTimeout(ctx, time.Second, patience, false, c.areReleasesReady)
		})
	})
}

func (c *cluster) areReleasesReady(ctx context.Context) (bool, error) {
	var releases api.HelmReleaseList
	if err := c.Client.List(ctx, &releases); err != nil {
		return false, err
	}
	ready := 0
	for _, release := range releases.Items {
		if conditions.IsFalse(&release, helmv2.ReleasedCondition) {
			return false, fmt.Errorf("the HelmRelease %s: %s", release.Name, conditions.GetMessage(&release, meta.ReadyCondition))
		}
		if conditions.IsReady(&release) {
			ready++
		}
	}
	return ready == largeSets, nil
}

func largeRelease(namespace, url string) (*sourcev1.HelmRepository, *api.HelmRelease) {
	name := metav1.ObjectMeta{Namespace: namespace, Name: namespace}
	hourly := metav1.Duration{Duration: time.Hour}
	release := &api.HelmRelease{ObjectMeta: name}
	release.Spec.Interval = hourly
	release.Spec.Chart = &helmv2.HelmChartTemplate{Spec: helmv2.HelmChartTemplateSpec{
		Chart: "large", SourceRef: helmv2.CrossNamespaceObjectReference{Kind: sourcev1.HelmRepositoryKind, Name: name.Name},
	}}
	return &sourcev1.HelmRepository{ObjectMeta: name, Spec: sourcev1.HelmRepositorySpec{URL: url, Interval: hourly}}, release
}

func crds(group string) string {
	var text strings.Builder
	for i := range objectsInASet {
		fmt.Fprintf(&text, `---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: kind%[1]ds.%[2]s.example.com
spec:
  group: %[2]s.example.com
  names: {kind: Kind%[1]d, plural: kind%[1]ds}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
`, i, group)
		for field := range entriesInAnObject {
			fmt.Fprintf(&text, "          field%d:\n            type: string\n            description: %s\n", field, strings.Repeat("A few words. ", 10))
		}
	}
	return text.String()
}

// roles cost Sluice more than CRDs of their size, and the API server far less. Helm sends all of them at once.
func roles() string {
	var text strings.Builder
	for i := range objectsInASet {
		fmt.Fprintf(&text, "---\napiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata: {name: role%d}\nrules:\n", i)
		for rule := range entriesInAnObject {
			fmt.Fprintf(&text, "- {apiGroups: [apps], resources: [deployments], verbs: [get], resourceNames: [%s%d]}\n", strings.Repeat("a-long-name-", 10), rule)
		}
	}
	return text.String()
}
