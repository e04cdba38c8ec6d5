package stages

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// yamlExcerpt is how many bytes of a long value a YAML error quotes.
const yamlExcerpt = 7

// Redact masks the secret values in text, in each form that an error is known to give them.
func (v Variables) Redact(text string) string {
	if v.rendered != nil {
		more, err := v.rendered()
		if err != nil {
			return "the message is withheld, since the secrets that it may hold cannot be read: " + err.Error()
		}
		v = v.With(more)
	}
	var forms []string
	for _, variable := range v.Values {
		if variable.Secret && variable.Value != "" {
			forms = append(forms, formsOf(variable.Value)...)
		}
	}
	forms = slices.DeleteFunc(forms, func(form string) bool { return !strings.Contains(text, form) })
	if len(forms) == 0 {
		return text
	}
	// Longest first, so that a secret which holds another is masked whole.
	slices.SortFunc(forms, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	pairs := make([]string, 0, 2*len(forms))
	for _, form := range forms {
		pairs = append(pairs, form, Mask)
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// With returns a copy of v that also redacts values, however short.
func (v Variables) With(values []string) Variables {
	all := v.WithDecrypted(nil)
	for _, value := range values {
		all.Values["value "+value] = Variable{Value: value, Secret: true}
	}
	return all
}

func formsOf(value string) []string {
	inside := func(quoted string) string { return quoted[1 : len(quoted)-1] }
	encoded, _ := json.Marshal(value)
	escaped := inside(strconv.Quote(value))
	forms := []string{value, escaped, inside(strconv.Quote(escaped)), inside(string(encoded)), base64.StdEncoding.EncodeToString([]byte(value))}
	if !Distinctive(value) {
		return forms
	}
	forms = append(forms, strings.ToUpper(value), strings.ToLower(value), url.PathEscape(value), url.QueryEscape(value))
	if len(value) > yamlExcerpt {
		forms = append(forms, value[:yamlExcerpt]+"...")
	}
	// Within a longer value, as in a Secret's data, its base64 depends on where it starts.
	for skip := range 3 {
		if whole := (len(value) - skip) / 3 * 3; whole >= 6 {
			forms = append(forms, base64.StdEncoding.EncodeToString([]byte(value[skip:skip+whole])))
		}
	}
	return forms
}
