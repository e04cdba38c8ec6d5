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
	met, ends := map[string]bool{}, map[string]store.Entry{}
	for i, chain := range reader.Chains {
		links := linksOf(reader, chain)
		from := "" // a stretch starts wherever the exporter chose
		if len(links) > 0 {
			from = links[0].Previous
		}
		checked := walkChain(chain.Object, from, links)
		if next := i + 1; next < len(reader.Chains) && reader.Chains[next].Object == chain.Object {
			checked.vouch(Heads{Any: heads.Any}, "", met) // a cluster's head is in the object's last stretch
		} else {
			checked.vouch(heads, "", met)
		}
		report.add(checked)
		for _, entry := range checked.sound {
			ends[entry.Run] = entry
		}
	}
	if len(report.Problems) == 0 {
		report.Problems = append(report.Problems, unlisted(reader, ends)...)
	}
	for _, payload := range reader.Payloads {
		if err := ctx.Err(); err != nil {
			return report, err
		}
		if err := reader.Check(payload); err != nil {
			report.Problems = append(report.Problems, payloadProblem(reader, payload.Digest, ends, err))
		}
	}
	for _, name := range reader.Strays() {
		report.Problems = append(report.Problems, Problem{Kind: Added, Message: fmt.Sprintf("the entry %q is not in the manifest", name)})
	}
	report.requireHeads(heads.Any, met)
	return report, nil
}

func linksOf(reader *bundle.Reader, chain bundle.Chain) []link {
	links, places := make([]link, len(chain.Events)), map[string]uint64{}
	for _, event := range chain.Events {
		places[event.Digest] = event.Sequence
	}
	for i, event := range chain.Events {
		var err error
		if links[i].Entry, err = reader.ReadEvent(event); err == nil {
			continue
		}
		problem := Problem{Kind: kindOf(err), Object: chain.Object, Event: event.Sequence, Message: err.Error()}
		if misplaced, ok := errors.AsType[bundle.Misplaced](err); ok && places[misplaced.Found] != 0 {
			problem.Kind, problem.Message = Reordered, fmt.Sprintf("%v: it holds event %d", err, places[misplaced.Found])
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

// unlisted finds the runs and payloads that the manifest promises and does not list.
func unlisted(reader *bundle.Reader, ends map[string]store.Entry) (problems []Problem) {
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
				problem.Object, problem.Run, problem.Message = run.Object, run.ID, "the "+slot+": "+problem.Message
				return problem
			}
		}
	}
	return problem
}
