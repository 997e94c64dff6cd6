package agent

import (
	"regexp"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/internal/format/hclfile"
)

// unused lists, by block, the settings of Nomad, up to 2.0, that mean nothing here. Each
// gets a warning, where a key that Nomad does not know either is an error.
var unused = map[string]string{
	"": `audit disable_anonymous_signature disable_update_check eventlog http_disable_http2
		http_disable_websocket_origin_check reporting rpc sentinel`,
	"acl.":       `policy_ttl role_ttl token_ttl`,
	"autopilot.": `disable_upgrade_migration enable_custom_upgrades enable_redundancy_zones`,
	"client.": `bind_wildcard_default_host_network client_max_port client_min_port drain_on_shutdown
		gc_parallel_destroys no_host_uuid nomad_service_discovery alloc_mounts_dir bridge_network_subnet_ipv6
		common_plugin_dir cpu_disable_dmidecode fingerprint gc_volumes_on_node_gc host_volume_plugin_dir host_volumes_dir
		node_max_allocs preferred_address_family users`,
	"client.artifact.": `disable_artifact_inspection disable_filesystem_isolation filesystem_isolation_extra_paths
		gcs_timeout hg_timeout set_environment_variables`,
	"client.reserved.":    `iops`,
	"client.server_join.": `retry_interval retry_max start_join`,
	"client.template.": `block_query_wait consul_retry function_blacklist max_stale nomad_retry use_client_consul_token
		vault_retry wait wait_bounds`,
	"consul.service_identity.": `change_mode change_signal env extra_claims file filepath name`,
	"consul.task_identity.":    `change_mode change_signal extra_claims filepath name`,
	"vault.default_identity.":  `change_mode change_signal filepath name`,
	"server.": `csi_plugin_gc_threshold csi_volume_claim_gc_interval csi_volume_claim_gc_threshold
		deploy_query_rate_limit enable_event_broker enabled_schedulers event_buffer_size license_path non_voting_server
		num_schedulers plan_rejection_tracker raft_boltdb raft_protocol redundancy_zone root_key_gc_interval
		root_key_gc_threshold search upgrade_version job_max_count job_tracked_versions
		non_production raft_logstore start_timeout`,
	"server.default_scheduler_config.": `node_limit_for_feasibility_checks`,
	"plugin.docker.config.":            `container_exists_attempts image_pull_timeout oom_score_adj windows_allow_insecure_container_admin`,
	"telemetry.": `backwards_compatible_metrics circonus_api_app circonus_api_token circonus_api_url circonus_broker_id
		circonus_broker_select_tag circonus_check_display_name circonus_check_force_metric_activation circonus_check_id
		circonus_check_instance_id circonus_check_search_tag circonus_check_tags circonus_submission_interval
		circonus_submission_url collection_interval datadog_address datadog_tags disable_dispatched_job_summary_metrics
		disable_hostname disable_rpc_rate_metrics_labels disable_tagged_metrics statsd_address
		statsite_address use_node_name allowed_metadata_keys_in_metrics disable_allocation_hook_metrics
		disable_quota_utilization_metrics in_memory_collection_interval in_memory_retention_period
		include_alloc_metadata_in_metrics`,
	"tls.":      `tls_cipher_suites tls_prefer_server_cipher_suites`,
	"ui.":       `consul content_security_policy show_cli_hints vault`,
	"ui.label.": `background_color text_color`,
}

// lacking lists Nomad's settings that protect something. An agent that went on without one
// would not be as safe as its operator thinks, so each is refused.
var lacking = []string{
	"keyring", "server.client_introduction", "client.default_ineligible",
	"plugin.docker.config.allowed_modes",
	"plugin.exec.config.denied_host_uids", "plugin.exec.config.denied_host_gids",
	"plugin.raw_exec.config.denied_host_uids", "plugin.raw_exec.config.denied_host_gids", "plugin.raw_exec.config.denied_envvars",
}

// clientOptions matches the keys of client.options that the client or a driver reads.
var clientOptions = regexp.MustCompile(`^((driver|env|user|fingerprint)\.(deny|black)list|(driver|docker\.caps)\.(allow|white)list|` +
	`user\.(checked_drivers|system_accounts)|driver\.raw_exec\.(enable|no_cgroups)|docker\.(endpoint|tls\.(cert|key|ca)|auth\.(config|helper)|` +
	`cleanup\.(image|container)|volumes\.(enabled|selinuxlabel)|privileged\.enabled))$`)

func isUnused(block, key string) bool {
	if block == "client.options." {
		return !clientOptions.MatchString(key)
	}
	return slices.Contains(strings.Fields(unused[block]), key) || slices.Contains(lacking, block+key)
}

// dropUnused returns body, the contents of block, without its unused settings,
// and notes where each of those first stands.
func dropUnused(body hclfile.Body, block string, found map[string]hclfile.Pos) hclfile.Body {
	var kept hclfile.Body
	for _, item := range body {
		name := block + item.Key
		if !isUnused(block, item.Key) {
			inner := strings.Join(append([]string{name}, item.Labels...), ".")
			item.Value = dropUnusedIn(item.Value, inner+".", found)
			kept = append(kept, item)
		} else if _, seen := found[name]; !seen {
			found[name] = item.Pos
		}
	}
	return kept
}

// dropUnusedIn looks into a block, which JSON may write as a list of objects.
func dropUnusedIn(value any, block string, found map[string]hclfile.Pos) any {
	switch value := value.(type) {
	case hclfile.Body:
		return dropUnused(value, block, found)
	case []any:
		for i := range value {
			value[i] = dropUnusedIn(value[i], block, found)
		}
	}
	return value
}
