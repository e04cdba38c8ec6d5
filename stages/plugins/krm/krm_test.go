package krm_test

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/kustomize/kyaml/kio"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/sluice-gitops/sluice/api/plugin"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/plugins/krm"
)

// TestMain lets the test binary be a function that is written with kustomize's library.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != "function" {
		os.Exit(m.Run())
	}
	list := &kio.ByteReadWriter{Reader: os.Stdin, Writer: os.Stdout, KeepReaderAnnotations: true}
	label := kio.FilterFunc(func(nodes []*yaml.RNode) ([]*yaml.RNode, error) {
		return kio.FilterAll(yaml.SetLabel("team", list.FunctionConfig.GetDataMap()["team"])).Filter(nodes)
	})
	if (kio.Pipeline{Inputs: []kio.Reader{list}, Filters: []kio.Filter{label}, Outputs: []kio.Writer{list}}).Execute() != nil {
		os.Exit(1)
	}
}

const spec = `"spec": {"big": 9007199254740993, "on": "yes", "version": "1.10", "text": "<é😀>\nb"}`

func request(t *testing.T) plugin.Request {
	var objects kubeobj.Objects
	require.NoError(t, json.Unmarshal([]byte(`[{"apiVersion": "x/v1", "kind": "X", "metadata": {"name": "a"}, `+spec+`}]`), &objects))
	return plugin.Request{Namespace: "shop", Name: "app", Objects: objects, Config: json.RawMessage(`{"data": {"team": "blue"}}`)}
}

func shell(script string) krm.Function { return krm.Function{Command: []string{"sh", "-c", script}} }

func TestAFunctionChangesOnlyWhatItMeansTo(t *testing.T) {
	response, err := krm.Function{Command: []string{os.Args[0], "function"}}.Run(t.Context(), request(t))
	require.NoError(t, err)
	want := request(t).Objects
	want[0].SetLabels(map[string]string{"team": "blue"})
	require.Equal(t, plugin.Response{Objects: want}, response)
}

func TestResultsBecomeFindings(t *testing.T) {
	const results = `kind: ResourceList
results:
- {message: i, severity: info}
- {message: w, severity: warning}
- {message: e, resourceRef: {kind: X, name: a}, field: {path: "spec.list[0].labels[a.b/c]"}}`
	for _, exit := range []string{"0", "1"} {
		response, err := shell("echo '"+results+"'; exit "+exit).Run(t.Context(), request(t))
		require.NoError(t, err)
		require.Equal(t, "X/a: e", response.Refusal)
		require.Equal(t, []plugin.Finding{{Message: "i", Note: true}, {Message: "w"}, {Message: "e", Object: "X/a", Field: "/spec/list/0/labels/a.b~1c"}}, response.Findings)
	}
}

func TestFaults(t *testing.T) {
	t.Setenv("GIVEN", "given")
	t.Setenv("CREDENTIAL", "not given")
	for script, want := range map[string]string{
		"cat; echo $SLUICE_NAMESPACE/$SLUICE_NAME $GIVEN $CREDENTIAL >&2; exit 3": "exit status 3: shop/app given",
		"true":            "its output is not a ResourceList",
		"echo kind: List": "its output is not a ResourceList",
		"exec yes":        "its output is over the limit of 128 MiB",
	} {
		function := shell(script)
		function.Env = []string{"GIVEN"}
		_, err := function.Run(t.Context(), request(t))
		require.EqualError(t, err, want)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := shell("exec tail -f /dev/null").Run(ctx, request(t))
	require.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestNoChildOutlivesItsFunction(t *testing.T) {
	for name, test := range map[string]struct {
		then      string
		cancelled bool
	}{
		"at the timeout":       {then: "wait", cancelled: true},
		"when the parent ends": {then: "cat"},
	} {
		t.Run(name, func(t *testing.T) {
			// The child holds the pipe open for as long as it lives, and says so if it is left alone.
			pipe := filepath.Join(t.TempDir(), "pipe")
			require.NoError(t, syscall.Mkfifo(pipe, 0o600))
			function := shell("exec 3>" + pipe + "; { sleep 20; echo survived; } >&3 2>&3 & echo >&3; " + test.then)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			input := request(t)
			done := make(chan error, 1)
			go func() {
				_, err := function.Run(ctx, input)
				done <- err
			}()
			child, err := os.Open(pipe)
			require.NoError(t, err)
			defer child.Close()
			_, err = child.Read(make([]byte, 1))
			require.NoError(t, err)
			if test.cancelled {
				cancel()
			}
			require.Equal(t, ctx.Err(), <-done)
			said, err := io.ReadAll(child)
			require.NoError(t, err)
			require.Empty(t, string(said))
		})
	}
}
