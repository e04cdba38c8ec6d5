package engine

import "cmp"

// StopRuns makes [Engine.Start] fail with cause, or work again if cause is nil. Runs that are under way go on.
func (e *Engine) StopRuns(cause error) { e.stopCause.Store(&cause) }

func (e *Engine) stopped() error {
	if cause := e.stopCause.Load(); cause != nil {
		return *cause
	}
	return nil
}

// Full returns why the store has no room for runs, or nil.
func (e *Engine) Full() error { return cmp.Or(e.stopped(), e.broker.Full()) }
