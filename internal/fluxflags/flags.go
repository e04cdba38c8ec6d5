// Package fluxflags says what becomes of each flag and feature gate of Flux 2.9's controllers. serve parses by these
// tables, and preflight reads a cluster's controllers by them. Start at [Foreign] and [Gates].
package fluxflags

import (
	"fmt"
	"strconv"
)

// Setting is a flag or a feature gate of Flux's that Sluice does not implement.
type Setting struct {
	Name string
	// IsBool marks a flag that takes no value. Every gate has a value.
	IsBool bool
	// Why says why the setting has no effect.
	Why string
	// Refused, if set, is the value with which Sluice would be less secure than Flux, or would differ unnoticed.
	Refused *bool
}

// Check returns an error for a value that Sluice refuses.
func (s Setting) Check(value string) error {
	if !s.IsBool {
		return nil
	}
	on, err := strconv.ParseBool(value)
	switch {
	case err != nil:
		return fmt.Errorf("%s must be true or false, not %q", s.Name, value)
	case s.Refused != nil && on == *s.Refused:
		return fmt.Errorf("%s=%t is refused: %s", s.Name, on, s.Why)
	}
	return nil
}

// Foreign returns the flags that serve accepts and does not implement.
func Foreign() (flags []Setting) {
	add := func(why string, names ...string) {
		for _, name := range names {
			flags = append(flags, Setting{Name: name, Why: why})
		}
	}
	add("probes and metrics are served at --listen", "health-addr", "metrics-addr")
	add("logs are JSON", "log-encoding")
	add("the API server's flow control limits the request rate", "concurrent-ssa", "kube-api-qps", "kube-api-burst")
	add("dependencies are watched", "requeue-dependency")
	add("every ConfigMap and Secret that a run read is watched", "watch-configs-label-selector")
	add("retries and intervals have their own schedule", "http-retry", "http-timeout", "min-retry-delay", "max-retry-delay", "interval-jitter-percentage")
	add("archives are made from the log on demand", "storage-path", "artifact-retention-ttl", "artifact-retention-records")
	add("new digests are SHA-256", "artifact-digest-algo", "snapshot-digest-algo")
	add("the timings derive from --leader-election-lease-duration", "leader-election-renew-deadline", "leader-election-retry-period")
	add("a shutdown interrupts Helm, and the release recovers", "graceful-shutdown-timeout")
	add(boundedMemory, "oom-watch-memory-threshold", "oom-watch-interval", "oom-watch-max-memory-path", "oom-watch-current-memory-path")
	add("indexes and charts have fixed limits", "helm-index-max-size", "helm-chart-max-size", "helm-chart-file-max-size")
	add("indexes are always cached", "helm-cache-max-size", "helm-cache-ttl", "helm-cache-purge-interval")
	add("tokens are always cached, for an hour at most", "token-cache-max-size", "token-cache-max-duration")
	return append(flags,
		Setting{Name: "enable-leader-election", IsBool: true, Why: "a data folder has a lock, and --nats always has an election"},
		Setting{Name: "leader-election-release-on-cancel", IsBool: true, Why: "a shutdown always releases the lease"},
		Setting{Name: "watch-all-namespaces", IsBool: true, Refused: new(false), Why: "Sluice reconciles all namespaces, unless --watch-label-selector narrows that"},
		Setting{Name: "insecure-kubeconfig-exec", IsBool: true, Refused: new(true), Why: "a kubeconfig may not run a command in Sluice's pod"},
		Setting{Name: "insecure-kubeconfig-tls", IsBool: true, Refused: new(true), Why: "a kubeconfig may not skip TLS verification"},
	)
}

const boundedMemory = "renders and applies are admitted by memory"

// Find returns the setting with a name.
func Find(settings []Setting, name string) (Setting, bool) {
	for _, setting := range settings {
		if setting.Name == name {
			return setting, true
		}
	}
	return Setting{}, false
}
