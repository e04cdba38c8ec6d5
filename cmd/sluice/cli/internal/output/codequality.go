package output

import (
	"cmp"
	"crypto/sha256"
	"fmt"
)

// qualityIssue is an entry of GitLab's Code Quality report.
type qualityIssue struct {
	Description string `json:"description"`
	CheckName   string `json:"check_name"`
	Fingerprint string `json:"fingerprint"`
	Severity    string `json:"severity"`
	Location    struct {
		Path  string `json:"path"`
		Lines struct {
			Begin int `json:"begin"`
		} `json:"lines"`
	} `json:"location"`
}

func codeQuality(annotations []annotation) []qualityIssue {
	severities := map[string]string{"error": "blocker", "warning": "major", "note": "info"}
	issues := []qualityIssue{}
	for _, a := range annotations {
		issue := qualityIssue{Description: a.message, CheckName: a.rule, Severity: severities[a.level]}
		issue.Fingerprint = fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %d %q", a.file, a.line, a.message)))
		issue.Location.Path = cmp.Or(a.file, ".") // GitLab requires one
		issue.Location.Lines.Begin = max(a.line, 1)
		issues = append(issues, issue)
	}
	return issues
}
