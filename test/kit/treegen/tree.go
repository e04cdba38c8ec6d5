// Package treegen makes up Flux repositories from a seed: bases, overlays and
// components that use most of kustomize, under one Flux Kustomization.
// Most of them render. The rest are wrong in ways that real ones are.
package treegen

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"

	"sigs.k8s.io/yaml"
)

const (
	// Entry is the folder that holds the Flux Kustomization, and its variables.
	Entry = "cluster"
	// Run is that Kustomization's namespace/name.
	Run = "flux-system/app"
)

// Tree is a repository's files, by slash-separated path.
type Tree map[string]string

// Generate returns the same tree for the same seed.
func Generate(seed uint64) Tree {
	g := &generator{random: rand.New(rand.NewPCG(seed, 0)), files: Tree{}}
	g.flux(g.folder(g.random.IntN(3)))
	return g.files
}

// Write puts the files below dir.
func (t Tree) Write(dir string) error {
	for name, content := range t {
		path := filepath.Join(dir, filepath.FromSlash(name))
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			return err
		}
	}
	return nil
}

type generator struct {
	random *rand.Rand
	files  Tree
	serial int
}

func (g *generator) chance(percent int) bool { return g.random.IntN(100) < percent }

// name returns a name that the tree does not have yet.
func (g *generator) name(stem string) string {
	g.serial++
	return fmt.Sprintf("%s%d", stem, g.serial)
}

func pick[T any](g *generator, choices ...T) T { return choices[g.random.IntN(len(choices))] }

// sometimes returns value, or else the zero value.
func sometimes[T any](g *generator, percent int, value T) (result T) {
	if g.chance(percent) {
		return value
	}
	return result
}

func toYAML[T any](value T) string {
	text, err := yaml.Marshal(value)
	if err != nil {
		panic(err) // only this package's own values come here
	}
	return string(text)
}
