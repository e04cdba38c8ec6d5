package cli

import (
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-gitops/sluice/internal/preview"
	"github.com/sluice-gitops/sluice/stages"
)

// annotation is a finding or a failure, for a code review tool.
type annotation struct {
	// level is error, warning or note.
	level, rule, message string
	// file is relative to the checkout, and empty for a place outside it.
	file string
	line int
}

// errorPlace is how a run's error starts when it has a place.
var errorPlace = regexp.MustCompile(`^([^\s:]+\.\w+)(?::(\d+))?: `)

func (s *session) annotations(findings []*gathered) []annotation {
	var all []annotation
	for _, run := range s.Runs {
		if run.Error == "" {
			continue
		}
		a := annotation{level: "error", rule: "run-failed", message: run.Name + " failed: " + run.Error}
		if match := errorPlace.FindStringSubmatch(run.Error); match != nil {
			a.line, _ = strconv.Atoi(match[2])
			a.file = s.inCheckout(stages.Position{Source: run.Run.SourceOf(match[1]), File: match[1]})
		}
		all = append(all, a)
	}
	for _, finding := range findings {
		a := annotation{level: string(finding.Severity), rule: string(finding.Code), message: finding.Message, file: s.inCheckout(finding.Position), line: finding.Position.Line}
		if a.file == "" && finding.At != "" {
			a.message = finding.At + " in " + finding.Source + ": " + a.message
		}
		if finding.Fix != "" {
			a.message += "\nFix: " + finding.Fix
		}
		all = append(all, a)
	}
	return all
}

func (s *session) inCheckout(at stages.Position) string {
	if at.Source == preview.Checkout {
		return at.File
	}
	folder, mapped := s.options.Folders[at.Source]
	relative, err := filepath.Rel(s.options.Root, filepath.Join(folder, at.File))
	if !mapped || err != nil || !filepath.IsLocal(relative) {
		return ""
	}
	return filepath.ToSlash(relative)
}

// workflowCommand returns the line that makes GitHub Actions show the annotation.
func (a annotation) workflowCommand() string {
	data := strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
	property := strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A", ":", "%3A", ",", "%2C")
	properties := "title=" + property.Replace(a.rule)
	if a.file != "" {
		properties = fmt.Sprintf("file=%s,line=%d,%s", property.Replace(printable(a.file)), max(a.line, 1), properties)
	}
	return fmt.Sprintf("::%s %s::%s\n", strings.Replace(a.level, "note", "notice", 1), properties, data.Replace(printable(a.message)))
}

// The part of SARIF 2.1.0 that code scanning reads.
type (
	sarifLog struct {
		Schema  string     `json:"$schema"`
		Version string     `json:"version"`
		Runs    []sarifRun `json:"runs"`
	}
	sarifRun struct {
		Tool struct {
			Driver struct {
				Name  string      `json:"name"`
				Rules []sarifRule `json:"rules"`
			} `json:"driver"`
		} `json:"tool"`
		Results []sarifResult `json:"results"`
	}
	sarifRule struct {
		ID string `json:"id"`
	}
	sarifResult struct {
		RuleID  string `json:"ruleId"`
		Level   string `json:"level"`
		Message struct {
			Text string `json:"text"`
		} `json:"message"`
		Locations []sarifLocation `json:"locations,omitempty"`
	}
	sarifLocation struct {
		Physical struct {
			Artifact struct {
				URI string `json:"uri"`
			} `json:"artifactLocation"`
			Region struct {
				StartLine int `json:"startLine"`
			} `json:"region"`
		} `json:"physicalLocation"`
	}
)

func sarif(annotations []annotation) sarifLog {
	run := sarifRun{Results: []sarifResult{}}
	driver := &run.Tool.Driver
	driver.Name, driver.Rules = "sluice", []sarifRule{}
	for _, a := range annotations {
		if rule := (sarifRule{ID: a.rule}); !slices.Contains(driver.Rules, rule) {
			driver.Rules = append(driver.Rules, rule)
		}
		result := sarifResult{RuleID: a.rule, Level: a.level}
		result.Message.Text = a.message
		if a.file != "" {
			var location sarifLocation
			location.Physical.Artifact.URI, location.Physical.Region.StartLine = (&url.URL{Path: a.file}).String(), max(a.line, 1)
			result.Locations = append(result.Locations, location)
		}
		run.Results = append(run.Results, result)
	}
	return sarifLog{Schema: "https://json.schemastore.org/sarif-2.1.0.json", Version: "2.1.0", Runs: []sarifRun{run}}
}
