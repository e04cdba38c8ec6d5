package cli

import (
	"errors"
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/spf13/pflag"

	"github.com/sluice-gitops/sluice/bus"
	"github.com/sluice-gitops/sluice/internal/history"
	"github.com/sluice-gitops/sluice/stages/kit/jsondoc"
)

// logFilters are the flags that say what sluice log lists.
type logFilters struct {
	owner, kind, cluster, revision string
	since, until                   string
	object, field, patch           string
	changes, applied, failed       bool
	limit                          int

	own *pflag.FlagSet
}

func (f *logFilters) register(flags *pflag.FlagSet) {
	f.own = pflag.NewFlagSet("filters", pflag.ContinueOnError)
	f.own.StringVarP(&f.owner, "kustomization", "k", "", "only this Kustomization or HelmRelease, as `[namespace/]name`")
	f.own.StringVar(&f.kind, "kind", "", "only the runs of this `KIND`, such as GitRepository; -k then names an object of that kind")
	f.own.StringVar(&f.cluster, "cluster", "", "only the runs for this cluster: local, or the `[namespace/]name` of a Fleet's cluster or of a kubeConfig's Secret")
	f.own.StringVar(&f.revision, "revision", "", "only this `revision`: all of it, its branch or tag, or 4 or more digits of the hash of any commit that it brought")
	f.own.StringVar(&f.since, "since", "", "from `TIME` on: a month (2026-03), a day, a time, or a duration ago (90m, 7d)")
	f.own.StringVar(&f.until, "until", "", "up to `TIME`; a month or a day is included whole")
	f.own.BoolVar(&f.failed, "failed", false, "only the runs that have failed")
	f.own.BoolVar(&f.changes, "changes", false, "list what the runs changed")
	f.own.BoolVar(&f.applied, "applied", false, "list the changes that reached the cluster")
	f.own.StringVar(&f.object, "object", "", "list the changes of one object, as `Kind/[namespace/]name`")
	f.own.StringVar(&f.field, "field", "", "list the changes of one `field`, as spec.replicas or /spec/replicas")
	f.own.StringVar(&f.patch, "patch", "", "list the changes that the patches at `FILE[:LINE]` made")
	f.own.IntVarP(&f.limit, "limit", "n", 20, "list the newest `N`; with --since, the default is all")
	flags.AddFlagSet(f.own)
}

func (f *logFilters) wantChanges() bool {
	return f.changes || f.applied || f.object+f.field+f.patch != ""
}

// isSet reports whether any filter is set.
func (f *logFilters) isSet() bool {
	return f.wantChanges() || f.failed || f.owner+f.kind+f.cluster+f.revision+f.since+f.until != ""
}

var objectName = regexp.MustCompile(`^[^/]+(/[^/]+){1,2}$`)

func (f *logFilters) query() (q history.Query, err error) {
	f.own.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && flag.Value.String() == "" { // an unset shell variable must not select everything
			err = usagef("--%s is empty", flag.Name)
		}
	})
	switch {
	case err != nil:
		return q, err
	case f.limit < 1:
		return q, usagef("--limit must be 1 or more")
	case f.object != "" && !objectName.MatchString(f.object):
		return q, usagef("--object %s: want Kind/namespace/name or Kind/name", f.object)
	}
	q = history.Query{WithRepairs: true, Revision: f.revision, Object: f.object, Applied: f.applied, Failed: f.failed, Limit: f.limit}
	if f.since != "" && !f.own.Changed("limit") {
		q.Limit = 0
	}
	if err := f.selectOwner(&q); err != nil {
		return q, err
	}
	q.Field, err = fieldPointer(f.field)
	if err != nil {
		return q, usagef("--field %s: %w", f.field, err)
	}
	q.File, q.Line, err = patchPlace(f.patch)
	if err != nil {
		return q, usagef("--patch %s: %w", f.patch, err)
	}
	q.Since, q.Until, err = f.period(time.Now())
	return q, err
}

