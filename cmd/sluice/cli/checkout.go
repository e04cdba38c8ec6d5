package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-git/go-git/v5"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/cmd/sluice/cli/internal/workers"
	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/internal/provenance/findings"
)

// checkoutFlags are the flags of every command that renders a checkout.
type checkoutFlags struct {
	root          string
	sources       []string
	variables     []string
	ageKeys       []string
	fleetClusters []string
	offline       bool
	strict        bool
	charts        chartFlags
	gates         featureGates
	plugins       pluginFlags
	// cluster is set by a command that has one to read variables from.
	cluster func(kind, namespace, name string) *unstructured.Unstructured
	// recorded is set up by the commands that also read the log.
	recorded recordedFlags
	server   serverFlag
}

func (f *checkoutFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.root, "root", "", "the checkout's `folder` (default: the Git work tree around PATH, or else the current folder)")
	flags.StringArrayVar(&f.sources, "source", nil, "use a folder for a source, as `Kind/namespace/name=DIR`; repeatable")
	flags.StringArrayVar(&f.variables, "var", nil, "a postBuild variable that the cluster would give, as `NAME=VALUE`; repeatable")
	flags.StringArrayVar(&f.ageKeys, "age-key-file", nil, "decrypt where spec.decryption asks for it, with the age identities in `FILE`; repeatable")
	flags.StringArrayVar(&f.fleetClusters, "fleet-cluster", nil, "render Fleets for a cluster, as `NAME[,LABEL=VALUE...]`; repeatable")
	flags.BoolVar(&f.offline, "offline", false, "skip the runs whose source would have to be fetched")
	flags.BoolVar(&f.strict, "strict", false, "fail a run that has a patch which matches nothing")
	f.charts.register(flags)
	f.gates.register(flags)
	f.plugins.registerForCheckout(flags)
}

// options checks the call, and says what to render.
func (f *checkoutFlags) options(path string) (options preview.Options, err error) {
	options = preview.Options{
		Offline: f.offline, Strict: f.strict, LenientVariables: f.gates.lenientVariables, Cluster: f.cluster, Decrypt: len(f.ageKeys) > 0,
		Folders: map[string]string{}, Variables: map[string]string{},
	}
	for _, mapping := range f.sources {
		source, dir, found := strings.Cut(mapping, "=")
		if !found || strings.Count(source, "/") != 2 {
			return options, usagef("--source %s: want Kind/namespace/name=DIR", mapping)
		}
		if options.Folders[source], err = existingFolder(dir); err != nil {
			return options, usagef("--source %s: %w", source, err)
		}
	}
	for _, pair := range f.variables {
		name, value, found := strings.Cut(pair, "=")
		if !found || name == "" {
			return options, usagef("--var: want NAME=VALUE")
		}
		options.Variables[name] = value
	}
	if options.FleetClusters, err = parseFleetClusters(f.fleetClusters); err != nil {
		return options, err
	}
	if err := f.charts.apply(&options); err != nil {
		return options, err
	}
	err = f.locate(path, &options)
	return options, err
}

// folder finds PATH from the current folder, or else from --root.
func (f *checkoutFlags) folder(path string) (string, error) {
	dir, err := existingFolder(path)
	if errors.Is(err, os.ErrNotExist) && f.root != "" && !filepath.IsAbs(path) {
		return existingFolder(filepath.Join(f.root, path))
	}
	return dir, err
}

func (f *checkoutFlags) locate(path string, options *preview.Options) error {
	dir, err := f.folder(path)
	if err != nil {
		return usageError{err}
	}
	if options.Root, err = existingFolder(cmp.Or(f.root, defaultRoot(dir))); err != nil {
		return usagef("--root: %w", err)
	}
	relative, err := filepath.Rel(options.Root, dir)
	if err != nil || !filepath.IsLocal(relative) {
		return usagef("%s is outside the checkout %s", path, options.Root)
	}
	options.Path = filepath.ToSlash(relative)
	if repository, err := openRepository(options.Root); err == nil {
		remotes, _ := repository.Remotes() // without them, the repository's own URL is fetched
		for _, remote := range remotes {
			options.Remotes = append(options.Remotes, remote.Config().URLs...)
		}
	}
	return nil
}

