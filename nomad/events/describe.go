package events

import (
	"cmp"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// describe returns the event that a change is. Its Type is empty if it is none:
// bookkeeping, garbage collection, or a table without a topic. The payload is
// the stored row, which [publish] makes fit to send.
func describe(c state.Change) (e model.Event) {
	deleted := c.After == nil
	either := func(stored, gone string) string {
		if deleted {
			return gone
		}
		return stored
	}
	is := func(topic model.Topic, kind, namespace, key string, filterKeys ...string) {
		e.Topic, e.Type, e.Namespace, e.Key, e.Index = topic, kind, namespace, key, c.Index
		e.Actor = c.Actor
		e.FilterKeys = slices.DeleteFunc(filterKeys, func(key string) bool { return key == "" })
	}
	switch row := cmp.Or(c.After, c.Before).(type) {
	case *jobstate.Record:
		kind := either(typeOf(c, jobType), "JobDeregistered")
		is(model.TopicJob, kind, row.Spec().Namespace, row.Spec().ID)
		if kind != "" {
			e.Payload.Job = row.Job()
		}
	case *model.Allocation:
		is(model.TopicAllocation, typeOf(c, allocType), row.Namespace, row.ID, row.JobID, row.DeploymentID)
		e.Payload.Allocation = row
	case *model.Evaluation:
		is(model.TopicEvaluation, either("EvaluationUpdated", ""), row.Namespace, row.ID, row.JobID, row.DeploymentID)
		e.Payload.Evaluation = row
	case *model.Deployment:
		is(model.TopicDeployment, typeOf(c, deploymentType), row.Namespace, row.ID, row.JobID)
		e.Payload.Deployment = row
	case *model.ServiceRegistration:
		is(model.TopicService, either("ServiceRegistration", "ServiceDeregistration"), row.Namespace, row.ID, row.JobID, row.ServiceName)
		e.Payload.Service = row
	case *model.Workload:
		kind := either(typeOf(c, workloadType), "WorkloadDeleted")
		is(model.TopicWorkload, kind, row.Namespace, row.JobID, row.LocalQueue, model.Value(row.Admission).Queue)
		e.Payload.Workload = jobstate.SeenBy(row, func(string) bool { return false }) // all subscribers get the same
	case *model.Queue:
		is(model.TopicQueue, either("QueueUpserted", "QueueDeleted"), "", row.Name, row.Cohort)
		e.Payload.Queue = row
	case *model.CSIVolume:
		is(model.TopicCSIVolume, either("CSIVolumeRegistered", "CSIVolumeDeregistered"), row.Namespace, row.ID, row.PluginID)
		e.Payload.Volume = row
	case *model.CSIClaim:
		is(model.TopicCSIVolume, either("CSIVolumeClaim", "CSIVolumeRelease"), row.Namespace, row.VolumeID, row.AllocID)
		e.Payload.Claim = row
	case *model.Node:
		is(model.TopicNode, either(typeOf(c, nodeType), "NodeDeregistration"), "", row.ID)
		e.Payload.Node = row
	case *model.NodePool:
		is(model.TopicNodePool, either("NodePoolUpserted", "NodePoolDeleted"), "", row.Name)
		e.Payload.NodePool = row
	case *model.ACLToken:
		is(model.TopicACLToken, either("ACLTokenUpserted", "ACLTokenDeleted"), "", row.AccessorID)
		e.Payload.ACLToken = row
	case *model.ACLPolicy:
		is(model.TopicACLPolicy, either("ACLPolicyUpserted", "ACLPolicyDeleted"), "", row.Name)
		e.Payload.ACLPolicy = row
	case *model.ACLRole:
		is(model.TopicACLRole, either("ACLRoleUpserted", "ACLRoleDeleted"), "", row.ID, row.Name)
		e.Payload.ACLRole = row
	}
	return e
}

// publish leaves out secrets, and the job that all of a group's allocations would repeat.
func publish(e *model.Event) {
	if a := e.Payload.Allocation; a != nil {
		alone := *a
		alone.Job, e.Payload.Allocation = nil, &alone
	} else {
		e.Payload = jobspec.Redact(e.Payload)
	}
}

// typeOf names a change that leaves a row. A new row has no before.
func typeOf[T any](c state.Change, name func(before, after *T) string) string {
	if c.After == nil {
		return ""
	}
	before, _ := c.Before.(*T)
	return name(before, c.After.(*T))
}

func jobType(before, after *jobstate.Record) string {
	switch respecified := before == nil || before.Spec().JobModifyIndex != after.Spec().JobModifyIndex; {
	case respecified && after.Spec().Stop:
		return "JobDeregistered"
	case respecified || before.RunIndex != after.RunIndex:
		return "JobRegistered"
	case before.Status != after.Status || before.Result != after.Result || before.Versions[0].Stable != after.Versions[0].Stable:
		return "JobStatusUpdate"
	}
	return ""
}

func allocType(before, after *model.Allocation) string {
	switch {
	case before == nil || before.DesiredStatus != after.DesiredStatus || before.SpecIndex != after.SpecIndex || before.Hold != after.Hold:
		return "PlanResult"
	case before.DesiredTransition != after.DesiredTransition:
		return "AllocationUpdateDesiredStatus"
	}
	return "AllocationUpdated"
}

func deploymentType(before, after *model.Deployment) string {
	if before == nil {
		return "PlanResult"
	} else if before.Status != after.Status {
		return "DeploymentStatusUpdate"
	}
	kind := "PlanResult"
	for name, now := range after.TaskGroups {
		if was := before.TaskGroups[name]; was.Promoted != now.Promoted {
			return "DeploymentPromotion"
		} else if was.HealthyAllocs != now.HealthyAllocs || was.UnhealthyAllocs != now.UnhealthyAllocs {
			kind = "DeploymentAllocHealth"
		}
	}
	return kind
}

func workloadType(before, after *model.Workload) string {
	if before != nil && before.Phase == after.Phase {
		return "WorkloadUpdated"
	}
	phase := string(after.Phase)
	return "Workload" + strings.ToUpper(phase[:1]) + phase[1:]
}

func nodeType(before, after *model.Node) string {
	switch {
	case before == nil:
	case before.DrainStrategy != after.DrainStrategy:
		return "NodeDrain"
	case before.SchedulingEligibility != after.SchedulingEligibility:
		return "NodeEligibility"
	case before.Status != after.Status || !slices.Equal(before.Events, after.Events):
		return "NodeStreamEvent"
	}
	return "NodeRegistration"
}
