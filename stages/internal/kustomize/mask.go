package kustomize

import (
	"errors"
	"regexp"

	"github.com/fluxcd/pkg/apis/meta"

	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

var (
	// quotedByYAML matches the errors in which the YAML parser quotes a value. The usual cause is a value
	// that starts with * or {, as a password may.
	quotedByYAML   = regexp.MustCompile("(unknown anchor ')[^']*|(cannot (?:decode|unmarshal) !!\\w+ `)[^`]*|(invalid map key: ).*|(unsupported map key of type: ).*")
	mentionsSecret = regexp.MustCompile(`(?i)secret|stringData`)
)

// masked returns failure without the run's secrets.
func (r *Render) masked(payloads *stages.Payloads, failure error) error {
	seen := stages.NewPayloads(payloads.Content, payloads.Digests)
	stages.VariablesSlot.Refer(seen, "") // kustomize never sees variables, and masking a short one would garble the text
	secrets, err := stages.ReadSecrets(r.ctx, seen)
	if err != nil {
		return err
	}
	text := failure.Error()
	if !r.isInFileWithoutSecrets(failure) {
		text = quotedByYAML.ReplaceAllString(text, "$1$2$3$4"+redact.Mask)
	}
	reason := meta.BuildFailedReason
	if known, ok := errors.AsType[*stages.Failure](failure); ok {
		reason = known.Reason
	}
	return stages.Fail(reason, errors.New(secrets.Redact(text)))
}

// isInFileWithoutSecrets reports whether failure is about the text of one file, and that file has no Secret.
func (r *Render) isInFileWithoutSecrets(failure error) bool {
	placed, ok := errors.AsType[*positionedError](failure)
	if !ok || placed.field != "" {
		return false
	}
	content, err := r.tree.Read(r.ctx, r.content, placed.at.File)
	return err == nil && !mentionsSecret.Match(content)
}
