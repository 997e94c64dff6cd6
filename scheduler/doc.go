// Package scheduler decides what runs where. A [Scheduler] follows the change feed
// with [Scheduler.Observe], and each [Scheduler.Cycle] turns the work that is ready
// into one plan. Package nomad/leader calls both, and commits the plan as one Raft entry.
//
// It has no I/O, clock, goroutine or global randomness: the server, dry runs, the
// simulator and the tests all call the same code, and equal inputs give equal plans.
//
// # Words
//
//   - A member is one of the count copies of a task group, and an allocation is one run of it.
//     The members of a gang start together. Those of an array are admitted one at a time.
//   - A workload is the stored record by which a job is admitted. Submission makes one for a job
//     that uses a queue, and for a gang; [jobstate.Record.Whole] says so. Other jobs are unqueued.
//   - The queues that users configure own quota in flavors, which are kinds of node. Queues of
//     one cohort lend it to each other. Each is a [queue.ClusterQueue] where jobs wait, and
//     a [quota.Node] in the ledger, which counts who holds what.
//   - The view ([placement.View]) is the nodes with what runs on them.
//   - A job is ready if it must be looked at, pending if its workload waits for admission, and
//     unschedulable if members that need no new quota lack nodes. Package queue holds all three.
//   - A job plan ([plan.JobPlan]) is what a plan does for one job. It is applied whole or not at all.
//   - A held allocation has its node, but is not sent there until a later plan releases it.
//     Outside the scheduler it is also called a reservation. Here that means an
//     operator's reservation of nodes.
//
// # One cycle
//
// Say "train" needs 8 GPUs from queue "prod", which owns 8 but has lent them to "old".
// "web" has no queue, and a lower priority. Both have just been submitted. Observe has
// seen an evaluation for each, and has made them ready.
//
//  1. Review ([Cycle.takeReady]). The cycle pops the ready jobs. Package workload works out
//     that "train" asks for 8 GPUs, so it becomes pending in its queue. "web" would compete
//     with it for nodes, and is left for its turn by priority.
//  2. Admit ([Cycle.admit]). Package admission nominates the head of each queue, and proposes
//     a candidate: flavors, a size and victims. Here that is flavor "a100", with "old" as the
//     victim. Jobs behind a blocked head get their turn in [Cycle.backfill].
//  3. Attempt ([Cycle.attempt], called by step 2). The cycle supposes the candidate admitted.
//     Package reconcile lists the members that "train" then lacks, and package placement finds
//     nodes for all or for none. If none, the other candidates are tried, best first. Otherwise
//     quota, evictions and nodes go into the plan as one job plan.
//  4. Keep ([Cycle.keepNodes]). Had "train" found no nodes because of small unqueued jobs,
//     some nodes would now be kept from those.
//  5. The rest ([Cycle.takeTheRest]). "web" needs no candidate. It is reconciled in
//     the same way, and as many of its members are placed as fit.
//  6. Roll back. The view and the quota ledger forget what the cycle assumed, and the
//     feed brings what was committed. [Cycle.HandleResult] retries rejected job plans.
//
// Once the plan is committed, the servers send the allocations of "web" to their nodes.
// Those of "train" are held, and its workload is reserved. When "old" has stopped, Observe makes
// "train" ready again. Its review then admits it, and its job plan releases the allocations.
//
// A job that gets no quota or no nodes blocks its equivalence class, which is the jobs that ask
// for the same. Package queue notes the versions of what the attempt read (pending.go and
// unschedulable.go), and the class is tried again when one of them moves.
//
// # Where things go
//
//   - A new reason to keep members off a node is a filter. placement/filter.go has the steps.
//   - A new cap on what may be admitted, such as GPUs for each project, is an [admission.Limit].
//     admission/limit.go has the steps. A limit binds only jobs that use a queue.
//   - A table that either reads is followed in [Scheduler.Observe].
//   - Questions are answered by a dry cycle, in questions.go ("job plan", "job why") and
//     queue_status.go. Their words are in package explain.
//
// Invariants:
//   - Work is taken by priority, then in order of submission. A queue may put past usage
//     before both, and between queues the head that borrows least goes first.
//   - A workload is given quota only together with nodes for its members.
//   - Nothing in the packages below calls back into the cycle. The functions that they
//     are given, such as [placement.View.Protected], only answer questions.
//   - Everything here is derived from the state, so a new leader builds it afresh.
package scheduler
