package cli

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	strictjson "sigs.k8s.io/json"
	sigsyaml "sigs.k8s.io/yaml"

	"github.com/sluice-gitops/sluice/api/plugin"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/filetree"
	"github.com/sluice-gitops/sluice/stages/kit/yamlpos"
	"github.com/sluice-gitops/sluice/stages/plugins"
	"github.com/sluice-gitops/sluice/stages/plugins/krm"
	"github.com/sluice-gitops/sluice/stages/plugins/policy"
	"github.com/sluice-gitops/sluice/store"
)

const (
	pluginTimeout     = "30s"
	pluginConcurrency = 8
)

// pluginEntry is one entry of the file of --plugins.
type pluginEntry struct {
	Name string `json:"name"`

	// One of these four says what it is.
	Policies []policy.Spec `json:"policies,omitempty"`
	KRM      *krmEntry     `json:"krm,omitempty"`
	Process  bool          `json:"process,omitempty"`
	Go       bool          `json:"go,omitempty"`

	Config  json.RawMessage `json:"config,omitempty"`
	Version string          `json:"version,omitempty"`
	Secrets bool            `json:"secrets,omitempty"`

	Only        []string `json:"only,omitempty"`
	Except      []string `json:"except,omitempty"`
	Timeout     string   `json:"timeout,omitempty"`
	Concurrency int      `json:"concurrency,omitempty"`
}

type krmEntry struct {
	Command []string `json:"command"`
	Env     []string `json:"env,omitempty"`
}

// configuredPlugin is a stage, which lacks its Call if that is in another process or binary.
type configuredPlugin struct {
	plugins.Stage
	entry pluginEntry
}

// pluginFile reads the file at path, for a binary that has the Go plug-ins compiled.
type pluginFile struct {
	path     string
	compiled []plugin.Plugin
}

// policyError is a fault in the policy at index.
type policyError struct {
	error
	index int
}

func (f pluginFile) parse(content []byte) (all []configuredPlugin, err error) {
	var file struct {
		Plugins []pluginEntry `json:"plugins"`
	}
	document, err := onlyDocument(content)
	if err == nil {
		err = decodeStrictly(document, &file)
	}
	if err != nil {
		return nil, err
	}
	if file.Plugins == nil {
		return nil, errors.New(`it needs a list called "plugins"`)
	}
	for i, entry := range file.Plugins {
		one, err := f.configure(entry)
		if err == nil && slices.ContainsFunc(all, func(other configuredPlugin) bool { return other.Name == one.Name }) {
			err = fmt.Errorf("%s comes twice", one.Name)
		}
		if err != nil {
			keys := []string{"plugins", strconv.Itoa(i)}
			if fault, inPolicy := errors.AsType[policyError](err); inPolicy {
				keys = append(keys, "policies", strconv.Itoa(fault.index))
			}
			return nil, fmt.Errorf("line %d: %w", lineOf(document, keys), err)
		}
		all = append(all, one)
	}
	return all, nil
}

func onlyDocument(content []byte) (*yaml.Node, error) {
	text, err := filetree.Text(content)
	if err != nil {
		return nil, err
	}
	documents, err := yamlpos.Documents(text)
	switch documents = slices.DeleteFunc(documents, func(document *yaml.Node) bool { return document.Tag == "!!null" }); {
	case err != nil:
		return nil, err
	case len(documents) == 0:
		return nil, errors.New(`it is empty; "plugins: []" says that there are none`)
	case len(documents) > 1:
		return nil, fmt.Errorf("line %d: a second document; put all plug-ins in one list", documents[1].Line)
	case documents[0].Kind != yaml.MappingNode:
		return nil, fmt.Errorf(`line %d: it must be a map, with a list called "plugins"`, documents[0].Line)
	}
	return documents[0], nil
}

// decodeStrictly reads document as Kubernetes would, and refuses unknown fields: a misspelt one would turn a policy off.
func decodeStrictly[T any](document *yaml.Node, into *T) error {
	if err := document.Decode(new(any)); err != nil { // a key that comes twice, with its line
		return err
	}
	text, err := yaml.Marshal(document)
	if err == nil {
		text, err = sigsyaml.YAMLToJSON(text)
	}
	if err != nil {
		return err
	}
	unknown, err := strictjson.UnmarshalStrict(text, into)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s cannot be of type %s", mistyped.Field, mistyped.Value)
	}
	if field, ok := errors.AsType[strictjson.FieldError](errors.Join(unknown...)); ok {
		keys := strings.FieldsFunc(field.FieldPath(), func(r rune) bool { return strings.ContainsRune(".[]", r) })
		return fmt.Errorf("line %d: %w", lineOf(document, keys), field)
	}
	return err
}

