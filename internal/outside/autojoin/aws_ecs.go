package autojoin

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
)

// ecsRequest has the parameters of the three calls that find tasks.
type ecsRequest struct {
	Cluster   string   `json:"cluster,omitempty"`
	Family    string   `json:"family,omitempty"`
	Tasks     []string `json:"tasks,omitempty"`
	Include   []string `json:"include,omitempty"`
	NextToken string   `json:"nextToken,omitempty"`
}

// ecsReply has the fields of their replies.
type ecsReply struct {
	ClusterARNs []string
	TaskARNs    []string
	Tasks       []ecsTask
	NextToken   string
}

type ecsTask struct {
	DesiredStatus string
	Tags          []ecsTag
	Attachments   []struct {
		Details []struct{ Name, Value string }
	}
}

type ecsTag struct{ Key, Value string }

// address returns that of the task's own network interface, if it has one.
func (t ecsTask) address() string {
	for _, attachment := range t.Attachments {
		for _, detail := range attachment.Details {
			if detail.Name == "privateIPv4Address" {
				return detail.Value
			}
		}
	}
	return ""
}

// findECSTasks returns the address of each running task that has the tag.
func findECSTasks(ctx context.Context, q *query, api awsAPI) (addrs []string, _ error) {
	clusters, err := ecsClusters(ctx, q, api)
	if err != nil {
		return nil, err
	}
	wanted := ecsTag{q.values["tag_key"], q.values["tag_value"]}
	for _, cluster := range clusters {
		// A page has at most 100 tasks, which is as many as DescribeTasks takes.
		err := eachPage(func(token string) (string, error) {
			page, err := callECS(ctx, api, "ListTasks", ecsRequest{Cluster: cluster, Family: q.values["ecs_family"], NextToken: token})
			if err != nil || len(page.TaskARNs) == 0 {
				return page.NextToken, err
			}
			described, err := callECS(ctx, api, "DescribeTasks", ecsRequest{Cluster: cluster, Tasks: page.TaskARNs, Include: []string{"TAGS"}})
			for _, task := range described.Tasks {
				if task.DesiredStatus == "RUNNING" && slices.Contains(task.Tags, wanted) {
					addrs = append(addrs, task.address())
				}
			}
			return page.NextToken, err
		})
		if err != nil {
			return nil, err
		}
	}
	return addrs, nil
}

func ecsClusters(ctx context.Context, q *query, api awsAPI) (clusters []string, _ error) {
	if cluster := q.values["ecs_cluster"]; cluster != "" {
		return []string{cluster}, nil
	}
	err := eachPage(func(token string) (string, error) {
		page, err := callECS(ctx, api, "ListClusters", ecsRequest{NextToken: token})
		clusters = append(clusters, page.ClusterARNs...)
		return page.NextToken, err
	})
	return clusters, err
}

func callECS(ctx context.Context, api awsAPI, action string, request ecsRequest) (reply ecsReply, _ error) {
	body, err := json.Marshal(request)
	if err != nil {
		return reply, err
	}
	header := http.Header{"Content-Type": {"application/x-amz-json-1.1"}, "X-Amz-Target": {"AmazonEC2ContainerServiceV20141113." + action}}
	if body, err = api.post(ctx, header, body); err == nil {
		err = json.Unmarshal(body, &reply)
	}
	if err != nil {
		return reply, fmt.Errorf("%s: %w", action, err)
	}
	return reply, nil
}
