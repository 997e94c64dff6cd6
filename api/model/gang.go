package model

// Gang places a job whole and supervises it as one.
type Gang struct {
	RetryLimit         *int  `hcl:"retry_limit,optional"`
	TerminalExitCodes  []int `hcl:"terminal_exit_codes,optional"`
	RetryableExitCodes []int `hcl:"retryable_exit_codes,optional"`
}

// TopologyRequest asks for a group's members to be close together.
type TopologyRequest struct {
	Required      string `hcl:"required,optional"`
	Preferred     string `hcl:"preferred,optional"`
	Unconstrained bool   `hcl:"unconstrained,optional"`
}
