package cli

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/text/encoding/unicode"
)

var update = flag.Bool("update", false, "rewrite the scripts' expected output")

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"sluice": func() { Main() }})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:           "testdata",
		UpdateScripts: *update,
		Setup: func(env *testscript.Env) error {
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Setenv("TMPDIR", t.TempDir()) // testscript's own is inside the checkout that is rendered
			env.Setenv("XDG_CACHE_HOME", t.TempDir())
			for _, role := range []string{"AUTHOR", "COMMITTER"} {
				env.Setenv("GIT_"+role+"_NAME", "test")
				env.Setenv("GIT_"+role+"_EMAIL", "test@example.com")
			}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits, "flux": writeKustomization, "replace": replace, "resave": resave, "commit": commit,
		},
	})
}

// exits STATUS ARG... runs sluice, and wants that exit status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	got := "exit status 0"
	if err := ts.Exec("sluice", args[1:]...); err != nil {
		got = err.Error()
	}
	if got != "exit status "+args[0] {
		ts.Fatalf("got %s, want %s", got, args[0])
	}
}

// commit commits all files, in a repository that it creates if need be.
func commit(ts *testscript.TestScript, _ bool, _ []string) {
	for _, args := range []string{"init -qb main", "add --all", "commit -qm change"} {
		ts.Check(ts.Exec("git", strings.Fields(args)...))
	}
}

// flux FILE PATH [LINE...] writes a Flux Kustomization, named after FILE, whose further lines of spec start at line 9.
func writeKustomization(ts *testscript.TestScript, _ bool, args []string) {
	name := strings.TrimSuffix(filepath.Base(args[0]), ".yaml")
	text := "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: " + name + ", namespace: flux-system}\nspec:\n"
	source := []string{"sourceRef: {kind: GitRepository, name: flux-system}"}
	if len(args) > 2 && strings.HasPrefix(args[2], "sourceRef") {
		source = nil
	}
	for _, line := range append(append([]string{"interval: 1m", "prune: true", "path: " + args[1]}, source...), args[2:]...) {
		text += "  " + line + "\n"
	}
	ts.Check(os.MkdirAll(filepath.Dir(ts.MkAbs(args[0])), 0o700))
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o600))
}

// replace FILE OLD NEW edits a file. NEW can have Go's escapes.
func replace(ts *testscript.TestScript, _ bool, args []string) {
	text := ts.ReadFile(args[0])
	with, err := strconv.Unquote(`"` + args[2] + `"`)
	ts.Check(err)
	if !strings.Contains(text, args[1]) {
		ts.Fatalf("%s has no %q", args[0], args[1])
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(strings.ReplaceAll(text, args[1], with)), 0o600))
}

// resave FORM FILE... writes files again as an editor might.
func resave(ts *testscript.TestScript, _ bool, args []string) {
	for _, file := range args[1:] {
		text := ts.ReadFile(file)
		var err error
		switch args[0] {
		case "bom":
			text = "\ufeff" + text
		case "crlf":
			text = strings.ReplaceAll(text, "\n", "\r\n")
		case "cr":
			text = strings.ReplaceAll(text, "\r\n", "\r")
		case "no-final-newline":
			text = strings.TrimRight(text, "\r\n")
		case "empty-documents":
			text = "---\n# nothing\n---\n" + text + "---\n---\n"
		case "utf-16":
			text, err = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.TrimPrefix(text, "\ufeff"))
		default:
			err = fmt.Errorf("unknown form %s", args[0])
		}
		ts.Check(err)
		ts.Check(os.WriteFile(ts.MkAbs(file), []byte(text), 0o600))
	}
}
