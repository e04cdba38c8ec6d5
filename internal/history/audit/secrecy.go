package audit

import (
	"context"
	"maps"
	"regexp"
	"slices"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/store"
)

// disclosed returns the digests of the run's payloads that a bundle holds, and
// the names of the rest.
func disclosed(run store.Run) (digests, withheld []string) {
	rendered := run.Last().Payloads[string(stages.SpecSlot)] != ""
	omitted := map[string]bool{}
	for _, entry := range run {
		for slot, digest := range entry.Payloads {
			isSourceTree := !rendered && slot == string(stages.TreeSlot)
			if stages.TraitsOf(slot).Has(stages.Exported) && !isSourceTree {
				digests = append(digests, digest)
			} else {
				omitted[slot] = true
			}
		}
	}
	slices.Sort(digests)
	return slices.Compact(digests), slices.Sorted(maps.Keys(omitted))
}

var (
	// mayBeSecret is for a render that stopped early, whose record does not show all that it read.
	mayBeSecret = regexp.MustCompile(`\bSecret(List)?\b|stringData|secretGenerator|ENC\[AES256_GCM,`)
	// credentialInURL matches a password, or a token in place of a user, as a remote base can have.
	credentialInURL = regexp.MustCompile(`https?://[^\s/"'@]+@|[?&](?i:[a-z_-]*(token|signature|sig|key))=`)
	sopsValue       = regexp.MustCompile(`ENC\[AES256_GCM,data:[A-Za-z0-9+/=]*,iv:`)
)

// whySealed says why a run's payloads must stay sealed, or returns "". Reads are
// the payloads that its render reads.
func whySealed(ctx context.Context, content stages.Content, run store.Run, reads []string) (string, error) {
	payloads := stages.NewPayloads(content, run.Last().Payloads)
	hasSecretNames := stages.NameSecretsSlot.IsSet(payloads)
	maps.DeleteFunc(payloads.Digests, func(slot, _ string) bool { return stages.TraitsOf(slot).Has(stages.PerRun) })
	var record provenance.Run
	if err := record.Load(ctx, payloads); err != nil {
		return "", err
	}
	if why := record.WhySecret(); why != "" {
		return why, nil
	}
	if hasSecretNames { // what apply did names the objects
		return "its inventory has a secret in a name", nil
	}
	addresses := []string{stages.SourceSlot.Digest(payloads), stages.RemotesSlot.Digest(payloads)}
	if found, err := anyMatches(ctx, content, addresses, credentialInURL); found || err != nil {
		return "it has a URL with a credential", err
	}
	pattern := sopsValue
	why := "it has a SOPS document"
	if record.Objects == nil {
		pattern = mayBeSecret
		why = "its render did not finish, and what it read mentions a Secret or SOPS"
	}
	if found, err := anyMatches(ctx, content, reads, pattern); found || err != nil {
		return why, err
	}
	return "", nil
}

func anyMatches(ctx context.Context, content stages.Content, digests []string, pattern *regexp.Regexp) (bool, error) {
	for _, digest := range digests {
		if digest == "" {
			continue
		}
		value, err := content.Get(ctx, digest)
		if err != nil {
			return false, err
		}
		if text, _ := filetree.Text(value); pattern.MatchString(text) { // a damaged UTF-16 file gives the part that decodes
			return true, nil
		}
	}
	return false, nil
}
