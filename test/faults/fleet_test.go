package faults

import (
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-gitops/sluice/api/fleet"
)

func TestAFleetOnTheScaledLayout(t *testing.T) {
	l := startLayout(t)
	hub, remote, edge := l.clusters[0], l.clusters[1], l.clusters[2]
	revision := l.commit(1)
	l.createFleet("[{name: canary, selector: {matchLabels: {name: hub}}}]")
	l.awaitFleet(revision, fleet.Complete, "hub=Healthy", "edge=Healthy", "remote=Healthy")

	t.Log("one watcher leads, and the other takes over from it")
	leaders := slices.DeleteFunc(slices.Clone(l.pods), func(p *pod) bool { return !p.hasLogged("leading the controllers") })
	require.Len(t, leaders, 1)
	leaders[0].signal(syscall.SIGSTOP)

	t.Log("a bad commit stops at the first wave")
	revision = l.commit(2, "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 99999}]}}")
	l.awaitFleet(revision, fleet.Halted, "hub=Failed", "edge=Pending", "remote=Pending")
	leaders[0].signal(syscall.SIGCONT)
	for _, c := range l.clusters {
		l.wantAt(c, 1)
	}

	t.Log("an unreachable cluster delays no other, and catches up")
	remote.wire.cut()
	revision = l.commit(3)
	l.awaitFleet(revision, fleet.Complete, "hub=Healthy", "edge=Healthy", "remote=Unreachable")
	l.wantAt(hub, 3)
	l.wantAt(edge, 3)
	l.wantAt(remote, 1)
	remote.wire.mend()
	l.awaitFleet(revision, fleet.Complete, "hub=Healthy", "edge=Healthy", "remote=Healthy")
	for _, c := range l.clusters {
		l.wantAt(c, 3)
		require.Equal(t, []int{1, 3}, l.checkHistory(c).commits, "in %s", c.name)
	}
	l.checkLog()
}
