// Package suite says how much of the test suite runs.
//
// With -short, it runs the tests that need only Go and Git. Otherwise it runs all, and a missing program is a failure.
package suite

import (
	"flag"
	"testing"
)

// NeedsPrograms leaves the test out under -short. It is for a test that starts a server
// program, or that runs one of the programs which make tools installs.
func NeedsPrograms(tb testing.TB) {
	tb.Helper()
	if testing.Short() {
		tb.Skip("-short runs no server program")
	}
}

// IsShort is [testing.Short] for a TestMain that would start a server program.
func IsShort() bool {
	flag.Parse()
	return testing.Short()
}

// FewerSeeds reports whether a seeded test should try only a part of its seeds.
func FewerSeeds() bool { return testing.Short() || raceDetector }
