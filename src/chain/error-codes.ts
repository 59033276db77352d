/** Every `code` that a foreseen failure can have. Programs branch on them, so one that is released stays. */
// biome-ignore format: a line for each code would hide the groups
export type ErrorCode =
  // Arguments and files
  | 'bad_usage' | 'bad_input' | 'unknown_option' | 'repeated_flag' | 'bad_config' | 'bad_address' | 'bad_checksum'
  | 'bad_hash' | 'bad_slot' | 'bad_range' | 'bad_limit' | 'bad_accounts' | 'no_accounts' | 'too_many_accounts'
  | 'bad_json' | 'file_too_large' | 'not_utf8' | 'unreadable_file' | 'output_exists' | 'unwritable_output' | 'closed'
  | 'output_too_large'
  // Chains
  | 'bad_chain' | 'wrong_chain' | 'unsupported_chain' | 'unknown_cancun_time' | 'bad_fork' | 'bad_confirmations'
  | 'system_account' | 'bad_header'
  // Endpoints
  | 'no_endpoint' | 'bad_rpc_url' | 'bad_portal_url' | 'bad_rate_limit' | 'bad_reply' | 'reply_too_large' | 'rpc_denied'
  | 'rpc_error' | 'rpc_throttled' | 'rpc_timeout' | 'rpc_unavailable' | 'rpc_unreachable' | 'portal_denied'
  | 'portal_fork' | 'portal_no_progress' | 'portal_refused' | 'portal_throttled' | 'portal_timeout'
  | 'portal_unavailable' | 'portal_unreachable' | 'unknown_dataset' | 'no_state_diffs' | 'bad_api_key' | 'no_api_key'
  | 'bad_endpoint' | 'bad_stream_message' | 'endpoint_unreachable' | 'history_missing' | 'not_authorized' | 'not_final'
  | 'not_served' | 'quota_exceeded' | 'request_refused' | 'stream_ended_early' | 'stream_failed'
  // Peers
  | 'bad_peer' | 'peer_failed'
  // Blocks
  | 'missing_block' | 'wrong_block' | 'header_hash_mismatch' | 'no_finalized_block' | 'not_finalized' | 'node_stalled'
  | 'block_replaced' | 'block_unavailable' | 'block_too_large' | 'incomplete_trace' | 'gap' | 'source_ended'
  | 'bad_block_file' | 'bad_block_folder' | 'no_block_files' | 'forked_block_files'
  // The mapper
  | 'bad_package' | 'bad_params' | 'empty_account_filter' | 'bad_block_identity' | 'not_extended_block'
  | 'unknown_block_version' | 'malformed_block' | 'truncated_block' | 'unexplained_change' | 'bad_mapper_output'
  | 'mapper_failed'
  // Proofs
  | 'bad_account_count' | 'bad_account_proof' | 'bad_storage_proof' | 'code_mismatch' | 'proof_contradicted'
  | 'too_few_proofs'
  | 'proof_refused' | 'no_absence_proof' | 'no_proof_method' | 'altered_bundle' | 'bundle_too_large' | 'newer_format'
  | 'same_provider' | 'providers_disagree' | 'unconfirmed_block' | 'unexpected_hash'
  // Consensus
  | 'no_light_client' | 'trust_expired' | 'before_trusted_block' | 'unknown_consensus' | 'too_few_votes' | 'bad_votes'
  | 'unproven_finality' | 'unproven_validators'
  // Tries
  | 'bad_path' | 'bad_prefix' | 'bad_slot_flag' | 'bad_subtree' | 'bucket_too_large' | 'overlapping_subtrees'
  | 'partial_record' | 'repeated_key' | 'stray_slot' | 'unordered_keys' | 'wrong_slot' | 'zero_value' | 'bad_trie_node'
  | 'zero_valued_leaf'
  // The database
  | 'bad_url' | 'bad_database_name' | 'bad_query' | 'bad_budget' | 'bad_command' | 'bad_idle_time' | 'database_grant'
  | 'database_limit' | 'database_login' | 'database_unreachable' | 'foreign_database' | 'no_database' | 'newer_schema'
  | 'older_schema' | 'bad_replication'
  | 'old_server' | 'no_engine' | 'not_embedded' | 'engine_in_use' | 'engine_start_failed' | 'unusable_home'
  | 'not_owner' | 'locked' | 'lock_lost' | 'over_budget' | 'low_disk' | 'disk_full'
  // Runs
  | 'no_run' | 'different_run' | 'damaged_run' | 'moved_run' | 'newer_run' | 'bad_state_dir' | 'foreign_state_dir'
  | 'replaced_database' | 'fork' | 'lost_blocks' | 'deep_reorg' | 'finalized_reorg' | 'orphaned_checkpoint'
  | 'below_checkpoint' | 'history_gone' | 'port_taken'
  // Checkpoints
  | 'no_checkpoint' | 'ambiguous_id' | 'ambiguous_block' | 'unknown_block' | 'newer_manifest' | 'pruned'
  | 'being_pruned' | 'orphaned' | 'no_pin' | 'bad_purpose' | 'lease' | 'bad_base' | 'unlinked_base' | 'wrong_header'
  | 'weaker_trust' | 'before_start' | 'past_bootstrap' | 'missing_blocks' | 'no_proof' | 'no_source'
  | 'overlapping_cohorts' | 'not_covered' | 'state_mismatch' | 'manifest_mismatch' | 'damaged_layer' | 'damaged_logs' | 'damaged_storage'
  | 'damaged_subtrees' | 'bad_cursor' | 'foreign_cursor' | 'untracked_account' | 'other_chain' | 'upstream_mismatch'
  | 'upstream_window' | 'lease_ended' | 'untracked_slot'
  // Exports
  | 'bad_export' | 'bad_page' | 'newer_export' | 'unexpected_checksum' | 'unknown_slots' | 'partial_account'
  // Storage by name
  | 'bad_layout' | 'bad_storage_path' | 'bad_keys' | 'no_balance_mapping'
  // The mirror
  | 'bad_postgres_url' | 'bad_schema' | 'postgres_unreachable' | 'postgres_login' | 'postgres_refused' | 'foreign_table'
  | 'foreign_mirror'
  // Calls
  | 'bad_signature' | 'bad_argument' | 'bad_result' | 'invalid_call' | 'bad_delegation' | 'execution_failed'
  | 'execution_reverted' | 'call_timeout' | 'call_too_large' | 'unknown_blob_fee' | 'unknown_fork' | 'unsupported_fork'
  | 'unsupported_precompile' | 'unproven_block_hash' | 'unknown_system_call'
  // The server
  | 'cannot_listen' | 'bad_host' | 'bad_origin' | 'bad_token' | 'token_needed' | 'body_too_large' | 'cut_short' | 'not_json'
  | 'busy' | 'not_found' | 'unknown_method' | 'inside_block' | 'no_changes' | 'no_replays' | 'too_many_streams'
  // Logs
  | 'uncovered_logs' | 'too_many_logs' | 'bad_receipts' | 'missing_receipts'
  // Sync and discovery
  | 'unlisted_accounts' | 'unpublished_run' | 'node_behind' | 'job_running' | 'sync_stopped' | 'no_method'
  | 'method_failed' | 'window_moved' | 'missing_proof' | 'proof_withheld' | 'slot_refused' | 'refetch_failed'
  | 'traces_unusable' | 'useless_range' | 'wrong_preimage' | 'bad_child' | 'bad_event' | 'event_mismatch'
  | 'logs_refused' | 'too_much_tracked' | 'not_tracked' | 'still_needed';
