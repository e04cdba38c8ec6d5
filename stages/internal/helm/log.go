package helm

import (
	"io"
	"log"
	"runtime"
	"strings"
	"sync"
)

// Silence keeps Helm out of the process's standard log, to which slog's default also writes. Parts of
// the SDK use it whatever logger they are given, and they quote values. All other lines pass.
func Silence() { silence() }

var silence = sync.OnceFunc(func() { log.SetOutput(unlessFromHelm{log.Writer()}) })

type unlessFromHelm struct{ io.Writer }

func (w unlessFromHelm) Write(line []byte) (int, error) {
	callers := make([]uintptr, 16) // the loggers' own frames, and then some
	frames := runtime.CallersFrames(callers[:runtime.Callers(0, callers)])
	for more := true; more; {
		var frame runtime.Frame
		if frame, more = frames.Next(); strings.HasPrefix(frame.Function, "helm.sh/helm/") {
			return len(line), nil
		}
	}
	return w.Writer.Write(line)
}
