package findings

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sluice-gitops/sluice/internal/provenance"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
)

const (
	fileInvalid  stages.Code = "file-invalid"
	keyDuplicate stages.Code = "key-duplicate"
)

var (
	errorPosition     = regexp.MustCompile(`^([^\s:]+)(?::(\d+))?: `)
	duplicateKeyError = regexp.MustCompile(`mapping key "([^"]*)" already defined`)
	typeError         = regexp.MustCompile(`cannot unmarshal (\w+) into Go struct field \w*\.(\S+) of type (\S+)`)
)

// positionInError returns the place that a run's error starts with, or else that of the run's own object.
func positionInError(run *provenance.Run) stages.Position {
	match := errorPosition.FindStringSubmatch(run.Error)
	if match == nil {
		return run.Spec.Origins[""].At
	}
	line, _ := strconv.Atoi(match[2])
	at := stages.At(match[1], line)
	at.Source = run.SourceOf(match[1])
	return at
}

// findInvalidFile says in the terms of a file why it cannot be read. The report shows that in place of a library's words.
func (a *analysis) findInvalidFile(run *provenance.Run) {
	if run.Error == "" {
		return
	}
	at := positionInError(run)
	finding := Finding{Code: fileInvalid, Severity: stages.Warning, Position: at, Title: "a file cannot be read"}
	isOwnFile := !run.IsRelease() && run.Tree().HasFile(at.File)
	switch key, mistyped := duplicateKeyError.FindStringSubmatch(run.Error), typeError.FindStringSubmatch(run.Error); {
	case key != nil:
		finding = duplicateKey(at, key[1], run.Nodes(at.File), isOwnFile)
	case !isOwnFile:
	case isFluxObject(run.Nodes(at.File)) && strings.Contains(run.Error, "invalid Kustomization"):
		finding.Position.Line = 1
		finding.Detail = "it holds a Flux Kustomization, but kustomize takes a file of this name for its own"
		finding.Fix = "rename the file, for example to ks.yaml"
	case mistyped != nil:
		explainWrongType(&finding, run.Nodes(at.File), mistyped[1], mistyped[2], mistyped[3])
	case strings.Contains(run.Error, "invalid YAML") || strings.Contains(run.Error, "has no "):
		explainStrayCharacters(&finding, run.Lines(at.File))
		if finding.Detail == "" {
			explainAsterisk(&finding, run.Lines(at.File), run.Error)
		}
	}
	if finding.Detail != "" {
		a.add(run, finding)
		a.reports[run].Error = finding.Position.String() + ": " + run.RedactFinding(finding.Detail)
	}
}

func isFluxObject(documents []*yaml.Node) bool {
	return len(documents) > 0 && strings.HasPrefix(yamlpos.Text(documents[0], "apiVersion"), provenance.FluxGroup+"/")
}

// duplicateKey has no line for a template, since only its output has the key twice.
func duplicateKey(at stages.Position, key string, documents []*yaml.Node, hasLines bool) Finding {
	finding := Finding{
		Code: keyDuplicate, Severity: stages.Warning, Position: at, Title: "a key comes twice",
		Detail: fmt.Sprintf("the key %s comes twice in one map", key), Fix: "remove one, or correct its indentation",
	}
	if !hasLines {
		finding.Fix = "if a value adds that key, remove it there"
		return finding
	}
	for _, twice := range duplicateKeys(documents) {
		if twice.first.Value == key {
			finding.Position.Line = twice.second.Line
			finding.Detail += fmt.Sprintf(", first on line %d", twice.first.Line)
			if twice.second.Column == 1 && slices.Contains([]string{"apiVersion", "kind"}, key) {
				finding.Fix = "put a line with --- between the two objects"
			}
			break
		}
	}
	return finding
}

type keyPair struct{ first, second *yaml.Node }

