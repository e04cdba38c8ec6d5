package review

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/provenance/diff"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
)

const skippedRuns = "%s, skipped"

// Gap is one kind of thing that was not checked.
type Gap struct {
	// What has %s for a count of Noun, such as "the charts of %s".
	What, Noun string
	Names      []string
	// Remedy says how to have them checked.
	Remedy string
}

// gapsOf reads the runs' own notes, so that silencing a note does not hide the gap.
func gapsOf(report *findings.Report) (gaps []Gap) {
	runs := report.Records()
	for _, run := range runs {
		for _, note := range run.Notes {
			if gap, isGap := gapOf(run, note); isGap {
				gap.Noun = cmp.Or(gap.Noun, run.OwnerKind())
				gap.Names = []string{run.Name}
				gaps = append(gaps, gap)
			}
		}
		for _, o := range run.Rendered() {
			gaps = append(gaps, chartGap(o, runs)...)
		}
	}
	return joinGaps(gaps)
}

// chartGap returns a gap if the object is a HelmRelease whose chart was not asked for.
func chartGap(o *provenance.Object, runs []*provenance.Run) []Gap {
	if !kubeobj.IsHelmRelease(o.Final) || provenance.ReleaseOf(runs, o) != nil || !o.Run().Spec.Preview {
		return nil
	}
	return []Gap{{What: "the charts of %s", Noun: "HelmRelease", Names: []string{strings.TrimPrefix(o.Name(), "HelmRelease/")}, Remedy: "add --charts"}}
}

// gapsOfChange returns the skipped runs, and the charts of the HelmReleases that differ.
func gapsOfChange(before, after *findings.Report, differences []diff.Difference) []Gap {
	gaps := slices.DeleteFunc(gapsOf(after), func(gap Gap) bool { return gap.What != skippedRuns })
	for _, difference := range differences {
		if difference.Is != nil {
			gaps = append(gaps, chartGap(difference.Is, after.Records())...)
		} else {
			gaps = append(gaps, chartGap(difference.Was, before.Records())...)
		}
	}
	return joinGaps(gaps)
}

// GapsOf joins the gaps of all clusters.
func GapsOf(clusters []Changes) (gaps []Gap) {
	for _, cluster := range clusters {
		gaps = append(gaps, cluster.Gaps...)
	}
	return joinGaps(gaps)
}

func gapOf(run *provenance.Run, note stages.Finding) (gap Gap, isGap bool) {
	switch note.Code {
	case stages.RunSkipped:
		return Gap{What: skippedRuns, Remedy: note.Fix}, run.Skipped
	case stages.VariableUnknown:
		return Gap{What: "fields with unknown variables in %s", Remedy: "give them with --var, or let defaults apply with --no-more-keys"}, true
	case stages.SOPSEncrypted:
		return Gap{What: "encrypted objects in %s", Remedy: "add --age-key-file"}, true
	case stages.ValuesUnknown:
		return Gap{What: "some values of %s", Remedy: "decrypt them with --age-key-file, or add them to the tree"}, true
	case stages.SourceUnverified:
		return Gap{What: "the signature or the login of the source of %s", Remedy: "only the cluster can check those"}, true
	case stages.FleetUnrendered:
		return Gap{What: "the Fleets of %s", Remedy: "name a cluster with --fleet-cluster"}, true
	default:
		return Gap{}, false
	}
}

func joinGaps(all []Gap) (joined []Gap) {
	for _, gap := range all {
		i := slices.IndexFunc(joined, func(other Gap) bool {
			return other.What == gap.What && other.Noun == gap.Noun && other.Remedy == gap.Remedy
		})
		if i >= 0 {
			joined[i].Names = union(joined[i].Names, gap.Names)
		} else {
			gap.Names = slices.Clone(gap.Names)
			joined = append(joined, gap)
		}
	}
	return joined
}
