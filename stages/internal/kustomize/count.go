package kustomize

import (
	"errors"
	"fmt"
	"strings"
)

// MaxObjects bounds the objects of one run.
const MaxObjects = 100_000

// minObjectSize is less than the bytes of any object's text.
const minObjectSize = 24

// errTooLarge marks a build that has passed a limit on its size. Its trace is not kept.
var errTooLarge = errors.New("the build is too large")

func tooManyObjects(file string) error {
	return fmt.Errorf("a run may hold %d objects at most, and %s adds more%.0w", MaxObjects, file, errTooLarge)
}

// checkObjectCount refuses a kustomization whose files have too many objects, before any of them is parsed.
// It reads the files only if they are large enough for that, and leaves other errors to the build.
func (r *Render) checkObjectCount(l *level) error {
	names := make([]string, len(l.Kustomization.Resources))
	var size int64
	for i, entry := range l.Kustomization.Resources {
		name, err := r.loader(l).resource(entry)
		if err != nil {
			continue
		}
		if file, isFile := r.tree.File(name); isFile {
			names[i] = name
			size += file.Size
		}
	}
	room := MaxObjects - int(r.nextID)
	if size/minObjectSize <= int64(room) {
		return nil
	}
	for i, name := range names {
		if name == "" {
			continue
		}
		text, _ := r.readText(name)
		room -= countObjects(text)
		if room < 0 {
			return l.entry("resources", i).wrap(tooManyObjects(name))
		}
	}
	return nil
}

// countObjects counts the documents that have a kind. It leaves out any that may be a List, which can be empty.
func countObjects(text string) (count int) {
	for document := range strings.SplitSeq(text, "\n---") {
		for line := range strings.Lines(document) {
			isComment := strings.HasPrefix(strings.TrimSpace(line), "#")
			if !isComment && strings.Contains(line, "kind") && !strings.Contains(line, "List") {
				count++
				break
			}
		}
	}
	return count
}
