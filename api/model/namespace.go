package model

// AllNamespaces stands for every namespace in a query.
const AllNamespaces = "*"

// Namespace separates the jobs of one team from those of others.
type Namespace struct {
	Name         string                 `hcl:"name,optional"`
	Description  string                 `hcl:"description,optional"`
	Capabilities *NamespaceCapabilities `hcl:"capabilities,block"`
	Meta         map[string]string      `hcl:"meta,block"`
	CreateIndex  uint64                 `model:"server"`
	ModifyIndex  uint64                 `model:"server"`
}

// NamespaceCapabilities limits the drivers that a namespace's jobs may use.
type NamespaceCapabilities struct {
	EnabledTaskDrivers  []string `hcl:"enabled_task_drivers,optional"`
	DisabledTaskDrivers []string `hcl:"disabled_task_drivers,optional"`
}