// selectOwner sets whose runs a query asks for. With no kind, -k names a Kustomization or a HelmRelease.
func (f *logFilters) selectOwner(q *history.Query) (err error) {
	q.Owner, err = f.ownerKey()
	q.Owner.Kind = f.kind
	q.Appliers = f.owner != "" && f.kind == ""
	q.Target = f.cluster
	return err
}

// ownerKey returns the key that -k names, which is a Kustomization's unless a kind is given.
func (f *logFilters) ownerKey() (bus.Key, error) {
	key := bus.Key{Kind: f.kind, Name: f.owner}
	if f.owner != "" && f.kind == "" {
		key.Kind = kustomizev1.KustomizationKind
	}
	if namespace, name, found := strings.Cut(f.owner, "/"); found {
		if namespace == "" || name == "" || strings.Contains(name, "/") {
			return key, usagef("--kustomization %s: want namespace/name or name", f.owner)
		}
		key.Namespace = namespace
		key.Name = name
	}
	return key, nil
}

func (f *logFilters) period(now time.Time) (since, until time.Time, err error) {
	since, _, err = parseMoment(f.since, now)
	if err != nil {
		return since, until, usagef("--since %s: %w", f.since, err)
	}
	_, until, err = parseMoment(f.until, now)
	if err != nil {
		return since, until, usagef("--until %s: %w", f.until, err)
	}
	if f.until != "" && !since.Before(until) {
		err = usagef("--since %s is not before --until %s", f.since, f.until)
	}
	return since, until, err
}

var daysAgo = regexp.MustCompile(`^(\d{1,5})([dw])$`)

// parseMoment returns the start and the end of the period that text names. A time with no zone is in now's zone.
func parseMoment(text string, now time.Time) (start, end time.Time, err error) {
	if text == "" {
		return start, end, nil
	}
	if parts := daysAgo.FindStringSubmatch(text); parts != nil {
		count, _ := strconv.Atoi(parts[1])
		start = now.AddDate(0, 0, -count*map[string]int{"d": 1, "w": 7}[parts[2]])
		return start, start, nil
	}
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		return now.Add(-ago), now.Add(-ago), nil
	}
	for _, form := range []struct {
		layout       string
		months, days int
	}{{"2006-01", 1, 0}, {time.DateOnly, 0, 1}, {"2006-01-02T15:04", 0, 0}, {"2006-01-02T15:04:05", 0, 0}, {time.RFC3339, 0, 0}} {
		if start, err := time.ParseInLocation(form.layout, strings.Replace(text, " ", "T", 1), now.Location()); err == nil {
			return start, start.AddDate(0, form.months, form.days), nil
		}
	}
	return start, end, errors.New("want 2026-03, 2026-03-14, 2026-03-14T09:30, an RFC 3339 time, or a duration such as 90m, 7d or 2w")
}

var fieldKey = regexp.MustCompile(`^(?:\.?([^.\[\]]+)|\[([^\[\]]+)\])`)

// fieldPointer reads a JSON pointer, or a field as [jsondoc.FieldName] writes it.
func fieldPointer(field string) (pointer string, err error) {
	if strings.HasPrefix(field, "/") {
		return field, nil
	}
	for field != "" {
		key := fieldKey.FindStringSubmatch(field)
		if key == nil {
			return "", errors.New("want a form such as spec.containers[0].image, metadata.labels[example.com/team] or /spec/replicas")
		}
		pointer = jsondoc.JoinPointer(pointer, key[1]+key[2])
		field = field[len(key[0]):]
	}
	return pointer, nil
}

func patchPlace(place string) (file string, line int, err error) {
	if place == "" {
		return "", 0, nil
	}
	file, number, hasLine := strings.Cut(place, ":")
	line, _ = strconv.Atoi(number)
	badLine := hasLine && line < 1
	if file == "" || badLine {
		return "", 0, errors.New("want FILE or FILE:LINE")
	}
	return path.Clean(file), line, nil
}
