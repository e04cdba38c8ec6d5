package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

// The work of [bench.compareTemplates]: the releases are spread evenly over the charts.
const (
	templatedReleases = 100
	templatedCharts   = 20
)

func (b *bench) compareTemplates(ctx context.Context) error {
	if b.charts == "" {
		b.note("render --charts", "not measured, since -charts names no charts")
		return nil
	}
	charts, err := b.findCharts(ctx)
	if err != nil {
		return err
	}
	tree := treegen.Tree{}
	for _, dir := range charts {
		files, err := chartrepo.Read(dir)
		if err != nil {
			return err
		}
		for name, content := range files {
			tree["charts/"+filepath.Base(dir)+"/"+name] = content
		}
	}
	objects := 0
	began := time.Now()
	for i, name := range appNames(templatedReleases) {
		chart := charts[i%len(charts)]
		tree["cluster/"+name+".yaml"] = releaseOfFolder(name, "charts/"+filepath.Base(chart))
		output, err := b.helmTemplate(ctx, name, chart)
		if err != nil {
			return err
		}
		objects += 1 + bytes.Count(output, []byte("\nkind: "))
	}
	theirs := seconds(time.Since(began))
	dir, err := b.write(tree)
	if err != nil {
		return err
	}
	ours, err := measure(ctx, dir, objects, b.sluice, "render", "cluster", "--charts", "--offline")
	compare(&b.table, fmt.Sprintf("render --charts of %d releases of %d charts", templatedReleases, len(charts)), ours.took, theirs, "helm template for each")
	return err
}

// findCharts returns the first charts that Helm can template as they are. It refuses one whose dependencies are missing.
func (b *bench) findCharts(ctx context.Context) (charts []string, err error) {
	dirs, err := filepath.Glob(b.charts)
	for i := 0; i < len(dirs) && len(charts) < templatedCharts; i++ {
		if _, refusal := b.helmTemplate(ctx, appName(0), dirs[i]); refusal == nil {
			charts = append(charts, dirs[i])
		}
	}
	if len(charts) == 0 {
		return nil, errors.Join(err, fmt.Errorf("helm can template no folder of %s", b.charts))
	}
	return charts, nil
}

func (b *bench) helmTemplate(ctx context.Context, name, chart string) ([]byte, error) {
	helm := exec.CommandContext(ctx, "helm", "template", name, chart, "--namespace", home, "--include-crds", "--set", "nameOverride="+name)
	helm.Env = []string{"KUBECONFIG=" + os.DevNull, "HOME=" + b.dir}
	return helm.Output()
}

func releaseOfFolder(name, chart string) string {
	return fmt.Sprintf(`apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: %[1]s, namespace: %[2]s}
spec:
  interval: 1h
  chart: {spec: {chart: ./%[3]s, sourceRef: {kind: GitRepository, name: flux-system}}}
  values: {nameOverride: %[1]s}
`, name, home, chart)
}
