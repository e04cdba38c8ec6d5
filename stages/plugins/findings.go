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

// The bounds of what is kept of a plug-in's words.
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

// voice passes on what a plug-in says, with secrets masked.
type voice struct {
	secrets redact.Redactor
	// masked spares the many findings of one policy a search for every secret.
	masked map[string]string
}

// newVoice adds the data of the Secrets that the plug-in has made, which no record has yet.
func newVoice(secrets redact.Redactor, given, returned kubeobj.Objects) voice {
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
	return voice{secrets.WithDecrypted(made), map[string]string{"": ""}}
}

// text masks before it cuts, since half a secret would not be recognized.
func (v voice) text(said string) string {
	if masked, known := v.masked[said]; known {
		return masked
	}
	masked := strings.TrimSpace(v.secrets.Redact(said))
	if len(masked) > maxText {
		masked = masked[:maxText] + "…"
	}
	v.masked[said] = strings.ToValidUTF8(masked, "")
	return v.masked[said]
}

// findings returns those of the plug-in name, about the objects of r.
func (v voice) findings(name stages.Name, said []plugin.Finding, r *render) (findings []stages.Finding) {
	if len(said) > maxFindings {
		rest := said[maxFindings:]
		said = append(said[:maxFindings:maxFindings], plugin.Finding{
			Message: phrase.Count(len(rest), "more finding is", "more findings are") + " left out",
			Note:    !slices.ContainsFunc(rest, func(finding plugin.Finding) bool { return !finding.Note }),
		})
	}
	ids := map[string]*stages.ObjectID{}
	for i, object := range r.objects {
		ids[kubeobj.NameOf(object)] = &r.order[i]
	}
	for _, one := range said {
		finding := stages.Finding{
			Code: stages.Code("plugin-" + name), Severity: stages.Warning, Title: "plug-in " + string(name), Message: v.text(one.Message), Fix: v.text(one.Fix),
		}
		if one.Note {
			finding.Severity = stages.Note
		}
		if one.Code != "" && v.text(one.Code) == one.Code {
			finding.Code += stages.Code("-" + one.Code)
		}
		if one.Object != "" {
			if finding.Object = ids[one.Object]; v.text(one.Field) == one.Field {
				finding.Field = one.Field
			}
			finding.Message = v.text(strings.TrimSpace(one.Object+" "+jsondoc.FieldName(one.Field))) + ": " + finding.Message
		}
		findings = append(findings, finding)
	}
	return findings
}
