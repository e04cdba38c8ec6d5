package helm

import (
	"io"
	"log"
	"runtime"
	"strings"
	"sync"
)

// Silence drops Helm's lines from the process's standard log, which slog's default logger also writes
// to. Parts of the SDK use that log whatever logger they are given, and they quote values.
func Silence() { silence() }

var silence = sync.OnceFunc(func() { log.SetOutput(helmFilter{log.Writer()}) })

type helmFilter struct{ io.Writer }

func (w helmFilter) Write(line []byte) (int, error) {
	callers := make([]uintptr, 16) // the loggers' own frames, and then some
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers)])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if strings.HasPrefix(frame.Function, "helm.sh/helm/") {
			return len(line), nil
		}
	}
	return w.Writer.Write(line)
}
