package output

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/sluice-gitops/sluice/api"
	"github.com/sluice-gitops/sluice/api/changepolicy"
	"github.com/sluice-gitops/sluice/api/fleet"
	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/view"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
)

// These bound the text of sluice status. Its JSON has all.
const (
	maxBlockedShown = 8
	maxHeldShown    = 5
)

// Status prints what needs a person. If named selects objects, it also prints those, whatever their state. Now may be zero, to show no ages.
func (p *Printer) Status(seen view.Overview, named bus.Key, format Format, now time.Time) error {
	if format == JSON {
		return p.JSON(seen)
	}
	s := statusPrinter{Printer: p, owners: seen.ByKey(), now: now, shown: map[bus.Key]bool{}}
	if stale := seen.Stale; stale != nil {
		p.line(red("stale"), bold(": "+stale.Why), plain(", since %s. What follows may be out of date.", s.moment(stale.Since)))
		p.line()
	}
	summary := seen.Summary
	s.section(summary.Failures, red("failed"), s.failure)
	s.section(summary.Sources, red("failed"), s.failure)
	s.section(summary.Policies, yellow("policy"), s.policy)
	s.section(summary.Changes, yellow("change held"), func(owner view.Owner) { s.heldChange(owner.Change, s.moment) })
	s.section(summary.Held, yellow("held"), s.held)
	s.section(summary.Rollbacks, yellow("rolled back"), s.rollback)
	s.section(summary.Suspended, yellow("suspended"), s.suspension)
	s.section(summary.Waiting, cyan("waiting"), s.state)
	for _, owner := range slices.Concat(seen.Owners, seen.Sources, seen.Policies) {
		if named != (bus.Key{}) && named.Matches(owner.Key) && !s.shown[owner.Key] {
			s.section([]view.Item{{Key: owner.Key}}, cyan(string(owner.State)), s.state)
		}
	}
	p.line(plain("%s.", tally(seen)))
	for _, unchecked := range seen.Unchecked {
		p.line(cyan("not checked"), plain(": %s", unchecked))
	}
	return p.err
}

// StatusUpdate prints one state of a watch. In JSON, that is one line.
func (p *Printer) StatusUpdate(seen view.Overview, named bus.Key, format Format) error {
	if format == JSON {
		return writeJSONLines(p.out, []view.Overview{seen})
	}
	p.ClearScreen()
	p.line(faint("As of " + clockTime(time.Now())))
	p.line()
	_ = p.Status(seen, named, format, time.Time{}) // the printer keeps its first error
	p.line()
	return p.err
}

// StatusText returns what [Printer.Status] would print, so that a watch can leave out the changes that nobody would see.
func StatusText(seen view.Overview, named bus.Key, format Format) []byte {
	var text bytes.Buffer
	_ = newPrinter(&text).Status(seen, named, format, time.Time{}) // to memory
	return text.Bytes()
}

type statusPrinter struct {
	*Printer
	owners map[bus.Key]view.Owner
	now    time.Time
	shown  map[bus.Key]bool
}

func (s statusPrinter) section(items []view.Item, title span, details func(view.Owner)) {
	for _, item := range items {
		s.shown[item.Key] = true
		s.line(title, bold(": "+oneLine(ownerName(item.Key))))
		details(s.owners[item.Key])
		var blocked []string
		for _, key := range item.Blocks[:min(len(item.Blocks), maxBlockedShown)] {
			blocked = append(blocked, key.String())
		}
		s.labelled("blocks", andMore(strings.Join(blocked, ", "), len(item.Blocks)-len(blocked)))
		if item.Next != "" { // it is not wrapped, so that it can be copied
			s.line(faint("  next").padded(labelWidth), bold(oneLine(item.Next)))
		}
		s.line()
	}
}

func andMore(text string, more int) string {
	if more > 0 {
		return fmt.Sprintf("%s and %d more", text, more)
	}
	return text
}

func (s statusPrinter) moment(since time.Time) string {
	if since.IsZero() {
		return ""
	}
	if s.now.IsZero() {
		return clockTime(since)
	}
	return clockTime(since) + " (" + duration.HumanDuration(max(s.now.Sub(since), 0)) + " ago)"
}

func shortDigests(text string) string { return longDigest.ReplaceAllString(text, "$1") }

func (s statusPrinter) state(owner view.Owner) {
	s.labelled("why", shortDigests(strings.Trim(owner.Reason+": "+owner.Message, ": ")))
	s.labelled("since", s.moment(owner.Since))
	s.labelled("applied", shortDigests(owner.Applied))
}

