package findings

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/internal/spelling"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

var operationError = regexp.MustCompile(`: (\S+) \([^()]*\): operation \d+ \((\w+) (/\S+)\) fails: the object has no (/\S+)$`)

// findFailedOperation says how to mend an operation of a JSON 6902 patch whose path is not in the object.
func (a *analysis) findFailedOperation(run *provenance.Run) {
	match := operationError.FindStringSubmatch(run.Error)
	index := failedStep(run)
	if match == nil || index < 0 || run.Step(index).Patch == nil {
		return
	}
	for _, o := range objectsSeenBy(run, index) {
		if o.IdentityAt(index).String() != match[1] || o.IsSecret(match[4]) {
			continue
		}
		holder, _ := jsondoc.ValueAt(o.DocumentBefore(index), strings.TrimSuffix(path.Dir(match[4]), "/"))
		fields, isMap := holder.(map[string]any)
		if why, fix := explainMissingPath(match[2], match[3], match[4], slices.Sorted(maps.Keys(fields))); isMap && fix != "" {
			a.add(run, Finding{
				Code: stages.PatchFailed, Severity: stages.Warning, Position: run.Step(index).At, Title: "patch names a path that is not there",
				Detail: match[1] + " has no " + match[4] + why, Fix: fix,
			})
		}
		return
	}
}

// explainMissingPath takes an operation, its path, the first part of that path which is missing, and the keys beside that part.
func explainMissingPath(op, whole, missing string, keys []string) (why, fix string) {
	parent := strings.TrimSuffix(path.Dir(missing), "/")
	rest := strings.TrimPrefix(whole, missing)
	holdsLabels := slices.Contains([]string{"annotations", "labels", "matchLabels", "nodeSelector", "selector"}, path.Base(parent))
	switch meant := spelling.Nearest(path.Base(missing), keys); {
	case holdsLabels && rest != "":
		return ", since a slash in a key starts a new level", "write the slash as ~1: " + missing + strings.ReplaceAll(rest, "/", "~1")
	case meant != "":
		return "; it has " + meant, "write the path " + jsondoc.JoinPointer(parent, meant) + rest
	case op == "add" && rest != "":
		return ", and add creates only the last part of a path", fmt.Sprintf("add %s with the whole value, or use a strategic merge patch", missing)
	case op == "replace" && rest == "":
		return ", and replace needs a field that exists", `write "op: add", which also replaces`
	}
	return "", ""
}
