package ui

// addResearcherRoutes adds the pages for running one's own work.
func (s *server) addResearcherRoutes() {
	s.page("GET /mine", "mine", listMyJobs)
	s.page("GET /submit", "submit", showScriptForm)
	s.handle("POST /submit", submitScript)
	s.page("GET /jobs/{job}/members", "job-members", showMembers)
	s.page("GET /jobs/{job}/logs", "job-logs", showJobLogs)
	s.handle("GET /logs/{alloc}", sendRunLog)
	s.page("GET /jobs/{job}/actions", "job-actions", showActions)
	s.page("GET /allocations/{alloc}/exec", "allocation-exec", showTerminal)
	s.handle("GET /allocations/{alloc}/terminal", serveTerminal)
	s.action("GET /exec/{job}", findTerminal)
	s.action("GET /exec/{job}/{rest...}", findTerminal)
}

// addOperatorRoutes adds the pages for sharing the cluster out and watching it.
func (s *server) addOperatorRoutes() {
	s.page("GET /usage", "usage", showUsage)
	s.page("GET /usage/budgets", "usage-budgets", listBudgets)
	s.page("GET /usage/idle", "usage-idle", listIdleGPUs)
	s.handle("GET /usage/usage.csv", downloadUsage)
	s.handle("GET /usage/runs.csv", downloadRuns)
	s.handle("GET /usage/budgets.csv", downloadBudgets)
	s.handle("GET /usage/idle.csv", downloadIdleGPUs)
	s.page("GET /timeline", "node-timeline", showNodeTimeline)
	s.page("GET /queues/{queue}/edit", "queue-edit", editQueue)
	s.handle("POST /queues/{queue}/edit", saveQueue)

	s.page("GET /evaluations", "evaluations", listEvaluations)
	s.page("GET /evaluations/{eval}", "evaluation", showEvaluation)
	s.page("GET /jobs/{job}/evaluations", "job-evaluations", showJobEvaluations)
	s.page("GET /clients/{node}/monitor", "monitor", showMonitor)
	s.page("GET /servers/{server}/monitor", "monitor", showMonitor)
	s.handle("GET /agent-log", streamAgentLog)
}

// addCatalogueRoutes adds the pages of what jobs use: variables, services and volumes.
func (s *server) addCatalogueRoutes() {
	s.page("GET /variables", "variables", listVariables)
	s.page("GET /variables/new", "variable-form", showNewVariable)
	s.handle("POST /variables/new", createVariable)
	s.handle("GET /variables/var/{rest...}", showVariable)
	s.handle("POST /variables/var/{rest...}", changeVariable)
	s.action("GET /variables/path/{rest...}", func(v *visit) (string, error) {
		return v.links.to("variables", "q", v.arg("rest"), "namespace", v.Param("namespace")), nil
	})

	s.page("GET /services", "services", listServices)
	s.page("GET /services/{service}", "service", showService)
	s.page("GET /jobs/{job}/services", "job-services", showJobServices)

	s.page("GET /volumes", "volumes", listVolumes)
	s.page("GET /volumes/{volume}", "volume", showVolume)
	s.page("GET /plugins", "plugins", listPlugins)
	s.page("GET /plugins/{plugin}", "plugin", showPlugin)
	s.alias("/csi", "volumes")
	s.alias("/storage", "volumes")
	for _, kind := range []string{"volumes", "plugins"} {
		s.aliasWithNames("/csi/"+kind, kind)
		s.aliasWithNames("/storage/"+kind, kind)
	}
	s.aliasWithNames("/storage/volumes/csi", "volumes")
}

// addAccessRoutes adds the pages of tokens, roles and policies.
func (s *server) addAccessRoutes() {
	s.page("GET /administration/tokens", "tokens", listTokens)
	s.page("GET /administration/tokens/{accessor}", "token", showToken)
	s.handle("POST /administration/tokens/{accessor}", saveToken)
	s.action("POST /administration/tokens/{accessor}/delete", revokeToken)
	s.page("GET /administration/roles", "roles", listRoles)
	s.page("GET /administration/roles/{role}", "role", showRole)
	s.handle("POST /administration/roles/{role}", saveRole)
	s.action("POST /administration/roles/{role}/delete", deleteRole)
	s.page("GET /administration/policies", "policies", listPolicies)
	s.page("GET /administration/policies/{policy}", "policy", showPolicy)
	s.handle("POST /administration/policies/{policy}", savePolicy)
	s.action("POST /administration/policies/{policy}/delete", deletePolicy)

	s.alias("/administration", "administration/policies")
	s.alias("/access-control", "administration/policies")
	s.aliasWithNames("/policies", "administration/policies")
	for _, kind := range []string{"tokens", "roles", "policies"} {
		s.aliasWithNames("/access-control/"+kind, "administration/"+kind)
	}
}

// alias leads from an address of some version of Nomad's UI to a page.
func (s *server) alias(address, page string) {
	s.action("GET "+address, func(v *visit) (string, error) { return v.links.to(page), nil })
}

// aliasWithNames is [server.alias] for a list and the objects in it.
func (s *server) aliasWithNames(address, list string) {
	s.alias(address, list)
	s.action("GET "+address+"/{name}", func(v *visit) (string, error) { return v.links.under(list, v.arg("name"), nil), nil })
}