func duplicateKeys(nodes []*yaml.Node) (pairs []keyPair) {
	for _, node := range nodes {
		keys := map[string]*yaml.Node{}
		for i := 0; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
			key := node.Content[i]
			if keys[key.Value] != nil && key.Tag != "!!merge" {
				pairs = append(pairs, keyPair{keys[key.Value], key})
			}
			keys[key.Value] = key
		}
		pairs = append(pairs, duplicateKeys(node.Content)...)
	}
	return pairs
}

// findDuplicateKeys reports a key that comes twice in a kustomization, where the last one wins with no error.
func (a *analysis) findDuplicateKeys(run *provenance.Run) {
	for _, file := range kustomizationsOf(run) {
		for _, twice := range duplicateKeys(run.Nodes(file)) {
			a.add(run, Finding{
				Code: keyDuplicate, Severity: stages.Warning, Position: stages.At(file, twice.second.Line), Title: "a key comes twice",
				Detail: fmt.Sprintf("%s is also on line %d, and what stands there is dropped", twice.first.Value, twice.first.Line), Fix: "join the two",
			})
		}
	}
}

// kustomizationsOf returns the kustomization files of its own source that a run has built.
func kustomizationsOf(run *provenance.Run) (files []string) {
	if run.IsRelease() {
		return nil
	}
	dirs := []string{rootDir(run)}
	isListed := map[string]bool{rootDir(run): true}
	for _, step := range run.Steps() {
		for _, inclusion := range step.Within {
			if remote, _ := filetree.SplitRemote(inclusion.Dir); remote == "" && !isListed[inclusion.Dir] {
				isListed[inclusion.Dir] = true
				dirs = append(dirs, inclusion.Dir)
			}
		}
	}
	for _, dir := range dirs {
		if file := kustomizationIn(run, dir); file != "" {
			files = append(files, file)
		}
	}
	return files
}

// explainWrongType takes the parts of encoding/json's error, whose path of fields has no indexes.
func explainWrongType(finding *Finding, documents []*yaml.Node, actual, field, goType string) {
	keys := slices.DeleteFunc(strings.Split(field, "."), func(key string) bool { return key == "" || key[:1] != strings.ToLower(key[:1]) })
	wanted := "a map"
	switch {
	case strings.HasPrefix(goType, "[]"):
		wanted = "a list"
	case !strings.ContainsAny(goType, ".["):
		wanted = cmp.Or(map[string]string{"string": "a string", "bool": "true or false"}[goType], "a number")
	}
	nouns := map[string]string{"array": "a list", "object": "a map", "bool": "true or false"}
	finding.Detail = fmt.Sprintf("%s has %s where kustomize wants %s", strings.Join(keys, "."), cmp.Or(nouns[actual], "a "+actual), wanted)
	finding.Fix = "write " + wanted
	if wanted == "a string" {
		finding.Fix = "put the value in quotes"
	}
	if wanted == "a string" && slices.Contains(keys, "patch") {
		finding.Fix = "write patch: |"
	}
	if actual == "object" && slices.Contains(keys, "literals") {
		finding.Fix = "write each literal as KEY=value"
	}
	tag := map[string]string{"array": "!!seq", "object": "!!map", "string": "!!str", "bool": "!!bool"}[actual]
	finding.Position.Line = cmp.Or(lineOfType(documents, keys, cmp.Or(tag, "!!int!!float")), finding.Position.Line)
}

// lineOfType returns the line of the first value at the end of keys that has one of some tags, or 0. It looks into each entry of a list.
func lineOfType(nodes []*yaml.Node, keys []string, tags string) int {
	for _, node := range nodes {
		line := 0
		switch {
		case len(keys) == 0 && strings.Contains(tags, node.ShortTag()):
			line = node.Line
		case node.Kind == yaml.SequenceNode || len(keys) == 0:
			line = lineOfType(node.Content, keys, tags)
		default:
			child, keyLine := yamlpos.Child(node, keys[0])
			if child != nil {
				line = lineOfType([]*yaml.Node{child}, keys[1:], tags)
			}
			if child != nil && line == child.Line && len(keys) == 1 {
				line = keyLine
			}
		}
		if line > 0 {
			return line
		}
	}
	return 0
}