func (s statusPrinter) failure(owner view.Owner) {
	since := s.moment(owner.Since)
	if owner.Retrying {
		since += ", and it is being tried again"
	}
	s.labelled("why", shortDigests(owner.Reason+": "+strings.TrimSpace(owner.Message)))
	s.labelled("since", since)
	if failure := owner.Failure; failure != nil {
		s.labelled("tried", strings.TrimSpace(shortDigests(owner.Tried)+" in run "+failure.Run))
		s.labelled("applied", describeApplied(owner))
		s.changes(failure)
		return
	}
	s.labelled("tried", shortDigests(owner.Tried))
	s.labelled("applied", shortDigests(owner.Applied))
}

func describeApplied(owner view.Owner) string {
	failure := owner.Failure
	applied := cmp.Or(shortDigests(owner.Applied), "nothing")
	switch {
	case failure.Applied != nil && failure.Applied.Run == failure.Run && failure.Healthy != nil:
		return applied + "; the last healthy one was " + shortDigests(failure.Healthy.Revision)
	case failure.PartlyApplied:
		return applied + ", and a part of a later render"
	}
	return applied
}

func (s statusPrinter) changes(failure *api.Failure) {
	if failure.Healthy != nil && len(failure.Changes) == 0 && failure.Applied != nil && failure.Applied.Run == failure.Run {
		s.labelled("changed", "no object, since the last healthy run")
	}
	for _, change := range failure.Changes {
		label := "changed"
		if change.Object == "" {
			label = "cause"
		}
		s.labelled(label, strings.TrimSpace(oneLine(change.What())+"\n"+oneLine(change.Where())))
	}
	if failure.MoreChanges > 0 {
		s.labelled("changed", fmt.Sprintf("and %d more", failure.MoreChanges))
	}
}

func (s statusPrinter) held(owner view.Owner) {
	if owner.Fleet != nil {
		var names []string
		for _, cluster := range owner.Fleet.Clusters {
			if cluster.State == fleet.Held {
				names = append(names, cluster.Name)
			}
		}
		s.labelled("deletes", "the workloads in "+listSome(names))
		s.labelled("why", "the Fleet no longer selects these clusters")
	}
	for _, group := range owner.Deletions.In(api.DeletionHeld, api.DeletionUndecided) {
		shown := group.Objects[:min(len(group.Objects), maxHeldShown)]
		s.labelled("deletes", andMore(strings.Join(shown, ", "), len(group.Objects)-len(shown)+len(group.Takes)+group.MoreTakes))
		s.labelled("why", shortDigests(fmt.Sprintf("%s by %s: %s", group.Verb(), group.Cause, group.Reason)))
	}
	if len(owner.Deletions.In(api.DeletionUndecided)) > 0 {
		s.labelled("note", "to finish a move, mend or resume the new owner; approve only to delete")
	}
}

func (s statusPrinter) policy(owner view.Owner) {
	if owner.State == view.Failed {
		label := "invalid"
		if owner.Reason == changepolicy.SelectorMistakeReason {
			label = "failing"
		}
		s.labelled(label, owner.Message)
	}
	for _, warning := range owner.Warnings {
		s.labelled("warning", warning.Message)
	}
}

func (s statusPrinter) request(owner view.Owner) {
	if request := owner.Request; request != nil {
		since, _ := time.Parse(time.RFC3339, request.Time)
		s.labelled("by", request.By())
		s.labelled("reason", request.Reason)
		s.labelled("since", s.moment(since))
	}
}

func (s statusPrinter) rollback(owner view.Owner) {
	if rollback := owner.Rollback; rollback != nil {
		if owner.State == view.Ready {
			s.labelled("applied", shortDigests(owner.Applied)+" of run "+rollback.Run)
		} else {
			s.labelled("to", "run "+rollback.Run)
		}
		s.labelled("source", shortDigests(rollback.While))
	} else {
		s.labelled("state", shortDigests(owner.Message))
	}
	s.request(owner)
}

func (s statusPrinter) suspension(owner view.Owner) {
	s.labelled("applied", shortDigests(owner.Applied))
	if owner.Failure != nil {
		s.labelled("failed", shortDigests(owner.Reason+": "+strings.TrimSpace(owner.Message)))
	}
	s.request(owner)
}

// tally counts the owners and the sources by state.
func tally(seen view.Overview) string {
	describe := func(owners []view.Owner, one, many string) string {
		var parts []string
		for _, state := range []view.State{view.Failed, view.Waiting, view.Progressing, view.Suspended, view.Ready} {
			if n := len(slices.DeleteFunc(slices.Clone(owners), func(owner view.Owner) bool { return owner.State != state })); n > 0 {
				parts = append(parts, fmt.Sprintf("%d %s", n, state))
			}
		}
		return strings.TrimSuffix(phrase.Count(len(owners), one, many)+": "+strings.Join(parts, ", "), ": ")
	}
	owners := describe(seen.Owners, "Kustomization, release or Fleet", "Kustomizations, releases and Fleets")
	if len(seen.Sources) == 0 {
		return owners
	}
	return owners + ". " + describe(seen.Sources, "source", "sources")
}
