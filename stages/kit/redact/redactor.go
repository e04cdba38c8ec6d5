package redact

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Mask replaces a secret wherever one would be shown.
const Mask = "***"

// yamlExcerpt is how many bytes of a long value a YAML error quotes.
const yamlExcerpt = 7

// Distinctive reports whether a value is long enough to be recognized within
// other text. Masking every "1" and "true" would garble that text.
func Distinctive(value string) bool { return len(value) >= 6 }

// Redactor masks a set of secrets. The zero value masks nothing.
type Redactor struct {
	secrets map[string]bool
	// load returns more secrets. It can be expensive, so it is called only when there is a text to mask.
	load func() ([]string, error)
}

// New returns a redactor that masks the secrets, however short they are.
func New(secrets ...string) Redactor { return Redactor{}.With(secrets) }

// Add makes r mask more secrets, however short they are. Copies of r may come to mask them too.
func (r *Redactor) Add(secrets ...string) {
	if r.secrets == nil {
		r.secrets = make(map[string]bool, len(secrets))
	}
	for _, secret := range secrets {
		if secret != "" {
			r.secrets[secret] = true
		}
	}
}

// With returns a copy of r that also masks the secrets, however short they are.
func (r Redactor) With(secrets []string) Redactor {
	r.secrets = maps.Clone(r.secrets)
	r.Add(secrets...)
	return r
}

// WithDecrypted is [Redactor.With] for the values of a whole document. A short
// value is masked only where an error quotes it.
func (r Redactor) WithDecrypted(values []string) Redactor {
	r.secrets = maps.Clone(r.secrets)
	for _, value := range values {
		if Distinctive(value) {
			r.Add(value)
		} else {
			r.Add(strconv.Quote(value), "'"+value+"'", "`"+value+"`", "value: "+value, "Value:"+value)
		}
	}
	return r
}

// Loading returns a copy of r that calls load for more secrets when it first masks a text, and
// treats them as [Redactor.WithDecrypted] does. If load fails, every text is withheld.
func (r Redactor) Loading(load func() ([]string, error)) Redactor {
	r.load = sync.OnceValues(load)
	return r
}

// Secrets returns the secrets that were added, longest first.
func (r Redactor) Secrets() []string {
	return slices.SortedFunc(maps.Keys(r.secrets), longestFirst)
}

// Redact masks the secrets in text, in each form that an error is known to give them.
func (r Redactor) Redact(text string) string {
	if r.load != nil {
		more, err := r.load()
		if err != nil {
			return "the message is withheld, since the secrets that it may hold cannot be read: " + err.Error()
		}
		r = r.WithDecrypted(more)
	}
	var forms []string
	for secret := range r.secrets {
		forms = append(forms, formsOf(secret)...)
	}
	forms = slices.DeleteFunc(forms, func(form string) bool { return !strings.Contains(text, form) })
	if len(forms) == 0 {
		return text
	}
	slices.SortFunc(forms, longestFirst) // so that a secret that contains another is masked whole
	pairs := make([]string, 0, 2*len(forms))
	for _, form := range forms {
		pairs = append(pairs, form, Mask)
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

func longestFirst(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b)) }

func formsOf(value string) []string {
	unquoted := func(quoted string) string { return quoted[1 : len(quoted)-1] }
	encoded, _ := json.Marshal(value)
	escaped := unquoted(strconv.Quote(value))
	forms := []string{value, escaped, unquoted(strconv.Quote(escaped)), unquoted(string(encoded)), base64.StdEncoding.EncodeToString([]byte(value))}
	if !Distinctive(value) {
		return forms
	}
	forms = append(forms, strings.ToUpper(value), strings.ToLower(value), url.PathEscape(value), url.QueryEscape(value))
	if len(value) > yamlExcerpt {
		forms = append(forms, value[:yamlExcerpt]+"...")
	}
	// Inside a longer value, such as a Secret's data, the base64 of a secret depends on its offset.
	for skip := range 3 {
		if whole := (len(value) - skip) / 3 * 3; whole >= 6 {
			forms = append(forms, base64.StdEncoding.EncodeToString([]byte(value[skip:skip+whole])))
		}
	}
	return forms
}
