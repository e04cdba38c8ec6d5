package child

import (
	"context"
	"sync"
	"time"
)

// borrowFor is how long a borrower waits for its memory, and then how long it keeps it. Neither a runaway
// render nor an apply that hangs may hold up the other for longer.
const borrowFor = 30 * time.Second

// Borrow keeps the memory of a large job free of children, for work of the parent's own. Borrowers take turns. In its
// turn, one waits like a large job, but goes on without the memory after [borrowFor]. The turn ends [borrowFor] later, or with giveBack.
func (p *Pool) Borrow(ctx context.Context, tenant string) (giveBack func()) {
	select {
	case p.borrower <- struct{}{}:
	case <-ctx.Done():
		return func() {}
	}
	claim := &ticket{tenant: tenant, large: true, slow: true, admitted: make(chan struct{})}
	p.update(func() { p.waiting = append(p.waiting, claim) })
	select {
	case <-claim.admitted:
		p.stopIdle() // they hold the memory of their slots
	case <-time.After(borrowFor):
	case <-ctx.Done():
	}
	giveBack = sync.OnceFunc(func() {
		p.leave(claim)
		<-p.borrower
	})
	time.AfterFunc(borrowFor, giveBack)
	return giveBack
}
