package cli

import (
	"context"
	"io"

	"github.com/go-logr/zapr"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/sluice-gitops/sluice/internal/controller"
)

// newManager returns what runs the controllers.
func newManager(config *rest.Config, options manager.Options) (_ manager.Manager, err error) {
	if options.Scheme, err = controller.NewScheme(); err != nil {
		return nil, err
	}
	options.Cache = cache.Options{DefaultTransform: cache.TransformStripManagedFields()}
	options.Metrics = metrics.Options{BindAddress: "0"}
	config = rest.CopyConfig(config)
	config.WarningHandlerWithContext = rest.NoWarnings{} // the name of Flux's finalizer draws one each time
	return manager.New(config, options)
}

// onEveryReplica runs once the caches are filled, with or without the lease.
type onEveryReplica func(context.Context) error

func (run onEveryReplica) Start(ctx context.Context) error { return run(ctx) }

func (onEveryReplica) NeedLeaderElection() bool { return false }

// newServeLogger also takes over the loggers of the Kubernetes libraries, so that
// every line is JSON.
func newServeLogger(out io.Writer, levelName string) (*zap.Logger, error) {
	level, err := zapcore.ParseLevel(levelName)
	if err != nil {
		return nil, usagef("--log-level: %q is none of debug, info, warn, error", levelName)
	}
	encoding := zap.NewProductionEncoderConfig()
	encoding.EncodeTime, encoding.EncodeDuration = zapcore.RFC3339NanoTimeEncoder, zapcore.StringDurationEncoder
	logger := zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(encoding), zapcore.Lock(zapcore.AddSync(out)), level))
	ctrllog.SetLogger(zapr.NewLogger(logger))
	klog.SetLogger(zapr.NewLogger(logger))
	return logger, nil
}
