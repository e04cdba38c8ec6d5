package cli

import (
	"slices"
	"strings"
)

// objectArgs are the arguments of blame and explain.
type objectArgs struct {
	path, subject string
	// field is a JSON pointer, or "".
	field string
}

// parseObjectArgs takes [PATH] SUBJECT [FIELD]. PATH may stand anywhere, and is the current folder if it is left out.
func (f *checkoutFlags) parseObjectArgs(args []string) (parsed objectArgs, err error) {
	parsed.path = "."
	index := slices.IndexFunc(args, func(arg string) bool {
		_, err := f.folder(arg)
		return err == nil
	})
	startsWithObject := len(args) == 2 && strings.Contains(args[0], "/") && isField(args[1])
	if index < 0 && !startsWithObject {
		index = 0 // the render says what is wrong with it
	}
	switch {
	case f.recorded.replacesPath && len(args) == 2 && !isField(args[1]):
		return parsed, usagef("give PATH or --run, not both")
	case !f.recorded.replacesPath && len(args) > 1 && index >= 0:
		parsed.path = args[index]
		args = slices.Delete(slices.Clone(args), index, index+1)
	}
	parsed.subject = args[0]
	if len(args) > 1 {
		parsed.field, err = fieldPointer(strings.TrimPrefix(args[1], "."))
	}
	if err != nil {
		return parsed, usagef("FIELD %s: %w", args[1], err)
	}
	return parsed, nil
}

// isField tells a field from an object or a path, which have a slash after their first word.
func isField(arg string) bool {
	beforeKey, _, _ := strings.Cut(arg, "[")
	return strings.HasPrefix(arg, "/") || !strings.Contains(beforeKey, "/")
}
