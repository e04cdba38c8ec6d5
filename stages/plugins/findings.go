package plugins

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-gitops/sluice/api/plugin"
	"github.com/sluice-gitops/sluice/stages"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
	"github.com/sluice-gitops/sluice/stages/kit/kubeobj"
	"github.com/sluice-gitops/sluice/stages/kit/phrase"
	"github.com/sluice-gitops/sluice/stages/kit/redact"
)

// The limits on the text that is kept from a plug-in.
const (
	maxFindings = 1000
	maxText     = 4 << 10
	maxWord     = 40
)

var word = regexp.MustCompile(`^[a-z][a-z0-9]*(-[a-z0-9]+)*$`)

// CheckWord returns an error unless text can name a plug-in or a kind of finding.
func CheckWord(text string) error {
	if len(text) > maxWord || !word.MatchString(text) {
		return fmt.Errorf("%q must be lower-case words with dashes between, of %d characters at most", text, maxWord)
	}
	return nil
}

func checkFindings(findings []plugin.Finding) error {
	for i, finding := range findings {
		if finding.Message == "" {
			return fmt.Errorf("its finding %d has no message", i)
		}
		if finding.Field != "" && !strings.HasPrefix(finding.Field, "/") {
			return fmt.Errorf("the field of its finding %d must be a JSON pointer, such as /spec/replicas, not %q", i, finding.Field)
		}
		if err := CheckWord(finding.Code); err != nil && finding.Code != "" {
			return fmt.Errorf("the code of its finding %d: %w", i, err)
		}
	}
	return nil
}

// sanitizer masks secrets in a plug-in's messages, and limits their length.
type sanitizer struct {
	secrets redact.Redactor
	// masked caches the results, since one policy can repeat a message in many findings.
	masked map[string]string
}

// newSanitizer also masks the data of Secrets that the plug-in has created, which is in no trace yet.
func newSanitizer(secrets redact.Redactor, given, returned kubeobj.Objects) sanitizer {
	known := map[string]bool{}
	for _, object := range given {
		for _, value := range redact.SecretData(object.Object) {
			known[value] = true
		}
	}
	var made []string
	for _, object := range returned {
		if object != nil {
			made = append(made, slices.DeleteFunc(redact.SecretData(object.Object), func(value string) bool { return known[value] })...)
		}
	}
	return sanitizer{secrets.WithDecrypted(made), map[string]string{"": ""}}
}

// text masks and then truncates, since a truncated secret would not be recognized.
func (s sanitizer) text(raw string) string {
	if masked, known := s.masked[raw]; known {
		return masked
	}
	masked := strings.TrimSpace(s.secrets.Redact(raw))
	if len(masked) > maxText {
		masked = masked[:maxText] + "…"
	}
	s.masked[raw] = strings.ToValidUTF8(masked, "")
	return s.masked[raw]
}

// findings converts the findings of the named plug-in about the objects of r.
func (s sanitizer) findings(name stages.Name, raw []plugin.Finding, r *render) (findings []stages.Finding) {
	if len(raw) > maxFindings {
		rest := raw[maxFindings:]
		raw = append(raw[:maxFindings:maxFindings], plugin.Finding{
			Message: phrase.Count(len(rest), "more finding is", "more findings are") + " left out",
			Note:    !slices.ContainsFunc(rest, func(finding plugin.Finding) bool { return !finding.Note }),
		})
	}
	ids := map[string]*stages.ObjectID{}
	for i, object := range r.objects {
		ids[kubeobj.NameOf(object)] = &r.order[i]
	}
	for _, reported := range raw {
		finding := stages.Finding{
			Code: stages.Code("plugin-" + name), Severity: stages.Warning, Title: "plug-in " + string(name), Message: s.text(reported.Message), Fix: s.text(reported.Fix),
		}
		if reported.Note {
			finding.Severity = stages.Note
		}
		if reported.Code != "" && s.text(reported.Code) == reported.Code {
			finding.Code += stages.Code("-" + reported.Code)
		}
		if reported.Object != "" {
			finding.Object = ids[reported.Object]
			if s.text(reported.Field) == reported.Field {
				finding.Field = reported.Field
			}
			finding.Message = s.text(strings.TrimSpace(reported.Object+" "+jsondoc.FieldName(reported.Field))) + ": " + finding.Message
		}
		findings = append(findings, finding)
	}
	return findings
}