// defaultRoot returns the Git work tree around dir, or else the current folder if that holds dir.
func defaultRoot(dir string) string {
	if root := workTree(dir); root != "" {
		return root
	}
	if here, err := existingFolder("."); err == nil {
		if relative, err := filepath.Rel(here, dir); err == nil && filepath.IsLocal(relative) {
			return here
		}
	}
	return dir
}

func workTree(dir string) string {
	for ; ; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, git.GitDirName)); err == nil {
			return dir
		}
		if dir == filepath.Dir(dir) {
			return ""
		}
	}
}

func openRepository(dir string) (*git.Repository, error) {
	return git.PlainOpenWithOptions(dir, &git.PlainOpenOptions{DetectDotGit: true, EnableDotGitCommonDir: true})
}

// existingFolder returns the absolute path of a folder that the user named.
func existingFolder(path string) (string, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, os.ErrNotExist):
		return "", fmt.Errorf("%s: %w", path, os.ErrNotExist)
	case err != nil:
		return "", err
	case !info.IsDir():
		return "", fmt.Errorf("%s is a file; name the folder that holds it", path)
	}
	if path, err = filepath.Abs(path); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// session is the report of a command's checkout or recorded run, and what made it.
type session struct {
	*findings.Report
	console *console
	// options and previewer are those of a checkout, and history is there if --run is given.
	options   preview.Options
	previewer *preview.Previewer
	history   *history.History
}

// withReport renders the checkout at path, and hands the outcome to use.
func (f *checkoutFlags) withReport(command *cobra.Command, path string, use func(*session) error) error {
	return f.withCheckout(command, &session{console: newConsole(command)}, path, use)
}

func (f *checkoutFlags) withCheckout(command *cobra.Command, s *session, path string, use func(*session) error) error {
	defer hurry()()
	return f.withPreviewer(command.Context(), s, path, func() (err error) {
		if s.Report, err = s.render(command.Context(), s.options); err != nil {
			return err
		}
		if err := s.requireMembers(); err != nil {
			return err
		}
		return s.conclude(use(s))
	})
}

// withPreviewer sets the options and the previewer of s, and closes the previewer when use returns.
func (f *checkoutFlags) withPreviewer(ctx context.Context, s *session, path string, use func() error) (err error) {
	s.options, err = f.options(path)
	if err != nil {
		return err
	}
	ageKeys, err := f.readAgeKeys()
	if err != nil {
		return err
	}
	plugins, err := f.plugins.loadForCheckout()
	if err != nil {
		return err
	}
	var line *bus.Line
	if f.plugins.natsURL != "" {
		line, err = bus.Dial(f.plugins.natsURL, "_INBOX")
		if err != nil {
			return usagef("--plugin-nats: %w", err)
		}
		defer line.Close()
	}
	s.options.Plugins = plugins.Settings()
	s.previewer, err = preview.Start(ctx, append(workers.ForCheckout(ageKeys), plugins.Workers(line)...))
	if err != nil {
		return err
	}
	defer s.previewer.Close()
	return use()
}

// readAgeKeys returns the contents of the files of --age-key-file, by name.
func (f *checkoutFlags) readAgeKeys() (map[string][]byte, error) {
	contents := map[string][]byte{}
	for _, file := range f.ageKeys {
		content, err := os.ReadFile(file)
		if err != nil {
			return nil, usagef("--age-key-file: %w", err)
		}
		contents[file] = content
	}
	return contents, nil
}

func (s *session) render(ctx context.Context, options preview.Options) (*findings.Report, error) {
	progress := s.console.progress("rendering")
	defer progress.clear()
	options.Progress = progress.show
	runs, err := s.previewer.Render(ctx, options)
	if err != nil {
		return nil, err
	}
	return findings.Explain(runs, findings.Options{})
}

// conclude prints the runs that failed, and fails the command if there are any.
func (s *session) conclude(err error) error {
	err = cmp.Or(err, s.console.stdout.err)
	for _, run := range s.Runs {
		if run.Error != "" {
			s.console.stderr.failure(run)
			err = cmp.Or(err, errReported)
		} else if run.Run.LateError != "" {
			s.console.stderr.line(cyan("note"), bold(": "+run.Run.Label()+" rendered, and then failed"))
			s.console.stderr.labelled("why", run.Run.LateError)
		}
	}
	return err
}
