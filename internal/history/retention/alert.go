package retention

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/sluice-gitops/sluice/bus"
)

// reminderInterval is how often a lasting alert is repeated. Kubernetes keeps an Event for an hour.
const reminderInterval = 50 * time.Minute

// The reasons of the alerts about the store's size.
const (
	NearlyFullReason     = "StoreNearlyFull"
	HistoryDroppedReason = "HistoryDropped"
	OverBoundReason      = "StoreOverBound"
	FullReason           = "StoreFull"
)

// alertState is what a keeper remembers between two measures.
type alertState struct {
	// staysOver is set while the store is over its bound, and retention has dropped all that it can.
	staysOver atomic.Bool

	mutex   sync.Mutex
	wasOver bool
	// sent is the reason of the lasting alert that was sent at sentAt.
	sent   string
	sentAt time.Time
}

// measure returns the store's size. It stops or allows new runs, and sends the alert that the size calls for.
func (k *Keeper) measure(ctx context.Context, logger *zap.Logger) (size, error) {
	state := &k.alerts
	state.mutex.Lock()
	defer state.mutex.Unlock()
	measured, err := k.size(ctx)
	if err != nil {
		return size{}, err
	}
	if !measured.isOver() {
		state.staysOver.Store(false)
		if state.wasOver {
			k.Engine.Bus.ForgetRefusal()
		}
	}
	state.wasOver = measured.isOver()
	var stopped error
	if k.Bound.Stop && measured.isOver() {
		// An object's status shows this, so it leaves out the size, which changes.
		stopped = fmt.Errorf("%w: it has reached its bound, and --when-full is stop", bus.ErrFull)
	}
	k.Engine.StopRuns(stopped)

	reason, message := k.Bound.describe(measured, state.staysOver.Load(), k.Engine.Bus.Full())
	// A store that drops history stays near its bound, which needs no reminder.
	isRoutine := reason == NearlyFullReason && !k.Bound.Stop
	needsReminder := !isRoutine && time.Since(state.sentAt) > reminderInterval
	isDue := reason != state.sent || needsReminder
	state.sent = reason
	if reason != "" && isDue {
		state.sentAt = time.Now()
		k.alert(logger, reason, "%s", message)
	}
	return measured, nil
}

// describe returns the alert for a store of some size, or no reason. Refusal is set if the store refuses writes.
func (b Bound) describe(s size, staysOver bool, refusal error) (reason, message string) {
	holds := fmt.Sprintf("the store holds %s, and its bound is %s", mebibytes(s.Used), mebibytes(s.bound))
	switch {
	case refusal != nil:
		return FullReason, refusal.Error()
	case !s.isNearlyFull() && s.VolumeIsNearlyFull:
		return NearlyFullReason, "the data folder's volume is nearly full, though " + holds + ": free some space on the volume"
	case !s.isNearlyFull():
		return "", ""
	case b.Stop && s.isOver():
		return FullReason, holds + ", so no run starts and no drift is repaired: raise --keep-bytes, give the store more room, or keep less with --keep-days"
	case b.Stop:
		return NearlyFullReason, holds + ": at the bound, no run starts and no drift is repaired"
	case staysOver:
		return OverBoundReason, holds + ", and retention cannot drop enough: raise --keep-bytes, or give the store more room"
	case s.isOver():
		return NearlyFullReason, holds + ", so past events are being packed, and then the oldest runs may be dropped"
	}
	return NearlyFullReason, holds + ": at the bound, the oldest runs are dropped"
}

func (k *Keeper) alert(logger *zap.Logger, reason, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	logger.Warn(message, zap.String("reason", reason))
	if k.Alert != nil {
		k.Alert(reason, message)
	}
}

func mebibytes(bytes int64) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20)) }
