package helm

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/Masterminds/semver/v3"
)

// digestInVersion is how many characters of an artifact's digest Flux puts in a chart's version.
const digestInVersion = 12

// versionWithDigest makes a chart that was pushed again under its tag a new
// version, and so an upgrade. The revision is "tag@sha256:…", "sha256:…" or, for
// a source that has no digest, anything with no colon.
func versionWithDigest(version, revision string) (withDigest, digest string, err error) {
	_, hash, hasDigest := strings.Cut(revision, ":")
	if !hasDigest {
		return version, "", nil
	}
	parsed, err := semver.NewVersion(version)
	if err != nil {
		return "", "", fmt.Errorf("invalid chart version %s", version)
	}
	tag, pinned, _ := strings.Cut(revision, "@")
	digest = revision
	if tagged, err := semver.NewVersion(strings.ReplaceAll(tag, "_", "+")); err == nil {
		if !tagged.Equal(parsed) {
			return "", "", fmt.Errorf("artifact revision %s does not match chart version %s", tag, version)
		}
		digest = pinned
	}
	marked, err := parsed.SetMetadata(hash[:min(len(hash), digestInVersion)])
	if err != nil || len(hash) < digestInVersion {
		return "", "", fmt.Errorf("invalid artifact revision %s", revision)
	}
	return marked.String(), digest, nil
}

func withoutMetadata(version string) string {
	plain, _, _ := strings.Cut(version, "+")
	return plain
}

// ContentDigest identifies the chart, whichever commit or artifact it came from. It leaves out the README, and the
// build metadata of the version.
func (r *Release) ContentDigest() string {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %q %q", r.ChartName, withoutMetadata(r.Version), r.appVersion)
	for _, file := range r.loaded.files {
		if file.Name != "Chart.yaml" && file.Name != "README.md" {
			fmt.Fprintf(hash, " %q %x", file.Name, sha256.Sum256(file.Data))
		}
	}
	return hex.EncodeToString(hash.Sum(nil))
}
