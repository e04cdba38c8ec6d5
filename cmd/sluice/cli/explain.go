package cli

import (
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice-gitops/sluice/api/plugin"
	"github.com/sluice-gitops/sluice/internal/engine/explain"
)

func newExplainCommand(compiled []plugin.Plugin) *cobra.Command {
	checkout := checkoutFlags{plugins: pluginFlags{compiled: compiled}}
	command := &cobra.Command{
		Use:   "explain (PATH | --run ID) (OBJECT | FILE[:LINE])",
		Short: "Tell one object's story, or one patch's, stage by stage, as diffs",
		Long: `Explain tells what happened to an object, named as Kind/namespace/name or
Kind/name, or what a patch did in each run that it reached. A patch is named by
the file and line of its list entry or its text, relative to its source.`,
		Example: `  sluice explain clusters/production Deployment/shop/cart
  sluice explain clusters/production infra/cache.yaml:15`,
		Args: checkout.recorded.pathOrRun(1),
	}
	checkout.registerWithRun(command)
	output := outputFlag(command, "text", "json")
	within := withinFlag(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		path, subject := checkout.pathAndSubject(args)
		return checkout.withRuns(command, []string{path}, func(s *session) error {
			stories, err := s.stories(subject, *within)
			if err != nil {
				return err
			}
			if output.value == "json" {
				return s.console.stdout.json(storyDocument{Stories: stories})
			}
			for i, story := range stories {
				if i > 0 {
					s.console.stdout.line()
				}
				s.console.stdout.story(story)
			}
			return nil
		})
	}
	return command
}

type storyDocument struct {
	Stories []story `json:"stories"`
}

// story is an object's or a patch's part in one run.
type story struct {
	Run      string            `json:"run"`
	Object   string            `json:"object,omitempty"`
	Patch    *explain.Patch    `json:"patch,omitempty"`
	Steps    []explain.Episode `json:"steps"`
	Findings []explain.Finding `json:"findings,omitempty"`
}

func (s *session) stories(subject, within string) ([]story, error) {
	file, number, hasLine := strings.Cut(subject, ":")
	line, err := strconv.Atoi(number)
	if stories := s.patchStories(path.Clean(file), line, within); len(stories) > 0 {
		return stories, nil
	}
	if extension := path.Ext(file); hasLine && err == nil || extension == ".yaml" || extension == ".yml" {
		return nil, fmt.Errorf("no run has a patch at %s; sluice tree lists them", subject)
	}
	objects, err := s.findObjects(subject, within)
	var stories []story
	for _, object := range objects {
		stories = append(stories, story{Run: object.Run().Label(), Object: object.Name(), Steps: object.Story()})
		err = errors.Join(err, object.Run().Err())
	}
	return stories, err
}

func (s *session) patchStories(file string, line int, within string) (stories []story) {
	for _, run := range s.Runs {
		for _, patch := range run.Patches {
			if !patch.Covers(file, line) || !isWithin(run, within) {
				continue
			}
			told := story{Run: run.Run.Label(), Patch: patch, Steps: append([]explain.Episode{}, patch.Story()...)}
			for _, finding := range run.Findings {
				if finding.At == patch.At && finding.Source == patch.Source {
					told.Findings = append(told.Findings, finding)
				}
			}
			stories = append(stories, told)
		}
	}
	return stories
}

func (p *printer) story(s story) {
	if s.Patch == nil {
		p.line(bold(s.Object), faint(" in "+s.Run))
	} else {
		p.line(bold("patch "+s.Patch.At), faint(" in "+s.Run+": "), verdict(s.Patch.Verdict), faint(" in the "+string(s.Patch.Stage)+" stage"))
		p.labelled("target", s.Patch.Target)
	}
	for _, episode := range s.Steps {
		p.line()
		if s.Patch == nil {
			p.line(cyan(string(episode.Stage)), plain(": %s by %s", episode.Action, episode.Author))
		} else {
			p.line(cyan(episode.Object), plain(": %s", episode.Action))
		}
		p.diff(episode.Diff)
		if episode.Diff == "" && len(episode.Changes) > 0 {
			p.line(faint("  (only secret values changed)"))
		}
	}
	for _, finding := range s.Findings {
		p.line()
		finding.Target = "" // it stands above
		p.finding(finding)
	}
}

// diff prints the hunks of a unified diff.
func (p *printer) diff(hunks string) {
	first := true
	for line := range strings.Lines(hunks) {
		switch line = strings.TrimSuffix(line, "\n"); {
		case strings.HasPrefix(line, "@@") && !first:
			p.line(faint("   ..."))
		case strings.HasPrefix(line, "+"):
			p.line(green("  " + line))
		case strings.HasPrefix(line, "-"):
			p.line(red("  " + line))
		case !first:
			p.line(faint("  " + line))
		}
		first = false
	}
}
