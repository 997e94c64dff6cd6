// Package scheduler decides what runs where. A [Scheduler] follows the change feed
// with [Scheduler.Observe], and each [Scheduler.Cycle] turns the work that is ready
// into one plan, which the leader commits as one Raft entry.
//
// It has no I/O, clock, goroutine or global randomness: the server, dry runs, the
// simulator and the tests all call the same code, and equal inputs give equal plans.
//
// # Words
//
//   - A member is one of the count copies of a task group, and an allocation is one run of it.
//   - A workload is the stored record by which a job is admitted as a whole. Jobs that use a
//     queue have one, and so do gangs; [jobstate.Record.Whole] says so. Others are called unqueued.
//   - A job plan ([plan.JobPlan]) is what a plan does for one job. It is applied whole or not at all.
//   - A held allocation has its node, but is not sent there until a later plan releases it.
//     Comments also call it a reservation. A reservation of nodes is an operator's, and a
//     backfill queue's is an [admission.Forecast].
//   - Package queue holds all waiting jobs. The queues that users configure, which own
//     quota, are a [queue.ClusterQueue] there and a [quota.Node] in the ledger.
//
// # One cycle
//
// Say "train" needs 8 GPUs from queue "prod", which owns 8 but has lent them to "old".
// "web" has no queue. Both have just been submitted. Observe has seen an evaluation for
// each, and has made them ready in package queue.
//
//  1. Review (cycle.go). The cycle pops the ready jobs. Package workload works out
//     that "train" asks for 8 GPUs, so it becomes pending in its queue. "web" has no
//     workload, and is left for its turn by priority.
//  2. Admit (admit.go). Package admission nominates the head of each queue, and yields
//     candidates, best first. Here that is flavor "a100", with "old" as the victim.
//     Jobs behind a blocked head get their turn in backfill.go.
//  3. Attempt (attempt.go). The cycle supposes the candidate admitted. Package
//     reconcile lists the members that "train" then lacks, and package placement finds
//     nodes for all or for none. If none, the next candidate is tried. Otherwise quota,
//     evictions and nodes go into the plan as one job plan.
//  4. The rest (decision.go, place.go). "web" needs no candidate. It is reconciled in
//     the same way, and as many of its members are placed as fit.
//  5. Roll back. The view and the quota ledger forget what the cycle assumed, and the
//     feed brings what was committed. [Cycle.HandleResult] retries rejected job plans.
//
// Once the plan is committed, the servers send the allocations of "web" to their nodes.
// Those of "train" are held. When "old" has stopped, "train" becomes ready again, and
// a later plan releases them.
//
// A job that fails step 2, 3 or 4 blocks its equivalence class in package queue, with the
// versions of what the attempt read (waiting.go). It is tried again when one of them moves.
//
// # Where things go
//
// A new reason to keep members off a node is a line in the list in placement/filter.go.
// A new cap on what may be admitted is an [admission.Limit], passed to [admission.New] in
// [New]; admission/users.go is an example. A limit binds only jobs that use a queue.
// A table that either reads is followed in [Scheduler.Observe].
//
// Invariants:
//   - Work is taken by priority, then in order of submission. A queue may put past usage
//     before both, and between queues the head that borrows least goes first.
//   - A workload is given quota only together with nodes for its members.
//   - Nothing in the packages below calls back into the cycle. The functions that they
//     are given, such as [placement.View.Protected], only answer questions.
//   - Everything here is derived from the state, so a new leader builds it afresh.
package scheduler
