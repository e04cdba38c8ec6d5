package policy

import (
	"fmt"
	"strings"
	"time"
)

// maxSteps bounds the search for the next opening. It is over a week of windows that start each minute.
const maxSteps = 12000

// calendar is the windows of one policy.
type calendar []window

// closedAt returns the windows that keep a change from starting at an instant, if any, and the first instant at which that may end, or zero for never.
func (c calendar) closedAt(instant time.Time) (blockers calendar, next time.Time) {
	isAllowed := false
	for _, w := range c {
		active, change := w.at(instant)
		switch {
		case w.denies && active:
			return calendar{w}, change
		case w.denies:
		case active:
			isAllowed = true
		default:
			blockers = append(blockers, w)
			next = earlier(next, change)
		}
	}
	if isAllowed {
		return nil, time.Time{}
	}
	return blockers, next
}

// describe words the windows that [calendar.closedAt] has returned.
func (c calendar) describe() string {
	var texts []string
	for _, w := range c {
		texts = append(texts, fmt.Sprintf("%s in %s", w.text, w.zone))
	}
	if c[0].denies {
		return "it denies changes " + texts[0]
	}
	return "it allows changes only " + strings.Join(texts, ", or ")
}

// nextOpening returns the first instant, from now on, at which no calendar is closed. It is zero if there is none, or none in sight.
func nextOpening(calendars []calendar, now time.Time) time.Time {
	instant := now
	for range maxSteps {
		before := instant
		for _, c := range calendars {
			blockers, next := c.closedAt(instant)
			if len(blockers) == 0 {
				continue
			}
			if next.IsZero() {
				return next
			}
			instant = next
		}
		if instant.Equal(before) {
			return instant
		}
	}
	return time.Time{}
}
