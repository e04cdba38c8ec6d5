package policy

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // the image has no zone files

	"github.com/robfig/cron/v3"

	"github.com/sluice-gitops/sluice/api/changepolicy"
)

// window is a valid [changepolicy.Window]. Its times are those of the wall clock, written as UTC. So a change of
// daylight saving moves neither end, and does not drop a window that starts in the hour which is skipped.
type window struct {
	denies bool
	// schedule is nil for a span.
	schedule    cron.Schedule
	duration    time.Duration
	from, until time.Time
	zone        *time.Location
	// text describes the window for people, without its zone.
	text string
}

// at reports whether the window is active at an instant, and the next instant at which that may change, or zero for never.
func (w window) at(instant time.Time) (active bool, next time.Time) {
	local := instant.In(w.zone)
	_, offset := local.Zone()
	wall := instant.UTC().Add(time.Duration(offset) * time.Second)

	start := w.from
	end := w.until
	if w.schedule != nil {
		start = w.schedule.Next(wall.Add(-w.duration))
		end = start.Add(w.duration)
	}
	switch {
	case wall.Before(start):
		next = instant.Add(start.Sub(wall))
	case wall.Before(end):
		active = true
		next = instant.Add(end.Sub(wall))
	case wall.Sub(end) > 24*time.Hour: // no change of the clock brings it back
		return false, time.Time{}
	}
	if _, shift := local.ZoneBounds(); shift.After(instant) { // on the last day of a leap year, it may have passed
		next = earlier(next, shift)
	}
	return active, next
}

// earlier returns the first of two times, of which zero stands for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

// fieldError is a mistake in one field of a window.
type fieldError struct {
	field string
	error
}

func parseWindow(spec changepolicy.Window) (w window, _ *fieldError) {
	if spec.Type != changepolicy.Allow && spec.Type != changepolicy.Deny {
		return w, &fieldError{"type", fmt.Errorf("must be allow or deny, not %q", spec.Type)}
	}
	w.denies = spec.Type == changepolicy.Deny
	var err error
	w.zone, err = loadZone(spec.TimeZone)
	if err != nil {
		return w, &fieldError{"timeZone", err}
	}
	repeats := spec.Schedule != "" || spec.Duration != ""
	isSpan := spec.From != "" || spec.Until != ""
	switch {
	case repeats == isSpan:
		return w, &fieldError{"", errors.New("needs either schedule and duration, or from and until")}
	case repeats:
		return w.withSchedule(spec)
	}
	return w.withSpan(spec)
}

func loadZone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" || name == "Local" {
		return nil, fmt.Errorf("must name a time zone, such as Europe/Paris or UTC, not %q", name)
	}
	return zone, nil
}

func (w window) withSchedule(spec changepolicy.Window) (window, *fieldError) {
	var err error
	w.duration, err = time.ParseDuration(spec.Duration)
	if err != nil || w.duration < time.Minute {
		return w, &fieldError{"duration", fmt.Errorf("must be a minute or more, in hours and minutes such as 8h or 90m, not %q", spec.Duration)}
	}
	if len(strings.Fields(spec.Schedule)) != 5 || strings.Contains(spec.Schedule, "=") {
		return w, &fieldError{"schedule", fmt.Errorf("must have five fields, such as \"0 9 * * MON-FRI\", not %q", spec.Schedule)}
	}
	w.schedule, err = cron.ParseStandard(spec.Schedule)
	if err == nil {
		err = w.checkStarts()
	}
	if err != nil {
		return w, &fieldError{"schedule", fmt.Errorf("%q: %w", spec.Schedule, err)}
	}
	w.text = fmt.Sprintf("%q for %s", spec.Schedule, spec.Duration)
	return w, nil
}

// checkStarts finds a schedule that never starts, and one that was meant as a range of hours: "* 9-16 * * *" for 8h would allow changes until 1 at night.
func (w window) checkStarts() error {
	const checked = 64
	start := w.schedule.Next(time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC))
	if start.IsZero() {
		return errors.New("it never starts")
	}
	for i := 0; i < checked && !w.denies; i++ {
		next := w.schedule.Next(start)
		if gap := next.Sub(start); gap > 0 && gap < w.duration {
			return fmt.Errorf("it starts again after %s, before its duration has passed; give only the time at which the window starts", gap)
		}
		start = next
	}
	return nil
}

func (w window) withSpan(spec changepolicy.Window) (window, *fieldError) {
	var err error
	w.from, _, err = parseWallTime(spec.From)
	if err != nil {
		return w, &fieldError{"from", err}
	}
	_, w.until, err = parseWallTime(spec.Until)
	if err != nil {
		return w, &fieldError{"until", err}
	}
	if !w.from.Before(w.until) {
		return w, &fieldError{"until", errors.New("must be after from")}
	}
	w.text = "from " + w.from.Format(time.DateTime) + " until " + w.until.Format(time.DateTime)
	return w, nil
}

// parseWallTime returns the start and the end of a date, or a time twice.
func parseWallTime(text string) (start, end time.Time, _ error) {
	// YAML makes a timestamp of a date without quotes.
	if day, err := time.Parse(time.DateOnly, strings.TrimSuffix(text, "T00:00:00Z")); err == nil {
		return day, day.AddDate(0, 0, 1), nil
	}
	for _, layout := range []string{"2006-01-02T15:04", "2006-01-02T15:04:05"} {
		if moment, err := time.Parse(layout, text); err == nil {
			return moment, moment, nil
		}
	}
	return start, end, fmt.Errorf("must be a date such as 2026-12-20, or a time in timeZone such as 2026-12-20T18:00, not %q", text)
}
