package cli

import (
	"fmt"
	"go/constant"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// limitConstants has a folder and its constants for each row of the manual's table, by the row's text up to any link's
// address. The value is empty for a limit that is no constant of Sluice's.
func limitConstants() map[string]string {
	return map[string]string{
		"One download: a Git pack, a layer or an artifact":                              "stages/fetch/internal/limits MaxDownload MaxUnpacked",
		"Files and folders of a source, including ignored ones":                         "stages/fetch/internal/limits MaxEntries maxNames",
		"One request of a Kustomization to its cluster":                                 "stages/kit/target defaultRequestTimeout",
		"Namespaces that still get a turn while the jobs of others take all of a stage": "cmd/sluice/cli/internal/workers spareSlots",
		"Folder depth":               "stages/fetch/internal/limits maxDepth",
		"Files that are not ignored": "stages/fetch/internal/limits MaxFiles MaxTreeSize",
		"One such file, a file by URL, a copied layer, or a Git object sent as a delta": "stages/fetch/internal/limits MaxFileSize",
		"An index, or a chart's package":                                                "stages/fetch/internal/limits MaxFileSize",
		"Lines, commas and opening brackets of one chart in an index":                   "stages/fetch/helm maxIndexItems",
		"Git's reference list":                                                          "stages/fetch/internal/limits MaxRefsSize",
		"A registry's tag list":                                                         "stages/fetch/internal/registry maxTagPages",
		"A document that a Cosign signature covers":                                     "stages/internal/cosign maxLayer",
		"Git objects of one repository":                                                 "stages/fetch/internal/limits MaxGitObjects",
		"Submodules, at all depths":                                                     "stages/fetch/internal/limits MaxSubmodules MaxUnpacked",
		"Fetching a source":                                                             "stages/fetch/internal/session DefaultTimeout maxTransfer",
		"An artifact's referrers":                                                       "stages/fetch/internal/registry maxReferrerPages",
		"Fetching a file by URL":                                                        "stages/fetch/internal/session DefaultTimeout",
		"Fetching another controller's artifact":                                        "stages/fetch/tarball timeout",
		"Sources that one process fetches at once":                                      "cmd/sluice/cli/internal/workers downloadsPerNamespace maxDownloads",
		"Lines, commas and opening brackets of one document, also in strings":           "stages/kit/yamlpos MaxItems",
		"What aliases add to one file":                                                  "stages/kit/yamlpos MaxAliasNodes MaxAliasText",
		"Depth of a document's maps and lists":                                          "stages/kit/yamlpos MaxDepth",
		"A SOPS document":                                                               "stages/keys maxDocument",
		"Objects of a run":                                                              "stages/internal/kustomize MaxObjects",
		"Remote repositories and files of a run":                                        "stages/internal/kustomize MaxRemotes",
		"Depth of bases and components":                                                 "stages/internal/kustomize MaxNesting",
		"Inclusions of bases and components in a run":                                   "stages/internal/kustomize MaxInclusions",
		"What the `copy` operations of one patch add to an object":                      "stages/internal/kustomize maxCopied",
		"A regular expression in a `target` or a `semverFilter`":                        "stages/kit/selector MaxPattern",
		"A chart with all nested archives unpacked":                                     "stages/fetch/internal/limits MaxFiles MaxTreeSize",
		"One archive in `charts/`, unpacked (Helm's limit)":                             "",
		"Lines, commas and opening brackets of a chart's values and metadata, with its subcharts": "stages/kit/yamlpos MaxItems",
		"A text that a function such as `print`, `repeat` or `indent` makes":                      "stages/internal/helm MaxText",
		"A list that a function such as `until`, `seq` or `concat` makes":                         "stages/internal/helm MaxList",
		"Depth to which a template includes itself (Helm's limit)":                                "stages/internal/helm MaxIncludes",
		"The output of a chart's templates":                                                       "stages/internal/helm MaxOutput",
		"Fetching a schema that a chart's schema refers to":                                       "stages/internal/helm schemaTimeout",
		"A chart in which `serve` looks for [unread values":                                       "internal/provenance/findings maxChartInServer maxValuesInServer",
		"Memory of all renders together":                                                          "cmd/sluice/cli defaultMemoryPercent maxDefaultMemory",
		"Memory of one rendering stage":                                                           "",
		"Stack of one rendering stage, as for `tpl` on itself":                                    "internal/remote/child maxStack",
		"CPU time of one rendering stage":                                                         "internal/remote/child minTime maxTime defaultTime",
		"Permutations of a ResourceSet's inputs":                                                  "internal/preview maxPermutations",
		"Flux Kustomizations, HelmReleases and ResourceSets of one cluster":                       "internal/preview MaxRuns MaxDepth",
		"Kustomizations with the same source and path as one above them":                          "internal/preview MaxRecursive",
		"Renders of a Kustomization whose output changes its own inputs":                          "internal/preview maxRenders",
		"A file that a flag names, or `.sluice.yaml`":                                             "cmd/sluice/cli maxFlagFile",
		"Objects that one Kustomization's [live patches":                                          "stages/live MaxObjects",
		"[Memory of the applies":                                                                  "cmd/sluice/cli/internal/workers memoryPerNamespace memoryOfAllApplies",
		"Cost of one evaluation of a CEL expression":                                              "stages/kit/readiness maxCost",
		"An inventory (etcd's limit)":                                                             "",
		"An [agent":                                                                               "bus MaxTransfer",
		"A plug-in process's response":                                                            "internal/remote/process maxReply",
		"A KRM function's output":                                                                 "stages/plugins/krm maxOutput",
		"A plug-in's findings":                                                                    "stages/plugins maxFindings maxText",
		"The store":                                                                               "",
		"Commits that one revision records":                                                       "stages/kit/commits Limit MaxFiles",
		"Changes that one commit records":                                                         "stages/fetch/git maxChangedFiles maxComparedBytes maxHunks",
		"An event's message":                                                                      "engine maxMessage",
		"A [bundle":                                                                               "internal/history/bundle maxTotal maxManifest maxEvent maxEvents maxPayload",
		"A webhook's body":                                                                        "internal/controller/webhook maxBody",
		"The headers of a request to `serve`":                                                     "cmd/sluice/cli/internal/server maxHeaders",
	}
}

func TestManualHasTheLimitsOfTheCode(t *testing.T) {
	page, err := os.ReadFile("../../../docs/reference/limits.md")
	require.NoError(t, err)
	constants := limitConstants()
	rows := regexp.MustCompile(`(?m)^\| [^|]*\| (.+) \| (.+) \|$`).FindAllStringSubmatch(string(page), -1)[1:]
	require.Len(t, rows, len(constants))
	for _, row := range rows {
		what, _, _ := strings.Cut(row[1], "](")
		require.Contains(t, constants, what)
		folder, names, _ := strings.Cut(constants[what], " ")
		for name := range strings.FieldsSeq(names) {
			require.Regexp(t, `(^|\s)(`+spellings(constantIn(t, folder, name))+`)([^,\d]|, |$)`, row[2], "%s: %s", what, name)
		}
	}
}

// constantIn evaluates a constant that is made of numbers and units of time.
func constantIn(t *testing.T, folder, name string) int64 {
	files, err := filepath.Glob(filepath.Join("../../..", folder, "*.go"))
	require.NoError(t, err)
	declaration := regexp.MustCompile(`(?m)^(?:const |\t)` + name + ` += (.+)$`)
	units := strings.NewReplacer("time.Second", fmt.Sprint(int64(time.Second)), "time.Minute", fmt.Sprint(int64(time.Minute)))
	for _, file := range files {
		code, err := os.ReadFile(file)
		require.NoError(t, err)
		if match := declaration.FindSubmatch(code); match != nil {
			result, err := types.Eval(token.NewFileSet(), nil, token.NoPos, units.Replace(string(match[1])))
			require.NoError(t, err)
			value, _ := constant.Int64Val(result.Value)
			return value
		}
	}
	require.Fail(t, folder+" has no constant "+name)
	return 0
}

// spellings returns a regular expression for the ways in which the manual may write a number.
func spellings(value int64) string {
	all := message.NewPrinter(language.English).Sprint(value)
	for unit, size := range map[string]int64{"KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "second": int64(time.Second), "minute": int64(time.Minute)} {
		if value%size == 0 {
			all += fmt.Sprintf("|%d %s", value/size, unit)
		}
	}
	return all
}
