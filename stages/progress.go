package stages

import "context"

type progressKey struct{}

// WithProgress returns a context in which [WorkOn] calls report.
func WithProgress(ctx context.Context, report func(file string)) context.Context {
	return context.WithValue(ctx, progressKey{}, report)
}

// WorkOn says which of the user's files a stage has turned to, so that a limit which ends the stage can name it.
func WorkOn(ctx context.Context, file string) {
	if report, wanted := ctx.Value(progressKey{}).(func(string)); wanted && file != "" {
		report(file)
	}
}
