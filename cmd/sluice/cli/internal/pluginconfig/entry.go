package pluginconfig

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/stages/plugins"
	"github.com/sluice-gitops/sluice/stages/plugins/policy"
)

// entry is one plug-in in the file. Its JSON goes into the digest, so a change of the fields changes every digest.
type entry struct {
	Name string `json:"name"`

	// Exactly one of these four is set, and gives the kind of plug-in.
	Policies []policy.Spec `json:"policies,omitempty"`
	KRM      *krmEntry     `json:"krm,omitempty"`
	Process  bool          `json:"process,omitempty"`
	Go       bool          `json:"go,omitempty"`

	Config  json.RawMessage `json:"config,omitempty"`
	Version string          `json:"version,omitempty"`
	Secrets bool            `json:"secrets,omitempty"`
	Removes bool            `json:"removes,omitempty"`

	Only        []string `json:"only,omitempty"`
	Except      []string `json:"except,omitempty"`
	Timeout     string   `json:"timeout,omitempty"`
	Concurrency int      `json:"concurrency,omitempty"`
}

type krmEntry struct {
	Command []string `json:"command"`
	Env     []string `json:"env,omitempty"`
}

func (e entry) check() error {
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

// digest identifies the settings that can change the plug-in's response.
func (e entry) digest(builtVersion string) string {
	e.Only = nil
	e.Except = nil
	e.Timeout = ""
	e.Concurrency = 0
	encoded, _ := json.Marshal(e) // it was decoded from JSON
	return fmt.Sprintf("sha256:%x", sha256.Sum256(append(encoded, builtVersion...)))
}

// policyError is an error in the policy at index.
type policyError struct {
	error
	index int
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
