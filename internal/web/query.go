package web

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"github.com/sluice-gitops/sluice/internal/history"
)

// maxRows bounds a listing.
const maxRows = 5000

// textsOf returns a query's text fields by the names of their parameters.
func textsOf(q *history.Query) map[string]*string {
	return map[string]*string{
		"cluster": &q.Owner.Cluster, "kind": &q.Owner.Kind, "namespace": &q.Owner.Namespace, "name": &q.Owner.Name,
		"revision": &q.Revision, "object": &q.Object, "field": &q.Field, "file": &q.File,
		"target": &q.Target, "before": &q.Before, "run": &q.Run,
	}
}

func encodeQuery(q history.Query) url.Values {
	values := url.Values{"limit": {strconv.Itoa(q.Limit)}, "line": {strconv.Itoa(q.Line)}, "applied": {strconv.FormatBool(q.Applied)}}
	for name, isSet := range map[string]bool{"repairs": q.WithRepairs, "appliers": q.Appliers, "failed": q.Failed} {
		if isSet {
			values.Set(name, "true")
		}
	}
	for name, text := range textsOf(&q) {
		if *text != "" {
			values.Set(name, *text)
		}
	}
	for name, moment := range map[string]time.Time{"since": q.Since, "until": q.Until} {
		if !moment.IsZero() {
			values.Set(name, moment.Format(time.RFC3339Nano))
		}
	}
	return values
}

// parseQuery turns the limit 0, which means no limit, into one past maxRows.
func parseQuery(values url.Values) (q history.Query, err error) {
	q.Limit = 20
	texts := textsOf(&q)
	for name := range values {
		switch text := values.Get(name); name {
		case "limit":
			q.Limit, err = count(text)
		case "line":
			q.Line, err = count(text)
		case "applied":
			q.Applied, err = strconv.ParseBool(text)
		case "repairs":
			q.WithRepairs, err = strconv.ParseBool(text)
		case "appliers":
			q.Appliers, err = strconv.ParseBool(text)
		case "failed":
			q.Failed, err = strconv.ParseBool(text)
		case "since":
			q.Since, err = time.Parse(time.RFC3339, text)
		case "until":
			q.Until, err = time.Parse(time.RFC3339, text)
		default:
			if texts[name] == nil { // a misspelt filter must not select all
				return q, fmt.Errorf("there is no parameter %q", name)
			}
			*texts[name] = text
		}
		if err != nil {
			return q, fmt.Errorf("%s: %w", name, err)
		}
	}
	if q.Field != "" && q.Field[0] != '/' {
		return q, fmt.Errorf("field: %q is not a JSON pointer", q.Field)
	}
	q.Limit = min(cmp.Or(q.Limit, maxRows+1), maxRows+1)
	return q, nil
}

func count(text string) (int, error) {
	number, err := strconv.ParseUint(text, 10, 31)
	return int(number), err
}
