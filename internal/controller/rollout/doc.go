// Package rollout decides what each cluster of a Fleet gets, and whose turn it is. It
// reads and writes nothing, so a preview and the controller agree. Start at [Next].
//
// A rollout is in one of these phases:
//
//	Progressing       clusters of the current wave are being updated
//	AwaitingApproval  the current wave, or a deletion in it, needs a person's approval
//	Paused            no further cluster starts
//	Halted            a cluster has failed, or a wave has none to try the rollout, so no further cluster starts
//	Complete          every cluster that answers has the rollout
//	RollingBack       clusters are going back to the last good rollout
//	RolledBack        they have gone back
//
// Within it, each cluster is in one of these states:
//
//	Pending        its turn has not come
//	Updating       its member has the rollout, and has not reported yet
//	DeletionsHeld  its member is Ready, and its wave waits for the approval of its deletions
//	Healthy        its member is Ready
//	Failed         its member has failed, which halts the rollout
//	Unreachable    it does not answer, and the rollout goes on without it
//	Suspended      a person has suspended its member, with the same effect
//	Invalid        no member can be made for it, with the same effect
//	Leaving        it is no longer selected, and its member is being deleted
//	Held           it is no longer selected, and its removal waits for a person
package rollout
