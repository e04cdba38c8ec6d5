package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/sluice-gitops/sluice/test/kit/treegen"
)

// tries is how often a command runs. Its median time counts.
const tries = 3

// usage is what a command took.
type usage struct {
	took seconds
	peak size
}

func (b *bench) compareRender(ctx context.Context) error {
	tree := fleet(b.size)
	tree["root.yaml"] = kustomization(home, "cluster", "")
	dir, err := b.write(tree)
	if err != nil {
		return err
	}
	ours, err := measure(ctx, dir, 6*b.size, b.sluice, "render", "cluster", "--offline")
	if err != nil {
		return err
	}
	theirs, err := measure(ctx, dir, 6*b.size, "flux", "build", "kustomization", home, "--path", "cluster", "--kustomization-file", "root.yaml",
		"--dry-run", "--recursive", "--local-sources", "GitRepository/"+home+"/flux-system=.")
	if err != nil {
		return err
	}
	compare(&b.table, "render of the fleet", ours.took, theirs.took, "flux build --recursive")

	const objects = 2000
	dir, err = b.write(large(objects))
	if err != nil {
		return err
	}
	ours, err = measure(ctx, dir, objects, b.sluice, "render", ".")
	if err != nil {
		return err
	}
	theirs, err = measure(ctx, dir, objects, "kustomize", "build", ".")
	compare(&b.table, "render of 2,000 objects", ours.took, theirs.took, "kustomize build")
	return err
}

func (b *bench) write(tree treegen.Tree) (string, error) {
	dir, err := b.scratch()
	if err != nil {
		return "", err
	}
	return dir, tree.Write(dir)
}

// measure runs a command in dir, which must print so many objects.
func measure(ctx context.Context, dir string, objects int, program string, args ...string) (usage, error) {
	var all []usage
	for range tries {
		var output, remarks bytes.Buffer
		command := exec.CommandContext(ctx, program, args...)
		command.Dir = dir
		command.Stdout = &output
		command.Stderr = &remarks
		command.Env = []string{"KUBECONFIG=" + os.DevNull}
		began := time.Now()
		if err := command.Run(); err != nil {
			return usage{}, fmt.Errorf("%s: %w\n%s", filepath.Base(program), err, &remarks)
		}
		took := seconds(time.Since(began))
		if printed := bytes.Count(output.Bytes(), []byte("\nkind: ")); printed != objects {
			return usage{}, fmt.Errorf("%s printed %d objects, not %d", filepath.Base(program), printed, objects)
		}
		resources, _ := command.ProcessState.SysUsage().(*syscall.Rusage)
		all = append(all, usage{took, size(resources.Maxrss << 10)})
	}
	slices.SortFunc(all, func(a, b usage) int { return int(a.took - b.took) })
	return all[tries/2], nil
}
