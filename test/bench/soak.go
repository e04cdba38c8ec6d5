package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
)

const (
	// burst is how many commits the soak pushes before it waits for all of them to arrive.
	burst = 10
	// stallAfter is how long a burst may take to arrive.
	stallAfter = 2 * time.Minute
	// allowedGrowth is by how much the memory of the last quarter may exceed that of the second.
	allowedGrowth = 1.2
	// leastFills is how often the store must reach its bound.
	leastFills = 3
)

// soak pushes commits at Kustomizations and HelmReleases, on a store that is too small for their history.
type soak struct {
	*cluster
	running controllers
	dice    *rand.Rand
	apps    []string
	// words has the value that each HelmRelease has in the newest commit.
	words []string

	resident []size
	slowest  seconds
	// logged is how many lines of the log have been looked at.
	logged int
}

// soak fails if a burst of commits stalls, if memory grows, or if the log does not verify.
func (b *bench) soak(ctx context.Context) error {
	if b.volume == "" {
		return errors.New("pass -volume, a folder on a small file system of its own")
	}
	dataDir, err := os.MkdirTemp(b.volume, "data-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dataDir)
	charts := chartrepo.Start(chartrepo.Options{})
	defer charts.Close()
	if err := charts.Add(chartrepo.New("word", "1.0.0", chartrepo.Files{"templates/config.yaml": configMap("word", "{{ .Values.word }}")})); err != nil {
		return err
	}
	return b.withFleet(ctx, b.size, b.serving("--helm", "--data-dir", dataDir), func(c *cluster, running controllers) error {
		s := &soak{cluster: c, running: running, dice: rand.New(rand.NewPCG(1, 0)), apps: appNames(b.size), words: slices.Repeat([]string{"first"}, b.size/4)}
		began := time.Now()
		err := s.setUp(ctx, charts.URL)
		for pushed := 0; pushed < b.commits && err == nil; pushed += burst {
			err = s.pushBurst(ctx, pushed)
		}
		if err != nil {
			s.printWarnings()
			return err
		}
		b.note(fmt.Sprintf("%d commits over %d Kustomizations and %d HelmReleases", b.commits, len(s.apps), len(s.words)), seconds(time.Since(began)).String())
		b.note(fmt.Sprintf("the slowest burst of %d commits", burst), s.slowest.String())
		return errors.Join(s.checkMemory(&b.table), s.checkStore(ctx, b, dataDir))
	})
}

// printWarnings prints what serve has logged above the level info since the last call.
func (s *soak) printWarnings() {
	lines := s.running[0].Log()
	for _, line := range lines[s.logged:] {
		if !strings.Contains(line, `"level":"info"`) {
			fmt.Fprintln(os.Stderr, line)
		}
	}
	s.logged = len(lines)
}

func releaseFile(i int) string { return "releases/" + appName(i) + ".yaml" }

func helmRelease(i int, word string) string {
	return fmt.Sprintf(`apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: %[1]s, namespace: %[2]s}
spec:
  interval: 1h
  targetNamespace: %[1]s
  driftDetection: {mode: enabled}
  chart: {spec: {chart: word, sourceRef: {kind: HelmRepository, name: charts}}}
  values: {word: %[3]s}
`, appName(i), home, word)
}

func (s *soak) setUp(ctx context.Context, chartsURL string) error {
	files := map[string]string{"releases/charts.yaml": fmt.Sprintf(
		"{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: charts, namespace: %s}, spec: {interval: 1h, url: %q}}", home, chartsURL)}
	for i, word := range s.words {
		files[releaseFile(i)] = helmRelease(i, word)
	}
	if err := errors.Join(s.commit(files), s.request(ctx, source())); err != nil {
		return err
	}
	releases := strings.Replace(kustomization("releases", "releases", ""), "targetNamespace: releases", "targetNamespace: "+home, 1)
	if err := s.create(ctx, releases); err != nil {
		return err
	}
	_, err := s.createAll(ctx, s.apps)
	return errors.Join(err, s.awaitReleases(ctx))
}

// pushBurst has each commit fetched before it makes the next. Most change one overlay or one release, and a few the base.
func (s *soak) pushBurst(ctx context.Context, first int) error {
	ctx, cancel := context.WithTimeout(ctx, stallAfter)
	defer cancel()
	began := time.Now()
	for n := first; n < first+burst-1; n++ {
		repository := source()
		err := errors.Join(s.commit(s.change(n)), s.request(ctx, repository))
		if err == nil {
			err = s.Await(ctx, repository, func() bool { return strings.HasSuffix(repository.Status.Artifact.Revision, s.revision) })
		}
		if err != nil {
			return fmt.Errorf("commit %d: %w", n, err)
		}
	}
	err := s.commit(s.change(first + burst - 1))
	if err == nil {
		_, err = s.timeUntilReady(ctx, append([]string{"releases"}, s.apps...), func() error { return s.request(ctx, source()) })
	}
	if err := errors.Join(err, s.awaitReleases(ctx)); err != nil {
		return fmt.Errorf("the commits from %d stalled: %w", first, err)
	}
	took := seconds(time.Since(began))
	s.slowest = max(s.slowest, took)
	used, err := consumptionOf(s.running[0])
	s.resident = append(s.resident, used.resident)
	s.printWarnings()
	fmt.Fprintf(os.Stderr, "commit %d: %s, %s resident, %d fills\n", first+burst, took, used.resident, s.fills())
	return err
}

func (s *soak) change(n int) map[string]string {
	word := fmt.Sprint("commit-", n)
	switch choice := s.dice.IntN(100); {
	case choice < 2:
		return map[string]string{"base/config.yaml": configMap("web", word)}
	case choice < 22:
		i := s.dice.IntN(len(s.words))
		s.words[i] = word
		return map[string]string{releaseFile(i): helmRelease(i, word)}
	}
	i := s.dice.IntN(len(s.apps))
	return map[string]string{overlayFile(i): overlay(i, n+3)}
}

// awaitReleases waits until each release is Ready, and has put its newest value in the cluster.
func (s *soak) awaitReleases(ctx context.Context) error {
	for i, word := range s.words {
		config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: appName(i), Name: "word"}}
		release := &api.HelmRelease{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: appName(i)}}
		err := s.Await(ctx, config, func() bool { return config.Data["text"] == word })
		if err == nil {
			err = s.Await(ctx, release, func() bool { return apimeta.IsStatusConditionTrue(release.Status.Conditions, meta.ReadyCondition) })
		}
		if err != nil {
			return fmt.Errorf("the HelmRelease %s: %w", release.Name, err)
		}
	}
	return nil
}

// fills counts how often the store has reached its bound.
func (s *soak) fills() (count int) {
	for _, line := range s.running[0].Log() {
		if strings.Contains(line, "the store reached its bound") {
			count++
		}
	}
	return count
}

func (s *soak) checkMemory(results *table) error {
	var medians []size
	for quarter := range slices.Chunk(s.resident, (len(s.resident)+3)/4) {
		medians = append(medians, slices.Sorted(slices.Values(quarter))[len(quarter)/2])
	}
	results.note("median resident memory in each quarter", fmt.Sprint(medians))
	if len(medians) < 4 || float64(medians[3]) > allowedGrowth*float64(medians[1]) {
		return errors.New("the memory is not flat")
	}
	return nil
}

func (s *soak) checkStore(ctx context.Context, b *bench, dataDir string) error {
	fills := s.fills()
	b.note("times that the store reached its bound", fmt.Sprint(fills))
	output, err := s.program(b.sluice).Run(ctx, "verify", "--cluster", "--data-dir", dataDir)
	_, verdict, _ := strings.Cut(output, "\n\n") // after the table of chains
	b.note("sluice verify", strings.TrimSpace(verdict))
	if err == nil && fills < leastFills {
		return errors.New("the volume is too large to fill several times")
	}
	return err
}
