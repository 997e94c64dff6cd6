package model

// CheckStatus is the outcome of a service's check.
type CheckStatus string

// The outcomes of a check.
const (
	CheckPending CheckStatus = "pending"
	CheckSuccess CheckStatus = "success"
	CheckFailure CheckStatus = "failure"
)

// The modes of a check. Only healthiness counts towards a deployment.
const (
	CheckHealthiness = "healthiness"
	CheckReadiness   = "readiness"
)

// CheckResult is the latest run of one check.
type CheckResult struct {
	ID         string
	Check      string
	Group      string
	Task       string `json:",omitempty"`
	Service    string
	Mode       string
	Status     CheckStatus
	StatusCode int `json:",omitempty"`
	Output     string
	Timestamp  int64 // Unix seconds
}
