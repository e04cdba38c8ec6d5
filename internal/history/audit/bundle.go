package audit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sluice-gitops/sluice/internal/history/bundle"
	"github.com/sluice-gitops/sluice/store"
)

// VerifyBundle checks a bundle's entries against its manifest, and its chains
// against heads. It needs no key.
func VerifyBundle(ctx context.Context, reader *bundle.Reader, heads Heads) (Report, error) {
	report := Report{Chains: []Chain{}, Problems: []Problem{}, Payloads: len(reader.Payloads)}
	foundHeads := map[string]bool{}
	ends := map[string]store.Entry{} // the last event of each run
	for i, chain := range reader.Chains {
		links := linksOf(reader, chain)
		from := "" // a segment starts wherever the exporter chose
		if len(links) > 0 {
			from = links[0].Previous
		}
		checked := walkChain(chain.Object, from, links)
		if next := i + 1; next < len(reader.Chains) && reader.Chains[next].Object == chain.Object {
			checked.matchHeads(Heads{Any: heads.Any}, "", foundHeads) // a cluster's head is in the object's last segment
		} else {
			checked.matchHeads(heads, "", foundHeads)
		}
		report.add(checked)
		for _, entry := range checked.intact {
			ends[entry.Run] = entry
		}
	}
	if !slices.ContainsFunc(report.Problems, func(problem Problem) bool { return problem.Kind != Gap }) {
		report.Problems = append(report.Problems, missingFromManifest(reader, ends)...)
	}
	for _, payload := range reader.Payloads {
		if err := ctx.Err(); err != nil {
			return report, err
		}
		if err := reader.Check(payload); err != nil {
			report.Problems = append(report.Problems, payloadProblem(reader, payload.Digest, ends, err))
		}
	}
	for _, name := range reader.Unlisted() {
		report.Problems = append(report.Problems, Problem{Kind: Added, Message: fmt.Sprintf("the entry %q is not in the manifest", name)})
	}
	report.requireHeads(heads.Any, foundHeads)
	return report, nil
}

func linksOf(reader *bundle.Reader, chain bundle.Chain) []link {
	links := make([]link, len(chain.Events))
	sequences := map[string]uint64{}
	for _, event := range chain.Events {
		sequences[event.Digest] = event.Sequence
	}
	for i, event := range chain.Events {
		entry, err := reader.ReadEvent(event)
		if err == nil {
			links[i].Entry = entry
			continue
		}
		problem := Problem{Kind: kindOf(err), Object: chain.Object, Event: event.Sequence, Message: err.Error()}
		if mismatch, ok := errors.AsType[bundle.EventMismatchError](err); ok && sequences[mismatch.Found] != 0 {
			problem.Kind = Reordered
			problem.Message = fmt.Sprintf("%v: it holds event %d", err, sequences[mismatch.Found])
		}
		links[i].unreadable = &problem
	}
	return links
}

func kindOf(err error) Kind {
	if errors.Is(err, bundle.ErrNoEntry) {
		return Missing
	}
	return Altered
}

// missingFromManifest finds the events and payloads that the manifest's runs need, and that it does not list.
func missingFromManifest(reader *bundle.Reader, ends map[string]store.Entry) (problems []Problem) {
	for _, run := range reader.Runs {
		end, found := ends[run.ID]
		if !found {
			problems = append(problems, Problem{Kind: Missing, Object: run.Object, Run: run.ID, Message: "the manifest lists the run, and not its events"})
		}
		for _, slot := range slices.Sorted(maps.Keys(end.Payloads)) {
			if digest := end.Payloads[slot]; !reader.Has(digest) && !slices.Contains(run.Withheld, slot) {
				problem := problemAt(Missing, end, "the %s of %s, payload %s, is not in the manifest", slot, describe(end), digest)
				problem.Payload = digest
				problems = append(problems, problem)
			}
		}
	}
	return problems
}

func payloadProblem(reader *bundle.Reader, digest string, ends map[string]store.Entry, cause error) Problem {
	problem := Problem{Kind: kindOf(cause), Payload: digest, Message: fmt.Sprintf("payload %s: %v", digest, cause)}
	for _, run := range reader.Runs {
		for slot, named := range ends[run.ID].Payloads {
			if named == digest {
				problem.Object = run.Object
				problem.Run = run.ID
				problem.Message = "the " + slot + ": " + problem.Message
				return problem
			}
		}
	}
	return problem
}
