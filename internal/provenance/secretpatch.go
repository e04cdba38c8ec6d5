package provenance

import (
	"regexp"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance/internal/show"
)

var (
	mentionsStringData = regexp.MustCompile(`\bstringData\b`)
	mentionsData       = regexp.MustCompile(`\bdata\b`)
	mentionsSecretKind = regexp.MustCompile(`kind\\?"?:\s*\\?["']?Secret\b`)
	pathIntoData       = regexp.MustCompile(`path"?:\s*["']?/data\b`)
)

// patchesSecret reports whether a patch may hold a Secret's data, by its text and
// its target's kind, which is a regular expression or "".
func patchesSecret(patch, kind string) bool {
	selects := kind == "Secret"
	if regexp.QuoteMeta(kind) != kind {
		selects, _ = regexp.MatchString("^(?:"+kind+")$", "Secret") // kustomize refuses an invalid pattern
	}
	hasSecretData := mentionsSecretKind.MatchString(patch) && mentionsData.MatchString(patch)
	return selects || hasSecretData || mentionsStringData.MatchString(patch)
}

// noteSecretPatches adds to found the text of each patch of a Secret in a Kustomization or a
// HelmRelease. What they will match is not known here, so a target of no kind may be a Secret.
func noteSecretPatches(root *field, found map[string]bool) {
	root.walk("", func(_ string, entry *field) {
		if entry.child("patch") == nil {
			return
		}
		patch := entry.child("patch").value()
		kind := ""
		if f := entry.at("/target/kind"); f != nil {
			kind = show.Scalar(f.scalar)
		}
		mayHitSecret := kind == "" && pathIntoData.MatchString(show.Scalar(patch))
		if mayHitSecret || patchesSecret(show.Scalar(patch), kind) {
			found[show.JSON(patch)] = true
		}
	})
}

// secretPatches returns the patches of Secrets that the object has held at any step, as JSON.
func (o *Object) secretPatches() map[string]bool {
	if o.patchesOfSecrets == nil {
		o.patchesOfSecrets = map[string]bool{}
		o.replay(len(o.run.steps), func(_ event, root *field) { noteSecretPatches(root, o.patchesOfSecrets) })
	}
	return o.patchesOfSecrets
}

// isSecretPatch compares the value, since a change to a patch's text comes without its target.
func (o *Object) isSecretPatch(pointer string, value any) bool {
	return strings.HasSuffix(pointer, "/patch") && o.secretPatches()[show.JSON(value)]
}
