package e2e

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheStoreStaysWithinItsBound(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	serve := func(args ...string) {
		own.stopServing(t)
		own.server = own.serveBeside(t, nil, append(args, "--data-dir", own.dataDir, "--listen=127.0.0.1:0")...)
	}
	serve()
	team := newTeam(t, own, files{"app/a.yaml": configMap("a", "0")})
	team.create(kustomization("app"))
	var runs []string
	for i := range 5 {
		noise := make([]byte, 300<<10)
		rand.Read(noise)
		team.push(files{"app/a.yaml": configMap("a", fmt.Sprint(i)), "noise.txt": base64.StdEncoding.EncodeToString(noise)})
		runs = append(runs, team.awaitReady("app").Status.LastFinishedRun)
	}

	serve("--keep-bytes=1800Ki", "--when-full=stop")
	team.awaitEvent("default", "StoreFull", "no run starts")
	listener := team.scrapeTarget(own.server)
	listener.shows("sluice_store_full 1", "sluice_store_bound_bytes 1.8432e+06")
	awaitProbe(t, listener.base+"/readyz", http.StatusServiceUnavailable)
	team.request(team.kustomization("app"))
	team.awaitNotReady("app", "ReconciliationFailed", "the store is full")
	own.run(t, "log", "--data-dir", own.dataDir, runs[0])

	serve("--keep-bytes=1800Ki")
	team.awaitEvent("default", "HistoryDropped", "the oldest")
	awaitProbe(t, team.scrapeTarget(own.server).base+"/readyz", http.StatusOK)
	team.awaitReady("app")
	own.wantExit(t, 1, "no such run", "log", "--data-dir", own.dataDir, runs[0])
	own.run(t, "verify", "--data-dir", own.dataDir)
	require.Contains(t, own.run(t, "replay", "--data-dir", own.dataDir, runs[2]), "same", "two rollbacks in a row would need this run")
	own.stopServing(t)
}

func TestTrimKeepsWhatARollbackNeeds(t *testing.T) {
	t.Parallel()
	own := ownCluster(t)
	own.run(t, "install")
	own.server = own.serveBeside(t, nil, "--helm", "--data-dir", own.dataDir, "--listen=127.0.0.1:0")
	team := newTeam(t, own, files{"app/release.yaml": releaseWith("shop", "v0")})
	team.serveCharts(listChart())
	team.create(kustomization("app"))
	first := team.awaitReady("app").Status.LastFinishedRun
	team.awaitRelease("shop", 1)
	for i := 1; i <= 4; i++ {
		noise := make([]byte, 300<<10)
		rand.Read(noise)
		team.push(files{"app/release.yaml": releaseWith("shop", fmt.Sprint("v", i)), "noise.txt": base64.StdEncoding.EncodeToString(noise)})
		team.awaitRelease("shop", i+1)
		team.push(files{"README.md": fmt.Sprint(i)})
		team.awaitReady("app")
	}
	healthy := slices.Concat(team.awaitReady("app").Status.HealthyRenders, team.awaitRelease("shop", 5).Status.HealthyRenders)
	require.Len(t, healthy, 6)
	own.stopServing(t)

	require.Regexp(t, `dropped [1-9]`, own.run(t, "store", "trim", "--data-dir", own.dataDir, "--keep-bytes=1Mi"))
	own.wantExit(t, 1, "no such run", "log", "--data-dir", own.dataDir, first)
	own.run(t, "store", "trim", "--data-dir", own.dataDir, "--keep-days=0", "--keep-runs=1")
	own.run(t, "verify", "--data-dir", own.dataDir)
	for _, render := range healthy {
		own.run(t, "log", "--data-dir", own.dataDir, render.Run)
	}
}
