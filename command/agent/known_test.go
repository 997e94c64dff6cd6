package agent

import (
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/internal/format/hclfile"
)

// documented has, by block, the keys in the agent reference of Nomad 2.0.
var documented = map[string]string{
	"": `acl addresses advertise audit autopilot bind_addr client consul datacenter data_dir disable_anonymous_signature
		disable_update_check enable_debug enable_syslog eventlog http_api_response_headers keyring leave_on_interrupt leave_on_terminate
		limits log_level log_include_location log_json log_file log_rotate_bytes log_rotate_duration log_rotate_max_files name plugin_dir
		plugin ports region reporting rpc sentinel server syslog_facility telemetry tls ui vault`,
	"acl.": `enabled token_ttl policy_ttl role_ttl replication_token token_min_expiration_ttl token_max_expiration_ttl`,
	"autopilot.": `cleanup_dead_servers last_contact_threshold max_trailing_logs server_stabilization_time enable_redundancy_zones
		disable_upgrade_migration enable_custom_upgrades`,
	"client.": `alloc_dir alloc_mounts_dir chroot_env enabled max_kill_timeout disable_remote_exec meta network_interface
		preferred_address_family cpu_disable_dmidecode cpu_total_compute memory_total_mb disk_total_mb disk_free_mb min_dynamic_port
		max_dynamic_port node_class node_max_allocs node_pool options reserved servers server_join state_dir gc_interval
		gc_disk_usage_threshold gc_inode_usage_threshold gc_max_allocs gc_parallel_destroys gc_volumes_on_node_gc no_host_uuid cni_path
		cni_config_dir bridge_network_name bridge_network_subnet bridge_network_subnet_ipv6 bridge_network_hairpin_mode artifact template
		common_plugin_dir fingerprint host_volume host_volumes_dir host_volume_plugin_dir host_network drain_on_shutdown cgroup_parent users`,
	"client.artifact.": `http_read_timeout http_max_size gcs_timeout git_timeout hg_timeout s3_timeout decompression_size_limit
		decompression_file_count_limit disable_artifact_inspection disable_filesystem_isolation filesystem_isolation_extra_paths
		set_environment_variables`,
	"client.reserved.": `cpu cores memory disk reserved_ports`,
	"client.template.": `function_denylist disable_file_sandbox max_stale wait wait_bounds block_query_wait consul_retry vault_retry nomad_retry`,
	"consul.": `address auth auto_advertise ca_file cert_file checks_use_advertise key_file name namespace ssl tags timeout token
		verify_ssl client_auto_join client_service_name client_http_check_name client_failures_before_critical
		client_failures_before_warning grpc_address grpc_ca_file share_ssl service_auth_method task_auth_method server_service_name
		server_http_check_name server_serf_check_name server_rpc_check_name server_auto_join server_failures_before_critical
		server_failures_before_warning service_identity task_identity`,
	"consul.service_identity.": `name aud change_mode change_signal env file filepath ttl`,
	"consul.task_identity.":    `name aud change_mode change_signal env file filepath ttl`,
	"limits.":                  `https_handshake_timeout http_max_conns_per_client rpc_handshake_timeout rpc_max_conns_per_client`,
	"server.": `authoritative_region bootstrap_expect data_dir enabled enabled_schedulers enable_event_broker encrypt event_buffer_size
		node_gc_threshold job_gc_interval job_gc_threshold eval_gc_threshold batch_eval_gc_threshold deployment_gc_threshold
		client_introduction csi_volume_claim_gc_interval csi_volume_claim_gc_threshold csi_plugin_gc_threshold acl_token_gc_threshold
		default_scheduler_config heartbeat_grace min_heartbeat_ttl failover_heartbeat_ttl max_heartbeats_per_second non_voting_server
		num_schedulers license_path plan_rejection_tracker raft_boltdb raft_logstore raft_protocol raft_multiplier
		raft_snapshot_threshold raft_snapshot_interval raft_trailing_logs redundancy_zone rejoin_after_leave root_key_gc_interval
		root_key_gc_threshold root_key_rotation_threshold server_join start_timeout upgrade_version search job_max_priority
		job_default_priority job_max_count job_max_source_size job_tracked_versions oidc_issuer retry_join retry_interval retry_max start_join`,
	"server.default_scheduler_config.": `scheduler_algorithm memory_oversubscription_enabled reject_job_registration pause_eval_broker preemption_config`,
	"telemetry.": `in_memory_collection_interval in_memory_retention_period disable_hostname collection_interval use_node_name
		publish_allocation_metrics include_alloc_metadata_in_metrics allowed_metadata_keys_in_metrics publish_node_metrics filter_default
		prefix_filter disable_dispatched_job_summary_metrics disable_quota_utilization_metrics disable_allocation_hook_metrics
		statsite_address statsd_address datadog_address datadog_tags prometheus_metrics circonus_api_token circonus_api_app
		circonus_api_url circonus_submission_interval circonus_submission_url circonus_check_id circonus_check_force_metric_activation
		circonus_check_instance_id circonus_check_search_tag circonus_check_display_name circonus_check_tags circonus_broker_id
		circonus_broker_select_tag`,
	"tls.":      `ca_file cert_file key_file http rpc rpc_upgrade_mode tls_cipher_suites tls_min_version verify_https_client verify_server_hostname`,
	"ui.":       `enabled consul vault label show_cli_hints content_security_policy`,
	"ui.label.": `text background_color text_color`,
	"vault.": `name enabled namespace address jwt_auth_backend_path ca_file ca_path cert_file create_from_role key_file tls_server_name
		tls_skip_verify default_identity`,
	"vault.default_identity.": `aud env file ttl extra_claims`,
}

func TestNoSettingOfNomadIsTakenForAMistake(t *testing.T) {
	for block, keys := range documented {
		for key := range strings.FieldsSeq(keys) {
			// The value suits few keys, so other errors are expected.
			_, err := sources{flags: hclfile.Body{setting("1", strings.Split(block+key, ".")...)}}.load()
			if err != nil && strings.Contains(err.Error(), "unknown key") {
				t.Errorf("%s%s: %v", block, key, err)
			}
		}
	}
}
