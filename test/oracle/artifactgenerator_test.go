package oracle

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/sluice-gitops/sluice/internal/provenance"
)

// The oracle knows an ArtifactGenerator only as far as it copies whole folders of one source.
var (
	wholeFolder = regexp.MustCompile(`^@[\w-]+/([\w./-]+)/\*\*$`)
	intoFolder  = regexp.MustCompile(`^@artifact/([\w./-]+/)?$`)
)

type artifactGenerator struct {
	Spec struct {
		Sources   []struct{} `json:"sources"`
		Artifacts []struct {
			Name string       `json:"name"`
			Copy []folderCopy `json:"copy"`
		} `json:"artifacts"`
	} `json:"spec"`
}

type folderCopy struct {
	From     string   `json:"from"`
	To       string   `json:"to"`
	Exclude  []string `json:"exclude"`
	Strategy string   `json:"strategy"`
}

// copies returns what makes up the run's source, if that is a generated artifact.
func (c cluster) copies(run *provenance.Run) (copies []folderCopy, generated bool) {
	source := run.Spec.Kustomization.SourceRef
	for name, object := range c.objects {
		var generator artifactGenerator
		if source.Kind != "ExternalArtifact" || !strings.HasPrefix(name, "ArtifactGenerator/") ||
			runtime.DefaultUnstructuredConverter.FromUnstructured(object, &generator) != nil || len(generator.Spec.Sources) != 1 {
			continue
		}
		for _, made := range generator.Spec.Artifacts {
			if made.Name == source.Name {
				copies = made.Copy
			}
		}
	}
	for _, step := range copies {
		if !wholeFolder.MatchString(step.From) || !intoFolder.MatchString(step.To) || step.Exclude != nil || step.Strategy != "" {
			return nil, false
		}
	}
	return copies, copies != nil
}

func (a artifact) generate(t *testing.T, copies []folderCopy) artifact {
	t.Helper()
	dir := t.TempDir()
	for _, step := range copies {
		from, to := wholeFolder.FindStringSubmatch(step.From)[1], intoFolder.FindStringSubmatch(step.To)[1]
		require.NoError(t, os.CopyFS(filepath.Join(dir, to), os.DirFS(filepath.Join(string(a), from))))
	}
	return artifact(dir)
}
