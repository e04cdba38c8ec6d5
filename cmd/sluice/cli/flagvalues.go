package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/spf13/pflag"
)

// maxFlagFile is the size limit of a file that a flag names.
const maxFlagFile = 16 << 20

// refuseEmpty fails if any flag was given an empty value, so that an unset shell variable cannot turn a check off.
func refuseEmpty(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(flag *pflag.Flag) {
		list, isList := flag.Value.(pflag.SliceValue)
		hasEmptyItem := isList && slices.Contains(list.GetSlice(), "")
		if flag.Value.String() == "" || hasEmptyItem {
			err = usagef("--%s is empty", flag.Name)
		}
	})
	return err
}

// parseFlagFile parses the file that a flag names.
func parseFlagFile[T any](flag, path string, parse func([]byte) (T, error)) (value T, err error) {
	value, err = parseFile(path, parse)
	if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Op == "open" && failed.Path == path {
		return value, usagef("--%s: %w", flag, err)
	}
	if err != nil {
		return value, usagef("--%s %s: %w", flag, path, err)
	}
	return value, nil
}

func parseFile[T any](path string, parse func([]byte) (T, error)) (value T, err error) {
	file, err := os.Open(path)
	if err != nil {
		return value, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxFlagFile+1))
	if len(content) > maxFlagFile {
		err = fmt.Errorf("it is over the limit of %d MiB", maxFlagFile>>20)
	}
	if err != nil {
		return value, err
	}
	return parse(content)
}
