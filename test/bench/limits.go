package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"time"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sluice-gitops/sluice/test/kit/chartrepo"
	"github.com/sluice-gitops/sluice/test/kit/runaway"
)

// The sizes of the large inputs.
const (
	largeFiles    = 50_000
	largeFileSize = 6000
	largeCommits  = 10

	indexCharts   = 200
	indexVersions = 200
	indexChanges  = 63

	// changeCap is the most that serve may have resident while a large source changes.
	changeCap size = 512 << 20
)

// randomText returns size bytes of hexadecimal lines, which compress to about half.
func randomText(dice *rand.Rand, size int) string {
	var text strings.Builder
	for text.Len() < size {
		fmt.Fprintf(&text, "%016x%016x%016x\n", dice.Uint64(), dice.Uint64(), dice.Uint64())
	}
	return text.String()[:size]
}

// totals is what serve and its store have taken so far.
type totals struct {
	consumption
	stored size
}

func totalsAtRest(c *cluster, running controllers) (used totals, err error) {
	if err := running.rest(); err != nil {
		return used, err
	}
	used.stored, _ = sizeOf(c.dataDir()) // a file that NATS has just replaced is no loss
	used.consumption, err = consumptionOf(running[0])
	return used, err
}

// noteCost calls change count times, and notes what each call has cost. It fails over changeCap.
func (b *bench) noteCost(what string, c *cluster, running controllers, count int, change func(i int) error) error {
	before, err := totalsAtRest(c, running)
	stopSampling := samplePeak(running[0].PID())
	for i := 0; i < count && err == nil; i++ {
		err = change(i)
	}
	peak := stopSampling()
	after, afterErr := totalsAtRest(c, running)
	b.note(what, fmt.Sprintf("%s stored and %s of CPU time each; resident %s before and %s after, with a peak of %s",
		(after.stored-before.stored)/size(count), (after.cpu-before.cpu)/seconds(count), before.resident, after.resident, peak))
	return errors.Join(err, afterErr, checkPeak(peak, changeCap))
}

func checkPeak(peak, limit size) error {
	if peak > limit {
		return fmt.Errorf("the peak of %s is over the cap of %s", peak, limit)
	}
	return nil
}

// measureLargeRepository changes the one file of a large repository that a Kustomization uses.
func (b *bench) measureLargeRepository(ctx context.Context) error {
	return b.withFleet(ctx, 1, b.startSluice, func(c *cluster, running controllers) error {
		dice := rand.New(rand.NewPCG(1, 1))
		files := map[string]string{}
		for i := range largeFiles {
			files[fmt.Sprintf("code/%03d/file-%05d.txt", i/100, i)] = randomText(dice, largeFileSize)
		}
		names := appNames(1)
		_, createErr := c.createAll(ctx, names)
		err := errors.Join(createErr, c.commit(files))
		if err == nil {
			_, err = c.timeUntilReady(ctx, names, func() error { return c.request(ctx, source()) })
		}
		if err == nil { // a mirror that has grown so much is downloaded once more
			_, err = c.push(ctx, names, overlayFile(0), overlay(0, 1))
		}
		if err != nil {
			return err
		}
		return b.noteCost("a one-line commit among 50,000 files", c, running, largeCommits, func(i int) error {
			_, err := c.push(ctx, names, overlayFile(0), overlay(0, i+3))
			return err
		})
	})
}

// measureLargeIndex adds one version at a time to a large index, from which a HelmChart takes another chart.
func (b *bench) measureLargeIndex(ctx context.Context) error {
	server := chartrepo.Start(chartrepo.Options{})
	defer server.Close()
	packed, err := chartrepo.New("used", "1.0.0", nil).Package()
	if err != nil {
		return err
	}
	server.Put("used.tgz", packed)
	index := chartrepo.NewLargeIndex(indexCharts, indexVersions)
	server.Put("index.yaml", index.Text())
	return b.withFleet(ctx, 1, b.startSluice, func(c *cluster, running controllers) error {
		name := metav1.ObjectMeta{Namespace: home, Name: "large"}
		hourly := metav1.Duration{Duration: time.Hour}
		repository := &sourcev1.HelmRepository{ObjectMeta: name, Spec: sourcev1.HelmRepositorySpec{URL: server.URL, Interval: hourly}}
		chart := &sourcev1.HelmChart{ObjectMeta: name, Spec: sourcev1.HelmChartSpec{
			Chart: "used", Interval: hourly, SourceRef: sourcev1.LocalHelmChartSourceReference{Kind: sourcev1.HelmRepositoryKind, Name: name.Name},
		}}
		awaitNewIndex := func() error {
			former := chart.Status.ObservedSourceArtifactRevision
			return c.Await(ctx, chart, func() bool { return chart.Status.ObservedSourceArtifactRevision != former })
		}
		if err := errors.Join(c.Client.Create(ctx, repository), c.Client.Create(ctx, chart), awaitNewIndex()); err != nil {
			return err
		}
		return b.noteCost(fmt.Sprintf("a new version in an index of %s", size(len(index.Text()))), c, running, indexChanges, func(i int) error {
			index.AddVersion(i)
			server.Put("index.yaml", index.Text())
			c.revision = fmt.Sprint(i)
			return errors.Join(c.request(ctx, repository), awaitNewIndex())
		})
	})
}

// measureRefusals renders each input that only a limit ends.
func (b *bench) measureRefusals(ctx context.Context) error {
	for _, input := range runaway.Inputs() {
		dir, err := b.scratch()
		if err := errors.Join(err, input.Files.Write(dir)); err != nil {
			return err
		}
		command := exec.CommandContext(ctx, b.sluice, "render", runaway.Path, "--charts", "--offline")
		command.Dir = dir
		if err := command.Start(); err != nil {
			return err
		}
		stopSampling := samplePeak(command.Process.Pid)
		if command.Wait() == nil {
			return fmt.Errorf("%s is not refused", input.Name)
		}
		cpu := seconds(command.ProcessState.UserTime() + command.ProcessState.SystemTime())
		b.note("refusing "+input.Name, fmt.Sprintf("%s of CPU time, with a peak of %s", cpu, stopSampling()))
	}
	return nil
}

// samplePeak returns, once stopped, the most that a process and its children had resident at one moment.
func samplePeak(pid int) (stop func() size) {
	stopped := make(chan size)
	go func() {
		ticker := time.NewTicker(25 * time.Millisecond)
		defer ticker.Stop()
		var peak size
		for {
			select {
			case stopped <- peak:
				return
			case <-ticker.C:
				if used, err := consumptionOfProcess(pid); err == nil { // a process may end while it is read
					peak = max(peak, used.resident)
				}
			}
		}
	}()
	return func() size { return <-stopped }
}