func lineOf(node *yaml.Node, keys []string) (line int) {
	for _, key := range keys {
		child, at := yamlpos.Child(node, key)
		node, line = child, cmp.Or(at, line)
	}
	return line
}

func (f pluginFile) configure(entry pluginEntry) (one configuredPlugin, err error) {
	if err := plugins.CheckWord(entry.Name); err != nil {
		return one, fmt.Errorf("the name %w", err)
	}
	reserved := append(allRoles(nil), string(stages.Gate), string(stages.LivePlan), string(stages.LiveWrite), store.Start, store.End)
	if slices.Contains(reserved, entry.Name) {
		return one, fmt.Errorf("%s is the name of one of Sluice's own stages", entry.Name)
	}
	one.Plugin = stages.Plugin{Name: stages.Name(entry.Name), Secrets: entry.Secrets, Only: entry.Only, Except: entry.Except}
	if one.Timeout, err = time.ParseDuration(cmp.Or(entry.Timeout, pluginTimeout)); err != nil || one.Timeout <= 0 {
		return one, fmt.Errorf("timeout must be a duration such as 30s, not %q", entry.Timeout)
	}
	if err := entry.check(); err != nil {
		return one, err
	}
	one.Config, one.Digest, one.entry = entry.Config, entry.digest(f.goPlugin(entry.Name).Version), entry
	switch {
	case entry.Go:
		one.Call = f.goPlugin(entry.Name).Run
	case f.goPlugin(entry.Name).Run != nil:
		return one, fmt.Errorf(`%s is the name of a plug-in in this binary, so it needs "go: true"`, entry.Name)
	case entry.KRM != nil:
		if program := &entry.KRM.Command[0]; strings.Contains(*program, "/") && !filepath.IsAbs(*program) {
			*program, err = filepath.Abs(filepath.Join(filepath.Dir(f.path), *program))
		}
		one.Call = krm.Function{Command: entry.KRM.Command, Env: entry.KRM.Env}.Run
	case entry.Policies != nil:
		one.Call, err = compilePolicies(entry.Policies)
	}
	return one, err
}

func (f pluginFile) goPlugin(name string) plugin.Plugin {
	if i := slices.IndexFunc(f.compiled, func(compiled plugin.Plugin) bool { return compiled.Name == name }); i >= 0 {
		return f.compiled[i]
	}
	return plugin.Plugin{}
}

func (e pluginEntry) check() error {
	kinds := slices.DeleteFunc([]bool{e.Policies != nil, e.KRM != nil, e.Process, e.Go}, func(set bool) bool { return !set })
	switch {
	case len(kinds) != 1:
		return fmt.Errorf(`%s needs exactly one of "policies", "krm", "process: true" and "go: true"`, e.Name)
	case e.KRM != nil && len(e.KRM.Command) == 0:
		return errors.New("krm needs a command")
	case e.KRM != nil && slices.ContainsFunc(e.KRM.Env, func(name string) bool { return strings.Contains(name, "=") }):
		return errors.New("krm.env names variables of Sluice's own environment, without values")
	case e.Concurrency < 0:
		return errors.New("concurrency cannot be negative")
	case e.Only != nil && len(e.Only) == 0:
		return errors.New("only is empty; leave it out for all Kustomizations")
	}
	for _, pattern := range slices.Concat(e.Only, e.Except) {
		if _, err := path.Match(pattern, ""); err != nil || strings.Count(pattern, "/") != 1 {
			return fmt.Errorf("%q is no pattern for a Kustomization's namespace/name, such as team-*/*", pattern)
		}
	}
	return nil
}

// digest leaves out what does not decide the plug-in's answer.
func (e pluginEntry) digest(builtVersion string) string {
	e.Only, e.Except, e.Timeout, e.Concurrency = nil, nil, "", 0
	encoded, _ := json.Marshal(e) // it was decoded from JSON
	return fmt.Sprintf("sha256:%x", sha256.Sum256(append(encoded, builtVersion...)))
}

func compilePolicies(specs []policy.Spec) (plugins.Call, error) {
	var set policy.Set
	for i, spec := range specs {
		if err := plugins.CheckWord(spec.Name); err != nil {
			return nil, policyError{fmt.Errorf("the name %w", err), i}
		}
		compiled, err := policy.Compile(spec)
		if err != nil {
			return nil, policyError{fmt.Errorf("the policy %s: %w", spec.Name, err), i}
		}
		set = append(set, compiled)
	}
	return set.Run, nil
}
