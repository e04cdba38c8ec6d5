package server

import (
	"io"
	"regexp"

	"github.com/go-logr/zapr"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
)

// NewLogger returns a JSON logger, and sends the logs of the Kubernetes libraries to it too.
func NewLogger(out io.Writer, level zapcore.Level) *zap.Logger {
	encoding := zap.NewProductionEncoderConfig()
	encoding.EncodeTime = zapcore.RFC3339NanoTimeEncoder
	encoding.EncodeDuration = zapcore.StringDurationEncoder
	logger := zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(encoding), zapcore.Lock(zapcore.AddSync(out)), level))
	libraries := zapr.NewLogger(zap.New(quietLifecycle{logger.Core()}))
	ctrllog.SetLogger(libraries)
	klog.SetLogger(libraries)
	return logger
}

// lifecycleMessage matches what controller-runtime says of each controller, watch and group of runnables as it starts or stops.
var lifecycleMessage = regexp.MustCompile(`^(Starting (EventSource|Controller|workers)|Shutdown signal received|All workers finished|Stopping and waiting|Wait completed|shutting down server)`)

// quietLifecycle lowers those messages, of which there are over a hundred, to the level debug.
type quietLifecycle struct{ zapcore.Core }

func (q quietLifecycle) With(fields []zapcore.Field) zapcore.Core {
	return quietLifecycle{q.Core.With(fields)}
}

func (q quietLifecycle) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if entry.Level == zapcore.InfoLevel && lifecycleMessage.MatchString(entry.Message) {
		entry.Level = zapcore.DebugLevel
	}
	return q.Core.Check(entry, checked)
}
