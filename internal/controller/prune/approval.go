package prune

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/sluice-gitops/sluice/api"
)

func (o *staleObject) isApproved() bool {
	return o.State == api.DeletionDue && o.Reason == api.ApprovedReason
}

// approve releases what the annotation names, by a code or by an object's name.
func approve(stale []*staleObject, annotation, salt string) {
	approvals := strings.FieldsFunc(annotation, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	all := slices.Contains(approvals, approvalCode(stale, salt))
	for _, object := range stale {
		approved := all || slices.Contains(approvals, nameOf(object.ID))
		if approved && object.State.NeedsApproval() {
			object.setState(api.DeletionDue, api.ApprovedReason)
		}
	}
}

// approvalCode is a digest of what is held, and since which run, so that it releases no other set, now or later.
func approvalCode(stale []*staleObject, salt string) string {
	var lines []string
	for _, object := range stale {
		if object.State.NeedsApproval() {
			lines = append(lines, fmt.Sprintln(object.ID, object.Run, object.takes()))
		}
	}
	if len(lines) == 0 {
		return ""
	}
	slices.Sort(lines)
	sum := sha256.Sum256([]byte(salt + strings.Join(lines, "")))
	return hex.EncodeToString(sum[:8])
}

// saltFor keeps the status' salt, so that a code stays valid.
func saltFor(saved *api.Deletions, run Run) string {
	if saved != nil {
		return saved.Salt
	}
	return run.Salt
}
