// Package jobspec turns text into jobs and queues, and holds their rules.
//
// A job that a user wrote goes through [Parse], [ClearServerFields], [SetDefaults],
// [Unsupported] and [Validate], in that order. Each rule has its one home here.
//
// Invariants:
//   - HCL 2, HCL 1 and JSON that say the same give the same job.
//   - [SetDefaults] never changes a value that was written, and a second call changes nothing.
//   - Nothing here reads a file or the environment unless a [Source] allows it.
//   - What a field means for diffs, updates and replies is read from its tags in package model.
package jobspec
